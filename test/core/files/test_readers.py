import struct
import zlib

import numpy as np
import PIL.Image
import pytest
import trimesh

from afpose_core.errors import AfposeError, ImageError, UncalibratedCameraError
from afpose_core.files.calibration import parse_camera
from afpose_core.files.images import read_image, write_image
from afpose_core.files.meshes import read_mesh

PLY_WITH_A_DAMAGED_HEADER = (
    trimesh.creation.box().export(file_type="ply", encoding="ascii").replace(b"_indices", b"_\0")
)
CALIBRATION = """image_width: 640
image_height: 480
camera_matrix: {rows: 3, cols: 3, data: [500, 0, 320, 0, 501, 240, 0, 0, 1]}
distortion_model: plumb_bob
distortion_coefficients: {rows: 1, cols: 5, data: [-0.3, 1e-1, 0, 0, 0]}
projection_matrix: {rows: 3, cols: 4, data: [450, 0, 321, 0, 0, 451, 241, 0, 0, 0, 1, 0]}
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_calibration_reads_the_same_however_it_was_saved(tmp_path, encoding):
    (path := tmp_path / "left, front.yaml").write_text(CALIBRATION, encoding, newline="\r\n")
    camera = parse_camera(f"file://{path}")
    assert (camera.fx, camera.fy, camera.cx, camera.cy, camera.size) == (
        500,
        501,
        320,
        240,
        (640, 480),
    )
    assert camera.lens.coefficients == (-0.3, 0.1, 0, 0, 0)
    rectified = parse_camera(str(path), rectified=True)
    assert (rectified.fx, rectified.cy, rectified.lens.is_pinhole) == (450, 241, True)


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("", "empty"),
        ("a: [", "malformed"),
        (CALIBRATION.replace("camera_matrix", "matrix"), "camera_matrix"),
    ],
)
def test_a_bad_calibration_is_named(tmp_path, text, fault):
    (path := tmp_path / "camera.yaml").write_text(text)
    with pytest.raises(AfposeError, match=f"camera.yaml.*{fault}"):
        parse_camera(str(path))


def test_four_numbers_are_a_camera():
    assert parse_camera("500, 501,320,240").fy == 501
    with pytest.raises(AfposeError, match="fx,fy,cx,cy"):
        parse_camera("500,500,320")
    with pytest.raises(UncalibratedCameraError):
        parse_camera("0,0,0,0")


def test_images_are_rgb_and_exif_does_not_turn_them(tmp_path):
    exif = PIL.Image.Exif()
    exif[0x0112] = 6
    PIL.Image.new("RGB", (8, 4), (250, 0, 0)).save(tmp_path / "a.jpg", exif=exif)
    write_image(tmp_path / "b.png", read_image(tmp_path / "a.jpg"))
    assert np.allclose(PIL.Image.open(tmp_path / "b.png"), np.full((4, 8, 3), (250, 0, 0)), atol=3)


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
def test_a_truncated_image_is_refused(tmp_path, suffix):
    write_image(
        path := tmp_path / f"a{suffix}",
        np.random.default_rng(0).integers(0, 255, (99, 99, 3), np.uint8),
    )
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(ImageError, match="truncated"):
        read_image(path)


def test_a_huge_image_is_refused_from_its_header(tmp_path):
    write_image(path := tmp_path / "a.png", np.zeros((2, 2, 3), np.uint8))
    data = bytearray(path.read_bytes())
    data[16:24] = struct.pack(">II", 9000, 9000)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    path.write_bytes(data)
    with pytest.raises(ImageError, match="9000 x 9000"):
        read_image(path)


@pytest.mark.parametrize("suffix", [".ply", ".obj", ".stl", ".glb", ".STL"])
def test_a_plain_mesh_keeps_its_own_frame_and_has_no_colour(tmp_path, suffix):
    trimesh.creation.box(bounds=[(0, 10, 20), (30, 50, 70)]).export(
        path := tmp_path / f"part{suffix}"
    )
    mesh = read_mesh(path, units="mm")
    assert np.allclose(mesh.bounds, [(0, 0.01, 0.02), (0.03, 0.05, 0.07)])
    assert mesh.diameter == pytest.approx(np.linalg.norm([0.03, 0.04, 0.05]))
    assert mesh.colours is None


@pytest.mark.parametrize("suffix", [".obj", ".glb"])
def test_a_texture_is_the_right_way_up(tmp_path, suffix):
    box, picture = trimesh.creation.box(), np.zeros((8, 8, 3), np.uint8)
    picture[:4], picture[4:] = (255, 0, 0), (0, 0, 255)
    coordinates = box.vertices[:, [0, 2]] * 0.8 + 0.5
    box.visual = trimesh.visual.TextureVisuals(coordinates, image=PIL.Image.fromarray(picture))
    box.export(tmp_path / f"part{suffix}")
    mesh = read_mesh(tmp_path / f"part{suffix}", units="m")
    assert np.array_equal(mesh.colours[:, 0] > 128, mesh.vertices[:, 2] > 0)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.stl", b""),
        ("a.ply", b"ply\nnonsense"),
        ("a.ply", PLY_WITH_A_DAMAGED_HEADER),
        ("a.obj", b"v 0 0 0\n"),
        ("a.glb", b"glTF"),
        ("a.txt", b"1"),
    ],
)
def test_an_empty_or_broken_mesh_is_named(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(AfposeError, match=name):
        read_mesh(tmp_path / name, units="m")


def test_a_huge_mesh_is_refused_unread(tmp_path):
    with (tmp_path / "huge.stl").open("wb") as file:
        file.truncate(501_000_000)
    with pytest.raises(AfposeError, match="reads up to 500"):
        read_mesh(tmp_path / "huge.stl", units="mm")
