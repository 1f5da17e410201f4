import json

import cv2
import numpy as np
import pytest
import yaml

from afpose_core.errors import AfposeError
from afpose_core.files.calibration import parse_calibration, parse_camera
from afpose_core.geometry import Camera
from afpose_core.geometry.lens import Lens
from support.poses import assert_near, pose_of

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


BARE = {
    "spaces": "500 0 322\n0 501 238\n0 0 1\n",
    "savetxt": "# K\n5.0e+02 0.0e+00 3.22e+02\n0.0e+00 5.01e+02 2.38e+02\n0.0e+00 0.0e+00 1e+00",
    "printed": "[[500.   0. 322.]\n [  0. 501. 238.]\n [  0.   0.   1.]]",
    "CSV": "500,0,322\n0,501,238\n0,0,1",
    "decimal commas": "500,0;0;322,00\n0;501,0;238\n0;0;1\n",
    "padded": "500 0 322 0\n0 501 238 0\n0 0 1 0\n0 0 0 1",
    "four numbers": "500 501 322 238",
    "BOP's": json.dumps({"cam_K": K}, indent="\t"),
    "BOP's scene": json.dumps({n: {"cam_K": K, "cam_t_w2c": [n, 0, 0]} for n in range(3)}),
    "scalars": json.dumps({"fx": 500, "fy": 501, "cx": 322, "cy": 238}),
    "Open3D's": json.dumps({"intrinsic_matrix": [500, 0, 0, 0, 501, 0, 322, 238, 1]}),
}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("text", BARE.values(), ids=BARE)
def test_intrinsics_without_a_lens(tmp_path, text, encoding):
    assert parse_camera(saved(tmp_path, text, encoding)) == Camera(500, 501, 322, 238)


def test_a_matrix_as_an_array_or_on_the_command_line(tmp_path):
    np.save(tmp_path / "K.npy", np.reshape(K, (3, 3)))
    for text in (str(tmp_path / "K.npy"), ",".join(map(str, K))):
        assert parse_camera(text) == Camera(500, 501, 322, 238)


def test_realsenses_json_has_its_lens_and_its_depth_unit(tmp_path):
    intrinsics = {"width": 640, "height": 480, "fx": 500, "fy": 501, "ppx": 322, "ppy": 238}
    intrinsics |= {"model": "distortion.inverse_brown_conrady", "coeffs": D}
    for document in (intrinsics, {"intrinsics": intrinsics}):
        found = parse_calibration(saved(tmp_path, json.dumps(document | {"depth_scale": 1e-4})))
        assert (found.camera, found.depth_unit) == (CAMERA, 1e-4)


@pytest.mark.parametrize(("scale", "unit"), [(0.1, 1e-4), (1, 1e-3), (5000, 2e-4), (0.001, 1e-3)])
def test_each_meaning_of_depth_scale(tmp_path, scale, unit):
    text = json.dumps({"k": K, "depth_scale": scale})
    assert parse_calibration(saved(tmp_path, text)).depth_unit == pytest.approx(unit)


def test_a_scene_whose_cameras_differ_needs_a_choice(tmp_path):
    path = saved(tmp_path, json.dumps({n: {"cam_K": [500 + n, *K[1:]]} for n in range(50)}))
    with pytest.raises(AfposeError, match="#7 and so on"):
        parse_camera(path)
    assert parse_camera(f"{path}#20").fx == 520


PLACE = pose_of((1, -6, 0.5), (-0.032, 0.002, 0.004))
XYZ, XYZW = PLACE.translation.tolist(), PLACE.as_quaternion_xyzw().tolist()


@pytest.mark.parametrize(
    "entry",
    [
        {"color_from_depth": XYZ + XYZW},
        {"depth_to_colour": PLACE.as_matrix().tolist()},
        {"depth_from_color": PLACE.inverse().as_matrix()[:3].ravel().tolist()},
        {"colour_from_depth": {"translation": XYZ, "rotation": PLACE.rotation.tolist()}},
        {"depth_to_color": {"translation": XYZ, "rotation": dict(zip("xyzw", XYZW, strict=True))}},
    ],
)
def test_a_depth_cameras_place(tmp_path, entry):
    found = parse_calibration(saved(tmp_path, yaml.safe_dump(INFO | entry)))
    assert_near(found.place(), PLACE, mm=1e-6, degrees=1e-4)


@pytest.mark.parametrize(
    ("place", "fault"),
    [
        (None, "does not say where"),
        ([15, 0, 0], "in metres"),
        ([0.015, 0], "must be x,y,z"),
        (PLACE.as_matrix().T.tolist(), "by rows"),
        ([*XYZ, 0, 0, 0, 0], "unit quaternion"),
        ({"translation": XYZ, "rotation": PLACE.rotation.ravel().tolist()}, "three rows"),
    ],
)
def test_a_place_that_cannot_be_right_is_named(tmp_path, place, fault):
    with pytest.raises(AfposeError, match=fault):
        parse_calibration(saved(tmp_path, json.dumps({"k": K, "color_from_depth": place}))).place()
