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
from afpose_core.scanning.planes import MIN_NORMAL_COSINE, dominant_plane

# Neighbouring pixels are of one surface if their depths differ by less than this share of the
# depth, which allows for noise, plus the rise of a surface with this slope.
NOISE_SHARE, MAX_SLOPE = 0.006, 3.0
NORMAL_RADIUS = 3
ADJACENT = np.ones((3, 3), np.uint8)
SURFACE_SAMPLES, FLAT_SAMPLES, EDGE_SAMPLES, PLANE_SAMPLES = 900, 300, 300, 800
CLEARANCE_PIXELS = 2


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
        height, width = self.depth.shape
        return self.points(np.arange(height)[:, None], np.arange(width))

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

    @property
    def normals(self) -> Array:
        """Unit normals (height, width, 3) that face the camera, or zero where there is none."""
        return self._normals_and_plane[0]

    @property
    def relief(self) -> Array:
        """For each pixel, 0 if it is on the largest plane, 1 if it is above it, and else -1."""
        return self._normals_and_plane[1]

    @cached_property
    def _normals_and_plane(self) -> tuple[Array, Array]:
        """Give all pixels of the largest plane its normal, and return them with `relief`.

        The noise in a table's normals would otherwise resist a slide along it, and by more than a
        small object can pull.
        """
        normals: Array = _normals(self.depth, self.intrinsics)
        rows, columns = np.nonzero(normals[..., 2])
        if len(rows) < PLANE_SAMPLES:
            return normals, np.full(self.depth.shape, -1, np.int8)
        some = np.random.default_rng(0).integers(len(rows), size=PLANE_SAMPLES)
        cloud = Cloud(self.points(rows[some], columns[some]), normals[rows[some], columns[some]])
        tolerance = NOISE_SHARE * self.centre_point[2] / 2
        plane = dominant_plane(cloud, cloud.points[:, 2] ** -2, np.zeros(3), tolerance=tolerance)
        heights, normal = plane.apply(self.all_points())[..., 2], plane.rotation[2]
        limits = 2 * tolerance * np.maximum(self.depth / self.centre_point[2], 1) ** 2
        is_flat = (np.abs(heights) < limits) & (normals @ normal > MIN_NORMAL_COSINE)
        normals[is_flat] = normal
        is_raised = (heights > limits) & (self.depth > 0)
        return normals, np.select([is_flat, is_raised], [0, 1], -1).astype(np.int8)

    @property
    def usable(self) -> Mask:
        """The pixels of the region that have a normal."""
        has_normal = np.asarray(self.normals[..., 2] != 0)
        return has_normal if self.region is None else has_normal & self.region

    @cached_property
    def edges(self) -> Mask:
        """The pixels on the near side of a step, beside a hole, or around a thing on the plane."""
        behind = cv2.dilate(np.where(self.depth > 0, self.depth, np.float32(np.inf)), ADJACENT)
        step = 2 * (NOISE_SHARE + MAX_SLOPE / self.camera.fx)
        raised = (self.relief == 1).view(np.uint8)
        is_rim = raised > cv2.erode(raised, ADJACENT)
        return np.asarray((self.depth > 0) & (behind > self.depth * (1 + step)) | is_rim)

    def edge_distance(self) -> Array:
        """Return how many pixels each pixel is from the nearest of the `edges`."""
        return np.asarray(cv2.distanceTransform((~self.edges).view(np.uint8), cv2.DIST_L2, 3))

    def clearance(self) -> Array:
        """Return how far each pixel's ray is surely empty: to the nearest reading around it."""
        window = np.ones((2 * CLEARANCE_PIXELS + 1,) * 2, np.uint8)
        clear = cv2.erode(np.where(self.depth > 0, self.depth, np.float32(np.inf)), window)
        # A wall that is seen edge-on gives no reading.
        return np.where(cv2.erode(self.depth, ADJACENT) > 0, clear, np.float32(0))

    @cached_property
    def nearest_edge(self) -> Array:
        """For each pixel, the flat index of the nearest of the `edges`, or 0 if there are none."""
        labels: Array = cv2.distanceTransformWithLabels(
            (~self.edges).view(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
        )[1]
        return np.append(0, np.flatnonzero(self.edges)).astype(np.int32)[labels]

    @cached_property
    def samples(self) -> Cloud:
        rows, columns = np.divmod(self.sample_pixels, self.depth.shape[1])
        return Cloud(self.points(rows, columns), self.normals[rows, columns])

    @cached_property
    def sample_pixels(self) -> Array:
        """The flat indices to register: on edges, on the largest plane, and on what else shows.

        Sampled evenly, the table would outvote the object, which alone shows a slide along it.
        """
        rng, normals = np.random.default_rng(0), self.normals.reshape(-1, 3)
        is_flat = self.relief == 0
        rest = rng.permutation(np.flatnonzero(self.usable & ~is_flat))[: 20 * SURFACE_SAMPLES]
        bins = np.round(normals[rest, :2] * 2.5 + 3).astype(int) @ (7, 1)
        chances = np.bincount(bins)[bins] ** -0.8 / self.depth.ravel()[rest] ** 2
        chosen = rest[np.argsort(rng.exponential(size=len(rest)) / chances)[:SURFACE_SAMPLES]]
        flat = rng.permutation(np.flatnonzero(self.usable & is_flat))[:FLAT_SAMPLES]
        edges = rng.permutation(np.flatnonzero(self.edges & self.usable))[:EDGE_SAMPLES]
        return np.concatenate([chosen, flat, edges])


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")  # type: ignore[untyped-decorator]
def _normals(depth: Array, intrinsics: Array) -> Array:
    """Fit a plane to each pixel's neighbours on the same surface."""
    (height, width), (fx, fy, cx, cy) = depth.shape, intrinsics
    normals, sums = np.zeros((height, width, 3), np.float32), np.empty((9, width), np.float32)
    for row in range(height):
        sums[:] = 0
        for v in range(max(-NORMAL_RADIUS, -row), min(NORMAL_RADIUS + 1, height - row)):
            for u in range((v + 1) % 2 - NORMAL_RADIUS, NORMAL_RADIUS + 1, 2):
                first, last = max(-u, 0), width - max(u, 0)
                reach = NOISE_SHARE + MAX_SLOPE / fx * max(abs(u), abs(v))
                own, others = depth[row, first:last], depth[row + v, first + u : last + u]
                _add_neighbours(sums, first, own, others, u, v, reach)
        for column in range(width):
            z, n = depth[row, column], sums[0, column]
            if z <= 0 or n < 4:
                continue
            su, sv, sz = sums[1, column], sums[2, column], sums[3, column]
            uu, uv = sums[4, column] - su * su / n, sums[5, column] - su * sv / n
            vv, uz = sums[6, column] - sv * sv / n, sums[7, column] - su * sz / n
            vz, spread = sums[8, column] - sv * sz / n, uu * vv - uv * uv
            if spread < 1:
                continue
            by_u, by_v = (uz * vv - vz * uv) / spread, (vz * uu - uz * uv) / spread
            x, y, w = by_u * fx, by_v * fy, -z - by_u * (column - cx) - by_v * (row - cy)
            scale = 1 / np.sqrt(x * x + y * y + w * w)
            normals[row, column, 0], normals[row, column, 1] = x * scale, y * scale
            normals[row, column, 2] = w * scale
    return normals


@numba.njit(cache=True, nogil=True, fastmath=True)  # type: ignore[untyped-decorator]
def _add_neighbours(
    sums: Array, first: int, own: Array, others: Array, u: int, v: int, reach: float
) -> None:
    """Add the neighbours at the offset (u, v) to a row's sums, in loops that can be vectorised."""
    limit = np.float32(reach)
    for term, factor in enumerate((1, u, v, 1, u * u, u * v, v * v, u, v)):
        total, weight, has_rise = sums[term, first:], np.float32(factor), term == 3 or term > 6
        for index in range(len(own)):
            rise = others[index] - own[index]
            value = weight * rise if has_rise else weight
            total[index] += value if abs(rise) < limit * own[index] else np.float32(0)
