"""Covering any camera's field of view with views of the training camera.

The detector regresses depth from apparent size, so it is right only at the focal length that it
was trained with. Rotating a camera about its centre is exact for any scene, so a wider field is
covered by several rotated views instead of being shrunk or cut. A detector that takes any size of
input, and gives no rotation, can also take in a field as one fisheye picture.
"""

from functools import lru_cache
from itertools import product

import numpy as np

from afpose_core.arrays import Array
from afpose_core.errors import CameraError
from afpose_core.geometry import Camera
from afpose_core.geometry.lens import Lens
from afpose_core.geometry.rotations import rotation_from_axis_angle, rotation_towards
from afpose_core.geometry.view import View

OVERLAP = 0.25
# A sliver of a few pixels cannot hide an object, and is not worth another view.
EDGE_TOLERANCE = 0.01
MAX_VIEWS = 200
# Up to this angle from its axis, a fisheye stretches things no more than usual frames do.
MAX_FISHEYE_ANGLE = np.radians(62)
FISHEYE = Lens("equidistant", (0.0,) * 4)


@lru_cache(maxsize=8)
def covering_views(camera: Camera, training: Camera) -> tuple[View, ...]:
    rays, middle = _field(camera), _field(training).mean(axis=0)
    centred = rotation_towards(rays.mean(axis=0))
    uncentre = rotation_towards(middle).T
    for rotation in (np.eye(3), centred @ uncentre):
        if _sees(View(training, rotation), rays).all():
            return (View(training, rotation),)
    reach = np.ptp(_bearings(_field(training) @ uncentre.T), axis=0)
    bearings = _bearings(rays @ centred)
    low, high = bearings.min(axis=0), bearings.max(axis=0)
    spare = np.maximum(high - low - reach, 0)
    # A rotated view's edges are not lines of constant bearing, so aim a little further out.
    for slack in (0.0, 0.1, 0.25, 0.5):
        aim_range = spare + slack * reach
        counts = np.ceil(aim_range / (reach * (1 - OVERLAP))).astype(int) + 1
        if counts.prod() > MAX_VIEWS:
            break
        aims = map(np.linspace, (low + high - aim_range) / 2, (low + high + aim_range) / 2, counts)
        views = [View(training, centred @ _pan_tilt(*aim) @ uncentre) for aim in product(*aims)]
        seen = np.array([_sees(view, rays) for view in views])
        if seen.any(axis=0).all():
            return tuple(view for view, sees in zip(views, seen, strict=True) if sees.any())
    raise CameraError(
        f"covering this camera's field of view would take over {MAX_VIEWS} views of the model's "
        "training camera: check that its intrinsics are in pixels, or train for this camera"
    )


@lru_cache(maxsize=8)
def whole_field(camera: Camera, training: Camera, *, side_step: int) -> Camera | None:
    """Return a fisheye of the training focal length that sees all a camera does, if one can."""
    rays, focal = _field(camera, side=121), np.array([training.fx, training.fy])
    if rays[:, 2].min() < np.cos(MAX_FISHEYE_ANGLE):
        return None
    pixels = FISHEYE.project(rays) * focal
    size = (np.ceil(np.ptp(pixels, axis=0) / side_step) * side_step).astype(int)
    cx, cy = ((size - 1 - pixels.min(axis=0) - pixels.max(axis=0)) / 2).tolist()
    return Camera(training.fx, training.fy, cx, cy, tuple(size.tolist()), FISHEYE)


def _field(camera: Camera, side: int = 25) -> Array:
    """Return rays (n, 3) spread over a camera's image, its edges included."""
    steps = np.linspace(0, 1, side)
    grid = np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)
    return camera.unproject(grid * (np.array(camera.known_size) - 1))


def _sees(view: View, rays: Array) -> Array:
    margin = EDGE_TOLERANCE * max(view.camera.known_size)
    return view.camera.contains(view.camera.project(rays @ view.camera_from_view), margin=margin)


def _bearings(rays: Array) -> Array:
    """Return each ray's angle to the right, and then downwards."""
    return np.column_stack([np.arctan2(rays[:, 0], rays[:, 2]), np.arcsin(rays[:, 1].clip(-1, 1))])


def _pan_tilt(right: float, down: float) -> Array:
    yaw, pitch = rotation_from_axis_angle(np.array([[0, right, 0], [-down, 0, 0]]))
    return np.asarray(yaw @ pitch)
