"""Saying what is wrong with a bag that cannot be read, and what it holds."""

import bz2
import re
import sqlite3
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from io import BytesIO
from pathlib import Path
from typing import Any

import apsw
import lz4.frame
import zstandard
from rosbags import rosbag1, rosbag2
from rosbags.highlevel import AnyReaderError
from rosbags.serde import SerdeError

from afpose_core.errors import BagError

SEARCHED_BYTES, SEARCHED_CHUNKS, BLOCK_BYTES = 2**24, 8, 2**16
DAMAGE = (
    *(AnyReaderError, rosbag1.ReaderError, rosbag2.ReaderError, SerdeError),
    *(apsw.Error, sqlite3.Error, zstandard.ZstdError, struct.error, EOFError, OSError),
)
# In order: metadata.yaml, a ROS 1 connection, an MCAP channel, and a row of SQLite's topics.
TOPIC = (
    rb"name: (/[\w/]+)|topic=(/?[\w/]+?)(?=.\0\0\0)|(/[\w/]+)\x03\0\0\0cdr"
    rb"|(/[\w/]+?)(?:sensor|geometry|std|tf2|nav|vision)_msgs/msg/\w+cdr"
)
OPENERS: dict[bytes, Callable[..., Any]] = {
    b"\x04\x22\x4d\x18": lz4.frame.open,
    b"\x28\xb5\x2f\xfd": zstandard.open,
    b"BZh91AY": bz2.open,
}


@contextmanager
def naming_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except DAMAGE as error:
        raise BagError(
            f"{path} is truncated or damaged ({' '.join(str(error).split())}): repair it with "
            f"`mcap recover`, `ros2 bag reindex` or `rosbag reindex`. Its topics are: "
            f"{visible_topics(path)}"
        ) from error


def visible_topics(path: Path) -> str:
    """List the topics of a bag that cannot be opened, as far as its first bytes name them."""
    metadata = path / "metadata.yaml"
    files = [metadata] if metadata.is_file() else path.glob("*") if path.is_dir() else [path]
    topics = set()
    for file in filter(Path.is_file, files):
        with file.open("rb") as stream:
            start = stream.read(SEARCHED_BYTES)
        text = b"\0".join([start, b"".join(_unpacked(start))])
        topics |= {b"".join(found) for found in re.findall(TOPIC, text, re.S)}
    return ", ".join(sorted(topic.decode() for topic in topics)) or "not readable"


def _unpacked(data: bytes) -> Iterator[bytes]:
    """Yield as much as can be read of the first compressed chunks."""
    for found in list(re.finditer(b"|".join(map(re.escape, OPENERS)), data))[:SEARCHED_CHUNKS]:
        packed = BytesIO(data[found.start() :])
        with suppress(RuntimeError, *DAMAGE), OPENERS[found[0]](packed, "rb") as stream:
            for _ in range(SEARCHED_BYTES // BLOCK_BYTES):
                yield stream.read1(BLOCK_BYTES)
