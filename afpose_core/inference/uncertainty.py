"""Turning PnP's covariance into one that real errors obey."""

from collections.abc import Sequence

import numpy as np
from scipy.special import chdtri

from afpose_core.arrays import Array
from afpose_core.geometry import Pose, Symmetries
from afpose_core.geometry.rotations import axis_angle_from_rotation, rotation_towards
from afpose_core.inference.refining import Fit
from afpose_core.models.manifest import Calibration

# The squared Mahalanobis distance that 95% of a six-dimensional Gaussian lies within.
ELLIPSOID_95 = float(chdtri(6, 0.05))
# Along the ray to the object, these axes behave alike: sideways, depth, tilt, roll.
AXIS_GROUPS = np.array([0, 0, 1, 2, 2, 3])
SYNTHETIC = "synthetic"
# Errors on photographs are about this many times those on the renders that a model was trained on.
SYNTHETIC_WIDENING = 2.0
UNKNOWN_ANGLE_VARIANCE = np.pi**2 / 3


def pose_error(estimate: Pose, truth: Pose) -> Array:
    """Return the shift and then the turn, in the camera's axes, that a covariance describes."""
    turn = axis_angle_from_rotation(estimate.rotation @ truth.rotation.T)
    return np.concatenate([estimate.translation - truth.translation, turn])


def mahalanobis_squared(error: Array, covariance: Array) -> float:
    return float(error @ np.linalg.solve(covariance, error))


def calibrated(fit: Fit, calibration: Calibration, symmetries: Symmetries) -> tuple[Pose, Array]:
    """Return a fit's pose without the model's depth bias, and the covariance of its origin."""
    shift = fit.centre * (calibration.distance_scale - 1)
    pose = Pose(fit.pose.rotation, fit.pose.translation + shift)
    axes = _ray_axes(fit)
    scales = np.array(calibration.deviation_scales)[AXIS_GROUPS]
    scales *= SYNTHETIC_WIDENING if calibration.source == SYNTHETIC else 1
    stretch = axes @ np.diag(scales) @ axes.T
    covariance = stretch @ fit.covariance @ stretch.T
    for axis, _ in symmetries.continuous:
        spin = np.concatenate([np.zeros(3), pose.rotation @ axis / np.linalg.norm(axis)])
        covariance = covariance + UNKNOWN_ANGLE_VARIANCE * np.outer(spin, spin)
    return pose, moved(covariance, fit.pose.translation - fit.centre)


def moved(covariance: Array, arm: Array) -> Array:
    """Return the covariance of the same body's point that lies `arm` away."""
    lever = np.eye(6)
    lever[:3, 3:] = np.cross(np.eye(3), arm).T
    return np.asarray(lever @ covariance @ lever.T)


def fit_calibration(
    fits: Sequence[Fit], truths: Sequence[Pose], *, frames: int, source: str
) -> Calibration:
    """Measure the depth bias and the spread on labelled examples, from `frames` distinct frames."""
    centres = [
        truth.apply(fit.pose.inverse().apply(fit.centre))
        for fit, truth in zip(fits, truths, strict=True)
    ]
    ratios = np.log(np.linalg.norm(centres, axis=1) / [np.linalg.norm(f.centre) for f in fits])
    bias, noise = np.median(ratios), 1.48 * np.median(np.abs(ratios - np.median(ratios)))
    # Few frames tell a small bias from chance only so far.
    scale = float(np.exp(bias * bias**2 / (bias**2 + noise**2 / frames + 1e-18)))
    errors, covariances = [], []
    for fit, truth, centre in zip(fits, truths, centres, strict=True):
        error = pose_error(
            Pose(fit.pose.rotation, fit.centre * scale), Pose(truth.rotation, centre)
        )
        axes = _ray_axes(fit)
        errors.append(axes.T @ error)
        covariances.append(axes.T @ fit.covariance @ axes)
    sizes = np.abs(errors) / np.sqrt(np.diagonal(covariances, axis1=1, axis2=2))
    scales = np.array([sizes[:, group == AXIS_GROUPS].mean() + 1e-6 for group in range(4)])
    distances = [
        mahalanobis_squared(error / scales[AXIS_GROUPS], covariance)
        for error, covariance in zip(errors, covariances, strict=True)
    ]
    # Errors have heavier tails than a Gaussian, so match the 95% point instead of the variance.
    # A new frame is one of `frames + 1`, so few frames need a higher point to cover it as often.
    level = min(1.0, 0.95 * (frames + 1) / frames)
    scales *= np.sqrt(np.quantile(distances, level) / ELLIPSOID_95)
    return Calibration(
        distance_scale=scale, deviation_scales=scales.tolist(), frames=frames, source=source
    )


def _ray_axes(fit: Fit) -> Array:
    return np.kron(np.eye(2), rotation_towards(fit.centre))
