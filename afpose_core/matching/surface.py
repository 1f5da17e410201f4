"""A mesh as a depth camera would see it from all sides."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from afpose_core.arrays import Array
from afpose_core.geometry import Mesh, Pose
from afpose_core.geometry.clouds import Cloud
from afpose_core.geometry.depth import DepthImage
from afpose_core.geometry.rotations import rotation_towards
from afpose_core.geometry.viewpoints import sphere_directions
from afpose_core.render.shading import surface_colours
from afpose_core.solving.rendering import Rendering

# Points are this share of the diameter apart.
SPACING = 0.05
VIEWS, PIXELS, DISTANCE = 20, 80, 4.0
MAX_POINTS = 1000


@dataclass(frozen=True, eq=False)
class Surface:
    """Sampling from views leaves out what is inside, and does not trust the triangles' winding.

    `cloud` is in a random order, so any start of it is spread over the whole object.
    """

    cloud: Cloud
    places: KDTree
    colours: Array

    def colours_at(self, points: Array) -> Array:
        return np.asarray(self.colours[self.places.query(points)[1]])

    @classmethod
    def from_mesh(cls, mesh: Mesh, diameter: float) -> Surface:
        """Take a mesh whose origin is its centre."""
        points, normals, places, colours = ([np.empty((0, 3))] for _ in range(4))
        for direction in sphere_directions(VIEWS):
            pose = Pose(rotation_towards(-direction).T, np.array([0, 0, DISTANCE * diameter]))
            seen = Rendering.from_pose(mesh, pose, diameter=diameter, pixels=PIXELS)
            depth = DepthImage(seen.raster.depth, seen.view.camera, pose.inverse())
            cloud = Cloud.from_depth(depth, spacing=SPACING * diameter)
            facing = cloud.normals @ direction > 0.3
            points.append(cloud.points[facing])
            normals.append(cloud.normals[facing])
            if (paint := surface_colours(mesh, seen.raster)) is not None:
                places.append(seen.raster.interpolate(mesh.vertices, mesh.faces))
                colours.append(paint)
        cloud = _thinned(Cloud(np.vstack(points), np.vstack(normals)), SPACING * diameter)
        return cls(cloud, KDTree(np.vstack(places)), np.vstack(colours))


def _thinned(cloud: Cloud, spacing: float) -> Cloud:
    """Keep one of the points that agree in place and normal, so a thin wall keeps both sides."""
    features = np.hstack([cloud.points / spacing, cloud.normals])
    near, kept = KDTree(features).query_ball_point(features, 0.85), []
    free = np.ones(len(cloud), bool)
    for index in np.random.default_rng(0).permutation(len(cloud)):
        if free[index]:
            kept.append(index)
            free[near[index]] = False
    return cloud[np.array(kept[:MAX_POINTS], int)]
