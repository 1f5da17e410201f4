"""A search does no more work than the frame needs."""

import threading

import numpy as np
import pytest

from afpose_core import PoseEstimator
from afpose_core.geometry import Camera
from afpose_core.inference.proposers.locator import as_hypothesis
from afpose_core.observation import Observation
from afpose_core.steps import advanced
from support import DEMO_MODEL
from support.poses import assert_near, pose_of
from support.scenes import eye, on_table, photograph
from support.synthetic import CAMERA

WIDE = Camera(600, 600, 639.5, 359.5, (1280, 720))
FRONT, PART = eye(0, 0.8, 0.5), on_table(turn=0.6)


@pytest.mark.parametrize("degrees", [(0, 0, 0), (0, 36, 0), (-17, -33, 0)])
def test_a_wide_frame_takes_one_pass_which_places_a_part_anywhere_in_it(degrees):
    estimator, view = PoseEstimator.load(DEMO_MODEL), pose_of(degrees, (0, 0, 0)) @ FRONT
    seen = Observation(photograph(view, [PART], WIDE)[0], WIDE)
    assert len(estimator.detector.suited_to(WIDE).views(WIDE)) == 1
    centre, best = estimator.body("bracket").centre, estimator.detector.propose(seen, 0.5)[0]
    truth = (view @ PART).apply(centre)
    assert np.linalg.norm(best.pose.apply(centre) - truth) < 0.15 * np.linalg.norm(truth)
    assert_near(estimator.detect(seen)[0].pose, view @ PART, mm=6, degrees=2)


@pytest.mark.parametrize(
    ("options", "cover", "reframes"),
    [({}, 0, False), ({}, 60, True), ({"meshes": {"bracket": None}}, 0, True)],
)
def test_only_a_clear_pose_with_contours_goes_without_further_crops(
    monkeypatch, options, cover, reframes
):
    estimator, image = PoseEstimator.load(DEMO_MODEL, **options), photograph(FRONT, [PART])[0]
    refiner, calls = estimator.refiners["bracket"], []
    proposal = estimator.detector.propose(Observation(image, CAMERA), 0.5)[0]
    x, y = CAMERA.project(proposal.pose.apply(refiner.body.centre)).astype(int)
    image[y - 2 * cover : y + 2 * cover, x - 2 * cover : x + cover // 2] = 90, 140, 60
    reframed = refiner.reframed
    monkeypatch.setattr(refiner, "reframed", lambda *both: calls.append(1) or reframed(*both))
    start = as_hypothesis(proposal, refiner.body)
    estimator.pipeline.examine(Observation(image, CAMERA), start, estimator.threshold)
    assert bool(calls) == reframes


def test_a_crop_that_is_not_clear_is_repeated_despite_a_high_score_unless_there_is_depth(
    monkeypatch,
):
    monkeypatch.setattr("afpose_core.inference.neural.refiner.CLEAR_SUPPORT", 1)
    estimator, (image, depth) = PoseEstimator.load(DEMO_MODEL), photograph(FRONT, [PART])
    frames = (Observation.from_image(image, CAMERA, depth=one) for one in (None, depth))
    assert [len(estimator.locate(one).accepted[0].crops) for one in frames] == [5, 1]


def test_a_streams_first_step_does_not_wait_for_the_detector(monkeypatch):
    estimator, may_run = PoseEstimator.load(DEMO_MODEL), threading.Event()
    run, seen = estimator.detector.run, Observation(photograph(FRONT, [PART])[0], CAMERA)
    monkeypatch.setattr(estimator.detector, "run", lambda image: may_run.wait(20) and run(image))
    steps = estimator.locate_in_steps(seen)
    assert advanced(steps, 1) is None
    may_run.set()
    (found,) = advanced(steps, 1).detections
    assert_near(found.pose, FRONT @ PART, mm=6, degrees=2)
