"""Bags from RealSense's viewer and SDK, which are ROS 1 bags with conventions of their own.

Their headers hold a format version in place of a frame, each stream's place is a bare `Transform`
on its own topic, and the unit of depth is the value of an option.
"""

import re
from collections.abc import Iterable

STREAM = re.compile(
    r"/device_(\d+)/sensor_\d+/([A-Za-z]+_\d+)/(image/data|info/camera_info|tf/\d+)"
)
DEPTH_UNIT = re.compile(r"/device_\d+/sensor_\d+/option/Depth[ _]Units/value")
# An image whose header has this version ends with a float, the unit of its depth.
VERSION_WITH_UNIT, UNIT_BYTES = "1", 4
# A header's sequence number and stamp take 12 bytes, and its text follows with its length.
HEADER_TEXT, VERSION_BYTES = slice(12, 17), b"\1\0\0\0" + VERSION_WITH_UNIT.encode()


def stream_frame(topic: str) -> str | None:
    """Return a name for the optical frame of a stream's topic, if it is one."""
    match = STREAM.fullmatch(topic)
    return match and f"device_{match[1]}_{match[2].lower()}_optical_frame"


def reference_frame(topic: str) -> str | None:
    """Name the frame that a stream's `tf/N` topic maps points from, if the topic is one."""
    match = STREAM.fullmatch(topic)
    is_place = match and match[3].startswith("tf/")
    return f"device_{match[1]}_reference_{match[3][3:]}" if match and is_place else None


def info_topic(image_topic: str) -> str | None:
    if not STREAM.fullmatch(image_topic):
        return None
    return image_topic.removesuffix("image/data") + "info/camera_info"


def unit_topic(depth_topic: str, topics: Iterable[str]) -> str | None:
    sensor = "/".join(depth_topic.split("/")[:3]) + "/"
    return next((t for t in topics if t.startswith(sensor) and DEPTH_UNIT.fullmatch(t)), None)


def has_trailing_unit(topic: str, data: bytes) -> bool:
    is_image = topic.endswith("/image/data") and STREAM.fullmatch(topic)
    return bool(is_image) and data[HEADER_TEXT] == VERSION_BYTES
