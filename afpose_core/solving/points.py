"""Evidence from points of the object's surface, each paired with the ray that sees it."""

from dataclasses import dataclass

import cv2
import numba
import numpy as np

from afpose_core.arrays import Array
from afpose_core.geometry import Pose
from afpose_core.solving.solver import FLOOR, Quadratic

SEED_POINTS = 48
# A point whose residual is this many times its predicted error has its weight halved.
OUTLIER_ERRORS = 3.0


@dataclass(frozen=True, eq=False)
class SurfacePoints:
    """Points (n, 3), their rays (n, 2) at depth 1 in a view, and their predicted `errors`.

    `trust` weights each point, from 0 to 1. The information that they give is far too great,
    because neighbouring points' errors are correlated.
    """

    points: Array
    rays: Array
    errors: Array
    trust: Array
    camera_from_view: Array

    def first_guess(self) -> Pose | None:
        """Return a pose to start from, by SQPnP on the better pairs."""
        weights = self.trust / self.errors**2
        better = np.flatnonzero(weights >= np.sort(weights)[int(0.3 * len(weights))])
        seeds = better[:: max(1, len(better) // SEED_POINTS)]
        # SQPnP refuses rays that lie close together, as they do for a small object. Fitting a
        # zoomed image instead gives a nearly right rotation, and a distance divided by the zoom.
        zoom = max(1.0, 0.02 / max(float(self.rays[seeds].std(axis=0).max()), 1e-9))
        size = float(np.abs(self.points).max()) + 1e-12
        pairs = self.points[seeds] / size, self.rays[seeds] * zoom
        try:
            found, axis_angle, translation = cv2.solvePnP(
                *pairs, np.eye(3), np.zeros(4), flags=cv2.SOLVEPNP_SQPNP
            )
        except cv2.error:
            return None
        if not found or not translation[2, 0] > 0:
            return None
        in_view = Pose(cv2.Rodrigues(axis_angle)[0], translation.ravel() * (1, 1, zoom) * size)
        return Pose.from_rotation(self.camera_from_view) @ in_view

    def unit_rays(self) -> Array:
        """Return the rays (n, 3) in the camera's frame."""
        rays = np.column_stack([self.rays, np.ones(len(self.rays))]) @ self.camera_from_view.T
        return np.asarray(rays / np.linalg.norm(rays, axis=1, keepdims=True))

    def residuals(self, pose: Pose) -> Array:
        """Return how far each point lies from its ray, at the distance of the pose's origin."""
        return np.asarray(np.hypot(*self._planes(pose)[2].reshape(2, -1)))

    def at(self, pose: Pose, step: int) -> Quadratic:
        return Quadratic.from_planes(*self._planes(pose))

    def sensitivity(self, pose: Pose) -> Array:
        """Return how the solved pose changes with each coordinate of each point, as (6, n, 3)."""
        arms, normals, _, weights = self._planes(pose)
        jacobian = np.hstack([normals, np.cross(arms, normals)]).T
        pulls = -np.linalg.solve(jacobian * weights @ jacobian.T + FLOOR, jacobian * weights)
        slopes = pulls[..., None] * (normals @ pose.rotation)
        return np.asarray(slopes.reshape(6, 2, -1, 3).sum(axis=1))

    def _planes(self, pose: Pose) -> tuple[Array, Array, Array, Array]:
        """Return each ray as two planes: their arms, normals, residuals and weights."""
        pairs = self.points, self.rays, self.errors, self.trust
        planes: tuple[Array, Array, Array, Array] = _as_planes(
            *pairs, pose.rotation, pose.translation, self.camera_from_view
        )
        return planes


@numba.njit(cache=True, nogil=True, error_model="numpy")  # type: ignore[untyped-decorator]
def _as_planes(
    points: Array,
    rays: Array,
    errors: Array,
    trust: Array,
    rotation: Array,
    translation: Array,
    axes: Array,
) -> tuple[Array, Array, Array, Array]:
    count, distance, seen = len(points), (translation * axes[:, 2]).sum(), np.empty(3)
    arms, normals = np.zeros((2, 2 * count, 3))
    residuals, weights = np.empty((2, 2 * count))
    for first in range(count):
        second = count + first
        seen[:] = 0
        for i in range(3):
            for j in range(3):
                arms[first, i] += rotation[i, j] * points[first, j]
            arms[second, i] = arms[first, i]
            for j in range(3):
                seen[j] += (arms[first, i] + translation[i]) * axes[i, j]
        depth = max(seen[2], 1e-6)
        for axis, row in enumerate((first, second)):
            place = seen[axis] / depth
            residuals[row] = (place - rays[first, axis]) * distance
            for i in range(3):
                normals[row, i] = (axes[i, axis] - place * axes[i, 2]) * distance / depth
        outlying = (residuals[first] ** 2 + residuals[second] ** 2) / OUTLIER_ERRORS**2
        weights[first] = weights[second] = trust[first] / (errors[first] ** 2 + outlying)
    return arms, normals, residuals, weights
