"""Depth in metres, from `sensor_msgs/Image` and from depth's compressed forms."""

import struct
from typing import Any

import cv2
import numpy as np

from afpose_core.arrays import Array
from afpose_core.errors import ImageError
from afpose_core.files.images import MILLIMETRE, check_size, decode_pixels
from afpose_ros.encodings import is_compressed

# Each encoding's values, and the metres that 1 stands for (REP 118).
KINDS = {
    "16UC1": ("u2", MILLIMETRE),
    "MONO16": ("u2", MILLIMETRE),
    "32FC1": ("f4", 1.0),
    "64FC1": ("f8", 1.0),
}
# What compressed_depth_image_transport puts before its PNG: a format, and two numbers for floats.
HEADER = struct.Struct("<iff")
PNG = b"\x89PNG"


def decode_depth(message: Any) -> Array:
    if is_compressed(message):
        return _decompressed(message)
    if (encoding := message.encoding.strip().upper()) not in KINDS:
        raise ImageError(f"depth must be 16UC1 or 32FC1, not {message.encoding!r}")
    check_size((message.width, message.height), "the depth image")
    code, unit = KINDS[encoding]
    kind = np.dtype(f"{'>' if message.is_bigendian else '<'}{code}")
    data, row = np.frombuffer(message.data, np.uint8), message.width * kind.itemsize
    if (step := message.step or row) < row or len(data) < step * message.height:
        raise ImageError(f"the depth image is truncated: {len(data)} bytes in rows of {step}")
    values: Array = np.ndarray(
        (message.height, message.width), kind, data, 0, (step, kind.itemsize)
    )
    return np.multiply(values, unit, dtype=np.float32, casting="same_kind")


def _decompressed(message: Any) -> Array:
    data, name = bytes(message.data), f"the compressed depth ({message.format})"
    start = HEADER.size if "compresseddepth" in message.format.lower() else 0
    if not data.startswith(PNG, start):
        raise ImageError(f"{name} is not a PNG: set its transport's format to png")
    counts = decode_pixels(data[start:], name, cv2.IMREAD_UNCHANGED)
    if counts.dtype != np.uint16 or counts.ndim != 2:
        raise ImageError(f"{name} does not have one 16-bit channel")
    if not start or "32FC1" not in message.format.upper():
        return np.asarray(counts * np.float32(MILLIMETRE))
    # Floats are stored as quantised inverse depth.
    _, scale, offset = HEADER.unpack_from(data)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(counts > 0, scale / (counts.astype(np.float32) - offset), np.float32(0))
