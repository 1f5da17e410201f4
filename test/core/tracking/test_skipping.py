"""Frames that are searched afresh, and instances that are passed over."""

from itertools import count

import pytest

from afpose_core import PoseEstimator, Tracker
from afpose_core.inference.detection import CARRIED
from afpose_core.observation import Observation
from support import DEMO_MODEL
from support.scenes import eye, on_table, photograph
from support.synthetic import CAMERA

VIEW = eye(0, distance=0.6)


@pytest.fixture
def tracker():
    return Tracker(PoseEstimator.load(DEMO_MODEL))


def frame(places, stamp, **more):
    """Brackets in a row, at these x in cm."""
    image = photograph(VIEW, [on_table(x / 100, turn=0.6) for x in places])[0]
    return Observation(image, CAMERA, stamp, fixed_from_camera=VIEW.inverse(), **more)


def places(detections):
    return [round(100 * one.pose.translation[0]) for one in detections]


def test_a_skipped_instance_comes_last_until_nothing_else_is_left(tracker):
    stamps, targets = count(0, 60), []
    for _ in range(4):
        found = tracker.observe(frame([-15, 0, 15], next(stamps)), afresh=True)
        assert tracker.skip("bracket").instance == found[0].instance
        targets += places(found[:1])
    assert sorted(targets[:3]) == [-15, 0, 15]
    assert targets[3] == targets[0]
    assert tracker.skip("bracket") is None


def test_a_skipped_instance_counts_again_once_it_has_moved(tracker):
    first, second = places(tracker.observe(frame([-12, 12], 0), afresh=True))
    tracker.skip("bracket")
    assert places(tracker.observe(frame([-12, 12], 60), afresh=True)) == [second, first]
    tracker.skip("bracket")
    moved = second * 16 // 12
    assert places(tracker.observe(frame([first, moved], 120), afresh=True)) == [moved, first]


def test_afresh_takes_nothing_from_earlier_frames_or_other_cameras(tracker):
    for step in range(10):
        tracker.observe(frame([-15, 0], step / 30, source="side"))
        before = tracker.observe(frame([-15, 0], step / 30))
    numbers = dict(zip(places(before), (one.instance for one in before), strict=True))
    (target,) = (x for x, number in numbers.items() if number == tracker.targets["bracket"])
    left = -15 - target
    found = tracker.observe(frame([left, 15], 10 / 30), afresh=True)
    assert sorted(places(found)) == [left, 15]
    assert not any({CARRIED, "views"} & {*one.evidence} for one in found)
    assert found[places(found).index(left)].instance == numbers[left]
    assert tracker.targets["bracket"] == found[0].instance
