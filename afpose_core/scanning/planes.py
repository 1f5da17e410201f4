"""Finding a plane among points with normals. A plane is the z = 0 of a pose `plane_from_world`."""

import numpy as np

from afpose_core.arrays import Array
from afpose_core.geometry import Pose
from afpose_core.geometry.clouds import Cloud
from afpose_core.geometry.rotations import rotation_towards

TRIALS = 60
MIN_NORMAL_COSINE = np.cos(np.radians(30))


def dominant_plane(cloud: Cloud, votes: Array, focus: Array, *, tolerance: float) -> Pose:
    """Return the plane whose points have most `votes` (n,), with its origin under `focus`."""
    seeds = cloud[np.random.default_rng(0).choice(len(cloud), TRIALS, p=votes / votes.sum())]
    heights = cloud.points @ seeds.normals.T - (seeds.points * seeds.normals).sum(axis=1)
    facing = cloud.normals @ seeds.normals.T > MIN_NORMAL_COSINE
    best = (votes @ (facing & (np.abs(heights) < 2 * tolerance))).argmax()
    start = _plane_through(seeds.points[best], seeds.normals[best], focus)
    return refined_plane(start, cloud, votes, tolerance=tolerance)


def refined_plane(plane: Pose, cloud: Cloud, votes: Array, *, tolerance: float) -> Pose:
    """Fit a plane to the points near it, by iteratively reweighted least squares."""
    x, y, z = plane.apply(cloud.points).T
    design, fit = np.column_stack([x, y, np.ones(len(x))]), np.zeros(3)
    votes = votes * (cloud.normals @ plane.rotation[2] > MIN_NORMAL_COSINE)
    for limit in tolerance * np.array([5, 5, 3, 3, 2, 1.5, 1.5, 1.5]):
        weighted = design.T * votes * np.maximum(1 - ((z - design @ fit) / limit) ** 2, 0) ** 2
        fit = np.linalg.lstsq(weighted @ design, weighted @ z, rcond=None)[0]
    normal = np.array([-fit[0], -fit[1], 1]) / np.hypot(1, np.hypot(fit[0], fit[1]))
    return _plane_through(np.array([0, 0, fit[2]]), normal, np.zeros(3)) @ plane


def _plane_through(point: Array, normal: Array, focus: Array) -> Pose:
    normal = normal.astype(float) / np.linalg.norm(normal)
    return Pose(rotation_towards(normal), focus - normal * ((focus - point) @ normal)).inverse()
