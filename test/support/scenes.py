"""Brackets on a table, with exact depth, from any camera."""

from functools import cache

import cv2
import numpy as np

from afpose_core.geometry import Pose
from afpose_core.geometry.rotations import rotation_about_z
from afpose_core.geometry.viewpoints import orbit_rotation
from afpose_core.render.rasteriser import rasterise
from afpose_core.render.shading import shade
from support.synthetic import CAMERA, PART


def on_table(x=0.0, y=0.0, turn=0.0):
    """Return `table_from_part`."""
    return Pose(rotation_about_z(turn), np.array([x, y, 0.0]))


def eye(azimuth=0.6, elevation=0.9, distance=0.55):
    """Return `camera_from_table`."""
    return Pose(orbit_rotation(azimuth, elevation), np.array([0, 0.03, distance]))


@cache
def _rays(camera):
    rays = camera.unproject(camera.pixel_grid())
    return rays / rays[..., 2:]


def photograph(camera_from_table, parts, camera=CAMERA, *, mesh=PART.mesh, noise=0.0, seed=0):
    """Return an image, and depth in metres."""
    normal = camera_from_table.rotation[:, 2]
    depth = (camera_from_table.translation @ normal / (_rays(camera) @ normal)).astype(np.float32)
    image = np.full((*depth.shape, 3), 90, np.uint8)
    poses = [camera_from_table @ part for part in parts]
    for pose in sorted(poses, key=lambda one: -one.translation[2]):
        raster = rasterise(mesh, pose, camera)
        shade(mesh, pose, raster, np.random.default_rng(5)).lay_over(image)
        depth[raster.mask] = raster.depth[raster.mask]
    if noise:
        grain = np.random.default_rng(seed).standard_normal(image.shape, np.float32) * noise
        image = cv2.add(image, grain, dtype=cv2.CV_8U)
    return image, depth


def circling(count):
    """Yield images and true poses of one part, from a camera that goes all the way around it."""
    for phase in np.linspace(0, 2 * np.pi, count, endpoint=False):
        view = eye(phase, 0.8 + 0.15 * np.sin(2 * phase), 0.46 + 0.05 * np.cos(phase))
        yield photograph(view, [on_table()])[0], view
