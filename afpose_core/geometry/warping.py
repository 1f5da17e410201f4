"""What one camera's image looks like to another at the same place."""

from functools import lru_cache

import cv2
import numpy as np

from afpose_core.arrays import Array, inverted
from afpose_core.geometry.camera import Camera

GRID_STEP = 4
NOWHERE = -1e4
# Places across an image, in shares of its size.
SAMPLE_GRID = np.mgrid[0:1:5j, 0:1:5j].reshape(2, -1).T


def reproject(image: Array, source: Camera, target: Camera, source_from_target: Array) -> Array:
    """Resample an image into a rotated camera. What the source cannot see is zero."""
    if (ratio := target.fx / source.fx) < 2 / 3:
        image, source = _prefiltered(image, source, target, source_from_target, ratio)
    if source.lens.is_pinhole and target.lens.is_pinhole:
        homography: Array = source.as_matrix() @ source_from_target @ inverted(target.as_matrix())
        # A homography also maps rays behind the camera, which the general path leaves out.
        if (_corners(target) @ homography[2] > 0).all():
            flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
            return cv2.warpPerspective(image, homography, target.known_size, flags=flags)
    if np.array_equal(source_from_target, np.eye(3)):
        lookup = _unrotated_lookup(source, target)
    else:
        lookup = _lookup(source, target, source_from_target)
    return cv2.remap(image, lookup, None, cv2.INTER_LINEAR)


def _corners(camera: Camera) -> Array:
    width, height = camera.known_size
    return np.array([[0, 0, 1], [width, 0, 1], [0, height, 1], [width, height, 1]], float)


def _prefiltered(
    image: Array, source: Camera, target: Camera, source_from_target: Array, ratio: float
) -> tuple[Array, Camera]:
    """Shrink the part of the source that is needed, so that sampling it does not alias."""
    size = np.array(source.known_size)
    needed = source.project(
        target.unproject(SAMPLE_GRID * target.known_size) @ source_from_target.T
    )
    if np.isfinite(needed).all():
        margin = 0.02 * np.ptp(needed, axis=0) + 2 / ratio
        left, top = np.clip(needed.min(axis=0) - margin, 0, size - 1).astype(int).tolist()
        right, bottom = np.clip(needed.max(axis=0) + margin + 1, 1, size).astype(int).tolist()
        image = image[top:bottom, left:right]
        source = source.cropped(left, top, (right - left, bottom - top))
    width, height = (max(1, round(side * ratio)) for side in source.known_size)
    shrunk = cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)
    return shrunk, source.resized((width, height))


@lru_cache(maxsize=4)
def _unrotated_lookup(source: Camera, target: Camera) -> Array:
    """This one is cached: a stream needs it in every frame, while rotations seldom repeat."""
    return _lookup(source, target, np.eye(3))


def _lookup(source: Camera, target: Camera, source_from_target: Array) -> Array:
    """Return each target pixel's place in the source, interpolated from a coarse grid."""
    width, height = target.known_size
    x, y = (
        (np.arange(-1, side // GRID_STEP + 2) + 0.5) * GRID_STEP - 0.5 for side in (width, height)
    )
    rays = target.unproject(np.stack(np.meshgrid(x, y), axis=-1))
    coarse = source.project(rays @ source_from_target.T).astype(np.float32)
    fine = cv2.resize(coarse, None, fx=GRID_STEP, fy=GRID_STEP, interpolation=cv2.INTER_LINEAR)
    fine = fine[GRID_STEP : GRID_STEP + height, GRID_STEP : GRID_STEP + width]
    return np.asarray(np.where(np.abs(fine) < 30_000, fine, np.float32(NOWHERE)))
