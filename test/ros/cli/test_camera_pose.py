"""Poses in the robot's frame with no TF, from files, from a bag and from Python."""

import json

import numpy as np
import pytest

from afpose_core import Pose, PoseEstimator, Tracker
from afpose_core.files.images import write_image
from afpose_ros.cli.main import main
from support import DEMO_MODEL
from support.poses import assert_near, pose_of
from support.scenes import eye, on_table, photograph
from support.synthetic import CAMERA

IMAGE = photograph(eye(), [on_table()])[0]
BASE_FROM_TABLE = pose_of((0, 0, 40), (-0.9, 0.2, 0))
BASE_FROM_CAMERA = BASE_FROM_TABLE @ eye().inverse()
PARTS = *BASE_FROM_CAMERA.translation, *BASE_FROM_CAMERA.as_quaternion_xyzw()
NUMBERS = ",".join(map(str, PARTS))


def first_pose(line):
    found = line["detections"][0]
    return Pose.from_quaternion_xyzw(found["quaternion_xyzw"], found["position_m"])


@pytest.mark.parametrize("more", [[], ["--track"]])
def test_image_files(afpose, tmp_path, more):
    assert NUMBERS.startswith("-")
    write_image(path := tmp_path / "photo.png", IMAGE)
    words = ["predict", DEMO_MODEL, path, "--camera", "600,600,319.5,239.5", "--json", *more]
    placed = ["--camera-pose", NUMBERS, "--fixed-frame", "base"]
    line = json.loads(afpose(*words, *placed, "--out", tmp_path / "placed"))
    assert line["frame_id"] == "base"
    assert_near(first_pose(line), BASE_FROM_TABLE, mm=3, degrees=1.5)
    assert "needs --camera-pose" in afpose(*words, "--fixed-frame", "base", status=2)


def test_a_bag_with_no_tf(afpose, board_dataset, tmp_path):
    afpose("make-bag", board_dataset, "--out", bag := tmp_path / "bag")
    own, placed = (
        json.loads(afpose("predict", DEMO_MODEL, bag, "--json", *more).splitlines()[0])
        for more in ([], ["--camera-pose", NUMBERS, "--fixed-frame", "base"])
    )
    assert placed["frame_id"] == "base"
    assert_near(first_pose(placed), BASE_FROM_CAMERA @ first_pose(own), mm=0.1, degrees=0.1)


def test_python():
    estimator = PoseEstimator.load(DEMO_MODEL)
    (own,) = estimator.estimate(IMAGE, CAMERA)
    (placed,) = estimator.estimate(IMAGE, CAMERA, camera_pose=BASE_FROM_CAMERA)
    (tracked,) = Tracker(estimator).update(IMAGE, CAMERA, 0, camera_pose=BASE_FROM_CAMERA)
    for one in (placed, tracked):
        assert_near(one.pose, BASE_FROM_TABLE, mm=3, degrees=1.5)
    rotation = BASE_FROM_CAMERA.rotation
    assert np.allclose(placed.covariance[:3, :3], rotation @ own.covariance[:3, :3] @ rotation.T)


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("0,0,1,3.14,0,0", "is not X,Y,Z,QX,QY,QZ,QW"),
        ("0,0,1,0,0,0,0", "length is 0"),
        ("1,0,0,0,0.4,0.1,0.5", "length is 0.648"),
        ("0,0,nan,0,0,0,1", "'nan' is not a number"),
    ],
)
def test_what_is_not_a_pose_is_refused(capsys, text, fault):
    with pytest.raises(SystemExit, match="2"):
        main(["predict", "model", "photo.png", "--camera-pose", text])
    assert fault in capsys.readouterr().err
