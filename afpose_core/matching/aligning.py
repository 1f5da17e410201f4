"""A few steps of ICP on a template's surface and outline, for many poses at once."""

from collections.abc import Sequence

import numba
import numpy as np

from afpose_core.arrays import Array
from afpose_core.matching.pyramid import FramePyramid
from afpose_core.matching.residuals import Residuals
from afpose_core.matching.templates import Templates

# Levenberg's damping, in points: for translation, and for rotation, whose arms are short.
DAMPING = np.repeat([0.1, 0.01], 3)


def aligned(
    frame: FramePyramid,
    templates: Templates,
    poses: Array,
    *,
    points: int,
    reaches: Sequence[float],
) -> Array:
    """Return poses (n, 3, 4) after a step for each of `reaches`, which are in diameters."""
    views, poses = templates.nearest_views(poses)
    for reach in reaches:
        residuals = Residuals.from_poses(frame, templates, poses, views, points=points, reach=reach)
        _step(poses, residuals.equations, templates.diameter)
    return poses


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")  # type: ignore[untyped-decorator]
def _step(poses: Array, equations: Array, diameter: float) -> None:
    """Move each pose by the damped least-squares solution of its equations."""
    system = np.empty((6, 7))
    for index in range(len(poses)):
        for i in range(6):
            for j in range(i, 7):
                total = np.float32(0)
                for row in range(equations.shape[2]):
                    total += equations[index, i, row] * equations[index, j, row]
                system[i, j] = total
            system[i, i] += DAMPING[i]
        # Gaussian elimination of the upper triangle. LAPACK would take longer than all else.
        for i in range(6):
            for k in range(i + 1, 6):
                factor = system[i, k] / system[i, i]
                for j in range(k, 7):
                    system[k, j] -= factor * system[i, j]
        for i in range(5, -1, -1):
            for k in range(i + 1, 6):
                system[i, 6] -= system[i, k] * system[k, 6]
            system[i, 6] /= system[i, i]
        # Cayley's formula rotates by about twice the vector (a, b, c), and needs no sine.
        half = 0.5 / diameter
        a, b, c = system[3, 6] * half, system[4, 6] * half, system[5, 6] * half
        factor = 2 / (1 + a * a + b * b + c * c)
        for i in range(3):
            x, y, z = poses[index, 0, i], poses[index, 1, i], poses[index, 2, i]
            p, q, r = b * z - c * y, c * x - a * z, a * y - b * x
            poses[index, 0, i] += factor * (p + b * r - c * q)
            poses[index, 1, i] += factor * (q + c * p - a * r)
            poses[index, 2, i] += factor * (r + a * q - b * p)
            poses[index, i, 3] += system[i, 6]
