"""Why a trained model gives no pose."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from afpose_core import PoseEstimator, Tracker
from afpose_core.geometry.depth import DepthImage
from afpose_core.inference.diagnosis.causes import Cause
from afpose_core.inference.neural.detector import Detector
from afpose_core.observation import Observation
from afpose_core.tracking.reasons import STEPS
from support import DEMO_MODEL
from support.poses import pose_of
from support.scenes import eye, on_table, photograph
from support.synthetic import CAMERA

IMAGE, DEPTH = photograph(eye(), [on_table()])


@pytest.fixture(scope="module")
def estimator():
    return PoseEstimator.load(DEMO_MODEL, meshes={"bracket": None})


def diagnosis_of(estimator, image, depth=None, camera=CAMERA):
    depth = None if depth is None else DepthImage(depth, camera, unit=0.001)
    return estimator.locate(Observation(image, camera, depth=depth)).diagnosis


def test_an_object_beyond_the_trained_distances_is_named_with_its_distance(estimator):
    diagnosis = diagnosis_of(estimator, photograph(eye(distance=2.0), [on_table()])[0])
    assert diagnosis.cause is Cause.TOO_SMALL
    assert float(diagnosis.sentence.split("about ")[1].split()[0]) == pytest.approx(2, rel=0.15)


def test_an_upside_down_camera_is_named(cat_estimator, cat_frames):
    causes = []
    for frame in cat_frames.frames[::120]:
        image = np.ascontiguousarray(frame.read_image()[::-1, ::-1])
        if diagnosis := diagnosis_of(cat_estimator, image, camera=frame.camera):
            causes.append(diagnosis.cause)
    assert set(causes) == {Cause.UNTRAINED_VIEW}


def test_depth_from_a_wider_camera_is_not_taken_for_a_wrong_focal_length(estimator):
    own = replace(CAMERA, fx=400, fy=400)
    depth = photograph(pose_of(position=(0.05, 0, 0)) @ eye(), [on_table()], own)[1]
    assert diagnosis_of(estimator, IMAGE, depth).cause is Cause.REGISTRATION


def test_an_eighth_of_a_millimetre_is_named(estimator):
    assert "--depth-unit 0.000125" in diagnosis_of(estimator, IMAGE, DEPTH * 8).sentence


def test_an_empty_stream_spreads_its_trials_over_frames_and_then_rests(estimator, monkeypatch):
    tracker, (image, _), passes, totals = Tracker(estimator), photograph(eye(), []), [], []
    run = Detector.run_view
    monkeypatch.setattr(Detector, "run_view", lambda *given: passes.append(1) or run(*given))
    for number in range(20):
        tracker.update(image, CAMERA, number / 30)
        assert tracker.reason.startswith("nothing in view looks like bracket")
        totals.append(len(passes))
    each = [after - before for before, after in pairwise(totals)]
    assert (max(each), each[-5:]) == (1 + STEPS, [1] * 5)
