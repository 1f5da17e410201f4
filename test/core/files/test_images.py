import re

import cv2
import numpy as np
import PIL.Image
import pytest

from afpose_core.errors import ImageError
from afpose_core.files.images import decode_pixels, read_image, read_mask
from support.encodings import stored_rows

RNG = np.random.default_rng(0)
PICTURE = cv2.resize(RNG.integers(0, 255, (30, 41, 3), np.uint8), (325, 243))
RESTARTS = (cv2.IMWRITE_JPEG_RST_INTERVAL, 21)
PROGRESSIVE, OPTIMISED = (cv2.IMWRITE_JPEG_PROGRESSIVE, 1), (cv2.IMWRITE_JPEG_OPTIMIZE, 1)


def jpeg(options=(), picture=PICTURE):
    return cv2.imencode(".jpg", picture, options)[1].tobytes()


def decoded(data):
    return decode_pixels(data, "frame", cv2.IMREAD_UNCHANGED)


def without_tables(data):
    start = end = data.index(b"\xff\xc4")
    while data[end + 1] == 0xC4:
        end += 2 + int.from_bytes(data[end + 2 : end + 4])
    return data[:start] + data[end:]


HABITS = {
    "none": lambda data: data,
    "no tables": without_tables,
    "zeros after the end": lambda data: data + bytes(500),
    "junk after the end": lambda data: data + data[900:1500],
    "zeros before the end": lambda data: data[:-2] + bytes(4000) + data[-2:],
    "fill before the end": lambda data: data[:-2] + b"\xff" * 50 + data[-2:],
    "junk before the end": lambda data: data[:-2] + b"\x12\x34\x56\x78\x9a" + data[-2:],
    "no end": lambda data: data[:-2] + bytes(99),
    "a gap in the header": lambda data: data.replace(b"\xff\xdb", b"\0\0\xff\xdb", 1),
    "an odd version": lambda data: data.replace(b"JFIF\0\1", b"JFIF\0\2", 1),
    "an odd scan header": lambda data: data.replace(b"\x11\x00\x3f\x00", b"\x11\0\0\0", 1),
    "padded restarts": lambda data: re.sub(rb"(?=\xff[\xd0-\xd7])", bytes(6), data),
}


@pytest.mark.parametrize("options", [(), RESTARTS])
@pytest.mark.parametrize("habit", HABITS.values(), ids=HABITS)
def test_a_cameras_harmless_habits_are_read_and_hide_no_loss(habit, options):
    data = jpeg(options)
    assert np.array_equal(decoded(habit(data)), cv2.imdecode(np.frombuffer(data, np.uint8), 1))
    with pytest.raises(ImageError, match="damaged"):
        decoded(habit(data[:9000] + data[12000:]))


@pytest.mark.parametrize("options", [(), RESTARTS, PROGRESSIVE, OPTIMISED])
@pytest.mark.parametrize("filling", [b"", bytes(1400), RNG.bytes(1400)], ids=["cut", "0", "junk"])
def test_a_lost_packet_is_noticed_wherever_it_was(options, filling):
    data = jpeg(options)
    for start in range(1000, len(data) - 1500, 2500):
        with pytest.raises(ImageError, match="damaged"):
            decoded(data[:start] + filling + data[start + 1400 :])


@pytest.mark.parametrize("options", [(), PROGRESSIVE, OPTIMISED])
@pytest.mark.parametrize("picture", [PICTURE, PICTURE[..., 0], PICTURE * 0, PICTURE[..., 0] * 0])
def test_a_sound_jpeg_gives_what_opencv_gives(options, picture):
    data = jpeg(options, picture)
    assert np.array_equal(decoded(data), cv2.imdecode(np.frombuffer(data, np.uint8), -1))


def test_a_cmyk_jpeg_is_read(tmp_path):
    PIL.Image.new("RGB", (16, 16), (200, 90, 30)).convert("CMYK").save(tmp_path / "a.jpg")
    assert np.allclose(read_image(tmp_path / "a.jpg"), (200, 90, 30), atol=4)


@pytest.mark.parametrize("bits", [10, 12, 14, 16])
@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_a_files_unscaled_values_are_not_read_as_black(tmp_path, name, bits):
    values = np.round(PICTURE / 255 * (2**bits - 1)).astype(np.uint16)
    cv2.imwrite(str(tmp_path / name), values)
    assert np.array_equal(read_image(tmp_path / name), PICTURE[..., ::-1])
    cv2.imwrite(str(tmp_path / name), values[..., 0])
    assert np.array_equal(read_image(tmp_path / name)[..., 2], PICTURE[..., 0])


def test_a_sixteen_bit_mask_of_ones_is_not_empty(tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), np.eye(5, dtype=np.uint16))
    assert np.array_equal(read_mask(tmp_path / "a.png"), np.eye(5))


@pytest.mark.parametrize("name", ["a.png", "a.jpg"])
def test_a_saved_mosaic_is_refused_and_a_noisy_grey_picture_is_not(tmp_path, name):
    colourful = cv2.resize(PICTURE[:20, :20], (320, 240))
    cv2.imwrite(str(tmp_path / name), stored_rows(colourful, "bayer_rggb8"))
    with pytest.raises(ImageError, match="Bayer mosaic"):
        read_image(tmp_path / name)
    cv2.imwrite(str(tmp_path / name), np.random.default_rng(1).integers(0, 255, (240, 320), "u1"))
    assert read_image(tmp_path / name).shape == (240, 320, 3)
