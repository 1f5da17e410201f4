"""A z-buffer for triangle meshes."""

from dataclasses import dataclass

import numba
import numpy as np

from afpose_core.arrays import Array, Mask
from afpose_core.geometry import Camera, Mesh, Pose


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

    def interpolate(self, values: Array, corners: Array | None = None) -> Array:
        """Blend values for each covered pixel.

        They are given for each triangle's corners (m, 3, channels), or else for each vertex
        (n, channels) along with the triangles' `corners` (m, 3).
        """
        if corners is None:
            at_corners = values.take(self.faces, axis=0)
        else:
            at_corners = values.take(corners.take(self.faces, axis=0), axis=0)
        return np.asarray(np.einsum("pc,pck->pk", self.weights, at_corners))


def rasterise(mesh: Mesh, pose: Pose, camera: Camera) -> Raster:
    """Find the nearest triangle at each pixel. One that reaches behind the camera is left out."""
    width, height = camera.known_size
    points = pose.apply(mesh.vertices)
    faces = np.full((height, width), -1, np.int32)
    weights = np.empty((height, width, 3), np.float32)
    triangles = np.ascontiguousarray(mesh.faces, np.int64)
    nearness = _fill(camera.project(points), points[:, 2].copy(), triangles, faces, weights)
    mask = faces >= 0
    depth = np.divide(1, nearness, out=np.zeros_like(nearness), where=mask)
    return Raster(mask, depth, faces[mask], weights[mask])


@numba.njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def _fill(pixels: Array, depths: Array, triangles: Array, faces: Array, weights: Array) -> Array:
    """Fill `faces` and `weights`, and return one over the depth."""
    height, width = faces.shape
    nearness = np.zeros((height, width), np.float32)
    for index in range(len(triangles)):
        a, b, c = triangles[index, 0], triangles[index, 1], triangles[index, 2]
        ax, ay = pixels[a, 0], pixels[a, 1]
        bx, by = pixels[b, 0], pixels[b, 1]
        cx, cy = pixels[c, 0], pixels[c, 1]
        area = (bx - ax) * (cy - ay) - (cx - ax) * (by - ay)
        if not abs(area) > 1e-12 or min(depths[a], depths[b], depths[c]) <= 1e-6:
            continue
        left = int(np.ceil(max(min(ax, bx, cx), 0.0)))
        right = int(np.floor(min(max(ax, bx, cx), width - 1.0)))
        top = int(np.ceil(max(min(ay, by, cy), 0.0)))
        bottom = int(np.floor(min(max(ay, by, cy), height - 1.0)))
        for y in range(top, bottom + 1):
            for x in range(left, right + 1):
                u = ((bx - x) * (cy - y) - (cx - x) * (by - y)) / area
                v = ((cx - x) * (ay - y) - (ax - x) * (cy - y)) / area
                if min(u, v, 1 - u - v) < -1e-9:
                    continue
                # Dividing by depth makes the weights correct under perspective.
                u, v, w = u / depths[a], v / depths[b], (1 - u - v) / depths[c]
                total = u + v + w
                if total > nearness[y, x]:
                    nearness[y, x] = total
                    faces[y, x] = index
                    weights[y, x, 0] = u / total
                    weights[y, x, 1] = v / total
                    weights[y, x, 2] = w / total
    return nearness
