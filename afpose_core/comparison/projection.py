"""A mesh drawn at a pose into a frame's own pixels: its depth, normals and edges."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numba
import numpy as np

from afpose_core.arrays import Array, Mask
from afpose_core.comparison.frame import Level
from afpose_core.geometry import Camera, Mesh, Pose
from afpose_core.render.rasteriser import rasterise

# Empty pixels around the mesh, so that kernels can look beside any pixel of it.
MARGIN = 4
# The kinds of edge: where the mesh ends, where it hides itself, and where its surface bends.
OUTLINE, STEP, CREASE = 1, 2, 3
CREASE_COSINE = 0.7
# The outline is judged side by side, in this many ranges of direction.
SIDES = 16
# Nothing is drawn farther than this outside the frame, in shares of the frame's larger side.
MAX_OVERHANG = 0.5


@dataclass(frozen=True, eq=False)
class Projection:
    """A window of a `level`, whose top left pixel is `corner`, and which may overhang it.

    `depth` is zero beside the mesh. `normals` face the camera, and are zero on guessed surface.
    """

    level: Level
    pose: Pose
    corner: Array
    depth: Array
    normals: Array

    @classmethod
    def from_pose(cls, mesh: Mesh, pose: Pose, level: Level) -> Projection:
        # Each other layout of these arrays would compile the kernels again.
        camera, pose = (
            level.camera,
            Pose(pose.rotation.astype(float, "C"), pose.translation.astype(float)),
        )
        normals, faces = mesh.face_normals, mesh.guessed_faces
        left, top, right, bottom = _bounds(
            mesh.vertices, pose.rotation, pose.translation, level.intrinsics, *camera.known_size
        )
        size = right - left + 1, bottom - top + 1
        window = Camera(camera.fx, camera.fy, camera.cx - left, camera.cy - top, size)
        raster, corner = rasterise(mesh, pose, window), np.array([left, top])
        facing = _normals(
            raster.depth, raster.faces, normals, faces, pose.rotation, corner, level.intrinsics
        )
        return cls(level, pose, corner, raster.depth, facing)

    @cached_property
    def edges(self) -> Edges:
        return Edges(*_edges(self.depth, self.normals, self.corner, self.level.intrinsics))

    def surface(self, count: int) -> tuple[Array, Array]:
        """Return at most about `count` evenly spread points, and their normals."""
        found: tuple[Array, Array] = _surface(
            self.depth, self.normals, self.corner, self.level.intrinsics, count
        )
        return found


def window_of(values: Array, corner: Array, shape: tuple[int, ...]) -> Array:
    """Cut a window out of an image. What overhangs the image is zero."""
    (left, top), (height, width) = corner.tolist(), shape
    window = np.zeros((height, width, *values.shape[2:]), values.dtype)
    part = values[max(top, 0) : max(top + height, 0), max(left, 0) : max(left + width, 0)]
    row, column = max(-top, 0), max(-left, 0)
    window[row : row + part.shape[0], column : column + part.shape[1]] = part
    return window


@dataclass(frozen=True, eq=False)
class Edges:
    """A projection's edges, with one entry for each pixel along them.

    `points` (n, 3) are in the camera's frame, and `outward` (n, 2) are unit directions in the
    image. `inner` (n, 6) is the nearest surface just inside, as a point and its normal.
    """

    points: Array
    outward: Array
    inner: Array
    kinds: Array

    def __getitem__(self, which: Mask) -> Edges:
        parts = self.points, self.outward, self.inner, self.kinds
        return Edges(*(one.compress(which, axis=0) for one in parts))

    def __len__(self) -> int:
        return len(self.kinds)

    @cached_property
    def sides(self) -> Array:
        """Which of `SIDES` ranges of direction each faces. Those inside the outline get `SIDES`."""
        angles = np.arctan2(self.outward[:, 1], self.outward[:, 0])
        sides = np.floor(angles * (SIDES / 2 / np.pi)).astype(int) % SIDES
        return np.where(self.kinds == OUTLINE, sides, SIDES)

    def thinned(self, count: int) -> Edges:
        return self[np.arange(len(self)) * count % max(len(self), 1) < count]


@numba.njit(cache=True, nogil=True, error_model="numpy")  # type: ignore[untyped-decorator]
def _bounds(
    vertices: Array, rotation: Array, translation: Array, intrinsics: Array, width: int, height: int
) -> tuple[int, int, int, int]:
    left = top = np.inf
    right = bottom = -np.inf
    for index in range(len(vertices)):
        x, y, z = rotated(rotation, vertices[index, 0], vertices[index, 1], vertices[index, 2])
        u, v = pixel_of(
            intrinsics, x + translation[0], y + translation[1], max(z + translation[2], 1e-6)
        )
        left, right, top, bottom = min(left, u), max(right, u), min(top, v), max(bottom, v)
    spare = MAX_OVERHANG * max(width, height)
    left, top = min(max(left, -spare), width), min(max(top, -spare), height)
    right, bottom = max(min(right, width + spare), left), max(min(bottom, height + spare), top)
    return int(left) - MARGIN - 1, int(top) - MARGIN - 1, int(right) + MARGIN, int(bottom) + MARGIN


@numba.njit(cache=True, nogil=True, error_model="numpy")  # type: ignore[untyped-decorator]
def _normals(
    depth: Array,
    faces: Array,
    face_normals: Array,
    guessed: Array,
    rotation: Array,
    corner: Array,
    intrinsics: Array,
) -> Array:
    """Also clear the margin of `depth`, which a mesh that overhangs too far has filled."""
    (height, width), index = depth.shape, 0
    normals = np.zeros((height, width, 3), np.float32)
    for row in range(height):
        for column in range(width):
            if not depth[row, column]:
                continue
            face, index = faces[index], index + 1
            if min(row, column, height - 1 - row, width - 1 - column) < MARGIN:
                depth[row, column] = 0
            elif not guessed[face]:
                x, y, z = rotated(
                    rotation, face_normals[face, 0], face_normals[face, 1], face_normals[face, 2]
                )
                u, v = ray_of(intrinsics, column + corner[0], row + corner[1])
                scale = (1 if x * u + y * v + z < 0 else -1) / np.sqrt(x * x + y * y + z * z)
                normals[row, column, 0], normals[row, column, 1] = x * scale, y * scale
                normals[row, column, 2] = z * scale + 1e-9
    return normals


@numba.njit(cache=True, nogil=True, error_model="numpy")  # type: ignore[untyped-decorator]
def _surface(
    depth: Array, normals: Array, corner: Array, intrinsics: Array, count: int
) -> tuple[Array, Array]:
    step = int(np.sqrt(np.count_nonzero(depth) / count) + 1)
    points, facing = np.empty((2, (len(depth) // step + 1) * (depth.shape[1] // step + 1), 3))
    used = 0
    for row in range(0, len(depth), step):
        # Rows are staggered, so that a thin upright part cannot fall between the columns.
        for column in range(row // step * 3 % step, depth.shape[1], step):
            if normals[row, column, 2]:
                x, y = ray_of(intrinsics, column + corner[0], row + corner[1])
                z = depth[row, column]
                points[used, 0], points[used, 1], points[used, 2] = x * z, y * z, z
                for axis in range(3):
                    facing[used, axis] = normals[row, column, axis]
                used += 1
    return points[:used], facing[:used]


@numba.njit(cache=True, nogil=True, error_model="numpy")  # type: ignore[untyped-decorator]
def _edges(
    depth: Array, normals: Array, corner: Array, intrinsics: Array
) -> tuple[Array, Array, Array, Array]:
    room, used = np.count_nonzero(depth), 0
    points, outward, inner = np.empty((room, 3)), np.empty((room, 2)), np.empty((room, 6))
    kinds = np.empty(room, np.int64)
    for row in range(MARGIN, len(depth) - MARGIN):
        for column in range(MARGIN, depth.shape[1] - MARGIN):
            if not normals[row, column, 2]:
                continue
            kind, z = 0, depth[row, column]
            for down, right in ((0, 1), (1, 0), (0, -1), (-1, 0)):
                one = _between(depth, normals, row, column, down, right, intrinsics[0])
                # A crease has two sides, and is kept on one.
                if one and (one != CREASE or down + right > 0):
                    kind = min(kind, one) if kind else one
            if not kind:
                continue
            du = dv = 0.0
            for down in range(-2, 3):
                for right in range(-2, 3):
                    one = _between(depth, normals, row, column, down, right, intrinsics[0])
                    if 0 < one <= kind and abs(down * right) < 4:
                        du, dv = du + right, dv + down
            length = np.sqrt(du * du + dv * dv)
            if length < 3:
                continue
            du, dv = du / length, dv / length
            # This is the centre of the last pixel inside, which falls half a step short.
            half = 0.5 * max(abs(du), abs(dv))
            x, y = ray_of(intrinsics, column + corner[0] + half * du, row + corner[1] + half * dv)
            points[used, 0], points[used, 1], points[used, 2] = x * z, y * z, z
            outward[used, 0], outward[used, 1], kinds[used] = du, dv, kind
            at_row, at_column = row, column
            for step in range(1, MARGIN):
                r, c = int(row - step * dv + 0.5), int(column - step * du + 0.5)
                if 0 < depth[r, c] < depth[at_row, at_column] and normals[r, c, 2]:
                    at_row, at_column = r, c
            x, y = ray_of(intrinsics, at_column + corner[0], at_row + corner[1])
            z = depth[at_row, at_column]
            inner[used, 0], inner[used, 1], inner[used, 2] = x * z, y * z, z
            for axis in range(3):
                inner[used, 3 + axis] = normals[at_row, at_column, axis]
            used += 1
    return points[:used], outward[:used], inner[:used], kinds[:used]


@numba.njit(cache=True, nogil=True, error_model="numpy", inline="always")  # type: ignore[untyped-decorator]
def _between(
    depth: Array, normals: Array, row: int, column: int, down: int, right: int, focal: float
) -> int:
    """Return the kind of edge on the way from a pixel of the mesh to one near it, or 0."""
    r, c, z = row + down, column + right, depth[row, column]
    if not depth[r, c]:
        return OUTLINE
    if not normals[r, c, 2]:
        return 0
    step, size = depth[r, c] - z, z / focal
    if abs(step) > 1.5 * size:
        slopes = 1 / max(abs(normals[row, column, 2]), 0.1) + 1 / max(abs(normals[r, c, 2]), 0.1)
        if abs(step) > size * slopes * max(abs(down), abs(right)):
            return STEP if step > 0 else 0
    cosine = normals[row, column, 0] * normals[r, c, 0] + normals[row, column, 1] * normals[r, c, 1]
    return CREASE if cosine + normals[row, column, 2] * normals[r, c, 2] < CREASE_COSINE else 0


@numba.njit(cache=True, nogil=True, inline="always")  # type: ignore[untyped-decorator]
def rotated(rotation: Array, x: float, y: float, z: float) -> tuple[float, float, float]:
    return (
        rotation[0, 0] * x + rotation[0, 1] * y + rotation[0, 2] * z,
        rotation[1, 0] * x + rotation[1, 1] * y + rotation[1, 2] * z,
        rotation[2, 0] * x + rotation[2, 1] * y + rotation[2, 2] * z,
    )


@numba.njit(cache=True, nogil=True, error_model="numpy", inline="always")  # type: ignore[untyped-decorator]
def pixel_of(intrinsics: Array, x: float, y: float, z: float) -> tuple[float, float]:
    return x / z * intrinsics[0] + intrinsics[2], y / z * intrinsics[1] + intrinsics[3]


@numba.njit(cache=True, nogil=True, error_model="numpy", inline="always")  # type: ignore[untyped-decorator]
def ray_of(intrinsics: Array, u: float, v: float) -> tuple[float, float]:
    return (u - intrinsics[2]) / intrinsics[0], (v - intrinsics[3]) / intrinsics[1]
