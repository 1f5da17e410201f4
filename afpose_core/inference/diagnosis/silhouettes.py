"""The poses at which a mesh has a given silhouette."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from afpose_core.arrays import Array, Mask
from afpose_core.geometry import Camera, Pose
from afpose_core.geometry.body import Body
from afpose_core.geometry.rotations import rotation_about_z, rotation_towards
from afpose_core.geometry.viewpoints import sphere_directions
from afpose_core.inference.shape import once_for_each_body, render
from afpose_core.solving.rendering import SPAN_DIAMETERS

VIEWS, PIXELS, DIAMETERS_AWAY = 160, 48, 5
# Views whose area is under this share of the largest are like too many other things.
MIN_AREA = 0.4
# Shapes are compared on a polar grid, out to this multiple of the root of their area.
ROLLS, RINGS, RADIUS = 36, 16, 1.3
CELL_AREAS = np.tile(np.arange(RINGS) + 0.5, ROLLS)
# How many times the given distance a body may be away. It is seldom far behind its surroundings.
NEAREST, FARTHEST = 0.72, 1.22


@dataclass(frozen=True, eq=False)
class Silhouettes:
    """A body's `shapes` at some `rotations`. Their `areas` and `centroids` are in diameters."""

    diameter: float
    rotations: Array
    shapes: Array
    areas: Array
    centroids: Array

    def poses(
        self, mask: Mask, camera: Camera, distance: float, *, count: int, min_overlap: float
    ) -> list[tuple[Pose, float]]:
        """Return the best centred poses that cover a mask from about a distance, and how well."""
        centroid, area, shape = _described(mask)
        distances = self.diameter * camera.fx * np.sqrt(self.areas / area)
        rolled = np.array([np.roll(shape, RINGS * roll) for roll in range(ROLLS)]) * CELL_AREAS
        shared = self.shapes @ rolled.T
        overlaps = shared / ((self.shapes @ CELL_AREAS)[:, None] + rolled[0].sum() - shared)
        overlaps[(distances < NEAREST * distance) | (distances > FARTHEST * distance)] = 0
        best, ray, poses = overlaps.max(axis=1), camera.unproject(centroid), []
        for view in np.argsort(-best)[: min(count, (best > min_overlap).sum())]:
            roll = -2 * np.pi * overlaps[view].argmax() / ROLLS
            axes = rotation_towards(ray) @ rotation_about_z(roll)
            beside = axes[:, :2] @ self.centroids[view] * self.diameter
            pose = Pose(axes @ self.rotations[view], ray / ray[2] * distances[view] - beside)
            poses.append((pose, float(best[view])))
        return poses


@once_for_each_body
def silhouettes(body: Body) -> Silhouettes:
    rotations = np.array([rotation_towards(-one).T for one in sphere_directions(VIEWS)])
    centre, unit = np.array([0, 0, DIAMETERS_AWAY * body.diameter]), SPAN_DIAMETERS / PIXELS
    masks = np.array([render(body, Pose(one, centre), PIXELS).raster.mask for one in rotations])
    sizes = masks.sum(axis=(1, 2))
    kept = sizes >= MIN_AREA * sizes.max()
    centroids, areas, shapes = map(np.array, zip(*map(_described, masks[kept]), strict=True))
    centroids = (centroids - (PIXELS - 1) / 2) * unit
    return Silhouettes(body.diameter, rotations[kept], shapes, areas * unit**2, centroids)


def _described(mask: Mask) -> tuple[Array, float, Array]:
    """Return a mask's centroid, its area, and its shape about the centroid whatever its size."""
    moments = cv2.moments(image := mask.view(np.uint8))
    area = max(moments["m00"], 1.0)
    centroid = moments["m10"] / area, moments["m01"] / area
    polar = cv2.warpPolar(
        image, (RINGS, ROLLS), centroid, RADIUS * area**0.5, cv2.WARP_FILL_OUTLIERS
    )
    return np.array(centroid), area, polar.ravel().astype(float)
