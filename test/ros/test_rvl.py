import struct
from itertools import groupby

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from afpose_core.errors import ImageError
from afpose_ros.bags.writing import message
from afpose_ros.depth_encodings import HEADER, decode_depth
from afpose_ros.rvl import decode_rvl

COUNTS = arrays(np.uint16, array_shapes(min_dims=2, max_dims=2), elements=st.integers(0, 65535))


def encoded(counts):
    runs = [list(run) for _, run in groupby(counts.ravel().tolist(), bool)]
    runs = [[]] * bool(runs[0][0]) + runs + [[]] * (not runs[-1][0])
    numbers, last = [], 0
    for run in runs:
        numbers.append(len(run))
        for value in filter(None, run):
            numbers.append(2 * (value - last) if value >= last else 2 * (last - value) - 1)
            last = value
    text = ""
    for digits in (f"{number:o}"[::-1] for number in numbers):
        text += "".join(f"{int(digit) + 8:x}" for digit in digits[:-1]) + digits[-1]
    words = [int(text[start : start + 8].ljust(8, "0"), 16) for start in range(0, len(text), 8)]
    return struct.pack(f"<II{len(words)}I", *counts.shape[::-1], *words)


@given(COUNTS)
def test_any_image_comes_back(counts):
    assert np.array_equal(decode_rvl(encoded(counts), "it"), counts)


@given(COUNTS, st.integers(1, 40))
def test_a_truncated_stream_is_refused(counts, lost):
    with pytest.raises(ImageError, match="truncated"):
        decode_rvl(encoded(counts)[:-lost], "it")


def test_a_stream_that_overruns_its_image_is_refused():
    data = struct.pack("<II", 2, 2) + encoded(np.ones((30, 30), np.uint16))[8:]
    with pytest.raises(ImageError, match="damaged"):
        decode_rvl(data, "it")


@pytest.mark.parametrize(
    ("kind", "counts"), [("16UC1", [0, 500, 2000]), ("32FC1", [0, 19191, 4041])]
)
def test_compressed_depth(kind, counts):
    data = HEADER.pack(0, 10100, -1009) + encoded(np.array([counts], np.uint16))
    one = message("sensor_msgs/CompressedImage", None, f"{kind}; compressedDepth rvl", data)
    assert np.allclose(decode_depth(one)[0], [[0, 0.5, 2]])
