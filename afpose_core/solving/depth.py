"""Evidence from a depth image: each point of the body should lie on the surface in line with it."""

from __future__ import annotations

from dataclasses import dataclass

import numba
import numpy as np

from afpose_core.arrays import Array
from afpose_core.geometry import Pose
from afpose_core.geometry.depth import DepthImage
from afpose_core.solving.covariances import along_the_ray
from afpose_core.solving.solver import Quadratic

# A point whose residual is this many times the noise is no longer on the measured surface.
TOLERANCE = 3.0
# A reading this many times the noise from its point is of something else: a hand, or the table.
GATE = 8.0

# In metres: the noise up close, and what it grows by at one metre.
LEAST_NOISE, NOISE_GROWTH = 0.0015, 0.002
# What a depth camera gets wrong as a whole: sideways and in depth as shares of the distance, from
# its registration, timing and scale, and then in tilt and roll.
SHARED_ERROR = np.array([0.005, 0.004, 0.025, 0.02])
# Things may move this fast, in metres a second, between the colour image and the depth image.
USUAL_SPEED = 0.1


def shared_error(depth: DepthImage, centre: Array) -> Array:
    """Return the covariance of what a depth image gets wrong as a whole, for an object there."""
    distance = np.linalg.norm(centre)
    sensor = SHARED_ERROR * (distance, distance, 1, 1)
    motion = USUAL_SPEED * depth.age * np.array([1, 1, 0, 0])
    return along_the_ray(centre, sensor**2 + motion**2)


def sensor_noise(distance: float) -> float:
    """Return the standard deviation of a consumer depth camera's readings at a distance."""
    return LEAST_NOISE + NOISE_GROWTH * distance**2


@dataclass(frozen=True, eq=False)
class DepthPoints:
    """Points (n, 3) of the body and their unit normals, both in its frame.

    Only the residual along the normal counts, so a flat face says nothing about a slide along it.
    """

    depth: DepthImage
    points: Array
    normals: Array
    noise: float

    @classmethod
    def from_surface(
        cls, depth: DepthImage, pose: Pose, points: Array, normals: Array, noise: float
    ) -> DepthPoints:
        """Take points and normals in the camera's frame, where the body is at `pose`."""
        return cls(depth, pose.inverse().apply(points), normals @ pose.rotation, noise)

    def residuals(self, pose: Pose) -> Array:
        """Return how far beyond each point the reading lies, or NaN where there is none."""
        placed = pose.apply(self.points)
        ranges = np.linalg.norm(self.depth.measure(placed), axis=1)
        return np.asarray(ranges - np.linalg.norm(placed, axis=1))

    def at(self, pose: Pose, step: int) -> Quadratic:
        arms, normals = self.points @ pose.rotation.T, self.normals @ pose.rotation.T
        placed = arms + pose.translation
        offsets = placed - self.depth.measure(placed)
        return Quadratic.from_planes(arms, normals, *_weighted(offsets, normals, self.noise))


@numba.njit(cache=True, nogil=True, error_model="numpy")  # type: ignore[untyped-decorator]
def _weighted(offsets: Array, normals: Array, noise: float) -> tuple[Array, Array]:
    """Return each offset's part along its normal, and its weight under Cauchy's loss."""
    residuals, weights = np.zeros((2, len(offsets)))
    for index in range(len(offsets)):
        x, y, z = offsets[index, 0], offsets[index, 1], offsets[index, 2]
        if x * x + y * y + z * z < (GATE * noise) ** 2:
            residuals[index] = x * normals[index, 0] + y * normals[index, 1] + z * normals[index, 2]
            weights[index] = 1 / (noise**2 + residuals[index] ** 2)
    return residuals, weights
