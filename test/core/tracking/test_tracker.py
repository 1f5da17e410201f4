from dataclasses import replace

import numpy as np
import pytest

from afpose_core import PoseEstimator, Tracker
from afpose_core.inference.estimator import Expected
from afpose_core.observation import Observation
from support import DEMO_MODEL
from support.poses import assert_near
from support.scenes import eye, on_table, photograph
from support.synthetic import CAMERA

FRONT, FAR = eye(0, 0.8, 0.5), eye(0.3, 1.0, 0.68)
TRAY = [on_table(x, y, 4 * x + y) for x in (-0.08, 0.08) for y in (-0.08, 0.08)]
BLANK = np.zeros((480, 640, 3), np.uint8)


def scene(*offsets):
    parts = [on_table(x, turn=0.6) for x in offsets]
    return photograph(FRONT, parts)[0], [FRONT @ part for part in parts]


@pytest.fixture(scope="module")
def estimator():
    return PoseEstimator.load(DEMO_MODEL)


@pytest.fixture
def tracker(estimator):
    return Tracker(estimator)


def numbers(found, truths):
    """Return the instance number that lies at each truth, or `None`."""
    return [
        next(
            (
                x.instance
                for x in found
                if np.allclose(x.pose.translation, t.translation, atol=0.02)
            ),
            None,
        )
        for t in truths
    ]


def test_instances_keep_their_numbers_and_are_mostly_tracked(tracker):
    seen, detected = set(), 0
    for index in range(20):
        image, truths = scene(-0.13 + 0.002 * index, 0.12 + 0.001 * index)
        found = sorted(
            tracker.update(image, CAMERA, index / 30), key=lambda one: one.pose.translation[0]
        )
        for detection, truth in zip(found, truths, strict=True):
            assert_near(detection.pose, truth, mm=5, degrees=2)
        seen.add(tuple(one.instance for one in found))
        detected += any(one.origin for one in found)
    assert seen in ({(0, 1)}, {(1, 0)})
    assert detected == 1


def test_a_lost_object_has_no_pose_and_is_found_again(tracker):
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
    ("stamp", "searches"), [(5.0, False), (5.03, False), (4.9, True), (9.0, True)]
)
def test_a_jump_in_time_starts_a_search(tracker, stamp, searches):
    image, _ = scene(0)
    tracker.update(image, CAMERA, 5.0)
    assert (tracker.update(image, CAMERA, stamp)[0].origin is not None) == searches


def test_a_tray_keeps_its_numbers_and_its_target_through_blanks_cover_and_a_moving_camera(tracker):
    first = numbers(tracker.update(photograph(FAR, TRAY)[0], CAMERA, 0), [FAR @ p for p in TRAY])
    assert sorted(first) == [0, 1, 2, 3]
    target = tracker.targets["bracket"]
    others = [part for part, number in zip(TRAY, first, strict=True) if number != target]
    assert tracker.update(BLANK, CAMERA, 0.1) == []
    for stamp in np.arange(0.2, 3, 0.4):
        found = tracker.update(photograph(FAR, others)[0], CAMERA, stamp)
        assert {one.instance for one in found} == {0, 1, 2, 3} - {target}
    tracker.update(BLANK, CAMERA, 3.1)
    # Unseen, the camera moves by about the tray's pitch.
    shifted = replace(FAR, translation=FAR.translation + np.array([0.13, 0, 0]))
    found = tracker.update(photograph(shifted, TRAY)[0], CAMERA, 3.2)
    assert numbers(found, [shifted @ part for part in TRAY]) == first
    assert tracker.targets == {"bracket": target}


def test_a_part_that_is_gone_hands_the_target_on_and_a_newcomer_is_not_taken_for_it(tracker):
    found = tracker.update(scene(-0.14, 0)[0], CAMERA, 0)
    target = next(one for one in found if one.instance == tracker.targets["bracket"])
    stays = 0 if target.pose.translation[0] < -0.07 else -0.14
    image = scene(stays, 0.14)[0]
    for stamp in (0.9, 1.8, 2.7, 3.6, 4.5):
        assert {one.instance for one in tracker.update(image, CAMERA, stamp)} == {1, 2}
        assert tracker.targets == {"bracket": 0}
    tracker.update(image, CAMERA, 5.4)
    assert tracker.targets["bracket"] in (1, 2)


def test_stamps_that_stand_still_do_not_stop_the_search(tracker):
    tracker.update(scene(-0.13)[0], CAMERA, 0)
    both = scene(0.13, -0.13)[0]
    assert [len(tracker.update(both, CAMERA, 0)) for _ in range(17)][-1] == 2


def test_a_still_part_jitters_a_third_as_much_as_single_frames():
    estimator = PoseEstimator.load(DEMO_MODEL, meshes={"bracket": None})
    steady, single, places = Tracker(estimator), Tracker(estimator, independent=True), []
    for index in range(50):
        image = photograph(FRONT, [on_table(turn=0.6)], noise=5, seed=index)[0]
        seen = Observation.from_image(image, CAMERA, stamp=index / 30)
        (found,) = steady.observe(seen)
        expected = [Expected("bracket", found.pose)]
        (raw,) = estimator.locate(seen, expected=expected, search=False).detections
        places.append([found.pose.translation, raw.pose.translation])
    ours, theirs = np.linalg.norm(np.std(places[20:], axis=0), axis=1)
    assert ours < theirs / 3
    assert single.observe(seen)[0].origin is not None
