"""Cameras that disagree, stop or freeze, through `afpose predict` on a bag."""

import json

import numpy as np
import pytest

from afpose_core.geometry import Pose
from afpose_core.models.conversions import import_meshes
from afpose_core.solving.covariances import ELLIPSOID_95, mahalanobis_squared
from afpose_ros.bags.writing import depth_message, header_message, image_message, info_message
from afpose_ros.messages import SECOND
from support import DEMO_MODEL
from support.bags import tf_message, write_ros2
from support.poses import pose_of
from support.scenes import eye, on_table, photograph
from support.synthetic import CAMERA, PART

STEP = SECOND // 15
VIEWS = {"left": eye(0.3, distance=0.7), "right": eye(1.7, distance=0.7)}
BOTH = "--image-topic", "/left/image_raw,/right/image_raw", "--fixed-frame", "table"


def frame(name, index, image, depth=None, *, ahead=0):
    """Return a camera's messages, whose stamps are `ahead` of the recorder's clock."""
    time = 10 * SECOND + index * STEP + (name == "right") * STEP // 2
    header = header_message(time + ahead, f"{name}_optical")
    entries = [(f"/{name}/camera_info", time, info_message(header, CAMERA))]
    if depth is not None:
        entries.append((f"/{name}/depth", time, depth_message(header, depth)))
    return [*entries, (f"/{name}/image_raw", time, image_message(header, image))]


def placed(error=0):
    """Return both cameras' static transforms, the right one's turned by some degrees."""
    turns = {"left": pose_of((0, 0, 0), (0, 0, 0)), "right": pose_of((0, error, 0), (0, 0, 0))}
    return [
        ("/tf_static", 1, tf_message(0, "table", f"{name}_optical", view.inverse() @ turns[name]))
        for name, view in VIEWS.items()
    ]


@pytest.fixture
def predict(afpose, tmp_path):
    def run(entries, *options, model=DEMO_MODEL):
        bag = write_ros2(tmp_path / "bag", sorted(entries, key=lambda entry: entry[1]))
        printed = afpose("predict", model, bag, "--json", *options)
        return [json.loads(line) for line in printed.splitlines()]

    return run


@pytest.mark.parametrize("error", [0, 1.5, 3, 6])
def test_the_covariance_covers_a_wrong_extrinsic_and_both_cameras_are_named(predict, error):
    images = {name: photograph(view, [on_table()])[0] for name, view in VIEWS.items()}
    frames = [x for index in range(6) for name in VIEWS for x in frame(name, index, images[name])]
    lines = predict(placed(error) + frames, *BOTH)
    for line in lines[1:]:
        assert len(line["detections"]) <= 1
        for one in line["detections"]:
            pose = Pose.from_quaternion_xyzw(one["quaternion_xyzw"], one["position_m"])
            covariance = np.reshape(one["covariance"], (6, 6))
            assert mahalanobis_squared(pose.log_from(on_table()), covariance) < ELLIPSOID_95
    warning = " ".join(lines[-1].get("warnings", ()))
    assert ("left" in warning and "right" in warning) == bool(error)
    assert error > 1.5 or all(line["detections"] for line in lines)


@pytest.mark.parametrize("ahead", [5 * SECOND, -5 * SECOND, SECOND // 3])
def test_a_camera_with_another_clock_that_stops_keeps_no_pose_alive(predict, ahead):
    frames = []
    for name, view in VIEWS.items():
        image = photograph(view, [on_table()])[0]
        offset = ahead if name == "right" else 0
        frames += [x for index in range(4) for x in frame(name, index, image, ahead=offset)]
    empty = photograph(VIEWS["left"], [])[0]
    frames += [x for index in range(8, 18) for x in frame("left", index, empty)]
    lines = [line for line in predict(placed() + frames, *BOTH) if "left" in line["topic"]]
    assert [len(line["detections"]) for line in lines] == [1] * 4 + [0] * 10


def test_frozen_depth_keeps_no_imported_mesh_alive(predict, tmp_path):
    model = import_meshes([PART], tmp_path / "model").folder
    depth = photograph(eye(), [on_table()])[1]
    images = [photograph(eye(), [on_table()] * (i < 4), noise=2, seed=i)[0] for i in range(10)]
    frames = [x for index, image in enumerate(images) for x in frame("left", index, image, depth)]
    lines = predict(frames, "--depth-topic", "/left/depth", model=model)
    assert [len(line["detections"]) for line in lines] == [1] * 4 + [0] * 6
    assert "frozen" in lines[-1]["reason"]


@pytest.mark.parametrize("camera_moves", [False, True])
def test_a_part_that_appears_elsewhere_gets_a_new_number_unless_the_camera_moved(
    predict, camera_moves
):
    view, rng = eye(0, distance=0.7), np.random.default_rng(0)
    table = rng.integers(70, 120, (40, 90, 1), np.uint8).repeat(12, 0).repeat(12, 1)

    def picture(parts, scrolled=0):
        image = photograph(view, parts)[0]
        return np.where(image == 90, table[:, scrolled : scrolled + 640], image)

    images = [picture([on_table(-0.16)])] * 3 + [picture([])] * 2
    images += [picture([on_table(0.16)], 250 * camera_moves)] * 2
    lines = predict([x for index, image in enumerate(images) for x in frame("left", index, image)])
    numbers = [[one["instance"] for one in line["detections"]] for line in lines]
    assert numbers == [[0]] * 3 + [[]] * 2 + [[0 if camera_moves else 1]] * 2
