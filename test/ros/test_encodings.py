from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from afpose_core.errors import ImageError
from afpose_ros.encodings import decode_image, repainted_data
from support.encodings import COLOUR, PACKED, compressed, raw, stored_rows
from support.poses import assert_near

IMAGE = cv2.resize(np.random.default_rng(0).integers(30, 225, (3, 4, 3), np.uint8), (96, 64))
GREY = cv2.cvtColor(IMAGE, cv2.COLOR_RGB2GRAY)[..., None].repeat(3, axis=2)


def difference(first, second):
    return np.abs(first.astype(int) - second).mean()


@pytest.mark.parametrize("encoding", [*COLOUR, "mono8", "mono16"])
@pytest.mark.parametrize(("padding", "big_endian"), [(0, False), (7, True)])
def test_every_encoding_decodes_and_takes_new_paint(encoding, padding, big_endian):
    message = raw(IMAGE, encoding, padding=padding, big_endian=big_endian)
    decoded, limit = decode_image(message), 0.5 if encoding in PACKED else 2.5
    assert difference(decoded, GREY if "mono" in encoding else IMAGE) < limit
    assert repainted_data(message, decoded) == message.data
    painted = decoded.copy()
    painted[32:, :48] = 60 if "mono" in encoding else (200, 60, 90)
    old, message.data = message.data, repainted_data(message, painted)
    assert difference(decode_image(message)[36:, :44], painted[36:, :44]) < limit
    assert message.data[: 32 * message.step] == old[: 32 * message.step]


@pytest.mark.parametrize("bits", [10, 12])
def test_unscaled_sensor_values_are_not_read_as_black(bits):
    message = raw(IMAGE, "mono16")
    message.data = (np.frombuffer(message.data, "<u2") >> (16 - bits)).tobytes()
    assert difference(decode_image(message), GREY) < 1


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (compressed(IMAGE), IMAGE),
        (compressed(IMAGE, ".png", "png"), IMAGE),
        (compressed(IMAGE[..., ::-1], ".png", "rgb8; png compressed rgb8"), IMAGE),
        (compressed(GREY[..., 0], ".jpg", "mono8; jpeg compressed "), GREY),
        (
            compressed(stored_rows(IMAGE, "bayer_grbg8"), ".png", "bayer_grbg8; png compressed "),
            IMAGE,
        ),
    ],
)
def test_compressed_images(message, expected):
    assert difference(decode_image(message), expected) < 2.5


def changed(message, **fields):
    return SimpleNamespace(**vars(message) | fields)


@pytest.mark.parametrize(
    ("message", "fault"),
    [
        (changed(raw(IMAGE, "mono16"), encoding="16UC1"), "depth"),
        (changed(raw(IMAGE, "rgba8"), encoding="32FC1"), "depth"),
        (changed(compressed(IMAGE), format="16UC1; compressedDepth png"), "depth"),
        (changed(raw(IMAGE, "rgb8"), encoding="hsv8"), "hsv8"),
        (changed(raw(IMAGE, "rgb8"), data=b"123"), "truncated"),
        (changed(raw(IMAGE, "rgb8"), step=96), "mislabelled"),
        (changed(raw(IMAGE, "rgb8"), width=0), "0 x 64"),
        (changed(raw(IMAGE, "rgb8"), width=90_000, height=90_000), "megapixels"),
        (changed(compressed(IMAGE), data=compressed(IMAGE).data[:-300]), "truncated"),
        (changed(compressed(IMAGE), data=b""), "not an image"),
    ],
)
def test_a_bad_image_is_refused_with_its_cause(message, fault):
    with pytest.raises(ImageError, match=fault):
        decode_image(message)


@pytest.mark.parametrize("encoding", COLOUR)
def test_colour_encodings_of_a_real_frame_give_the_same_pose(cat_estimator, cat_frames, encoding):
    frame = cat_frames.frames[0]
    images = frame.read_image(), decode_image(raw(frame.read_image(), encoding))
    first, second = (cat_estimator.estimate(image, frame.camera)[0].pose for image in images)
    assert_near(first, second, mm=1 if encoding in PACKED else 8, degrees=1.5)
