"""Saying that a bag cannot be read, and how to recover it."""

import sqlite3
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import apsw
import zstandard
from rosbags import rosbag1, rosbag2

from afpose_core.errors import BagError

DAMAGE = (
    *(rosbag1.ReaderError, rosbag2.ReaderError, apsw.Error, sqlite3.Error),
    *(zstandard.ZstdError, struct.error, EOFError, OSError),
)


@contextmanager
def naming_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except DAMAGE as error:
        raise BagError(
            f"{path} is truncated or damaged ({' '.join(str(error).split())}): repair it with "
            "`mcap recover`, `ros2 bag reindex` or `rosbag reindex`"
        ) from error
