"""Evidence from the image's edges near the outline of the mesh."""

from __future__ import annotations

from dataclasses import dataclass

import numba
import numpy as np

from afpose_core.arrays import Array
from afpose_core.geometry import Pose
from afpose_core.observation import Observation
from afpose_core.solving.covariances import along_the_ray
from afpose_core.solving.edges import STEPS, find_edges
from afpose_core.solving.solver import Quadratic

# Lengths are in units of a pixel, or of this share of the diameter if that is more.
FINEST_UNIT, NOISE = 0.006, 2.0
# How far an edge may be from the outline, at each step of the solver.
WINDOWS = (1.8, 1.3, 1.0)
# What the edges get wrong together: sideways and all around in units, then in tilt and in roll.
SHARED_ERROR = np.array([1.0, 0.4, 0.025, 0.012])
# In diameters: how far a whole outline typically is from its middle.
OUTLINE_RADIUS = 1 / 3


def shared_error(centre: Array, unit: float, diameter: float) -> Array:
    """Return the covariance of what the edges of an object at `centre` get wrong together."""
    # An outline that is a little too large all around is an object that is too near.
    nearer = unit * float(np.linalg.norm(centre)) / (OUTLINE_RADIUS * diameter)
    deviations = SHARED_ERROR * (unit, nearer, 1, 1)
    return along_the_ray(centre, deviations**2)


@dataclass(frozen=True, eq=False)
class Contours:
    """Points (n, 3) of the body's outline, and the edges that lie on a line across each.

    A line passes through `origins`, along `outward`. `edges` (n, m) are places on it in units, and
    `likelihoods` are the ratios of how likely each is to be an edge, against being none.
    """

    points: Array
    origins: Array
    outward: Array
    edges: Array
    likelihoods: Array
    unit: float
    shared: Array

    @classmethod
    def from_outline(
        cls, observation: Observation, pose: Pose, points: Array, outward: Array, *, diameter: float
    ) -> Contours | None:
        """Take an outline in the camera's frame, where the body is at `pose`, if any is in view."""
        camera, distance = observation.camera, float(np.linalg.norm(pose.translation))
        unit = max(distance / camera.fx, FINEST_UNIT * diameter)
        outward = outward - points * (_dot(outward, points) / _dot(points, points))[:, None]
        pixels = camera.project(points)
        across = camera.project(points + unit * outward) - pixels
        ends = pixels + across * STEPS[[0, -1], None, None]
        if not (seen := camera.contains(ends, margin=-1).all(axis=0)).any():
            return None
        edges, likelihoods = find_edges(observation.image, pixels[seen], across[seen])
        points, outward = points[seen], outward[seen]
        # A small part of the outline has less leverage on the distance, and averages fewer errors.
        spread = float(np.sqrt(pixels[seen].var(axis=0).sum())) * distance / camera.fx
        extent = diameter * np.clip(spread / (OUTLINE_RADIUS * diameter), 0.1, 1) ** 1.5
        shared = shared_error(pose.translation, unit, extent)
        return cls(pose.inverse().apply(points), points, outward, edges, likelihoods, unit, shared)

    def agreement(self, pose: Pose) -> Array:
        """Return how surely each point lies on the one edge that is near it, from 0 to 1."""
        residuals = self._offsets(pose.apply(self.points))[0][:, None] / self.unit - self.edges
        on = (self.likelihoods * np.exp(-0.5 * residuals**2)).sum(axis=1)
        return np.asarray(on / (self.likelihoods.sum(axis=1) + 0.3))

    def at(self, pose: Pose, step: int) -> Quadratic:
        arms = self.points @ pose.rotation.T
        offsets, normals = self._offsets(arms + pose.translation)
        window = WINDOWS[min(step, len(WINDOWS) - 1)]
        residuals, weights = _matched(offsets / self.unit, self.edges, self.likelihoods, window)
        return Quadratic.from_planes(arms, normals, residuals * self.unit, weights / self.unit**2)

    def _offsets(self, placed: Array) -> tuple[Array, Array]:
        """Return where on its line each point appears, in metres, and the gradient of that."""
        found: tuple[Array, Array] = _on_lines(placed, self.origins, self.outward)
        return found


@numba.njit(cache=True, nogil=True, error_model="numpy")  # type: ignore[untyped-decorator]
def _on_lines(placed: Array, origins: Array, outward: Array) -> tuple[Array, Array]:
    offsets, normals = np.empty(len(placed)), np.empty((len(placed), 3))
    for index in range(len(placed)):
        along = square = sideways = 0.0
        for axis in range(3):
            along += placed[index, axis] * origins[index, axis]
            square += origins[index, axis] ** 2
            sideways += placed[index, axis] * outward[index, axis]
        offsets[index] = sideways * square / along
        for axis in range(3):
            normal = outward[index, axis] - origins[index, axis] * sideways / along
            normals[index, axis] = normal * square / along
    return offsets, normals


@numba.njit(cache=True, nogil=True, error_model="numpy")  # type: ignore[untyped-decorator]
def _matched(
    offsets: Array, edges: Array, likelihoods: Array, window: float
) -> tuple[Array, Array]:
    """Return how far each point lies beyond the edges near it, and how much that counts."""
    residuals, weights = np.empty(len(offsets)), np.empty(len(offsets))
    for index, offset in enumerate(offsets):
        total, first_moment, second_moment, everywhere = 1e-9, 0.0, 0.0, 1e-6
        for place in range(edges.shape[1]):
            if likelihoods[index, place]:
                residual = offset - edges[index, place]
                near = likelihoods[index, place] * np.exp(-0.5 * (residual / window) ** 2)
                total += near
                first_moment += near * residual
                second_moment += near * residual**2
                everywhere += likelihoods[index, place]
        residuals[index] = first_moment / total
        # A point counts if it has an edge, and little else on its line could be taken for that.
        trust = total / (1 + total) * total / everywhere
        weights[index] = trust / (NOISE**2 + second_moment / total - residuals[index] ** 2)
    return residuals, weights


def _dot(first: Array, second: Array) -> Array:
    return np.asarray(np.einsum("pk,pk->p", first, second))
