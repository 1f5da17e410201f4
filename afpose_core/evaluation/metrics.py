"""Errors between an estimated and a true pose, in metres, radians and pixels."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from afpose_core.arrays import Array
from afpose_core.evaluation.nearest import nearest_distances
from afpose_core.geometry import Camera, Pose, Symmetries
from afpose_core.geometry.rotations import angle_between
from afpose_core.models.error_model import WRONG_ANGLE, WRONG_DIAMETERS

# BOP samples a continuous symmetry so that no vertex moves over 1% of the diameter in a step.
BOP_SYMMETRY_STEPS = 315
PROBES = 6


def add(estimate: Pose, truth: Pose, points: Array) -> float:
    """The mean distance between each point's two places."""
    offsets = (estimate.rotation - truth.rotation) @ points.T
    offsets += (estimate.translation - truth.translation)[:, None]
    return float(np.sqrt(np.einsum("kp,kp->p", offsets, offsets)).mean())


def add_s(estimate: Pose, truth: Pose, points: Array) -> float:
    """The mean distance from each true point to the nearest estimated one."""
    return float(nearest_distances(_placed(truth, points), _placed(estimate, points)).mean())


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
    first, second = (camera.project(_placed(pose, points)) for pose in (estimate, truth))
    return float(_distances(first, second).mean())


def mssd(
    estimate: Pose, truth: Pose, points: Array, symmetries: Symmetries, *, limit: float = np.inf
) -> float:
    """BOP's maximum surface distance, under the symmetry that makes it least, or else `limit`."""
    return _least_maximum(estimate, truth, points, symmetries, np.asarray, limit)


def mspd(
    estimate: Pose,
    truth: Pose,
    points: Array,
    symmetries: Symmetries,
    camera: Camera,
    *,
    limit: float = np.inf,
) -> float:
    """BOP's maximum projection distance, under the symmetry that makes it least, or `limit`."""
    return _least_maximum(estimate, truth, points, symmetries, camera.project, limit)


def _least_maximum(
    estimate: Pose,
    truth: Pose,
    points: Array,
    symmetries: Symmetries,
    seen: Callable[[Array], Array],
    limit: float,
) -> float:
    """A few points give each symmetry a lower bound, which rules out nearly all of them."""
    (rotations, translations), probes = (
        _transforms(symmetries),
        points[:: -(-len(points) // PROBES)],
    )
    moved = (rotations.reshape(-1, 3) @ probes.T).reshape(len(rotations), 3, -1).transpose(0, 2, 1)
    theirs = seen(truth.apply((moved + translations[:, None]).reshape(-1, 3)))
    ours = np.tile(seen(estimate.apply(probes)), (len(rotations), 1))
    bounds = _distances(ours, theirs).reshape(len(rotations), -1).max(axis=1)
    if bounds.min() >= limit:
        return limit
    ours = seen(_placed(estimate, points))
    for index in np.argsort(bounds):
        if bounds[index] >= limit:
            break
        equivalent = truth @ Pose(rotations[index], translations[index])
        limit = min(limit, float(_distances(ours, seen(_placed(equivalent, points))).max()))
    return limit


@lru_cache(maxsize=64)
def _transforms(symmetries: Symmetries) -> tuple[Array, Array]:
    return symmetries.transforms(BOP_SYMMETRY_STEPS)


def _placed(pose: Pose, points: Array) -> Array:
    """Apply a pose. Each coordinate gets a row of memory, on which NumPy is much quicker."""
    return np.asarray(pose.rotation @ points.T + pose.translation[:, None]).T


def _distances(first: Array, second: Array) -> Array:
    """A point that the camera cannot see is infinitely far off."""
    offsets = first - second
    distances = np.sqrt(np.einsum("pk,pk->p", offsets, offsets))
    return np.where(np.isnan(distances), np.inf, distances)
