"""Errors between an estimated and a true pose, in metres, radians and pixels."""

import numpy as np
from scipy.spatial import KDTree

from afpose_core.arrays import Array
from afpose_core.geometry import Camera, Pose, Symmetries
from afpose_core.geometry.rotations import angle_between

# BOP samples a continuous symmetry so that no vertex moves over 1% of the diameter in a step.
BOP_SYMMETRY_STEPS = 315
WRONG_DIAMETERS, WRONG_ANGLE = 0.3, np.radians(20)


def add(estimate: Pose, truth: Pose, points: Array) -> float:
    """The mean distance between each point's two places."""
    return float(_distances(estimate.apply(points), truth.apply(points)).mean())


def add_s(estimate: Pose, truth: Pose, points: Array) -> float:
    """The mean distance from each true point to the nearest estimated one."""
    # For points that lie off the surface, this tree is up to six times as fast as the default.
    tree = KDTree(estimate.apply(points), 64, compact_nodes=False, balanced_tree=False)
    return float(tree.query(truth.apply(points), workers=-1)[0].mean())


def translation_error(estimate: Pose, truth: Pose) -> float:
    return float(np.linalg.norm(estimate.translation - truth.translation))


def rotation_error(estimate: Pose, truth: Pose) -> float:
    return angle_between(estimate.rotation, truth.rotation)


def is_wrong(
    estimate: Pose, truth: Pose, points: Array, symmetries: Symmetries, diameter: float
) -> bool:
    """Tell whether a pose is too far off to be of any use, whatever its symmetries."""
    return wrongness(estimate, truth, points, symmetries, diameter) > 1


def wrongness(
    estimate: Pose, truth: Pose, points: Array, symmetries: Symmetries, diameter: float
) -> float:
    """Return a pose's error, scaled so that a pose counts as wrong above 1."""
    angle = rotation_error(estimate, symmetries.closest(truth, estimate))
    distance = (add_s if symmetries else add)(estimate, truth, points)
    return float(max(angle / WRONG_ANGLE, distance / (WRONG_DIAMETERS * diameter)))


def projection_error(estimate: Pose, truth: Pose, points: Array, camera: Camera) -> float:
    """The mean distance in the image between each point's two places."""
    first, second = (camera.project(pose.apply(points)) for pose in (estimate, truth))
    return float(_distances(first, second).mean())


def mssd(estimate: Pose, truth: Pose, points: Array, symmetries: Symmetries) -> float:
    """BOP's maximum surface distance, under the symmetry that makes it least."""
    placed = estimate.apply(points)
    return min(
        float(_distances(placed, t.apply(points)).max()) for t in _equivalents(truth, symmetries)
    )


def mspd(
    estimate: Pose, truth: Pose, points: Array, symmetries: Symmetries, camera: Camera
) -> float:
    """BOP's maximum projection distance, under the symmetry that makes it least."""
    pixels = camera.project(estimate.apply(points))
    return min(
        float(_distances(pixels, camera.project(one.apply(points))).max())
        for one in _equivalents(truth, symmetries)
    )


def _equivalents(pose: Pose, symmetries: Symmetries) -> list[Pose]:
    return [
        pose @ Pose(*pair) for pair in zip(*symmetries.transforms(BOP_SYMMETRY_STEPS), strict=True)
    ]


def _distances(first: Array, second: Array) -> Array:
    """A point that the camera cannot see is infinitely far off."""
    offsets = first - second
    distances = np.sqrt(np.einsum("pk,pk->p", offsets, offsets))
    return np.where(np.isnan(distances), np.inf, distances)
