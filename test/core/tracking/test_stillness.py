"""A pose from depth is kept, with no fit, while the frame around it stays the same."""

from itertools import count

import numpy as np
import pytest

from afpose_core import PoseEstimator, Tracker
from afpose_core.inference.detection import CARRIED
from afpose_core.models.conversions import import_meshes
from afpose_core.tracking.smoothing import MIN_POSES
from support.poses import assert_near
from support.scenes import eye, on_table, photograph
from support.synthetic import CAMERA, PART

LEFT, RIGHT = on_table(-0.13, 0, 0.5), on_table(0.13, 0, 2.7)


@pytest.fixture(scope="module")
def estimator(tmp_path_factory):
    return PoseEstimator(import_meshes([PART], tmp_path_factory.mktemp("still") / "model"))


@pytest.fixture
def show(estimator):
    """Return a function that gives a noisy frame to a tracker that has settled on two parts."""
    tracker, frames = Tracker(estimator), count()

    def show(*places, readings=1):
        image, depth = photograph(eye(), places, noise=2, seed=(frame := next(frames)))
        depth += np.random.default_rng(frame).normal(0, 0.0005, depth.shape)
        found = tracker.update(image, CAMERA, frame / 30, depth * readings)
        return sorted(found, key=lambda one: (eye().inverse() @ one.pose).translation[0])

    for _ in range(MIN_POSES + 1):
        show(LEFT, RIGHT)
    return show


def test_still_parts_are_mostly_carried_and_now_and_then_fitted(show):
    frames = [show(LEFT, RIGHT) for _ in range(12)]
    for found in frames:
        for one, place in zip(found, (LEFT, RIGHT), strict=True):
            assert_near(one.pose, eye() @ place, mm=1.5, degrees=1.5)
    fits = [sum(CARRIED not in one.evidence for one in own) for own in zip(*frames, strict=True)]
    assert 1 <= min(fits) <= max(fits) <= 2


def test_a_part_that_slides_by_two_millimetres_is_fitted_at_once_and_its_neighbour_is_not(show):
    moved, still = show(on_table(-0.132, 0, 0.5), RIGHT)
    assert [CARRIED in one.evidence for one in (moved, still)] == [False, True]


def test_a_part_that_is_taken_has_no_pose_in_the_next_frame(show):
    (left,) = show(LEFT)
    assert_near(left.pose, eye() @ LEFT, mm=1.5, degrees=1.5)


def test_no_pose_is_kept_when_the_depth_goes_blank(show):
    assert not show(LEFT, RIGHT, readings=0)
