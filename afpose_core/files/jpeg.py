"""Decoding JPEG strictly.

OpenCV and Pillow carry on past damage, and give a picture whose lower part has slid sideways.
libjpeg notices, but tells only its first complaint, and also complains of cameras' harmless habits.
So those are taken out first.
"""

import re
from dataclasses import dataclass

import cv2
import numpy as np
import simplejpeg

from afpose_core.arrays import Array

START, END = b"\xff\xd8", b"\xff\xd9"
MARKER = re.compile(rb"\xff[\xc0-\xcf\xda-\xfe]")
RESTART = re.compile(rb"\xff([\xd0-\xd7])")
SEQUENTIAL_FRAMES, TABLES, SCAN, RESTART_INTERVAL, JFIF = (0xC0, 0xC1), 0xC4, 0xDA, 0xDD, 0xE0
# Every application segment but JFIF's and Adobe's, which name the colour space.
METADATA = {*range(0xE1, 0xEE), 0xEF}
# The code lengths of the standard's table for luminance, which nearly every camera uses.
STANDARD_TABLE = bytes([0, 2, 1, 3, 3, 2, 4, 3, 5, 5, 4, 4, 0, 0, 1, 125])
# With that table, a valid scan never has this many zero bytes in a row, yet libjpeg accepts them.
HOLE = bytes(32)
# Encoders that write whole words leave up to this many bytes before a marker.
MAX_FILLER = 8


@dataclass(frozen=True)
class _Parts:
    """The header's segments, each with its marker's code, and the coded picture after them."""

    segments: list[tuple[int, bytes]]
    scan: bytes

    def find(self, *codes: int) -> bytes:
        return b"".join(segment for code, segment in self.segments if code in codes)

    def as_bytes(self) -> bytes:
        return b"".join([START, *(segment for _, segment in self.segments), self.scan, END])


def decode_jpeg(data: bytes, *, rgb: bool) -> Array:
    """Return RGB, or else grey or BGR, as stored. Raises `ValueError` for a damaged picture."""
    parts = _split(data)
    if not (tables := parts.find(TABLES)) or STANDARD_TABLE in tables:
        # Trailing zeros would hide a truncation. A valid scan ends in at most two.
        parts = _Parts(parts.segments, parts.scan[: len(parts.scan.rstrip(b"\0")) + 2])
        if HOLE in parts.scan and re.search(HOLE + rb"[^\0\xff]", parts.scan):
            raise ValueError("a stretch of it is zeros")
    data = parts.as_bytes()
    try:
        is_grey = not rgb and simplejpeg.decode_jpeg_header(data)[2] == "Gray"
        pixels = simplejpeg.decode_jpeg(data, "GRAY" if is_grey else "RGB" if rgb else "BGR")
        return np.asarray(pixels[..., 0] if is_grey else pixels)
    except ValueError as error:
        if not _is_filler(str(error), parts) and "subsampling" not in str(error):
            raise
    flags = cv2.IMREAD_COLOR_RGB if rgb else cv2.IMREAD_UNCHANGED
    if (pixels := cv2.imdecode(np.frombuffer(data, np.uint8), flags)) is None:
        raise ValueError("it cannot be decoded")
    return np.asarray(pixels)


def _split(data: bytes) -> _Parts:
    """Leave out metadata and bytes between segments or after the end. Reset unused fields."""
    parts, position = _Parts([], b""), len(START)
    while marker := MARKER.search(data, position):
        code = marker[0][1]
        position = marker.end() + int.from_bytes(data[marker.end() : marker.end() + 2])
        segment = data[marker.start() : position]
        if code == JFIF and segment[4:9] == b"JFIF\0":
            segment = segment[:9] + b"\1" + segment[10:]
        if code == SCAN and parts.find(*SEQUENTIAL_FRAMES):
            segment = segment[:-3] + bytes([0, 63, 0])
        if code not in METADATA:
            parts.segments.append((code, segment))
        if code == SCAN:
            return _Parts(parts.segments, data[position:].partition(END)[0])
    raise ValueError("it ends within its header")


def _is_filler(complaint: str, parts: _Parts) -> bool:
    """Tell whether libjpeg's "extraneous bytes" are padding, and not left over after damage."""
    if not (match := re.search(r"(\d+) extraneous bytes before marker 0xd([0-79])", complaint)):
        return False
    count = int(match[1])
    if match[2] == "9":
        return count <= MAX_FILLER or len(set(parts.scan[-count:])) == 1
    padded = re.search(rb"\0{%d}\xff[\xd0-\xd7]" % count, parts.scan)
    return (count <= MAX_FILLER or bool(padded)) and _has_every_restart(parts)


def _has_every_restart(parts: _Parts) -> bool:
    """With all of its restart markers, no part of a picture can be out of place."""
    frame, interval = parts.find(*SEQUENTIAL_FRAMES), parts.find(RESTART_INTERVAL)[-2:]
    if not frame or not any(interval):
        return False
    height, width, samplings = int.from_bytes(frame[5:7]), int.from_bytes(frame[7:9]), frame[11::3]
    samplings = samplings if len(samplings) > 1 else b"\x11"
    across, down = max(one >> 4 for one in samplings), max(one & 15 for one in samplings)
    blocks = -(-width // (8 * across)) * -(-height // (8 * down))
    expected = [0xD0 + number % 8 for number in range((blocks - 1) // int.from_bytes(interval))]
    return list(b"".join(RESTART.findall(parts.scan)))[: len(expected)] == expected
