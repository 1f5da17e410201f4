"""Evenly spaced points with normals, from a depth image."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from afpose_core.arrays import Array
from afpose_core.geometry.camera import Camera
from afpose_core.geometry.depth import DepthImage

# Depth is thinned to about this focal length, in pixels.
FOCAL = 280
WINDOW = np.array([(row, column) for row in range(-2, 3) for column in range(-2, 3)])
WINDOW = WINDOW[(WINDOW.sum(axis=1) % 2 == 0)]
MIN_NEIGHBOURS = 5


@dataclass(frozen=True, eq=False)
class Cloud:
    """Points (n, 3) and their unit normals, which point out of the surface."""

    points: Array
    normals: Array

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, chosen: Array | slice) -> Cloud:
        return Cloud(self.points[chosen], self.normals[chosen])

    @classmethod
    def from_depth(cls, depth: DepthImage, *, spacing: float, farthest: float = np.inf) -> Cloud:
        """Return a point for each cube of side `spacing`, in the colour camera's frame."""
        stride = max(1, round(depth.camera.fx / FOCAL))
        metres = depth.metres[::stride, ::stride]
        metres = np.where((metres > spacing) & (metres < farthest), metres, 0).astype(np.float32)
        grid = _rays(depth.camera, stride) * metres
        rows, columns = np.nonzero(metres)
        found = grid[:, rows, columns]
        cubes = np.array([1 << 40, 1 << 20, 1]) @ np.floor(found / spacing).astype(np.int64)
        _, cube, counts = np.unique(cubes, return_inverse=True, return_counts=True)
        means = np.array([np.bincount(cube, part) / counts for part in (*found, rows, columns)])
        points = means[:3].astype(np.float32)
        reach = np.maximum(0.5 * spacing * depth.camera.fx / stride / points[2], 1)
        at = (means[3:, None] + 0.5 + WINDOW.T[..., None] * reach).astype(int)
        at = np.ravel_multi_index((at[0], at[1]), metres.shape, mode="clip")
        normals, sure = _normals(points, grid.reshape(3, -1).take(at, axis=1), 2.2 * spacing)
        place = depth.colour_from_depth
        return cls(place.apply(points.T[sure]), normals.T[sure] @ place.rotation.T)


@lru_cache(maxsize=8)
def _rays(camera: Camera, stride: int) -> Array:
    """Return each pixel's point at a depth of one, as (3, rows, columns)."""
    rays = camera.unproject(camera.pixel_grid()[::stride, ::stride].astype(float))
    return np.ascontiguousarray(np.moveaxis(rays / rays[..., 2:], 2, 0), np.float32)


def _normals(points: Array, around: Array, radius: float) -> tuple[Array, Array]:
    """Fit a plane to the neighbours (3, m, n) of points (3, n), and tell where there were enough.

    Noise is along the rays, so the fit is of depth over the two directions across each ray.
    """
    rise = around[2] - points[2]
    near = (np.abs(rise) < radius) & (around[2] > 0)
    counts, slopes = near.sum(axis=0), points[:2] / points[2]
    x, y, z = (
        (part - (part * near).sum(axis=0) / np.maximum(counts, 1).astype(np.float32)) * near
        for part in (*(around[:2] - slopes[:, None] * around[2]), rise)
    )
    xx, xy, yy, xz, yz = ((a * b).sum(axis=0) for a, b in ((x, x), (x, y), (y, y), (x, z), (y, z)))
    determinant = xx * yy - xy**2
    a, b = (np.array([xz * yy - yz * xy, yz * xx - xz * xy]) / np.maximum(determinant, 1e-30)).clip(
        -9, 9
    )
    normals = np.array([a, b, -1 - a * slopes[0] - b * slopes[1]])
    sure = (counts >= MIN_NEIGHBOURS) & (determinant > 0.01 * (xx + yy) ** 2)
    return normals / np.linalg.norm(normals, axis=0), sure
