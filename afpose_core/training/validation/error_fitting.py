"""Fitting a covariance and the weights of a score to cases whose truth is known."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from afpose_core.arrays import Array
from afpose_core.geometry import Pose
from afpose_core.geometry.rotations import rotation_towards
from afpose_core.models.error_model import CovarianceModel, LogisticWeights
from afpose_core.solving.covariances import AXIS_GROUPS, ELLIPSOID_95, rotation_adjoint
from afpose_core.solving.solver import Belief

# Real errors are about this many times those on renders and drawn occluders, which are of the very
# kind that the model was trained on.
SYNTHETIC_WIDENING = 2.0
# Errors have heavy tails, so they are fitted as Student's t with these degrees of freedom.
TAIL_DEGREES = 4.0
# The intercept and each penalty are expected within about this much of the general ones.
INTERCEPT_STD, PENALTY_STD = 4.0, 1.0


class RefinerResult(NamedTuple):
    """The refiner's belief and residuals, the true centred pose, and if the frame is real."""

    belief: Belief
    residual: float
    normalised_residual: float
    truth: Pose
    natural: bool


def fit_covariance(
    results: Sequence[RefinerResult], *, diameter: float, frames: int, ratios: Sequence[float] = ()
) -> CovarianceModel:
    """Measure the bias in distance and the covariance, on results from `frames` distinct frames.

    `ratios` of the true distance to the refiner's, in further frames, add to what tells the bias.
    """
    unspoilt = [one for one in results if one.natural] or (() if ratios else results)
    own = [distance_ratio(one.truth, one.belief.pose) for one in unspoilt]
    distance_scale = _distance_scale(np.log([*own, *ratios]), min(frames, len(own)) + len(ratios))
    errors, covariances, units = [], [], []
    for belief, _, normalised_residual, truth, natural in results:
        centre = belief.pose.translation * distance_scale
        axes, error = (
            rotation_adjoint(rotation_towards(centre)),
            Pose(belief.pose.rotation, centre).log_from(truth),
        )
        # As in any least squares, standard deviations are proportional to the final residuals.
        errors.append(error @ axes / normalised_residual * (1 if natural else SYNTHETIC_WIDENING))
        covariances.append(axes.T @ belief.covariance @ axes)
        units.append(np.array([diameter, np.linalg.norm(centre), 1, 1])[AXIS_GROUPS])
    scaled = np.divide(errors, units)
    solver = np.divide(covariances, np.einsum("ni,nj->nij", units, units))
    residuals = np.log([one.residual for one in results])

    def distances(logs: Array) -> tuple[Array, Array]:
        """Return squared Mahalanobis distances, and the covariances' log determinants."""
        scales, independent = np.exp(logs[:4])[AXIS_GROUPS], np.exp(logs[4:8])[AXIS_GROUPS]
        covariance = solver * np.outer(scales, scales) + np.diag(independent**2)
        covariance *= np.exp(2 * logs[8] * residuals)[:, None, None]
        squares = (scaled * np.linalg.solve(covariance, scaled[..., None])[..., 0]).sum(axis=1)
        return squares, np.linalg.slogdet(covariance)[1]

    def cost(logs: Array) -> float:
        squares, volumes = distances(logs)
        return float(np.mean(volumes + (TAIL_DEGREES + 6) * np.log1p(squares / TAIL_DEGREES)))

    bounds = [(-3, 12)] * 4 + [(-9, 0)] * 4 + [(0, 2)]
    logs = minimize(cost, [1.0] * 4 + [-5.0] * 4 + [0.0], method="L-BFGS-B", bounds=bounds).x
    # The finite-sample correction of conformal prediction: few results need a higher quantile.
    level = min(1.0, 0.95 * (len(results) + 1) / len(results))
    excess = np.log(distances(logs)[0] / ELLIPSOID_95) / 2
    widening, growth = _quantile_line(residuals, excess, level)
    sizes = np.exp(logs[:8] + widening)
    return CovarianceModel(
        distance_scale=distance_scale,
        scales=_rounded(sizes[:4]),
        independent=_rounded(sizes[4:]),
        residual_power=round(max(0, logs[8] + growth), 3),
        normalised_residual_power=1,
    )


