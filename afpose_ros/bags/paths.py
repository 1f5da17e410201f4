"""Telling a bag by its path, without importing the libraries that read one."""

import os
from pathlib import Path

from afpose_core.files.images import IMAGE_SUFFIXES

BAG_SUFFIXES = (".bag", ".mcap", ".db3")


def is_bag(path: Path) -> bool:
    """A recording that was cut short has no `metadata.yaml`. A folder of images is no bag."""
    # `Path.is_dir` raises for a name that is too long.
    if not os.path.isdir(path):  # noqa: PTH112
        return path.suffix in BAG_SUFFIXES
    suffixes = {entry.suffix.lower() for entry in path.iterdir() if entry.is_file()}
    has_recordings = not suffixes.isdisjoint(BAG_SUFFIXES) and suffixes.isdisjoint(IMAGE_SUFFIXES)
    return has_recordings or (path / "metadata.yaml").is_file()
