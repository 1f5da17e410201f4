import numpy as np
import pytest
from scipy.special import expit

from afpose_core.geometry import Pose
from afpose_core.geometry.rotations import rotation_from_axis_angle
from afpose_core.inference.modalities.correspondences import calibrated
from afpose_core.models.error_model import LogisticWeights
from afpose_core.solving.covariances import ELLIPSOID_95, mahalanobis_squared
from afpose_core.solving.solver import Belief
from afpose_core.training.validation.error_fitting import RefinerResult, fit_covariance, fit_weights
from support.poses import random_pose


def outcomes(seeds, *, natural=True, bias=1.0):
    """Errors that grow with the square of the residual, and that the solver knows nothing of."""
    for seed in seeds:
        rng, truth = np.random.default_rng([seed, 1]), random_pose(seed)
        size = (residual := np.exp(rng.uniform(-0.3, 0.7))) ** 2
        place = truth.translation * (bias + rng.normal(0, 0.004 * size))
        rotation = rotation_from_axis_angle(rng.normal(0, 0.01 * size, 3)) @ truth.rotation
        pose = Pose(rotation, place + rng.normal(0, 0.001 * size, 3))
        yield RefinerResult(Belief(pose, np.eye(6) * 1e9), residual, 1.0, truth, natural)


def inside(model, fresh):
    beliefs = [calibrated(one.belief, model, one.residual, 1.0, diameter=0.1) for one in fresh]
    pairs = zip(beliefs, fresh, strict=True)
    squares = [mahalanobis_squared(b.pose.log_from(o.truth), b.covariance) for b, o in pairs]
    return np.mean(np.array(squares) < ELLIPSOID_95)


def test_a_covariance_removes_a_bias_and_holds_95_percent_of_easy_and_of_hard_errors():
    model = fit_covariance(list(outcomes(range(1500), bias=1.02)), diameter=0.1, frames=1500)
    assert model.distance_scale == pytest.approx(1 / 1.02, abs=0.002)
    fresh = sorted(outcomes(range(1500, 3500), bias=1.02), key=lambda one: one.residual)
    for half in (fresh[:1000], fresh[1000:]):
        assert inside(model, half) == pytest.approx(0.95, abs=0.03)


def test_training_frames_show_a_bias_that_a_few_held_out_ones_do_not():
    ratios = np.linspace(0.97, 1.01, 150).tolist()
    few = list(outcomes(range(20)))
    assert fit_covariance(few, diameter=0.1, frames=20).distance_scale == pytest.approx(
        1, abs=0.002
    )
    model = fit_covariance(few, diameter=0.1, frames=20, ratios=ratios)
    assert model.distance_scale == pytest.approx(0.99, abs=0.003)


def test_a_covariance_from_renders_is_twice_as_wide():
    real, rendered = (
        fit_covariance(list(outcomes(range(200), natural=natural)), diameter=0.1, frames=200)
        for natural in (True, False)
    )
    belief = next(outcomes([0])).belief
    first, second = (calibrated(belief, s, 1, 1, diameter=0.1).covariance for s in (real, rendered))
    assert np.diagonal(second) == pytest.approx(4 * np.diagonal(first), rel=0.1)


def test_fitted_weights_give_a_probability_that_no_feature_can_raise():
    rng = np.random.default_rng(0)
    features = [dict(zip("abc", row, strict=True)) for row in rng.uniform(0, 2, (4000, 3))]
    rows = [(one, rng.random() < expit(4 - 2 * one["a"] + 0.3 * one["b"])) for one in features]
    weights = fit_weights(rows, None)
    assert weights.penalties["a"] == pytest.approx(2, abs=0.25)
    assert "b" not in weights.penalties
    scores, right = (
        expit([weights.log_odds(one) for one in features]),
        np.array([r for _, r in rows]),
    )
    for chosen in (scores < 0.8, scores > 0.9):
        assert right[chosen].mean() == pytest.approx(scores[chosen].mean(), abs=0.02)


def test_tighter_bounds_teach_a_penalty_that_few_wrong_poses_cannot():
    rng, residuals = np.random.default_rng(0), []
    for _ in range(20):
        features = rng.uniform(0, 2, 300)
        met = (2 * features + rng.logistic(size=300))[:, None] < (7, 4, 3, 2)
        fits = (
            fit_weights([({"a": a}, row) for a, row in zip(features, outcomes, strict=True)], None)
            for outcomes in (met[:, 0], met)
        )
        residuals.append([abs(weights.penalties.get("a", 0) - 2) for weights in fits])
    alone, together = np.mean(residuals, axis=0)
    assert together < 0.3 < alone / 3


def test_cases_that_are_all_right_do_not_make_the_score_trust_everything():
    general = LogisticWeights(intercept=5, penalties={"a": 3})
    weights = fit_weights([({"a": 0.1}, True)] * 50, general)
    assert expit(weights.log_odds({"a": 3.0})) < 0.2
