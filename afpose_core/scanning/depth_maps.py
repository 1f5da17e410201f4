"""A frame's depth, with the normals and occluding edges that registration and fusion need."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import cv2
import numba
import numpy as np

from afpose_core.arrays import Array, Image, Mask, image_size
from afpose_core.geometry import Camera
from afpose_core.geometry.clouds import Cloud

# Neighbouring pixels are of one surface if their depths differ by less than this share of the
# depth, which allows for noise, plus the rise of a surface with this slope.
NOISE_SHARE, MAX_SLOPE = 0.006, 3.0
NORMAL_RADIUS = 3
ADJACENT = np.ones((3, 3), np.uint8)
SURFACE_SAMPLES, EDGE_SAMPLES = 1200, 300


@dataclass(frozen=True, eq=False)
class DepthMap:
    """Depth in metres, with 0 for no reading, and the image that it is registered to.

    The camera is a pinhole. If there is a `region`, only its pixels are sampled for registration.
    """

    depth: Array
    image: Image
    camera: Camera
    region: Mask | None = None

    def window(self, left: int, top: int, right: int, bottom: int, *, stride: int) -> DepthMap:
        """Copy every `stride`th pixel of a rectangle. Averaging would join surfaces at an edge."""
        chosen = np.s_[top:bottom:stride, left:right:stride]
        depth, camera = self.depth[chosen].astype(np.float32), self.camera
        fx, fy, cx, cy = np.divide(
            (camera.fx, camera.fy, camera.cx - left, camera.cy - top), stride
        )
        camera = Camera(fx, fy, cx, cy, image_size(depth), is_crop=True)
        return DepthMap(depth, self.image[chosen].copy(), camera)

    @property
    def intrinsics(self) -> Array:
        return np.array([self.camera.fx, self.camera.fy, self.camera.cx, self.camera.cy])

    def points(self, rows: Array, columns: Array) -> Array:
        """Return what these pixels measured, as (..., 3) in the camera's frame."""
        fx, fy, cx, cy = self.intrinsics
        depth = self.depth[rows, columns]
        return np.stack([(columns - cx) / fx * depth, (rows - cy) / fy * depth, depth], axis=-1)

    def all_points(self) -> Array:
        return self.points(*np.indices(self.depth.shape))

    def point_near(self, pixel: Array, *, radius: int) -> Array | None:
        """Return the reading of median depth within `radius` of a pixel (u, v), if there is any."""
        left, top = np.maximum(np.round(pixel).astype(int) - radius, 0)
        rows, columns = np.nonzero(self.depth[top:, left:][: 2 * radius + 1, : 2 * radius + 1])
        points = self.points(rows + top, columns + left)
        return points[np.argsort(points[:, 2])[len(points) // 2]] if len(points) else None

    @cached_property
    def centre_point(self) -> Array:
        """What the camera looks at. There must be some depth."""
        size = np.array(self.camera.known_size)
        points = (self.point_near(size / 2, radius=size.max() // part) for part in (16, 4, 1))
        return next(point for point in points if point is not None)

    @cached_property
    def normals(self) -> Array:
        """Unit normals (height, width, 3) that face the camera, or zero where there is none."""
        normals: Array = _normals(self.depth, self.intrinsics)
        return normals

    @property
    def usable(self) -> Mask:
        """The pixels of the region that have a normal."""
        has_normal = np.asarray(self.normals[..., 2] != 0)
        return has_normal if self.region is None else has_normal & self.region

    @cached_property
    def edges(self) -> Mask:
        """The pixels on the near side of a step in depth, or beside a pixel with no reading."""
        behind = cv2.dilate(np.where(self.depth > 0, self.depth, np.float32(np.inf)), ADJACENT)
        step = 2 * (NOISE_SHARE + MAX_SLOPE / self.camera.fx)
        return np.asarray((self.depth > 0) & (behind > self.depth * (1 + step)))

    @cached_property
    def nearest_edge(self) -> Array:
        """For each pixel, the flat index of the nearest of the `edges`, or 0 if there are none."""
        labels: Array = cv2.distanceTransformWithLabels(
            (~self.edges).view(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
        )[1]
        return np.append(0, np.flatnonzero(self.edges)).astype(np.int32)[labels]

    @cached_property
    def samples(self) -> Cloud:
        """Points to register: some on edges, and equally many for each direction of the normal.

        Sampled evenly, the table would outvote the object, which alone shows a slide along it.
        """
        rng, normals = np.random.default_rng(0), self.normals.reshape(-1, 3)
        usable = rng.permutation(np.flatnonzero(self.usable))[: 25 * SURFACE_SAMPLES]
        bins = np.round(normals[usable, :2] * 2.5 + 3).astype(int) @ (7, 1)
        chances = np.bincount(bins)[bins] ** -0.8 / self.depth.ravel()[usable] ** 2
        chosen = usable[np.argsort(rng.exponential(size=len(usable)) / chances)[:SURFACE_SAMPLES]]
        chosen = np.append(
            chosen, rng.permutation(np.flatnonzero(self.edges & self.usable))[:EDGE_SAMPLES]
        )
        return Cloud(self.points(*np.divmod(chosen, self.depth.shape[1])), normals[chosen])


@numba.njit(cache=True, nogil=True, fastmath=True)  # type: ignore[untyped-decorator]
def _normals(depth: Array, intrinsics: Array) -> Array:
    """Fit a plane to each pixel's neighbours on the same surface."""
    (height, width), (fx, fy, cx, cy) = depth.shape, intrinsics
    normals = np.zeros((height, width, 3), np.float32)
    for row in range(height):
        for column in range(width):
            z = depth[row, column]
            if z <= 0:
                continue
            noise, slope = z * NOISE_SHARE, z * MAX_SLOPE / fx
            n = su = sv = sz = uu = uv = vv = uz = vz = 0.0
            for v in range(max(-NORMAL_RADIUS, -row), min(NORMAL_RADIUS + 1, height - row)):
                first, last = max(-NORMAL_RADIUS, -column), min(NORMAL_RADIUS + 1, width - column)
                for u in range(first + ((first + v) & 1), last, 2):
                    rise = depth[row + v, column + u] - z
                    if abs(rise) < noise + slope * max(abs(u), abs(v)):
                        n, su, sv, sz = n + 1, su + u, sv + v, sz + rise
                        uu, uv, vv = uu + u * u, uv + u * v, vv + v * v
                        uz, vz = uz + u * rise, vz + v * rise
            uu, uv, vv = uu - su * su / n, uv - su * sv / n, vv - sv * sv / n
            uz, vz, spread = uz - su * sz / n, vz - sv * sz / n, uu * vv - uv * uv
            if n < 4 or spread < 1:
                continue
            by_u, by_v = (uz * vv - vz * uv) / spread, (vz * uu - uz * uv) / spread
            x, y, w = by_u * fx, by_v * fy, -z - by_u * (column - cx) - by_v * (row - cy)
            length = np.sqrt(x * x + y * y + w * w)
            normals[row, column] = x / length, y / length, w / length
    return normals
