from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from afpose_core.datasets import Dataset, Frame, Instance
from afpose_core.geometry import Pose, Symmetries
from afpose_core.geometry.viewpoints import orbit_rotation
from afpose_core.training.recipes.coverage import missing_views, recorded_range
from afpose_core.training.recipes.from_recordings import fully_labelled, hold_out_runs
from support.synthetic import CAMERA, PART

Y, Z = np.eye(3)[1:]


def seen(azimuth, elevation, roll=0, distance=0.5, up="z"):
    """The camera's azimuth is anticlockwise from above."""
    rotation = orbit_rotation(*np.radians([-azimuth, elevation, roll]), up)
    return Pose(rotation, distance * Z - rotation @ PART.mesh.centre)


def test_the_range_is_that_of_the_poses():
    views = recorded_range(PART, [seen(0, 10, 5, 0.4, "y"), seen(90, 60, -20, 0.7, "y")], Y)
    assert (views.up, views.distance) == ("y", pytest.approx((0.4, 0.7)))
    assert np.degrees([*views.elevation, views.roll]) == pytest.approx([10, 60, 20])


def test_half_a_circle_lacks_the_other_half_unless_the_part_is_round():
    poses = [seen(30 + azimuth, 15) for azimuth in range(0, 181, 15)]
    assert missing_views(PART, poses, Z) == [
        "straight above",
        "low down, at the back left, the left, the front left",
        "high up, all round",
        "below, all round",
        "straight below",
    ]
    turned = replace(PART, symmetries=Symmetries(continuous=((Z, np.zeros(3)),)))
    assert not any("low down" in name for name in missing_views(turned, poses[:1], Z))


def dataset_of(*frames):
    """Each frame is its recording, and the ids that are labelled in it."""
    labelled = (
        Frame(scene, n, Path(), Path(), CAMERA, tuple(Instance(x, Pose.identity()) for x in ids))
        for n, (scene, ids) in enumerate(frames)
    )
    return Dataset(Path(), "train", {}, tuple(labelled))


def test_frames_are_held_out_in_runs_but_a_rare_part_keeps_its_own():
    dataset = dataset_of(*((1, [1, 2] if n > 35 else [1]) for n in range(40)))
    training, held_out = hold_out_runs(dataset, 0.2)
    assert [frame.number for frame in held_out.frames] == [16, 17, 18, 19]
    assert len(training.frames) == 36


def test_a_frame_that_may_show_an_unlabelled_part_is_no_background():
    dataset = dataset_of((1, [1, 2]), (1, [1]), (2, [1]))
    assert [frame.number for frame in fully_labelled(dataset.frames, dataset)] == [0, 2]
