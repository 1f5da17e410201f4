"""Poses in a fixed frame."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from afpose_core import PoseEstimator, Tracker
from afpose_core.evaluation.metrics import add
from afpose_core.geometry import Pose, Symmetries
from afpose_core.geometry.body import Body
from afpose_core.inference.detection import Detection
from afpose_core.observation import Observation
from afpose_core.solving.covariances import ELLIPSOID_95, mahalanobis_squared
from support import DEMO_MODEL, MESH_MODEL
from support.poses import assert_near, pose_of
from support.scenes import eye, on_table, photograph
from support.synthetic import CAMERA

BASE_FROM_TABLE = pose_of((20, -30, 50), (0.4, -0.2, 0.1))


@pytest.fixture(scope="module")
def estimator():
    return PoseEstimator.load(DEMO_MODEL, meshes={"bracket": None})


def seen(view, parts, stamp, source=""):
    image, _ = photograph(view, parts, noise=3, seed=round(stamp * 30))
    place = BASE_FROM_TABLE @ view.inverse()
    return Observation(image, CAMERA, stamp, fixed_from_camera=place, source=source)


def size(detection):
    return np.sqrt(np.trace(detection.covariance[:3, :3]))


def test_runs_of_real_frames_come_right_after_five(cat_frames):
    rng, cat = np.random.default_rng(0), cat_frames.objects[6]
    estimator = PoseEstimator.load(MESH_MODEL, meshes={"cat": cat.mesh})
    errors, squares = [], []
    for start in range(0, len(cat_frames.frames) - 5, 16):
        tracker = Tracker(estimator)
        for index, frame in enumerate(cat_frames.frames[start : start + 5]):
            noise = rng.normal(0, [0.001] * 3 + [np.radians(0.1)] * 3)
            place = frame.instances[0].pose.inverse().retract(noise)
            found = tracker.observe(
                Observation(frame.read_image(), frame.camera, index / 10, None, place)
            )
        for one in found[:1]:
            errors.append(add(one.pose, Pose.identity(), cat.mesh.vertices) / cat.diameter)
            squares.append(mahalanobis_squared(one.pose.log_from(Pose.identity()), one.covariance))
    assert np.sum(np.array(errors) < 0.1) >= 30
    assert np.mean(np.array(squares) < ELLIPSOID_95) >= 0.85


def test_a_still_camera_grows_no_surer_and_a_fast_one_does_without_losing_the_track(estimator):
    tracker, part = Tracker(estimator), on_table(0.1, 0.05)
    sizes = [size(tracker.observe(seen(eye(), [part], i / 30))[0]) for i in range(12)]
    assert sizes[-1] > 0.85 * sizes[0]
    # Each of these takes the part across much of the image.
    for index, azimuth in enumerate((2.0, 3.4, 4.8), start=12):
        (found,) = tracker.observe(seen(eye(azimuth), [part], index / 100 + 0.3))
        assert (found.instance, found.origin) == (0, None)
    assert size(found) < 0.6 * sizes[0]
    assert found.evidence == ("points", "views")
    assert_near(found.pose, BASE_FROM_TABLE @ part, mm=2.5, degrees=2.5)


@pytest.mark.parametrize("shift", [(0.05, 0), (0, 0.05), (-0.035, -0.035)])
def test_a_moved_part_is_followed_at_once(estimator, shift):
    tracker, views = Tracker(estimator), [eye(0.3 * min(i, 5), 0.6) for i in range(14)]
    for index, view in enumerate(views):
        part = on_table(*shift) if index > 10 else on_table()
        (found,) = tracker.observe(seen(view, [part], index / 30))
        assert found.instance == 0
        assert_near(found.pose, BASE_FROM_TABLE @ part, mm=14, degrees=6)


@pytest.mark.parametrize("pan", [0, 0.02])
def test_a_part_on_a_conveyor_is_not_averaged_with_its_past(pan):
    tracker = Tracker(PoseEstimator.load(DEMO_MODEL))
    for index in range(45):
        part = on_table(-0.09 + 0.004 * index)
        if not 20 <= index < 38:
            (found,) = tracker.observe(seen(eye(0.2 + pan * index), [part], index / 30))
            assert found.instance == 0
            assert_near(found.pose, BASE_FROM_TABLE @ part, mm=8, degrees=2)


def test_two_cameras_give_one_set_of_instances_and_one_may_fail(estimator):
    tracker, parts = Tracker(estimator), [on_table(-0.1), on_table(0.1)]
    left, right = eye(0, distance=0.6), eye(1.2, distance=0.6)
    alone = tracker.observe(seen(left, parts, 0.01, "left"))
    # Its clock is a little behind, and something hides one part from it.
    both = tracker.observe(seen(right, parts[:1], 0.0, "right"))
    assert sorted(one.instance for one in both) == [0, 1]
    (fused,) = (one for one in both if "views" in one.evidence)
    assert size(fused) < 0.7 * min(map(size, alone))
    assert_near(fused.pose, BASE_FROM_TABLE @ parts[0], mm=3, degrees=3)
    (left_over,) = tracker.observe(seen(right, parts[:1], 0.7, "right"))
    assert left_over.instance == fused.instance


@pytest.mark.parametrize("continuous", [False, True])
def test_symmetric_equivalents_are_fused_as_one_pose(estimator, monkeypatch, continuous):
    centre, rng = np.array([0.05, 0.02, 0]), np.random.default_rng(0)

    def equivalent(degrees):
        turn = pose_of((0, 0, degrees)).rotation
        return Pose(turn, centre - turn @ centre)

    kinds = (
        {"continuous": ((np.array([0, 0, 1.0]), centre),)}
        if continuous
        else {"discrete": (equivalent(180),)}
    )
    monkeypatch.setattr(
        estimator, "bodies", {"bracket": Body("bracket", centre, 0.1, Symmetries(**kinds))}
    )
    tracker, frame = Tracker(estimator), seen(eye(), [], 0)
    for index in range(8):
        view = eye(0.5 * index)
        pose = view @ equivalent(77 * index if continuous else 180 * index)
        pose = pose.retract(rng.normal(0, 0.001, 6))
        detection = Detection("bracket", 1.0, pose, np.eye(6) * 1e-5)
        findings = SimpleNamespace(detections=[detection], accepted=[], rejected=[], reason="")
        monkeypatch.setattr(estimator, "locate", lambda *_, findings=findings, **__: findings)
        (found,) = tracker.observe(
            replace(frame, stamp=index / 30, fixed_from_camera=view.inverse())
        )
        assert_near(found.pose, Pose.identity(), mm=4, degrees=1)
        assert ("views" in found.evidence) == (index > 0)
