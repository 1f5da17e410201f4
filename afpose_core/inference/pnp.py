"""A pose from many weighted pairs of an object point and the ray that sees it."""

from typing import NamedTuple

import cv2
import numpy as np

from afpose_core.arrays import Array
from afpose_core.geometry import Pose

ITERATIONS = 8
SEED_POINTS = 48
# A pair whose residual is this many times its predicted error has its weight halved.
OUTLIER_ERRORS = 3.0


class Solution(NamedTuple):
    """A pose, how far each pair misses it sideways at the object, and the pose's information.

    `information` is 6 × 6, over a shift and then a turn about the points' origin.
    """

    pose: Pose
    residuals: Array
    information: Array


def solve_pnp(points: Array, rays: Array, errors: Array, trust: Array) -> Solution | None:
    """Fit points (n, 3) to rays (n, 2) at depth 1, given each pair's expected error and weight.

    Starts from SQPnP on the better pairs, and goes on by reweighted Gauss-Newton on all of them.
    """
    weights = trust / errors**2
    better = np.flatnonzero(weights >= np.quantile(weights, 0.3))
    seeds = better[:: max(1, len(better) // SEED_POINTS)]
    # SQPnP refuses rays that lie close together, as they do for a small object. Fitting a zoomed
    # image instead gives a start that is too near by the zoom, and turned about right.
    zoom = max(1.0, 0.02 / max(float(rays[seeds].std(axis=0).max()), 1e-9))
    try:
        found, turn, shift = cv2.solvePnP(
            points[seeds], rays[seeds] * zoom, np.eye(3), np.zeros(4), flags=cv2.SOLVEPNP_SQPNP
        )
    except cv2.error:
        return None
    if not found:
        return None
    rotation, translation = cv2.Rodrigues(turn)[0], shift.ravel() * (1, 1, zoom)
    for _ in range(ITERATIONS):
        arms = points @ rotation.T
        if (arms[:, 2] + translation[2]).min() <= 0:
            return None
        misses, jacobian = _linearise(arms, translation, rays)
        residuals = np.hypot(*misses)
        weighted = jacobian * np.tile(weights / (1 + (residuals / errors / OUTLIER_ERRORS) ** 2), 2)
        information = weighted @ jacobian.T + 1e-9 * np.eye(6)
        step = np.linalg.solve(information, -weighted @ misses.ravel())
        rotation, translation = cv2.Rodrigues(step[3:])[0] @ rotation, translation + step[:3]
        if np.abs(step).max() < 1e-3:
            break
    if not np.isfinite(translation).all() or translation[2] <= 0:
        return None
    return Solution(Pose(rotation, translation), residuals, information)


def _linearise(arms: Array, translation: Array, rays: Array) -> tuple[Array, Array]:
    """Return the reprojection errors (2, n), scaled to the object, and their Jacobian (6, 2n)."""
    a, b, c = arms.T
    depth = c + translation[2]
    x, y, scale = (a + translation[0]) / depth, (b + translation[1]) / depth, translation[2] / depth
    one, zero = np.ones_like(x), np.zeros_like(x)
    rows = [(one, zero), (zero, one), (-x, -y), (-x * b, -c - y * b), (c + x * a, y * a), (-b, a)]
    return (np.array([x, y]) - rays.T) * translation[2], (np.array(rows) * scale).reshape(6, -1)
