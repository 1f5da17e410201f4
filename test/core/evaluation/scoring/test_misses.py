from dataclasses import replace

import numpy as np

from afpose_core.evaluation.scoring.misses import NO_CANDIDATE, count_reasons, miss_reason
from afpose_core.geometry.body import Body
from afpose_core.inference.estimator import PoseEstimator
from afpose_core.inference.findings import Findings
from afpose_core.inference.hypothesis import Hypothesis
from afpose_core.inference.select import Selection
from afpose_core.observation import Observation
from afpose_core.solving.solver import Belief
from support import DEMO_MODEL
from support.poses import pose_of
from support.synthetic import CAMERA, PART

BLANK = Observation(np.zeros((480, 640, 3), np.uint8), CAMERA)


def at(x):
    return pose_of(position=(x, 0, 1))


def candidate(name, x, **fields):
    body = Body(name, PART.mesh.centre, PART.diameter)
    return Hypothesis(body, Belief.from_covariance(body.centred(at(x)), np.eye(6) / 1e6), **fields)


def reasons_at(places, *candidates):
    selection = Selection([], 0.9)
    for one in candidates:
        selection.add(one)
    bodies = {one.body.name: one.body for one in candidates}
    findings = Findings(
        replace(
            PoseEstimator.load(DEMO_MODEL).locate(BLANK).inquiry, selection=selection, bodies=bodies
        )
    )
    return [miss_reason(findings, at(x), PART) for x in places]


def test_a_miss_takes_the_reason_of_the_candidate_at_its_own_place():
    reasons = reasons_at(
        (-0.4, 0, 0.4, 0.8),
        candidate(PART.name, -0.4, reason="its depth is flat"),
        candidate(PART.name, 0, reason="the refiner sees nothing", has_rotation=False),
        candidate("other", 0.4, score=0.99),
    )
    assert reasons == [
        "its depth is flat",
        "the refiner sees nothing",
        "a pose of other was published at its place",
        NO_CANDIDATE,
    ]


def test_a_candidate_elsewhere_does_not_explain_a_miss_in_a_frame_with_no_pose():
    assert reasons_at([0], candidate(PART.name, 0.4, score=0.8)) == [NO_CANDIDATE]


def test_reasons_that_differ_only_in_numbers_are_counted_together():
    reasons = [f"its score, {score}, is below 0.9." for score in ("0.50", "0.07", "0.81")]
    reasons += ["it was taken for obj_02", "it was taken for M10", "it was taken for M10"]
    reasons += ["it was taken for M8", "depth is 10 times too far", "depth is 9.5 times too far"]
    assert list(count_reasons(reasons).items()) == [
        ("its score, 0.07 to 0.81, is below 0.9.", 3),
        ("it was taken for M10", 2),
        ("depth is 9.5 to 10 times too far", 2),
        ("it was taken for obj_02", 1),
        ("it was taken for M8", 1),
    ]
