import cv2
import numpy as np
import pytest
import yaml

from afpose_core.errors import AfposeError
from afpose_core.files.calibration import parse_camera
from afpose_core.geometry import Camera
from afpose_core.geometry.lens import Lens

K, D = [500.0, 0, 322, 0, 501, 238, 0, 0, 1], [-0.3, 0.1, 0.001, 0.002, 0.0]
P = [450.0, 0, 321, -22.5, 0, 451, 241, 0, 0, 0, 1, 0]
CAMERA = Camera(500, 501, 322, 238, (640, 480), Lens("plumb_bob", tuple(D)))
INFO = {"height": 480, "width": 640, "distortion_model": "plumb_bob", "d": D, "k": K, "p": P}
KALIBR = {
    "camera_model": "pinhole",
    "intrinsics": [500, 501, 322, 238],
    "distortion_model": "radtan",
    "distortion_coeffs": D[:4],
    "resolution": [640, 480],
}
OST = """# oST version 5.0 parameters

[image]

width
640

height
480

[narrow_stereo/left]

camera matrix
500.0 0.0 322.0
0.0 501.0 238.0
0.0 0.0 1.0

distortion
-0.3 0.1 0.001 0.002 0.0

projection
450 0 321 0
0 451 241 0
0 0 1 0
"""
ECHO = yaml.safe_dump(INFO) + "---\n"
TEXTS = {
    "ost": OST,
    "echo": ECHO * 2 + "height: 4",
    "ROS 1 echo": yaml.safe_dump({k.upper() if len(k) == 1 else k: v for k, v in INFO.items()}),
    "kalibr": yaml.safe_dump({"cam0": KALIBR}),
}


def saved(folder, text, encoding="utf-8"):
    (folder / "camera.txt").write_text(text, encoding, newline="\r\n")
    return str(folder / "camera.txt")


def saved_by_opencv(path, **entries):
    storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
    for key, value in {"image_width": 640, "image_height": 480, **entries}.items():
        storage.write(key, value)
    storage.release()
    return str(path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("text", TEXTS.values(), ids=TEXTS)
def test_every_programs_file_gives_the_same_camera(tmp_path, text, encoding):
    assert parse_camera(saved(tmp_path, text, encoding)) == CAMERA


@pytest.mark.parametrize("suffix", [".yml", ".xml", ".json"])
@pytest.mark.parametrize(
    "keys", [("camera_matrix", "distortion_coefficients"), ("cameraMatrix", "distCoeffs"), "KD"]
)
def test_opencvs_files_are_read(tmp_path, suffix, keys):
    entries = dict(zip(keys, (np.reshape(K, (3, 3)), np.array([D])), strict=True))
    assert parse_camera(saved_by_opencv(tmp_path / f"camera{suffix}", **entries)) == CAMERA


def test_four_coefficients_are_not_guessed_at(tmp_path):
    entries = {"K": np.reshape(K, (3, 3)), "D": np.array([D[:4]])}
    with pytest.raises(AfposeError, match="fisheye's or not"):
        parse_camera(saved_by_opencv(tmp_path / "a.yml", **entries))
    camera = parse_camera(saved_by_opencv(tmp_path / "a.yml", fisheye_model=1, **entries))
    assert camera.lens == Lens("equidistant", tuple(D[:4]))


@pytest.mark.parametrize("text", [OST, ECHO])
def test_rectified_images_have_the_projections_intrinsics(tmp_path, text):
    assert parse_camera(saved(tmp_path, text), rectified=True) == Camera(
        450, 451, 321, 241, (640, 480)
    )


def test_one_of_several_cameras_must_be_chosen(tmp_path):
    second = KALIBR | {"distortion_model": "equidistant"}
    path = saved(tmp_path, yaml.safe_dump({"cam0": KALIBR, "cam1": second}))
    with pytest.raises(AfposeError, match="#cam0 or #cam1"):
        parse_camera(path)
    assert parse_camera(f"{path}#cam0") == CAMERA
    assert parse_camera(f"{path}#cam1").lens.model == "equidistant"
    with pytest.raises(AfposeError, match="no projection matrix"):
        parse_camera(f"{path}#cam0", rectified=True)


def test_an_echoed_roi_and_binning_apply(tmp_path):
    roi = {"x_offset": 100, "y_offset": 40, "width": 400, "height": 300}
    camera = parse_camera(saved(tmp_path, yaml.safe_dump(INFO | {"roi": roi, "binning_x": 2})))
    assert camera == Camera(250, 501, 110.75, 198, (200, 300), CAMERA.lens)


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        (yaml.safe_dump(INFO | {"width": 1280, "height": 960}), "another size"),
        (yaml.safe_dump(INFO | {"k": [500, 501, 322, 238, 0, 0, 0, 0, 1]}), "wrong order"),
        (yaml.safe_dump(INFO | {"k": K[:8]}), "8 numbers"),
        (yaml.safe_dump({"k": K, "dist_params": D}), "not read"),
        (yaml.safe_dump({"cam0": KALIBR | {"camera_model": "omni"}}), "omni"),
        (yaml.safe_dump({"cam0": KALIBR | {"distortion_model": "fov"}}), "fov"),
        ("%YAML:1.0\nK: !!opencv-matrix\n  data: [1, ", "malformed"),
    ],
)
def test_a_calibration_that_cannot_be_used_is_named_with_the_cause(tmp_path, text, fault):
    with pytest.raises(AfposeError, match=f"camera.txt.*{fault}"):
        parse_camera(saved(tmp_path, text))
