import cv2
import numpy as np
import PIL.Image
import pytest

from afpose_core.errors import AfposeError
from afpose_core.files.depth_images import depth_size, read_depth

MILLIMETRES = np.random.default_rng(0).integers(300, 4000, (24, 32)).astype(np.uint16)
MILLIMETRES[3:6] = 0
METRES = MILLIMETRES / 1000
FORMS = {
    "a.png": MILLIMETRES,
    "three.png": np.dstack([MILLIMETRES] * 3),
    "a.TIF": MILLIMETRES,
    "single.tiff": METRES.astype(np.float32),
    "double.tiff": METRES,
    "signed.tiff": MILLIMETRES.astype(np.int32),
    "a.npy": METRES,
    "columns.npy": np.asfortranarray(METRES.astype(">f4")),
    "batch.npy": METRES[None, ..., None],
    "counts.npy": MILLIMETRES.astype(np.int64),
    "millimetres.npy": MILLIMETRES.astype(np.float32),
}


def saved(path, values):
    if path.suffix == ".npy":
        np.save(path, values)
    else:
        assert cv2.imwrite(str(path), values)
    return path


@pytest.mark.parametrize("name", FORMS)
def test_depth_reads_the_same_in_every_form(tmp_path, name):
    path = saved(tmp_path / name, FORMS[name])
    assert depth_size(path) == (32, 24)
    assert np.allclose(read_depth(path), METRES, atol=1e-6)


def test_a_big_endian_tiff(tmp_path):
    PIL.Image.fromarray(MILLIMETRES.astype(">u2")).save(tmp_path / "a.tif")
    assert (tmp_path / "a.tif").read_bytes().startswith(b"MM")
    assert np.allclose(read_depth(tmp_path / "a.tif"), METRES, atol=1e-6)


def test_a_named_unit_is_used_as_it_is(tmp_path):
    for name in ("a.png", "millimetres.npy"):
        assert np.allclose(read_depth(saved(tmp_path / name, FORMS[name]), unit=1e-4), METRES / 10)


def test_a_far_background_does_not_make_metres_millimetres(tmp_path):
    metres = np.full((480, 640), 1000.0)
    metres[200:220, 300:320] = 0.8
    assert np.allclose(read_depth(saved(tmp_path / "a.npy", metres)), metres)


@pytest.mark.parametrize(
    ("name", "values", "fault"),
    [
        ("a.png", np.zeros((4, 4), np.uint8), "not a picture of it"),
        ("a.npy", np.random.default_rng(0).random((4, 4, 3)), "3 channels"),
        ("a.npy", np.zeros(16), "shape"),
        ("a.npy", np.array([[None, 1], [2, 3]]), "malformed"),
    ],
)
def test_what_is_not_depth_is_named(tmp_path, name, values, fault):
    with pytest.raises(AfposeError, match=f"{name}.*{fault}"):
        read_depth(saved(tmp_path / name, values))


@pytest.mark.parametrize("name", ["a.npy", "double.tiff", "a.png"])
@pytest.mark.parametrize("kept", [0, 6, 60, 1000])
def test_a_truncated_file_is_named(tmp_path, name, kept):
    path = saved(tmp_path / name, FORMS[name])
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(AfposeError, match=name):
        read_depth(path)


def test_a_huge_array_is_refused_unread(tmp_path):
    np.lib.format.open_memmap(tmp_path / "a.npy", "w+", np.uint16, (20_000, 20_000))
    with pytest.raises(AfposeError, match="64 megapixels"):
        read_depth(tmp_path / "a.npy")
