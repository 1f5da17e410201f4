import numpy as np
import pytest

from afpose_core.geometry import Pose
from afpose_core.geometry.rotations import rotation_towards
from afpose_core.geometry.viewpoints import orbit_rotation
from afpose_core.inference.estimator import PoseEstimator
from afpose_core.inference.tracker import Tracker
from afpose_core.render.rasteriser import rasterise
from afpose_core.render.shading import shade
from support import DEMO_MODEL
from support.poses import assert_near
from support.synthetic import CAMERA, PART


def scene(*offsets):
    image, poses = np.full((480, 640, 3), 90, np.uint8), []
    for x in offsets:
        place = np.array([x, 0, 0.5])
        poses.append(Pose(rotation_towards(place) @ orbit_rotation(0.6, 0.8), place))
        shade(
            PART.mesh, poses[-1], rasterise(PART.mesh, poses[-1], CAMERA), np.random.default_rng(5)
        ).lay_over(image)
    return image, poses


@pytest.fixture
def tracker():
    return Tracker(PoseEstimator.load(DEMO_MODEL))


def test_instances_keep_their_numbers_and_are_mostly_tracked(tracker):
    numbers, detected = set(), 0
    for index in range(20):
        image, truths = scene(-0.13 + 0.002 * index, 0.12 + 0.001 * index)
        found = sorted(
            tracker.update(image, CAMERA, index / 30), key=lambda one: one.pose.translation[0]
        )
        for detection, truth in zip(found, truths, strict=True):
            assert_near(detection.pose, truth, mm=20, degrees=6)
        numbers.add(tuple(one.instance for one in found))
        detected += any(one.origin for one in found)
    assert numbers in ({(0, 1)}, {(1, 0)})
    assert detected == 1


def test_a_lost_object_is_dropped_at_once_and_found_again(tracker):
    counts = [
        len(tracker.update(scene(*xs)[0], CAMERA, i / 30))
        for i, xs in enumerate([[0], [], [], [0.1]])
    ]
    assert counts == [1, 0, 0, 1]


def test_a_jump_is_found_in_the_same_frame_and_a_newcomer_within_a_second(tracker):
    tracker.update(scene(-0.13)[0], CAMERA, 0)
    image, (truth,) = scene(0.13)
    assert_near(tracker.update(image, CAMERA, 0.03)[0].pose, truth, mm=20, degrees=6)
    both = scene(0.13, -0.13)[0]
    assert [len(tracker.update(both, CAMERA, stamp)) for stamp in (0.06, 0.9)] == [1, 2]


@pytest.mark.parametrize(
    ("stamp", "resets"), [(5.0, False), (5.03, False), (4.9, True), (9.0, True)]
)
def test_a_jump_in_time_resets_the_tracker(tracker, stamp, resets):
    image, _ = scene(0)
    tracker.update(image, CAMERA, 5.0)
    assert (tracker.update(image, CAMERA, stamp)[0].origin is not None) == resets
