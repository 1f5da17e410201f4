"""A z-buffer for triangle meshes."""

from dataclasses import dataclass

import numba
import numpy as np

from afpose_core.arrays import Array, Mask
from afpose_core.geometry import Camera, Mesh, Pose

# A triangle whose box has this many pixels is drawn row by row.
SMALL_BOX = 60


@dataclass(frozen=True, eq=False)
class Raster:
    """Where a mesh lies in an image.

    `depth` is zero outside `mask`. The covered pixels, in row order, each have a triangle in
    `faces`, and in `weights` the shares of its three corners.
    """

    mask: Mask
    depth: Array
    faces: Array
    weights: Array

    def points(self, camera: Camera) -> Array:
        """Return where each covered pixel's surface lies, in the frame of a pinhole camera."""
        rows, columns = np.nonzero(self.mask)
        x, y = (columns - camera.cx) / camera.fx, (rows - camera.cy) / camera.fy
        return np.asarray(np.column_stack([x, y, np.ones(len(x))]) * self.depth[self.mask][:, None])

    def interpolate(self, values: Array, corners: Array | None = None) -> Array:
        """Blend values for each covered pixel.

        They are given for each triangle's corners (m, 3, channels), or else for each vertex
        (n, channels) along with the triangles' `corners` (m, 3).
        """
        if corners is None:
            values, corners = values.reshape(-1, values.shape[2]), np.empty((0, 3), np.int64)
        blended: Array = _blend(values, corners, self.faces, self.weights)
        return blended


def rasterise(mesh: Mesh, pose: Pose, camera: Camera) -> Raster:
    """Find the nearest triangle at each pixel. One that reaches behind the camera is left out."""
    (width, height), placing = camera.known_size, np.column_stack([pose.rotation, pose.translation])
    if camera.lens.is_pinhole:
        places = _projected(mesh.vertices, camera.as_matrix() @ placing)
    else:
        points = pose.apply(mesh.vertices)
        places = np.column_stack([camera.project(points), points[:, 2]])
    depth, faces, weights = _fill(places, np.ascontiguousarray(mesh.faces, np.int64), width, height)
    return Raster(depth > 0, depth, faces, weights)


@numba.njit(cache=True, nogil=True, error_model="numpy")  # type: ignore[untyped-decorator]
def _projected(points: Array, matrix: Array) -> Array:
    """Return each point's pixel and depth (n, 3)."""
    places = np.empty((len(points), 3))
    (a, b, c, d), (e, f, g, h), (i, j, k, m) = matrix[0], matrix[1], matrix[2]
    for index in range(len(points)):
        x, y, z = points[index, 0], points[index, 1], points[index, 2]
        depth = places[index, 2] = i * x + j * y + k * z + m
        places[index, 0] = (a * x + b * y + c * z + d) / depth
        places[index, 1] = (e * x + f * y + g * z + h) / depth
    return places


@numba.njit(cache=True, nogil=True, error_model="numpy")  # type: ignore[untyped-decorator]
def _fill(places: Array, triangles: Array, width: int, height: int) -> tuple[Array, Array, Array]:
    """Return a `Raster`'s depth, faces and weights."""
    spare = height * width
    nearness, faces = np.zeros(spare + 1, np.float32), np.empty(spare + 1, np.int32)
    weights = np.empty((spare + 1, 2), np.float32)
    for index in range(len(triangles)):
        a, b, c = triangles[index, 0], triangles[index, 1], triangles[index, 2]
        ax, ay, bx, by = places[a, 0], places[a, 1], places[b, 0], places[b, 1]
        cx, cy = places[c, 0], places[c, 1]
        left, right = np.ceil(max(min(ax, bx, cx), 0.0)), min(max(ax, bx, cx), width - 1.0)
        top, bottom = np.ceil(max(min(ay, by, cy), 0.0)), min(max(ay, by, cy), height - 1.0)
        area = (bx - ax) * (cy - ay) - (cx - ax) * (by - ay)
        nearest = min(places[a, 2], places[b, 2], places[c, 2])
        if not ((left <= right) & (top <= bottom) & (abs(area) > 1e-12) & (nearest > 1e-6)):
            continue
        # Dividing by depth makes the weights correct under perspective.
        share, by_a, by_b, by_c = 1 / area, 1 / places[a, 2], 1 / places[b, 2], 1 / places[c, 2]
        # With triangles of a few pixels, mispredicted branches would take most of the time. So
        # their whole box is one loop, and a pixel that loses is written to a spare place.
        rows = int(bottom) - int(top) + 1
        is_small = (right - left + 1) * rows < SMALL_BOX
        for y in range(int(top), int(top) + (1 if is_small else rows)):
            first, last = int(left), int(right)
            if not is_small:
                low, high = _span(ax, ay, bx, by, cx, cy, y)
                first, last = int(max(low, left)), int(min(high + 1, right))
            x = first
            for _ in range((last - first + 1) * (rows if is_small else 1)):
                u = ((bx - x) * (cy - y) - (cx - x) * (by - y)) * share
                v = ((cx - x) * (ay - y) - (ax - x) * (cy - y)) * share
                total, pixel = u * by_a + v * by_b + (1 - u - v) * by_c, y * width + x
                wins = (min(u, v, 1 - u - v) >= -1e-9) & (total > nearness[np.uint64(pixel)])
                place = np.uint64(spare + wins * (pixel - spare))
                nearness[place], faces[place] = total, index
                weights[place, 0], weights[place, 1] = u * by_a, v * by_b
                x, y = first if x == last else x + 1, y + (x == last)
    count = np.count_nonzero(nearness[:spare])
    covering, shares, index = np.empty(count, np.int32), np.empty((count, 3), np.float32), 0
    for pixel in range(spare):
        if nearness[pixel]:
            depth = nearness[pixel] = 1 / nearness[pixel]
            u, v = weights[pixel, 0] * depth, weights[pixel, 1] * depth
            covering[index], shares[index] = faces[pixel], (u, v, 1 - u - v)
            index += 1
    return nearness[:spare].reshape(height, width), covering, shares


@numba.njit(cache=True, nogil=True, error_model="numpy")  # type: ignore[untyped-decorator]
def _span(
    ax: float, ay: float, bx: float, by: float, cx: float, cy: float, y: int
) -> tuple[float, float]:
    """Return where a row enters and leaves a triangle."""
    low, high = max(ax, bx, cx), min(ax, bx, cx)
    for x0, y0, x1, y1 in ((ax, ay, bx, by), (bx, by, cx, cy), (cx, cy, ax, ay)):
        if (y0 - y) * (y1 - y) <= 0 and y0 != y1:
            x = x0 + (x1 - x0) * (y - y0) / (y1 - y0)
            low, high = min(low, x), max(high, x)
    return low, high


@numba.njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def _blend(values: Array, corners: Array, faces: Array, weights: Array) -> Array:
    """With no `corners`, each triangle has three values of its own."""
    blended = np.zeros((len(faces), values.shape[1]), np.float32)
    for index, face in enumerate(faces):
        for corner in range(3):
            row = corners[face, corner] if len(corners) else 3 * face + corner
            for channel in range(values.shape[1]):
                blended[index, channel] += weights[index, corner] * values[row, channel]
    return blended