def fit_weights(
    rows: Sequence[tuple[Mapping[str, float], bool | Array]],
    general: LogisticWeights | None,
    *,
    needs: Iterable[str] = (),
    slack: float = 1.0,
    undetectable: float = 0.0,
) -> LogisticWeights:
    """Fit a logistic regression that stays near the general weights, and has no negative penalty.

    A row is a pose's features, and whether it was not wrong. Whether it met tighter bounds may
    follow, which teaches the same penalties from many more failures. `slack` loosens the pull.
    `undetectable` is the share of poses that are wrong although no feature could show it.
    """
    features, right = zip(*rows, strict=True)
    names, signs = sorted(features[0]), np.where(right, 1, -1).reshape(len(rows), -1)
    design, levels = np.array([[one[name] for name in names] for one in features]), signs.shape[1]
    counts, general = [levels, len(names)], general or LogisticWeights(intercept=0, penalties={})
    usual = np.array(
        [general.intercept] * levels + [general.penalties.get(name, 0) for name in names]
    )
    stiffness = (np.repeat([INTERCEPT_STD, PENALTY_STD], counts) * slack) ** -2
    # The bounds that one pose met are correlated, so each counts for less.
    share, log_undetectable = levels**-0.5, np.log(undetectable) if undetectable else -np.inf

    def cost(weights: Array) -> tuple[float, Array]:
        margins = signs * (weights[:levels] - (design @ weights[levels:])[:, None])
        explained = np.log1p(-undetectable) + log_expit(margins)
        likelihoods = np.logaddexp(explained, np.where(signs < 0, log_undetectable, -np.inf))
        slopes = share * signs * expit(-margins) * np.exp(explained - likelihoods)
        pull = stiffness * (weights - usual)
        value = pull @ (weights - usual) / 2 - share * likelihoods.sum()
        return value, pull + np.concatenate([-slopes.sum(axis=0), slopes.sum(axis=1) @ design])

    bounds = [(None, None)] * levels + [(0, None)] * len(names)
    # From a start that trusts every pose, all wrong ones pass for undetectable, and teach nothing.
    start = np.zeros_like(usual) if undetectable else usual
    weights = minimize(cost, start, jac=True, method="L-BFGS-B", bounds=bounds).x.round(3)
    penalties = {name: each for name, each in zip(names, weights[levels:], strict=True) if each}
    return LogisticWeights(needs=tuple(sorted(needs)), intercept=weights[0], penalties=penalties)


def distance_ratio(truth: Pose, found: Pose) -> float:
    return float(np.linalg.norm(truth.translation) / np.linalg.norm(found.translation))


def _distance_scale(logs: Array, frames: int) -> float:
    bias, noise = np.median(logs), 1.48 * np.median(np.abs(logs - np.median(logs)))
    # Shrink the bias towards zero if, with this few frames, it could be noise.
    return round(float(np.exp(bias * bias**2 / (bias**2 + noise**2 / frames + 1e-18))), 5)


def _quantile_line(inputs: Array, values: Array, level: float) -> tuple[float, float]:
    """Return the offset and slope of the line that a share of values lies below, all along it."""

    def loss(slope: float) -> float:
        rest = values - slope * inputs
        above = rest - np.quantile(rest, level)
        return float(np.maximum(level * above, (level - 1) * above).sum())

    slope = min(sorted(np.linspace(-1, 1.5, 51), key=abs), key=loss)
    return float(np.quantile(values - slope * inputs, level)), float(slope)


def _rounded(values: Array) -> tuple[float, ...]:
    return tuple(float(f"{value:.4g}") for value in values)
