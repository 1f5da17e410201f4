"""The BOP challenge's average recall, as Hodaň et al. define it for 2019 and after."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from afpose_core.arrays import Array, image_size
from afpose_core.datasets import KnownObject
from afpose_core.evaluation import metrics
from afpose_core.geometry import Camera, Pose
from afpose_core.render.rasteriser import rasterise

STEPS = np.arange(1, 11)
MAX_VERTICES, MAX_SYMMETRIC_VERTICES = 50_000, 2_000


def recalled(
    estimates: Sequence[Pose],
    truths: Sequence[Pose],
    known: KnownObject,
    camera: Camera | None,
    depth: Array | None,
    *,
    visibility_tolerance: float,
) -> dict[str, float]:
    """Return how many truths each error recalls, averaged over its thresholds.

    Estimates are best first. MSPD needs a camera, and VSD depth too.
    """
    facts, shape = (extreme_points(known), known.symmetries), (len(estimates), len(truths))
    pairs = [(estimate, truth) for estimate in estimates for truth in truths]
    unit, beyond = 0.05 * known.diameter, STEPS[-1] + 1
    errors = {"mssd": [metrics.mssd(*x, *facts, limit=beyond * unit) / unit for x in pairs]}
    if camera is not None and camera.size is not None:
        unit = 5 * camera.size[0] / 640
        errors["mspd"] = [
            metrics.mspd(*pair, *facts, camera, limit=beyond * unit) / unit for pair in pairs
        ]
    counts = {name: _matches(np.reshape(x, (*shape, 1))) for name, x in errors.items()}
    if camera is not None and depth is not None:
        ours, theirs = (
            [
                _Render.from_pose(pose, known, camera, depth, visibility_tolerance)
                for pose in poses
                if pairs
            ]
            for poses in (estimates, truths)
        )
        by_tolerance = [_vsd(one, other, known.diameter) for one in ours for other in theirs]
        counts["vsd"] = _matches(np.reshape(by_tolerance, (*shape, len(STEPS))) / 0.05)
    return counts


def extreme_points(known: KnownObject) -> Array:
    """Return the vertices that a largest distance is taken over: fewer, if it is symmetric."""
    if known.symmetries:
        return known.mesh.hull[:: -(-len(known.mesh.hull) // MAX_SYMMETRIC_VERTICES)]
    return known.mesh.vertices[:: -(-len(known.mesh.vertices) // MAX_VERTICES)]


class _Render(NamedTuple):
    """The pixels that a pose covers, each one's distance, and whether the depth leaves it seen."""

    pixels: Array
    distances: Array
    is_visible: Array

    @classmethod
    def from_pose(
        cls, pose: Pose, known: KnownObject, camera: Camera, depth: Array, tolerance: float
    ) -> "_Render":
        camera = camera if camera.size == image_size(depth) else camera.resized(image_size(depth))
        raster = rasterise(known.mesh, pose, camera)
        rows, columns = np.divmod(pixels := np.flatnonzero(raster.mask), depth.shape[1])
        stretch = 1 / camera.unproject(np.column_stack([columns, rows]).astype(float))[:, 2]
        own, measured = (one[rows, columns] * stretch for one in (raster.depth, depth))
        return cls(pixels, own, (own - measured <= tolerance) | (measured == 0))


def _vsd(estimate: _Render, truth: _Render, diameter: float) -> Array:
    """Return the visible surface discrepancy at each of ten tolerances.

    Where the truth is visible, the estimate counts as visible too.
    """
    pixels, distances = truth.pixels[truth.is_visible], truth.distances[truth.is_visible]
    _, ours, theirs = np.intersect1d(estimate.pixels, pixels, True, return_indices=True)
    union = estimate.is_visible.sum() + len(pixels) - estimate.is_visible[ours].sum()
    differences = np.abs(estimate.distances[ours] - distances[theirs]) / diameter
    return np.asarray(1 - (differences < 0.05 * STEPS[:, None]).sum(axis=1) / max(union, 1))


def _matches(errors: Array) -> float:
    """Match each estimate to its best free truth below each of `STEPS`, and average the counts.

    `errors` is estimates × truths × tolerances.
    """
    if not errors.size:
        return 0.0
    is_taken = np.zeros((len(STEPS), *errors.shape[1:]), bool)
    for row in errors:
        candidates = np.where(is_taken, np.inf, row)
        steps, tolerances = np.nonzero(candidates.min(axis=1) < STEPS[:, None])
        is_taken[steps, candidates.argmin(axis=1)[steps, tolerances], tolerances] = True
    return float(is_taken.sum() / (len(STEPS) * errors.shape[2]))
