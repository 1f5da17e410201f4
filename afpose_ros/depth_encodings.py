"""Depth in metres, from `sensor_msgs/Image` and from depth's compressed forms."""

import struct
from typing import Any

import cv2
import numpy as np

from afpose_core.arrays import Array, Image
from afpose_core.errors import ImageError
from afpose_core.files.depth_units import in_metres
from afpose_core.files.images import check_size, decode_pixels
from afpose_core.files.sensors import intensity_image
from afpose_ros.encodings import is_compressed
from afpose_ros.rvl import decode_rvl

KINDS = {"16UC1": "u2", "MONO16": "u2", "32FC1": "f4", "64FC1": "f8"}
# compressed_depth_image_transport starts with a format, and two numbers for floats.
HEADER = struct.Struct("<iff")
PNG = b"\x89PNG"


def decode_depth(message: Any, *, unit: float | None = None) -> tuple[Array, float]:
    """Return depth in metres, and its unit: `unit`, or else the usual one for its encoding."""
    return in_metres(_values(message), unit)


def decode_intensity(message: Any) -> Image:
    """Return the picture in an image that has one of depth's encodings, as RGB `uint8`."""
    return intensity_image(_values(message))


def _values(message: Any) -> Array:
    if is_compressed(message):
        return _decompressed(message)
    if (encoding := message.encoding.strip().upper()) not in KINDS:
        raise ImageError(f"depth must be 16UC1 or 32FC1, not {message.encoding!r}")
    check_size((message.width, message.height), "the depth image")
    kind = np.dtype(f"{'>' if message.is_bigendian else '<'}{KINDS[encoding]}")
    data, row = np.frombuffer(message.data, np.uint8), message.width * kind.itemsize
    if (step := message.step or row) < row or len(data) < step * message.height:
        raise ImageError(f"the depth image is truncated: {len(data)} bytes in rows of {step}")
    return np.ndarray((message.height, message.width), kind, data, 0, (step, kind.itemsize))


def _decompressed(message: Any) -> Array:
    data, name = bytes(message.data), f"the compressed depth ({message.format})"
    start = HEADER.size if "compresseddepth" in message.format.lower() else 0
    if data.startswith(PNG, start) or (not start and "tiff" in message.format.lower()):
        counts = decode_pixels(data[start:], name, cv2.IMREAD_UNCHANGED)
    elif start and "rvl" in message.format.lower():
        counts = decode_rvl(data[start:], name)
    else:
        raise ImageError(f"{name} is neither PNG nor RVL: use the raw topic, or compressedDepth")
    if not start and counts.dtype.kind == "f" and counts.ndim == 2:
        return counts
    if counts.dtype != np.uint16 or counts.ndim != 2:
        raise ImageError(f"{name} does not have one 16-bit channel")
    if not start or "32FC1" not in message.format.upper():
        return counts
    # Floats are stored as quantised inverse depth.
    _, scale, offset = HEADER.unpack_from(data)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(counts > 0, scale / (counts.astype(np.float32) - offset), np.float32(0))
