"""Putting things down: in stable poses on a table, or dropped onto a heap.

A heap is a height map. A dropped thing rests where it first touches that, and then slides and
tips for as long as its centre of mass sinks. Nothing gets under what is already there.
"""

from functools import lru_cache

import cv2
import numba
import numpy as np
from scipy.spatial import ConvexHull

from afpose_core.arrays import Array
from afpose_core.geometry import Camera, Mesh, Pose
from afpose_core.geometry.rotations import rotation_about_z, rotation_towards
from afpose_core.render.rasteriser import rasterise

CELLS, PROBES, STEPS = 400, 1500, 500
# Height maps are drawn by a camera this many of their half-widths away.
FAR = 400.0


def stable_rotation(mesh: Mesh, rng: np.random.Generator) -> Array:
    """Return a rotation in which a mesh rests on a level surface. Wide, low ones are likelier."""
    downs, chances = _resting_faces(mesh)
    upright = rotation_towards(-downs[rng.choice(len(downs), p=chances)]).T
    return np.asarray(rotation_about_z(rng.uniform(0, 2 * np.pi)) @ upright)


class HeightMap:
    """The top of all that lies within `reach` of the origin, along x and y."""

    def __init__(self, reach: float) -> None:
        self._cell, self._far = 2 * reach / CELLS, FAR * reach
        middle, focal = (CELLS - 1) / 2, self._far / self._cell
        self._camera = Camera(focal, focal, middle, middle, (CELLS, CELLS))
        self._heights = np.zeros((CELLS, CELLS), np.float32)

    def fence(self, half_size: Array, taper: float) -> None:
        """Raise endless walls around a floor. They lean out by `taper` for each unit of height."""
        places = np.abs(self._camera.pixel_grid() - self._camera.cx) * self._cell
        self._heights = ((places + self._cell - half_size).max(axis=2) / taper).clip(0).astype("f")

    def add(self, mesh: Mesh, pose: Pose) -> None:
        top = np.nan_to_num(self._surface(mesh, pose, from_above=True))
        self._heights = np.maximum(self._heights, cv2.dilate(top, np.ones((2, 2), np.uint8)))

    def lowered(self, mesh: Mesh, rotation: Array, place: Array) -> tuple[Pose, bool]:
        """Lower a mesh, with its centre over `place` (2,), until it touches.

        Also tell whether it came down on the floor, clear of everything else.
        """
        pose = Pose(rotation, np.append(place, 0) - rotation @ mesh.surface_centre)
        floor = -pose.apply(mesh.hull)[:, 2].min()
        penetrations = self._heights - self._surface(mesh, pose, from_above=False)
        lift = max(floor, float(np.nan_to_num(penetrations, nan=floor).max()))
        return Pose(
            rotation, pose.translation + np.array([0, 0, lift])
        ), lift < floor + self._cell / 4

    def dropped(self, mesh: Mesh, rotation: Array, place: Array, rng: np.random.Generator) -> Pose:
        """Return where a mesh comes to rest. It is not yet part of the map."""
        sizes = np.geomspace(0.25, 0.01, STEPS)[:, None] * rng.random((STEPS, 1))
        steps = rng.normal(size=(STEPS, 5)) * sizes
        steps[:, :2] *= 0.25 * mesh.diameter / self._cell
        rotation, cells = _settle(
            _probes(mesh) / self._cell,
            self._heights / np.float32(self._cell),
            np.ascontiguousarray(rotation),
            place / self._cell + CELLS / 2,
            steps,
        )
        return self.lowered(mesh, rotation, (cells - CELLS / 2) * self._cell)[0]

    def _surface(self, mesh: Mesh, pose: Pose, *, from_above: bool) -> Array:
        """Return the height of a mesh's top or underside over each cell, or NaN beside it."""
        # Mirroring z lets one camera serve for both, with the same cells.
        sign = -1.0 if from_above else 1.0
        view = Pose(np.diag([1, 1, sign]), np.array([0, 0, self._far]))
        raster = rasterise(mesh, view @ pose, self._camera)
        return np.where(raster.mask, sign * (raster.depth - self._far), np.nan).astype("f")


@lru_cache(maxsize=32)
def _probes(mesh: Mesh) -> Array:
    """Return points of a mesh's hull and surface, about its centre."""
    points = np.vstack([mesh.hull[:: len(mesh.hull) // 300 + 1], mesh.sample_points(PROBES)])
    return np.asarray(points - mesh.surface_centre)


@lru_cache(maxsize=32)
def _resting_faces(mesh: Mesh) -> tuple[Array, Array]:
    """Return the normals of the hull's faces that lie under the centre, and a chance for each."""
    points = mesh.hull - mesh.surface_centre
    hull = ConvexHull(points)
    normals, heights = hull.equations[:, :3], -hull.equations[:, 3]
    outside = ((normals * heights[:, None]) @ normals.T - heights).max(axis=1)
    areas = np.linalg.norm(Mesh(points, hull.simplices).face_normals, axis=1)
    chances = (outside < 1e-4 * mesh.diameter) * areas / heights
    return normals, chances / chances.sum()


@numba.njit(cache=True, nogil=True, fastmath=True)  # type: ignore[untyped-decorator]
def _settle(
    points: Array, heights: Array, rotation: Array, place: Array, steps: Array
) -> tuple[Array, Array]:
    """Take each step (two of translation, three of rotation) that lowers the centre. In cells."""
    best, last = 1e30, len(heights) - 1
    for index in range(-1, len(steps)):
        tried, moved = rotation.copy(), place.copy()
        if index >= 0:
            moved += steps[index, :2]
            for axis in range(3):
                a, b, angle = (axis + 1) % 3, (axis + 2) % 3, steps[index, 2 + axis]
                for column in range(3):
                    p, q = tried[a, column], tried[b, column]
                    tried[a, column] = np.cos(angle) * p - np.sin(angle) * q
                    tried[b, column] = np.sin(angle) * p + np.cos(angle) * q
        lift = -1e30
        for row in range(len(points)):
            x, y, z = points[row, 0], points[row, 1], points[row, 2]
            u = int(tried[0, 0] * x + tried[0, 1] * y + tried[0, 2] * z + moved[0])
            v = int(tried[1, 0] * x + tried[1, 1] * y + tried[1, 2] * z + moved[1])
            below = heights[min(max(v, 0), last), min(max(u, 0), last)]
            lift = max(lift, below - (tried[2, 0] * x + tried[2, 1] * y + tried[2, 2] * z))
            if lift >= best:
                break
        if lift < best:
            best, rotation, place = lift, tried, moved
    return rotation, place
