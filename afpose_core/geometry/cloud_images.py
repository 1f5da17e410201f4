"""A point cloud as a depth image.

A sensor's cloud is a depth image with its pixels unprojected, so where that grid can be recovered
nothing is lost. Any other cloud, such as a filtered or a merged one, is rendered.
"""

from dataclasses import dataclass

import cv2
import numba
import numpy as np

from afpose_core.arrays import Array, Image
from afpose_core.errors import CameraError, ImageError
from afpose_core.geometry import cloud_cameras
from afpose_core.geometry.camera import Camera
from afpose_core.geometry.pose import Pose

# REP 103's body frames have x forward and z up. ZED's and Gazebo's clouds are in those.
BODY_FROM_OPTICAL = Pose.from_rotation(np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]]))
MIN_POINTS, FITTED_POINTS, GRID_POINTS = 100, 1500, 20_000
# The tangent of the widest angle from the optical axis at which a point is kept.
WIDEST_VIEW = 2.0
# A frame is the sensor's own if this share of the points lies within that angle.
MIN_SHARE_IN_VIEW = 0.9
MAX_RENDERED_SIDE = 4096
# Density is counted in cells of about this many pixels a side, without the loneliest points.
CELL_PIXELS, STRAY_SHARE = 8, 0.01
# Points within this many pixel widths behind the nearest one are of the same surface.
SURFACE_THICKNESS = 6.0
# The least share of a point that a pixel takes.
FAINTEST = 0.05


@dataclass(frozen=True, eq=False)
class PointCloud:
    """Points (rows, columns, 3) in metres, with NaN for no reading, and perhaps their RGB.

    An unorganised cloud has one row. `in_sensor_frame` is false if the origin is known not to be
    the sensor, as for a cloud in a robot's base frame.
    """

    points: Array
    colours: Image | None = None
    in_sensor_frame: bool = True


@dataclass(frozen=True, eq=False)
class CloudImage:
    """The depth in metres and the colour, if any, that `camera` would see of a cloud."""

    metres: Array
    colours: Image | None
    camera: Camera
    cloud_from_camera: Pose


def cloud_image(
    cloud: PointCloud, viewpoint: Pose | None = None, camera: Camera | None = None
) -> CloudImage:
    """Return a cloud as its sensor saw it, or else as it looks from `viewpoint`.

    `viewpoint` is `cloud_from_camera` for a known camera, and `camera` its intrinsics. If the
    cloud lies on that camera's own pixels, the result has that camera.
    """
    points = cloud.points.reshape(-1, 3)
    valid = np.flatnonzero(np.isfinite(points[:, 2]))
    if len(valid) < MIN_POINTS:
        raise ImageError(f"the point cloud has only {len(valid)} valid points")
    chosen = valid[np.random.default_rng(0).integers(len(valid), size=GRID_POINTS)]
    sample = points[chosen[:FITTED_POINTS]].astype(float)
    own = [Pose.identity(), BODY_FROM_OPTICAL] if cloud.in_sensor_frame else []
    viewpoints = [one for one in own if _faces(one, sample)] + [*filter(None, [viewpoint])]
    rows, columns = cloud.points.shape[:2]
    if min(rows, columns) > 1:
        pixels = np.column_stack(np.divmod(chosen[:FITTED_POINTS], columns)[::-1]).astype(float)
        if viewpoint and camera:
            known = camera if camera.size == (columns, rows) else camera.resized((columns, rows))
            error = cloud_cameras.reprojection_error(
                known, viewpoint.inverse().apply(sample), pixels
            )
            if error < cloud_cameras.USABLE_FIT:
                return _organised(cloud, known, viewpoint)
        if found := _on_own_grid(cloud, viewpoints, sample, pixels):
            return found
        if sensor := cloud_cameras.resect(sample, pixels):
            if found := _on_own_grid(cloud, [sensor], sample, pixels):
                return found
            viewpoints.insert(0, sensor)
    if not viewpoints:
        raise CameraError(
            "the point cloud is not in its sensor's frame, so where it was seen from is unknown: "
            "name the sensor's optical frame in TF with --optical-frame or the parameter "
            "optical_frame"
        )
    for one in viewpoints:
        seen = one.inverse().apply(points[np.unique(chosen)].astype(float))
        plane = _image_plane(seen[_in_view(seen)])
        if len(plane) and cloud_cameras.find_pixel_grid(plane, _bounds(plane)):
            return _rendered(cloud, one, plane)
    return _rendered(cloud, viewpoint or viewpoints[0], None)


