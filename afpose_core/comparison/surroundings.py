"""What a frame's depth does just beyond a projection's edges."""

from __future__ import annotations

from dataclasses import dataclass

import numba
import numpy as np

from afpose_core.arrays import Array
from afpose_core.comparison.projection import Edges, Projection, pixel_of, ray_of

# Depth that is steeper than this is a blurred step, however straight it runs.
MAX_SLOPE = 3.0


@dataclass(frozen=True, eq=False)
class DepthBeside:
    """The `edges` that nothing hides, and from 0 to 1 what the depth does just beyond each.

    `continues` says that the mesh's surface goes on, and `drops` that it falls away. `is_smooth`
    says that the readings run straight across the edge, whatever the mesh's slope. `readings`
    (n, 3) are the points beyond.
    """

    edges: Edges
    continues: Array
    drops: Array
    is_smooth: Array
    readings: Array

    @classmethod
    def from_projection(
        cls, drawn: Projection, nearest: Array, *, tolerance: float, diameter: float
    ) -> DepthBeside:
        """`nearest` is a `PixelAgreement`'s."""
        edges, level = drawn.edges, drawn.level
        frame = level.intrinsics, level.depth, nearest, drawn.corner
        shown, *found = _beside(
            edges.points, edges.outward, edges.inner, *frame, tolerance, diameter
        )
        return cls(edges[shown], *(one.compress(shown, axis=0) for one in found))


@numba.njit(cache=True, nogil=True, error_model="numpy")  # type: ignore[untyped-decorator]
def _beside(
    points: Array,
    outward: Array,
    inner: Array,
    intrinsics: Array,
    depth: Array,
    nearest: Array,
    corner: Array,
    tolerance: float,
    diameter: float,
) -> tuple[Array, Array, Array, Array, Array]:
    shown, (continues, drops, smooth) = np.zeros(len(points), np.bool_), np.zeros((3, len(points)))
    readings, (height, width) = np.zeros((len(points), 3)), depth.shape
    for index in range(len(points)):
        z, inner_z = points[index, 2], inner[index, 2]
        u, v = pixel_of(intrinsics, points[index, 0], points[index, 1], z)
        u, v = u + 0.5, v + 0.5
        if not (3 <= u < width - 3 and 3 <= v < height - 3):
            continue
        here = depth[int(v), int(u)]
        if 0 < here < inner_z - tolerance - 0.01 * diameter:
            continue
        shown[index], span = True, diameter * intrinsics[0] / z
        nx, ny, nz = inner[index, 3], inner[index, 4], inner[index, 5]
        offset = nx * inner[index, 0] + ny * inner[index, 1] + nz * inner_z
        for step in (2.5 + 0.015 * span, 3.5 + 0.05 * span):
            column, row = int(u + step * outward[index, 0]), int(v + step * outward[index, 1])
            if not (0 <= column < width and 0 <= row < height and depth[row, column]):
                # A shadow beside an object is likelier than a hole in a smooth surface.
                drops[index] += 0.3
                continue
            (x, y), reading = ray_of(intrinsics, column, row), depth[row, column]
            readings[index, 0], readings[index, 1] = x * reading, y * reading
            readings[index, 2] = reading
            residual = (nx * x + ny * y + nz) * reading - offset if nz < -0.5 else reading - inner_z
            continues[index] += 0.5 / (1 + (residual / tolerance) ** 4)
            drops[index] += 0.5 * min(max((reading - z) / (2 * tolerance), 0), 1)
        # A drop is the object's only if something is there to drop from.
        if here and nearest[int(v) - corner[1], int(u) - corner[0]] > z + 2 * tolerance:
            drops[index] = 0
        step = 3 + 0.035 * span
        right, down = step * outward[index, 0], step * outward[index, 1]
        inside, outside = _reading(depth, u - right, v - down), _reading(depth, u + right, v + down)
        if min(inside, here, outside) > 0:
            bend = (inside + outside - 2 * here) / tolerance
            slope = (outside - inside) / (2 * step * z / intrinsics[0])
            smooth[index] = 1 / ((1 + bend**4) * (1 + (slope / MAX_SLOPE) ** 4))
    return shown, continues, drops, smooth, readings


@numba.njit(cache=True, nogil=True, inline="always")  # type: ignore[untyped-decorator]
def _reading(depth: Array, u: float, v: float) -> float:
    row, column = min(max(int(v), 0), len(depth) - 1), min(max(int(u), 0), depth.shape[1] - 1)
    return float(depth[row, column])
