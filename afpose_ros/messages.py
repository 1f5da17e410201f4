"""Stamps, poses and names from messages, whether rclpy's or a bag's."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from afpose_core.errors import BagError
from afpose_core.geometry import Pose

SECOND = 10**9


def stamp_ns(message: Any) -> int:
    return int(message.header.stamp.sec * SECOND + message.header.stamp.nanosec)


def pose_from_parts(position: Any, orientation: Any) -> Pose:
    values = [position.x, position.y, position.z]
    quaternion = [orientation.x, orientation.y, orientation.z, orientation.w]
    if not np.isfinite([*values, *quaternion]).all() or not np.any(quaternion):
        raise BagError(f"{values}, {quaternion} is not a pose")
    return Pose.from_quaternion_xyzw(quaternion, values)


def frame_name(frame_id: str) -> str:
    """Drop ROS 1's leading slash. So no frame can be mistaken for a topic."""
    return frame_id.lstrip("/")


def topic_names(names: Sequence[str]) -> dict[str, str]:
    """Give each object a different name that is valid in a topic."""
    tokens: dict[str, str] = {}
    for name in names:
        base = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")[:100]
        base = base if base[:1].isalpha() else f"object_{base}".rstrip("_")
        variants = (base, *(f"{base}_{number}" for number in range(2, len(names) + 2)))
        tokens[name] = next(token for token in variants if token not in tokens.values())
    return tokens