def _in_view(points: Array) -> Array:
    return np.asarray(np.maximum(abs(points[:, 0]), abs(points[:, 1])) < WIDEST_VIEW * points[:, 2])


def _faces(cloud_from_camera: Pose, points: Array) -> bool:
    return bool(_in_view(cloud_from_camera.inverse().apply(points)).mean() >= MIN_SHARE_IN_VIEW)


def _image_plane(points: Array) -> Array:
    return np.asarray(points[:, :2] / points[:, 2:])


def _bounds(plane: Array) -> Array:
    return np.array([[column.min(), column.max()] for column in plane.T], float).T


def _on_own_grid(
    cloud: PointCloud, viewpoints: list[Pose], sample: Array, pixels: Array
) -> CloudImage | None:
    size = cloud.points.shape[1], cloud.points.shape[0]
    for one in viewpoints:
        if camera := cloud_cameras.fit_intrinsics(one.inverse().apply(sample), pixels, size):
            return _organised(cloud, camera, one)
    return None


def _organised(cloud: PointCloud, camera: Camera, cloud_from_camera: Pose) -> CloudImage:
    back = cloud_from_camera.inverse()
    row = np.append(back.rotation[2], back.translation[2])[None]
    metres = cv2.transform(cloud.points, row)
    metres = np.where(metres > 0, metres, np.float32(0))
    return CloudImage(metres, _filled(cloud.colours, metres), camera, cloud_from_camera)


def _rendered(cloud: PointCloud, cloud_from_camera: Pose, on_grid: Array | None) -> CloudImage:
    """`on_grid` is a sample in the normalised image plane, if the points lie on a pixel grid."""
    matrix = cloud_from_camera.inverse().as_matrix()
    every = np.require(cloud.points.reshape(-1, 3), np.float32, ("C", "W"))
    points, kept, bounds = _projected(every, matrix)
    if len(points) < MIN_POINTS:
        raise ImageError(f"only {len(points)} of the cloud's points are in front of the camera")
    camera = None if on_grid is None else cloud_cameras.find_pixel_grid(on_grid, bounds)
    if camera is None or max(camera.known_size) > MAX_RENDERED_SIDE:
        camera = cloud_cameras.covering_camera(
            _focal_lengths(points[:, :2], bounds), bounds, np.zeros(2)
        )
    if camera is None:
        raise ImageError(f"the cloud's {len(points)} points are too sparse to show a surface")
    width, height = camera.known_size
    colours = np.empty((0, 0), np.uint8)
    if cloud.colours is not None:
        colours = np.require(cloud.colours.reshape(-1, 3), np.uint8, ("C", "W"))
    intrinsics = np.array([camera.fx, camera.fy, camera.cx, camera.cy])
    metres, image = _splat(points, kept, colours, intrinsics, width, height)
    filled = None if cloud.colours is None else _filled(image, metres)
    return CloudImage(metres, filled, camera, cloud_from_camera)


def _focal_lengths(plane: Array, bounds: Array) -> Array:
    """Choose a resolution at which the sparser parts of a cloud have a point in each pixel."""
    extent = np.maximum(bounds[1] - bounds[0], 1e-6)
    side = float(np.sqrt(extent.prod() / len(plane))) * CELL_PIXELS
    # The first cells are too large if the cloud covers little of its bounding box.
    for _ in range(6):
        x, y = (((plane[:, axis] - bounds[0, axis]) / side).astype(np.int64) for axis in (0, 1))
        counts = np.sort(np.unique(x << 32 | y, return_counts=True)[1])
        counts = counts[counts.cumsum() > STRAY_SHARE * len(plane)]
        focal = float(np.sqrt(np.percentile(counts, 35))) / side
        if counts.mean() < 2 * CELL_PIXELS**2 or focal * extent.max() > MAX_RENDERED_SIDE:
            break
        side *= CELL_PIXELS / np.sqrt(counts.mean())
    # Steps of 6% keep the camera the same from frame to frame.
    focal = 2 ** (np.floor(12 * np.log2(min(focal, MAX_RENDERED_SIDE / extent.max()))) / 12)
    return np.full(2, focal)


