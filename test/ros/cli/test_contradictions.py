"""Depth that disproves a pose, through `afpose predict`."""

import json

import cv2
import numpy as np
import pytest

from afpose_core.files.images import as_millimetres
from support import CAT_MODEL


@pytest.fixture
def predict(afpose, data, cat_frames, tmp_path):
    """Return the lines of some of the cat's frames, whose depth a function has changed."""
    frames = cat_frames.frames[::28]

    def run(change, *, focal=1.0, mesh=True):
        for index, frame in enumerate(frames):
            distance = frame.instances[0].pose.translation[2]
            depth = change(frame.read_depth(), distance, cat_frames.object_pixels(frame))
            cv2.imwrite(str(tmp_path / f"{index}.png"), frame.read_image()[..., ::-1])
            (tmp_path / "depth").mkdir(exist_ok=True)
            cv2.imwrite(str(tmp_path / "depth" / f"{index}.png"), as_millimetres(depth))
        camera = frames[0].camera
        printed = afpose(
            *("predict", CAT_MODEL, *(tmp_path / f"{index}.png" for index in range(len(frames)))),
            *("--depth", tmp_path / "depth", "--json"),
            *("--camera", f"{camera.fx * focal},{camera.fy * focal},{camera.cx},{camera.cy}"),
            *("--mesh", data / "linemod/models/obj_06.ply", "--units", "mm") * mesh,
        )
        return [json.loads(line) for line in printed.splitlines()]

    return run


@pytest.mark.parametrize(
    ("change", "mesh"),
    [
        (lambda depth, distance, _: np.full_like(depth, distance / 2), True),
        (lambda depth, distance, _: np.full_like(depth, distance), True),
        (lambda depth, distance, _: np.full_like(depth, distance), False),
        (lambda depth, *_: depth * 1.5, True),
        (lambda depth, *_: depth * 0.7, False),
    ],
    ids=["small photograph", "life-size photograph", "the same, no mesh", "larger", "smaller"],
)
def test_a_picture_or_a_copy_of_another_size_gives_no_pose(predict, change, mesh):
    lines = predict(change, mesh=mesh)
    assert [line["detections"] for line in lines] == [[]] * 18
    assert all("depth" in line["reason"] for line in lines)


def test_a_wrong_focal_length_gives_no_pose_and_the_calibration_is_named(predict):
    lines = predict(lambda depth, *_: depth, focal=0.75)
    assert [line["detections"] for line in lines] == [[]] * 18
    assert all("calibration" in line["reason"] for line in lines)


def test_no_readings_on_the_object_leave_the_pose_from_colour(predict):
    lines = predict(lambda depth, _, pixels: np.where(pixels, 0, depth))
    assert [[one["evidence"] for one in line["detections"]] for line in lines] == [
        [["points", "contours"]]
    ] * 18


def test_depth_in_another_unit_is_named(predict):
    found = [line["detections"][0] for line in predict(lambda depth, *_: depth * 10)]
    assert all("10 times what it should be" in one["depth_unused"] for one in found)
