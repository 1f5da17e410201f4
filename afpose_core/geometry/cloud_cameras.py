"""Recovering the camera that took a point cloud, from the pixel grid that its points lie on."""

import cv2
import numpy as np

from afpose_core.arrays import Array, Size
from afpose_core.errors import CameraError
from afpose_core.geometry.camera import Camera
from afpose_core.geometry.lens import Lens
from afpose_core.geometry.pose import Pose

# Root mean square errors in pixels. Some drivers round their points to whole millimetres.
EXACT_FIT, USABLE_FIT = 0.05, 0.5
# Resection ignores the lens, so its error may be this many pixels.
USABLE_RESECTION = 10.0
# Rays closer than this, in the normalised image plane, are of one row or one column.
SAME_RAY = 2e-5
# An unorganised cloud's image grows in steps of this many pixels, so that it seldom changes.
SIZE_STEP = 32


def reprojection_error(camera: Camera, points: Array, pixels: Array) -> float:
    """Return the root mean square error in pixels, which is infinite if a point is out of view."""
    error = float(np.sqrt(np.square(camera.project(points) - pixels).sum(axis=1).mean()))
    return error if np.isfinite(error) else np.inf


def fit_intrinsics(points: Array, pixels: Array, size: Size) -> Camera | None:
    """Return the camera that sees points (n, 3) of its own frame at pixels (n, 2), if any does."""
    if (points[:, 2] <= 0).any():
        return None
    plane = points[:, :2] / points[:, 2:]
    errors: dict[Camera, float] = {}
    for terms in (np.empty((len(plane), 2, 0)), _distortion_terms(plane)):
        if camera := _least_squares_camera(plane, terms, pixels, size):
            # A lens must earn its coefficients by halving the error.
            error = reprojection_error(camera, points, pixels)
            if error < EXACT_FIT:
                return camera
            if error < min([USABLE_FIT, *(earlier / 2 for earlier in errors.values())]):
                errors[camera] = error
    return min(errors, key=errors.__getitem__, default=None)


def _distortion_terms(plane: Array) -> Array:
    """Return how each point (n, 2) moves with k1, k2, p1, p2 and k3, as (n, 2, 5)."""
    x, y = plane.T
    square = x * x + y * y
    along_x = [x * square, x * square**2, 2 * x * y, square + 2 * x * x, x * square**3]
    along_y = [y * square, y * square**2, square + 2 * y * y, 2 * x * y, y * square**3]
    return np.array([along_x, along_y]).transpose(2, 0, 1)


def _least_squares_camera(plane: Array, terms: Array, pixels: Array, size: Size) -> Camera | None:
    focal, centre = np.empty(2), np.empty(2)
    for axis in (0, 1):
        design = np.column_stack([plane[:, axis], np.ones(len(plane)), terms[:, axis]])
        focal[axis], centre[axis] = np.linalg.lstsq(design, pixels[:, axis], rcond=None)[0][:2]
    if focal.min() <= 0:
        return None
    residuals, lens = ((pixels - centre) / focal - plane).ravel(), Lens()
    if terms.size:
        coefficients = np.linalg.lstsq(terms.reshape(-1, 5), residuals, rcond=None)[0]
        lens = Lens.from_ros("plumb_bob", coefficients.round(5).tolist())
    return _camera(focal, centre, size, lens)


def _camera(focal: Array, centre: Array, size: Size, lens: Lens) -> Camera | None:
    """Rounding gives every frame of a sensor the same camera."""
    fx, fy, cx, cy = np.concatenate([focal, centre]).round(2).tolist()
    try:
        return Camera(fx, fy, cx, cy, size, lens, is_crop=True)
    except CameraError:
        return None


def resect(points: Array, pixels: Array) -> Pose | None:
    """Return `cloud_from_camera` by the direct linear transform, unless the scene is flat."""
    middle, scale, pixel_scale = points.mean(axis=0), points.std(axis=0).max(), pixels.max()
    if not scale > 0:
        return None
    homogeneous = np.column_stack([(points - middle) / scale, np.ones(len(points))])
    zeros, (u, v) = np.zeros_like(homogeneous), pixels.T[..., None] / pixel_scale
    design = np.block(
        [[homogeneous, zeros, -u * homogeneous], [zeros, homogeneous, -v * homogeneous]]
    )
    _, singular, rows = np.linalg.svd(design, full_matrices=False)
    if singular[-2] < max(3 * singular[-1], 1e-4 * singular[0]):
        return None
    projection = rows[-1].reshape(3, 4) * np.sign(np.linalg.det(rows[-1].reshape(3, 4)[:, :3]))
    seen = homogeneous @ projection.T
    if (seen[:, 2] <= 0).any():
        return None
    if np.std(seen[:, :2] / seen[:, 2:] * pixel_scale - pixels) > USABLE_RESECTION:
        return None
    rotation, centre = cv2.decomposeProjectionMatrix(projection)[1:3]
    return Pose(np.asarray(rotation.T), middle + scale * centre[:3, 0] / centre[3, 0])


def find_pixel_grid(sample: Array, bounds: Array) -> Camera | None:
    """Return the pinhole camera whose pixels an unorganised cloud came from, if it has one.

    `sample` (n, 2) is in the normalised image plane. `bounds` (2, 2) are the whole cloud's least
    and greatest values there.
    """
    focal, phase = np.empty(2), np.empty(2)
    for axis in (0, 1):
        values = np.sort(sample[:, axis])
        spacings = np.diff(values)
        if not 10 < np.count_nonzero(spacings > SAME_RAY) < len(values) / 2:
            return None
        step = np.percentile(spacings[spacings > SAME_RAY], 25)
        numbers = np.append(0, np.cumsum(np.round(spacings / step)))
        if not numbers[-1]:
            return None
        focal[axis], phase[axis] = np.polyfit(values, numbers, 1)
        if np.std(values * focal[axis] + phase[axis] - numbers) > EXACT_FIT:
            return None
    return covering_camera(focal, bounds, phase.round(2) % 1)


def covering_camera(focal: Array, bounds: Array, phase: Array) -> Camera | None:
    """Return a camera that sees `bounds`. `phase` is its principal point's fraction of a pixel."""
    first = np.floor((bounds[0] * focal - 1) / SIZE_STEP) * SIZE_STEP
    last = np.ceil((bounds[1] * focal + 2) / SIZE_STEP) * SIZE_STEP
    width, height = (last - first).astype(int).tolist()
    return _camera(focal, phase - first, (width, height), Lens())