@numba.njit(cache=True, nogil=True, error_model="numpy")  # type: ignore[untyped-decorator]
def _projected(points: Array, matrix: Array) -> tuple[Array, Array, Array]:
    """Return x/z, y/z and z of the points in view, their indices, and the first two's bounds."""
    places, kept = np.empty((len(points), 3), np.float32), np.empty(len(points), np.uint32)
    (a, b, c, d), (e, f, g, h), (i, j, k, m) = matrix[0], matrix[1], matrix[2]
    count, left, top, right, bottom = 0, np.inf, np.inf, -np.inf, -np.inf
    for index in range(len(points)):
        x, y, z = points[index, 0], points[index, 1], points[index, 2]
        depth = i * x + j * y + k * z + m
        u = np.float32((a * x + b * y + c * z + d) / depth)
        v = np.float32((e * x + f * y + g * z + h) / depth)
        if 0 < depth < np.inf and abs(u) < WIDEST_VIEW and abs(v) < WIDEST_VIEW:
            places[count, 0], places[count, 1], places[count, 2], kept[count] = u, v, depth, index
            left, right = min(left, float(u)), max(right, float(u))
            top, bottom = min(top, float(v)), max(bottom, float(v))
            count += 1
    return places[:count], kept[:count], np.array([[left, top], [right, bottom]])


@numba.njit(cache=True, nogil=True, error_model="numpy")  # type: ignore[untyped-decorator]
def _splat(
    places: Array, kept: Array, colours: Array, intrinsics: Array, width: int, height: int
) -> tuple[Array, Array]:
    """Share each point among its four pixels, and average each pixel's nearest surface.

    A pixel that the nearest surface barely touches gets no reading, so outlines do not grow.
    """
    fx, fy, cx, cy = intrinsics
    thickness = 1 + SURFACE_THICKNESS / fx
    nearest = np.full((height, width), np.inf, np.float32)
    # The weights of the nearest surface and of what is behind it, then weighted depth and colour.
    sums = np.zeros((height, width, 3 + colours.shape[1]), np.float32)
    for is_summing in (False, True):
        for index in range(len(places)):
            u, v, z = fx * places[index, 0] + cx, fy * places[index, 1] + cy, places[index, 2]
            # A point on a pixel's centre, as in a sensor's own cloud, touches no other pixel.
            top, bottom = max(int(v + FAINTEST), 0), min(int(v - FAINTEST) + 2, height)
            left, right = max(int(u + FAINTEST), 0), min(int(u - FAINTEST) + 2, width)
            for row in range(np.uint32(top), np.uint32(max(top, bottom))):
                for column in range(np.uint32(left), np.uint32(max(left, right))):
                    weight = (1 - abs(u - column)) * (1 - abs(v - row))
                    if weight < FAINTEST:
                        continue
                    if not is_summing:
                        nearest[row, column] = min(nearest[row, column], z)
                    elif z > nearest[row, column] * thickness:
                        sums[row, column, 1] += weight
                    else:
                        sums[row, column, 0] += weight
                        sums[row, column, 2] += weight * z
                        for channel in range(colours.shape[1]):
                            sums[row, column, 3 + channel] += weight * colours[kept[index], channel]
    metres = np.zeros((height, width), np.float32)
    image = np.zeros((height, width, 3), np.uint8)
    for row in range(height):
        for column in range(width):
            weight = sums[row, column, 0]
            if weight > min(sums[row, column, 1], 0.5):
                metres[row, column] = sums[row, column, 2] / weight
                for channel in range(colours.shape[1]):
                    image[row, column, channel] = sums[row, column, 3 + channel] / weight + 0.5
    return metres, image


def _filled(colours: Image | None, metres: Array) -> Image | None:
    """Give each pixel without a point the nearest point's colour, so that holes make no edges."""
    if colours is None:
        return None
    holes = cv2.inRange(colours, np.zeros(3), np.zeros(3)) & (metres == 0)
    if not holes.any() or holes.all():
        return colours
    labels = cv2.distanceTransformWithLabels(holes, cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL)
    sources = np.flatnonzero(holes == 0)[labels[1] - 1]
    return np.asarray(colours.reshape(-1, 3).take(sources, axis=0))
