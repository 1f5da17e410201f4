"""Giving Fast DDS room for camera frames."""

import os
from pathlib import Path

PROFILE = Path(__file__).parents[1] / "fastdds.xml"
# Jazzy's Fast DDS 2 reads the first, and Kilted's Fast DDS 3 the second.
VARIABLES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")
USERS_CHOICES = (*VARIABLES, "FASTDDS_BUILTIN_TRANSPORTS")


def use_large_shared_memory() -> None:
    """Load afpose's profile, unless the user has set Fast DDS up. Call it before ROS starts.

    In the default segment a picture overwrites the pose that was published just before it, and the
    pose then arrives seconds late.
    """
    os.environ.update(profile_environment())


def profile_environment() -> dict[str, str]:
    return {} if any(map(os.environ.get, USERS_CHOICES)) else dict.fromkeys(VARIABLES, str(PROFILE))
