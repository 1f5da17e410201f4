"""Covariances over a translation and a rotation, as in `Pose.retract`."""

import numpy as np
from scipy.special import chdtri, log_ndtr

from afpose_core.arrays import Array
from afpose_core.geometry.rotations import rotation_towards

# The squared Mahalanobis distance that 95% of a six-dimensional Gaussian lies within.
ELLIPSOID_95 = float(chdtri(6, 0.05))
# Along the ray to an object, these axes behave alike: sideways, depth, tilt, roll.
AXIS_GROUPS = np.array([0, 0, 1, 2, 2, 3])
# In radians: how far a camera's calibration, or its depth's registration, shifts every pose
# sideways. That is about a pixel.
CALIBRATION_ERROR = 0.002


def mahalanobis_squared(error: Array, covariance: Array) -> float:
    return float(error @ np.linalg.solve(covariance, error))


def log_odds_within(covariance: Array, radius: float) -> float:
    """Return the log odds that a position's error is within a radius, if it lies along one line."""
    log_beyond = np.log(2) + log_ndtr(-radius / np.sqrt(np.trace(covariance[:3, :3])))
    return float(np.log(-np.expm1(log_beyond)) - log_beyond)


def rotation_adjoint(rotation: Array) -> Array:
    """Return the 6 × 6 adjoint of a rotation, which takes a tangent vector to rotated axes."""
    matrix = np.zeros((6, 6))
    matrix[:3, :3] = matrix[3:, 3:] = rotation
    return matrix


def along_the_ray(centre: Array, values: Array) -> Array:
    """Return the matrix that is diagonal along the ray to a centre, with a value for each group."""
    axes = rotation_adjoint(rotation_towards(centre))
    return np.asarray(axes * values[AXIS_GROUPS] @ axes.T)


def calibration_covariance(centre: Array) -> Array:
    sideways = CALIBRATION_ERROR * float(np.linalg.norm(centre))
    return along_the_ray(centre, np.array([sideways**2, 0, 0, 0]))


def covariance_at_offset(covariance: Array, offset: Array) -> Array:
    """Move a pose's covariance to an origin `offset` away, by the adjoint of that translation."""
    (x, y, z), adjoint = offset, np.eye(6)
    adjoint[:3, 3:] = (0, z, -y), (-z, 0, x), (y, -x, 0)
    return np.asarray(adjoint @ covariance @ adjoint.T)
