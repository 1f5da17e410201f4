"""Between passes of the refiner, a pose is carried only while the object looks the same."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from afpose_core import PoseEstimator, Tracker
from afpose_core.geometry import Camera
from afpose_core.geometry.warping import reproject
from afpose_core.solving.covariances import ELLIPSOID_95, mahalanobis_squared
from support import DEMO_MODEL
from support.poses import assert_near, pose_of
from support.scenes import eye, on_table, photograph
from support.synthetic import CAMERA

FRONT = eye(0, 0.8, 0.5)
STILL = on_table(turn=0.6)


@pytest.fixture(scope="module")
def estimator():
    return PoseEstimator.load(DEMO_MODEL)


def settled(estimator):
    """Return a tracker whose next frame, number 6, would be carried."""
    tracker, image = Tracker(estimator), photograph(FRONT, [STILL])[0]
    for index in range(6):
        (found,) = tracker.update(image, CAMERA, index / 30)
        assert "appearance" not in found.evidence
    return tracker


@pytest.mark.parametrize(
    ("metres", "radians", "fits"),
    [
        (0, 0, [13]),
        (0.0006, 0, [13]),
        # These two turn their side to the camera, which ends a run early.
        (0.004, 0, [11, 18]),
        (0.002, 0.024, [9, 13, 17]),
    ],
)
def test_a_moving_part_is_mostly_carried_and_stays_right(estimator, metres, radians, fits):
    tracker, carried = Tracker(estimator), []
    for index in range(21):
        part = on_table(metres * index - 0.04, turn=0.6 + radians * index)
        image = photograph(FRONT, [part], noise=3, seed=index)[0]
        (found,) = tracker.update(image, CAMERA, index / 30)
        assert_near(found.pose, FRONT @ part, mm=5, degrees=2)
        assert (
            mahalanobis_squared(found.pose.log_from(FRONT @ part), found.covariance) < ELLIPSOID_95
        )
        carried.append("appearance" in found.evidence)
    assert [index for index in range(6, 21) if not carried[index]] == fits


def test_a_part_that_is_taken_away_has_no_pose_in_that_very_frame(estimator):
    assert settled(estimator).update(photograph(FRONT, [])[0], CAMERA, 6 / 30) == []


@pytest.mark.parametrize("change", ["covered", "turned", "darker", "depth"])
def test_a_change_of_looks_or_of_evidence_calls_the_refiner(estimator, change):
    part = on_table(turn=0.8) if change == "turned" else STILL
    image, depth = photograph(FRONT, [part])
    if change == "covered":
        x, y = CAMERA.project((FRONT @ part).translation).astype(int)
        image[y - 25 : y + 15, x - 20 : x + 20] = 200, 40, 40
    if change == "darker":
        image = (image * 0.7).astype(np.uint8)
    (found,) = settled(estimator).update(
        image, CAMERA, 6 / 30, depth if change == "depth" else None
    )
    assert "appearance" not in found.evidence
    assert_near(found.pose, FRONT @ part, mm=8, degrees=3)


def test_many_parts_take_turns_at_the_refiner(estimator):
    view, tracker, fresh = eye(0.3, 1.0, 0.68), Tracker(estimator), []
    tray = [on_table(x, y, 4 * x + y) for x in (-0.08, 0.08) for y in (-0.08, 0.08)]
    image = photograph(view, tray)[0]
    for index in range(21):
        found = tracker.update(image, CAMERA, index / 30)
        assert len(found) == 4
        fresh.append([one.instance for one in found if "appearance" not in one.evidence])
    assert [len(numbers) for numbers in fresh[-8:]] == [1, 0] * 4
    assert sorted(number for (number,) in fresh[-8::2]) == [0, 1, 2, 3]


def test_after_a_swing_of_the_camera_two_parts_show_where_the_others_went(estimator):
    view, tracker = eye(0.3, 1.0, 0.68), Tracker(estimator)
    tray = [on_table(x, y, 4 * x + y) for x in (-0.08, 0.08) for y in (-0.08, 0.08)]
    image, swing = photograph(view, tray)[0], pose_of((1, 2.5, 4), (0, 0, 0))
    for index in range(6):
        tracker.update(image, CAMERA, index / 30)
    found = tracker.update(reproject(image, CAMERA, CAMERA, swing.rotation.T), CAMERA, 0.3)
    assert sorted("appearance" in one.evidence for one in found) == [False, False, True, True]
    places = np.array([(swing @ view @ part).translation for part in tray])
    assert all(np.linalg.norm(places - x.pose.translation, axis=1).min() < 0.01 for x in found)


def test_a_very_wide_camera_is_searched_a_view_a_frame_while_a_part_is_held(estimator, monkeypatch):
    camera, tracker = Camera(480, 480, 999.5, 199.5, (2000, 400)), Tracker(estimator)
    one, two = (photograph(FRONT, parts, camera)[0] for parts in ([STILL], [STILL, on_table(0.3)]))
    assert len(tracker.update(one, camera, 0)) == 1
    # Note when each pass is asked for. Its thread may get to it only during the next frame.
    passes, submit = [], ThreadPoolExecutor.submit
    monkeypatch.setattr(ThreadPoolExecutor, "submit", lambda *x: passes.append(index) or submit(*x))
    for index in range(1, 28):
        found = tracker.update(two, camera, index / 30)
    assert len(set(passes)) == len(passes) == len(estimator.detector.views(camera)) > 1
    assert_near(max(found, key=lambda x: x.instance).pose, FRONT @ on_table(0.3), mm=10, degrees=3)


def test_after_dropped_frames_the_refiner_is_aimed_well_enough_for_one_pass(estimator, monkeypatch):
    tracker, refiner, passes = settled(estimator), estimator.refiners["bracket"], []
    match, part = refiner.match, on_table(0.012, turn=0.6)
    monkeypatch.setattr(refiner, "match", lambda *both: passes.append(1) or match(*both))
    (found,) = tracker.update(photograph(FRONT, [part])[0], CAMERA, 13 / 30)
    assert "appearance" not in found.evidence
    assert len(passes) == 1
    assert_near(found.pose, FRONT @ part, mm=5, degrees=2)
