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
JPEG = compressed(IMAGE)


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


@pytest.mark.parametrize("bits", [8, 10, 12, 14])
@pytest.mark.parametrize("layout", ["mono", "bayer_gbrg", "rgb"])
def test_unscaled_sensor_values_are_not_read_as_black(layout, bits):
    message, expected = raw(IMAGE, f"{layout}16"), GREY if layout == "mono" else IMAGE
    values = np.frombuffer(message.data, "<u2") >> (16 - bits)
    values[0] = 50_000  # A frame counter.
    message.data = values.tobytes()
    stored = values.reshape(IMAGE.shape if layout == "rgb" else IMAGE.shape[:2])
    as_png = compressed(stored, ".png", f"{layout}16; png compressed ")
    for one in (
        message,
        changed(message, encoding=f"{layout}{bits}" if bits > 8 else message.encoding),
        as_png,
    ):
        assert difference(decode_image(one), expected) < (2.5 if "bayer" in layout else 1)


def test_what_jpeg_leaves_of_unscaled_values_is_stretched_or_refused():
    text = "mono16; jpeg compressed mono8"
    assert difference(decode_image(compressed(GREY[..., 0] // 4, ".jpg", text)), GREY) < 15
    with pytest.raises(ImageError, match="top 8 of 16 bits"):
        decode_image(compressed(GREY[..., 0] // 16, ".jpg", text))


@pytest.mark.parametrize("order", ["rggb", "bggr", "gbrg", "grbg"])
@pytest.mark.parametrize(
    ("suffix", "codec", "channels"),
    [
        (".jpg", "; jpeg compressed ", 1),
        (".jpg", "; jpeg compressed mono8", 1),
        (".jpg", "; jpeg compressed bgr8", 3),
        (".png", "; png compressed bgr8", 3),
        (".png", "", 1),
    ],
)
def test_a_compressed_mosaic_gives_its_colours(order, suffix, codec, channels):
    mosaic = stored_rows(IMAGE, f"bayer_{order}8")
    stored = np.dstack([mosaic] * 3) if channels == 3 else mosaic
    message = compressed(stored, suffix, f"bayer_{order}8{codec}")
    assert difference(decode_image(message), IMAGE) < 3
    message.data = repainted_data(message, IMAGE[::-1].copy())
    assert difference(decode_image(message), IMAGE[::-1]) < 3


def test_a_mosaic_that_the_transport_has_already_converted_is_not_converted_again():
    grey = np.zeros((64, 96), np.uint8)
    grey[20:41, 30:61] = 200
    decoded = decode_image(compressed(grey, ".jpg", "bayer_rggb8; jpeg compressed mono8"))
    assert np.abs(decoded.astype(int) - grey[..., None]).max() < 12
    colour = compressed(IMAGE, ".jpg", "bayer_rggb8; jpeg compressed bgr8")
    assert difference(decode_image(colour), IMAGE) < 2.5


@pytest.mark.parametrize("step", [96, 2 * 96, 3 * 96])
def test_nv24_is_read_however_its_driver_counts_a_row(step):
    assert difference(decode_image(changed(raw(IMAGE, "nv24"), step=step)), IMAGE) < 1


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (compressed(IMAGE), IMAGE),
        (compressed(IMAGE, ".png", "png"), IMAGE),
        (compressed(IMAGE[..., ::-1], ".png", "rgb8; png compressed rgb8"), IMAGE),
        (compressed(IMAGE[..., ::-1], ".tiff", "rgb8; tiff compressed "), IMAGE),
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
        (changed(JPEG, data=JPEG.data[:900] + JPEG.data[1200:]), "damaged"),
        (compressed(stored_rows(IMAGE, "bayer_rggb8"), ".jpg", "jpeg"), "Bayer mosaic"),
        (changed(raw(IMAGE, "bayer_rggb8"), encoding="mono8"), "Bayer mosaic"),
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
