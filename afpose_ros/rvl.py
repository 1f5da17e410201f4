"""Run-length, variable-length depth, from Wilson's "Fast Lossless Depth Image Compression" (2017).

The stream is a series of numbers: a count of empty pixels, a count of readings, each reading's
zigzag-coded difference from the last, and so on. A number is in groups of three bits, lowest first,
each in a nibble whose top bit says that more follow. Nibbles fill little-endian words from the top.
"""

import struct

import numba
import numpy as np

from afpose_core.arrays import Array
from afpose_core.errors import ImageError
from afpose_core.files.images import check_size

SIZE = struct.Struct("<II")


def decode_rvl(data: bytes, name: str) -> Array:
    """Return `uint16` pixels from a width, a height and the stream."""
    if len(data) > SIZE.size:
        width, height = SIZE.unpack_from(data)
        check_size((width, height), name)
        words = np.frombuffer(data, "<u4", (len(data) - SIZE.size) // 4, SIZE.size)
        pixels = np.zeros(width * height, np.uint16)
        if _expand(words, pixels):
            return pixels.reshape(height, width)
    raise ImageError(f"{name} is truncated or damaged")


@numba.njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def _expand(words: Array, pixels: Array) -> bool:
    """Fill `pixels`, and tell whether the stream held exactly that many."""
    position = number = bits = reading = remaining = 0
    has_skipped = False
    for index in range(8 * len(words)):
        nibble = int(words[index // 8]) >> (28 - 4 * (index % 8)) & 15
        number, bits = number | (nibble & 7) << bits, bits + 3
        if bits > 33:
            return False
        if nibble & 8:
            continue
        if remaining:
            reading += -(number + 1) // 2 if number % 2 else number // 2
            pixels[position] = reading
            position, remaining = position + 1, remaining - 1
        elif has_skipped:
            remaining, has_skipped = number, False
        else:
            position, has_skipped = position + number, True
        if position + remaining > len(pixels):
            return False
        if position == len(pixels) and not has_skipped:
            return index // 8 == len(words) - 1
        number = bits = 0
    return False
