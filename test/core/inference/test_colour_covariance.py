from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

from afpose_core.inference.estimator import PoseEstimator
from afpose_core.models.error_model import MODEL_LABELLED
from afpose_core.models.storage import SavedModel
from afpose_core.observation import Observation
from afpose_core.solving.covariances import log_odds_within
from afpose_core.solving.solver import Belief
from support import DEMO_MODEL
from support.scenes import eye, on_table, photograph
from support.synthetic import CAMERA, PART


@pytest.mark.parametrize(
    ("source", "contours"), [(MODEL_LABELLED, False), (MODEL_LABELLED, True), ("renders", True)]
)
def test_the_calibrations_error_is_added_once(source, contours, monkeypatch):
    model = SavedModel.load(DEMO_MODEL)
    (record,) = model.manifest.objects
    errors = record.errors.model_copy(update={"source": source})
    objects = (record.model_copy(update={"errors": errors}),)
    model = replace(model, manifest=model.manifest.model_copy(update={"objects": objects}))
    estimator = PoseEstimator(model, meshes={} if contours else {"bracket": None})
    image, _ = photograph(eye(), [on_table()])
    (usual,) = estimator.estimate(image, CAMERA)
    monkeypatch.setattr("afpose_core.solving.covariances.CALIBRATION_ERROR", 0.0)
    (exact,) = estimator.estimate(image, CAMERA)
    assert ("contours" in usual.evidence) == contours
    added = np.linalg.eigvalsh((usual.covariance - exact.covariance)[:3, :3])
    sideways = 0.002 * np.linalg.norm(usual.pose.apply(PART.mesh.centre))
    assert added / sideways**2 == pytest.approx([0, 1, 1], abs=0.01)


def test_a_radius_of_two_standard_deviations_holds_95_percent():
    covariance = np.diag([0, 0, 0.01**2, 1, 1, 1])
    assert expit(log_odds_within(covariance, 0.0196)) == pytest.approx(0.95, abs=1e-4)
    assert 30 < log_odds_within(covariance, 10) < np.inf


def test_a_score_without_contours_is_bound_by_the_covariance_too():
    estimator = PoseEstimator.load(DEMO_MODEL, meshes={"bracket": None})
    image, _ = photograph(eye(), [on_table()])
    (found,) = estimator.locate(Observation(image, CAMERA)).accepted
    vague = Belief.from_covariance(
        found.pose, np.diag([1e-9, 1e-9, 0.25, 1, 1, 1]) * PART.diameter**2
    )
    assert found.score > 0.9
    scored = estimator.pipeline.scorers["bracket"].scored(replace(found, belief=vague))
    assert scored.score == pytest.approx(0.83, abs=0.01)


def test_a_score_is_no_higher_than_its_covariance_allows(monkeypatch):
    estimator = PoseEstimator.load(DEMO_MODEL, min_score=0.01)
    image, _ = photograph(eye(), [on_table()])
    assert estimator.estimate(image, CAMERA)[0].score > 0.9
    monkeypatch.setattr("afpose_core.solving.covariances.CALIBRATION_ERROR", 0.04)
    (found,) = estimator.estimate(image, CAMERA)
    covariance = found.centred_belief(estimator.body("bracket")).covariance
    assert found.score == pytest.approx(expit(log_odds_within(covariance, 0.3 * PART.diameter)))
    assert found.score < 0.9
