"""A folder of colour and depth files, by itself and as a bag."""

import json

import cv2
import numpy as np
import pytest

from afpose_core.files.images import write_image
from afpose_core.geometry import Camera, Pose
from support import DEMO_MODEL
from support.bags import contents
from support.poses import assert_near, pose_of
from support.scenes import eye, on_table, photograph
from support.synthetic import CAMERA

VIEWS = {2: eye(0.6), 10: eye(2.0)}
COLOUR_FROM_DEPTH = pose_of((0, 1, 0), (-0.04, 0, 0))
DEPTH_CAMERA = Camera(300, 300, 159.5, 119.5, (320, 240))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Its depth is unregistered, and in tenths of a millimetre."""
    folder = tmp_path_factory.mktemp("capture")
    for number, view in VIEWS.items():
        metres = photograph(COLOUR_FROM_DEPTH.inverse() @ view, [on_table()], DEPTH_CAMERA)[1]
        write_image(folder / f"frame-{number}.color.png", photograph(view, [on_table()])[0])
        cv2.imwrite(str(folder / f"frame-{number}.depth.png"), (metres * 1e4).astype(np.uint16))
    np.savetxt(folder / "K.txt", CAMERA.as_matrix())
    entries = {"K": DEPTH_CAMERA.as_matrix(), "color_from_depth": COLOUR_FROM_DEPTH.as_matrix()}
    (folder / "depth.json").write_text(json.dumps({k: x.tolist() for k, x in entries.items()}))
    return folder


def assert_true_poses(printed):
    for line, view in zip(printed.splitlines(), VIEWS.values(), strict=True):
        (found,) = json.loads(line)["detections"]
        pose = Pose.from_quaternion_xyzw(found["quaternion_xyzw"], found["position_m"])
        assert "depth" in found["evidence"]
        assert_near(pose, view, mm=1.5, degrees=1.5)


def test_files_and_their_bag_give_the_true_poses(afpose, folder, tmp_path):
    cameras = "--camera", folder / "K.txt", "--depth-camera", folder / "depth.json"
    unit, bag = ("--depth-unit", 0.0001), tmp_path / "bag"
    assert_true_poses(afpose("predict", DEMO_MODEL, folder, *cameras, *unit, "--json"))
    afpose("make-bag", folder, *cameras, *unit, "--out", bag)
    assert_true_poses(afpose("predict", DEMO_MODEL, bag, "--json"))
    cameras = "--camera", bag, "--depth-camera", bag
    assert_true_poses(afpose("predict", DEMO_MODEL, folder, *cameras, *unit, "--json"))


def test_a_bag_of_depth_alone_keeps_every_digit(afpose, folder, tmp_path):
    path, bag = folder / "frame-2.depth.png", tmp_path / "bag"
    afpose("make-bag", path, "--camera", "300,300,159.5,119.5", "--depth-unit", 1e-4, "--out", bag)
    messages = {about[0]: one for about, one in contents(bag)}
    assert [*messages] == ["/camera/depth/camera_info", "/camera/depth/image_raw"]
    counts = np.round(messages["/camera/depth/image_raw"].data.view("<f4") * 1e4)
    assert np.array_equal(counts, cv2.imread(str(path), cv2.IMREAD_UNCHANGED).ravel())


def test_a_depth_camera_without_a_place_or_a_folder_without_a_camera_is_refused(afpose, folder):
    cameras = "--camera", folder / "K.txt", "--depth-camera", "300,300,159.5,119.5"
    assert "color_from_depth" in afpose("predict", DEMO_MODEL, folder, *cameras, status=2)
    assert "--camera" in afpose("make-bag", folder, "--out", folder.parent / "bag", status=2)
