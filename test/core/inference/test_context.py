"""What else is found in a frame makes a pose more or less likely."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from afpose_core import PoseEstimator
from afpose_core.comparison.frame import DenseFrame
from afpose_core.inference.estimator import Expected
from afpose_core.inference.hypothesis import Hypothesis
from afpose_core.inference.proposers.candidates import MIN_SCORE, Candidates
from afpose_core.inference.score import CONTEXT, Scorer
from afpose_core.inference.select import Placement, Selection
from afpose_core.matching import RankedPoses
from afpose_core.models.conversions import import_meshes
from afpose_core.models.error_model import LogisticWeights
from afpose_core.observation import Observation
from support.scenes import eye, on_table, photograph
from support.synthetic import CAMERA, PART

PLACES = [on_table(-0.11, -0.03, 0.5), on_table(0.11, -0.05, 2.7), on_table(0, 0.11, -1)]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return import_meshes([PART], tmp_path_factory.mktemp("context") / "model")


def observed(places):
    image, depth = photograph(eye(), places)
    return Observation.from_image(image, CAMERA, depth=depth)


def test_each_pose_of_a_frame_gets_the_same_prior_which_is_higher_than_a_lone_ones(model):
    estimator = PoseEstimator(model)
    (lone,) = estimator.locate(observed(PLACES[:1])).accepted
    priors = [one.prior for one in estimator.locate(observed(PLACES)).accepted]
    assert len(priors) == 3
    assert min(priors) == max(priors) > lone.prior + 0.5


def test_a_pose_that_was_doubted_is_published_once_another_part_is_found(model):
    estimator, (image, depth) = PoseEstimator(model), photograph(eye(), PLACES[:2])
    body, pipeline = estimator.body(PART.name), estimator.pipeline
    doubtful, clear = (body.centred(eye() @ place) for place in PLACES[:2])
    column = int(CAMERA.project(doubtful.translation)[0])
    depth[:, column - 10 : column + 10] = 0
    # Alone, only a part with all its readings passes. Any company is enough for the other.
    weights = [
        LogisticWeights(
            needs=("colour", "depth_proposal"), intercept=4, penalties={"not_in_view": 10}
        ),
        LogisticWeights(needs=tuple(CONTEXT), intercept=60, penalties={"few_known_parts": 60}),
    ]

    def count(*poses):
        groups = [[Hypothesis.from_depth_pose(body, pose)] for pose in poses]
        proposer = SimpleNamespace(needs_depth=True, is_slow=True, propose=lambda *_: groups)
        scorers = {PART.name: Scorer(weights)}
        estimator.pipeline = replace(pipeline, scorers=scorers, proposers=[proposer])
        seen = Observation.from_image(image, CAMERA, depth=depth)
        return len(estimator.locate(seen, min_score=0.97).detections)

    assert (count(doubtful), count(doubtful, clear)) == (0, 2)


def test_a_tracked_pose_scores_the_same_with_company_and_without(model):
    estimator, seen = PoseEstimator(model), observed(PLACES)
    first, *others = estimator.detect(seen)
    expected = [Expected(first.object, first.pose)]
    scores = [
        estimator.locate(seen, expected=expected, known=known, search=False).detections[0].score
        for known in ((), others)
    ]
    assert scores[0] == scores[1]


@pytest.mark.parametrize("is_found_elsewhere", [False, True])
def test_a_mesh_that_is_not_found_has_one_faint_match_tried(model, is_found_elsewhere):
    body, seen = PoseEstimator(model).body(PART.name), observed(PLACES)
    *poses, elsewhere = (body.centred(eye() @ place) for place in PLACES)
    selection = Selection([Placement(body, elsewhere)] * is_found_elsewhere, 0.9)
    candidates = Candidates(DenseFrame.from_observation(seen), selection)
    rotations, centres = (np.array(x) for x in zip(*(vars(x).values() for x in poses), strict=True))
    scores = MIN_SCORE * np.array([0.4, 0.6])
    candidates.add(body, RankedPoses(rotations, centres, scores, np.arange(2)))
    tried = [group[0].pose.translation for group in iter(candidates.next_group, [])]
    assert np.array_equal(tried, [] if is_found_elsewhere else centres[1:])


def test_a_heap_speaks_for_a_free_part_and_not_for_a_covered_one(model):
    estimator, (image, depth) = PoseEstimator(model), photograph(eye(), PLACES[:1])
    body, covered = estimator.body(PART.name), depth.copy()
    start = Hypothesis.from_depth_pose(body, body.centred(eye() @ PLACES[0]))
    covered[:, int(CAMERA.project(start.pose.translation)[0]) :] -= 0.05
    free, hidden = (
        estimator.pipeline.fit(Observation.from_image(image, CAMERA, depth=one), start)
        for one in (depth, covered)
    )
    assert Scorer().among(free, [body] * 20).prior > 0.5
    assert Scorer().among(hidden, [body] * 20).prior == 0
    assert Scorer().among(hidden, []).prior == Scorer().among(free, []).prior < 0
