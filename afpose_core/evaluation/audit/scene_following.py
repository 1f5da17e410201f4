"""How far a pose follows the scene when the scene moves and the object does not."""

from collections.abc import Callable

import numpy as np

from afpose_core.arrays import Array, Image, Mask
from afpose_core.datasets import KnownObject
from afpose_core.evaluation.scene_edits import erased, with_moved_scene
from afpose_core.geometry import Camera, Pose
from afpose_core.geometry.rotations import (
    axis_angle_from_rotation,
    rotation_about_z,
    rotation_from_axis_angle,
    rotation_towards,
)

MOTIONS = ("roll", "sideways", "depth")
ROLL = np.radians(8)
SIDEWAYS_DIAMETERS = 0.2
LOG_ZOOM = 0.08


def scene_following(
    estimate: Callable[[Image], Pose | None],
    image: Image,
    camera: Camera,
    mask: Mask,
    *,
    truth: Pose,
    known: KnownObject,
) -> dict[str, float]:
    """Return, for each of `MOTIONS`, the pose's change as a share of the scene's: from 0 to 1.

    The scene moves both ways by the same amount, so the seam of the pasting cancels out. A motion
    is left out if the object is not found in both pictures.
    """
    centre, diameter = known.mesh.centre, known.diameter
    place, empty = truth.apply(centre), erased(image, mask)
    aim, pan = rotation_towards(place), SIDEWAYS_DIAMETERS * diameter / np.linalg.norm(place)

    def coordinates(pose: Pose) -> Array:
        pose = known.symmetries.closest(pose, truth)
        rotation = aim.T @ axis_angle_from_rotation(pose.rotation @ truth.rotation.T)
        x, _, z = aim.T @ pose.apply(centre)
        return np.array([rotation[2] / ROLL, np.arctan2(x, z) / pan, -np.log(abs(z)) / LOG_ZOOM])

    def moves(sign: int) -> tuple[Array, ...]:
        zoom = np.exp(sign * LOG_ZOOM)
        panned = rotation_from_axis_angle(np.array([0, sign * pan, 0]))
        return rotation_about_z(sign * ROLL), panned, np.diag([zoom, zoom, 1])

    pixels_from_aim, following = camera.as_matrix() @ aim, {}
    for index, pair in enumerate(zip(moves(1), moves(-1), strict=True)):
        warps = (pixels_from_aim @ move @ np.linalg.inv(pixels_from_aim) for move in pair)
        forth, back = (estimate(with_moved_scene(image, mask, empty, warp)) for warp in warps)
        if forth is not None and back is not None:
            following[MOTIONS[index]] = (
                float(coordinates(forth)[index] - coordinates(back)[index]) / 2
            )
    return following
