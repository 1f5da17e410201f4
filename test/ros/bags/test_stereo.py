"""Either camera of a stereo pair, as drivers describe it in CameraInfo or in a calibration file."""

import json
from dataclasses import replace

import pytest

from afpose_core.geometry import Pose
from afpose_ros.bags.writing import header_message, info_message
from support import DEMO_MODEL
from support.bags import raw_image, write_ros2
from support.poses import assert_near, pose_of
from support.scenes import eye, on_table, photograph
from support.synthetic import CAMERA

BASELINE = 0.075
IMAGE = photograph(eye(), [on_table()])[0]


@pytest.fixture(params=["CameraInfo", "file"])
def predict(afpose, tmp_path, request):
    def run(folder, frame, *options, status=0):
        header = header_message(10**9, frame)
        info = info_message(header, CAMERA)
        info.p[3] = -BASELINE * CAMERA.fx
        entries = [(f"{folder}/image_raw", 1, replace(raw_image(0, IMAGE), header=header))]
        if request.param == "file":
            path = tmp_path / "camera.yaml"
            path.write_text(json.dumps({key: getattr(info, key).tolist() for key in "krp"}))
            options += ("--camera", path)
        else:
            entries.append((f"{folder}/camera_info", 1, info))
        if not (bag := tmp_path / "bag").exists():
            write_ros2(bag, entries)
        return afpose("predict", DEMO_MODEL, bag, "--json", *options, status=status)

    return run


def assert_pose(printed, frame, x):
    line = json.loads(printed)
    (found,) = line["detections"]
    pose = Pose.from_quaternion_xyzw(found["quaternion_xyzw"], found["position_m"])
    assert line["frame_id"] == frame
    assert_near(pose, pose_of(position=(x, 0, 0)) @ eye(), mm=3, degrees=1.5)


@pytest.mark.parametrize(
    ("folder", "frame", "x"),
    [
        ("/oak/left", "oak_left_camera_optical_frame", 0),
        ("/stereo/right", "left_camera_optical_frame", BASELINE),
    ],
)
def test_the_pose_is_right_in_the_frame_that_the_header_names(predict, folder, frame, x):
    assert_pose(predict(folder, frame), frame, x)


def test_names_that_cannot_tell_are_refused_until_the_optical_frame_is_named(predict):
    frame = "head_left_camera_optical_frame"
    assert "--optical-frame" in predict("/camera", frame, status=2)
    assert_pose(predict("/camera", frame, "--optical-frame", frame), frame, 0)
