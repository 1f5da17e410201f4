"""The BOP challenge's average recall, as Hodaň et al. define it for 2019 and after."""

from collections.abc import Sequence

import numpy as np

from afpose_core.arrays import Array, image_size
from afpose_core.datasets import KnownObject
from afpose_core.evaluation import metrics
from afpose_core.geometry import Camera, Pose
from afpose_core.render.rasteriser import rasterise

STEPS = np.arange(1, 11)
# A surface this far behind the measured one still counts as visible.
VISIBILITY_TOLERANCE = 0.015
MAX_VERTICES, MAX_SYMMETRIC_VERTICES = 50_000, 2_000


def recalled(
    estimates: Sequence[Pose],
    truths: Sequence[Pose],
    known: KnownObject,
    camera: Camera | None,
    depth: Array | None,
) -> dict[str, float]:
    """Return how many truths each error recalls, averaged over its thresholds.

    Estimates are best first. MSPD needs a camera, and VSD depth too.
    """
    points, symmetries = extreme_points(known), known.symmetries
    pairs = [(estimate, truth) for estimate in estimates for truth in truths]
    errors = {
        "mssd": [metrics.mssd(*pair, points, symmetries) / known.diameter / 0.05 for pair in pairs]
    }
    if camera is not None and camera.size is not None:
        unit = 5 * camera.size[0] / 640
        errors["mspd"] = [metrics.mspd(*pair, points, symmetries, camera) / unit for pair in pairs]
    shape = len(estimates), len(truths)
    counts = {name: _matches(np.reshape(values, shape)) for name, values in errors.items()}
    if camera is not None and depth is not None:
        by_tolerance = np.reshape(
            [vsd(*pair, known, camera, depth) for pair in pairs], (*shape, len(STEPS))
        )
        counts["vsd"] = float(
            np.mean([_matches(one / 0.05) for one in np.moveaxis(by_tolerance, 2, 0)])
        )
    return counts


def extreme_points(known: KnownObject) -> Array:
    """Return the vertices that a largest distance is taken over: fewer, if it is symmetric."""
    if known.symmetries:
        return known.mesh.hull[:: -(-len(known.mesh.hull) // MAX_SYMMETRIC_VERTICES)]
    return known.mesh.vertices[:: -(-len(known.mesh.vertices) // MAX_VERTICES)]


def vsd(estimate: Pose, truth: Pose, known: KnownObject, camera: Camera, depth: Array) -> Array:
    """Return the visible surface discrepancy at each of ten tolerances."""
    camera = camera if camera.size == image_size(depth) else camera.resized(image_size(depth))
    ours, theirs = (rasterise(known.mesh, pose, camera).depth for pose in (estimate, truth))
    rows, columns = np.divmod(np.flatnonzero(ours + theirs > 0), depth.shape[1])
    stretch = 1 / camera.unproject(np.column_stack([columns, rows]).astype(float))[:, 2]
    ours, theirs, measured = (one[rows, columns] * stretch for one in (ours, theirs, depth))
    in_ours, in_theirs = (
        (one > 0) & ((one - measured <= VISIBILITY_TOLERANCE) | (measured == 0))
        for one in (ours, theirs)
    )
    in_ours |= in_theirs & (ours > 0)
    differences = np.abs(ours - theirs)[in_ours & in_theirs] / known.diameter
    return np.asarray(
        1 - (differences < 0.05 * STEPS[:, None]).sum(axis=1) / max((in_ours | in_theirs).sum(), 1)
    )


def _matches(errors: Array) -> float:
    """Match each estimate to its best free truth below each of `STEPS`, and average the counts."""
    total = 0
    for limit in STEPS if errors.size else ():
        free = np.ones(errors.shape[1], bool)
        for row in errors:
            if (candidates := np.where(free, row, np.inf)).min() < limit:
                free[candidates.argmin()] = False
        total += int((~free).sum())
    return total / len(STEPS)
