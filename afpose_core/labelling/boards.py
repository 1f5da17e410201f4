"""The camera's motion, from a printed board that lies still."""

import cv2
import numpy as np

from afpose_core.geometry import Pose
from afpose_core.geometry.rotations import rotation_from_axis_angle
from afpose_core.markers.boards.printed import PrintedBoard
from afpose_core.observation import Observation

MIN_MARKERS = 4
# The largest reprojection error of the corners, as a root mean square: 2 pixels at a focal length
# of 600.
MAX_RESIDUAL = 2.0 / 600
# PnP has two solutions for a flat board. The second must fit this many times worse.
MIN_RESIDUAL_RATIO = 1.5


def board_from_camera(board: PrintedBoard, seen: Observation) -> Pose | None:
    """Return the camera's pose in a board's frame, unless too little of it is seen to be sure."""
    corners, pixels = board.match(seen.image)
    if len(corners) < min(MIN_MARKERS, len(board.markers)) or not len(corners):
        return None
    points = np.pad(corners.reshape(-1, 2), ((0, 0), (0, 1))).astype(float)
    rays = seen.camera.unproject(pixels.reshape(-1, 2).astype(float))
    flat, ideal = np.ascontiguousarray(rays[:, :2] / rays[:, 2:]), (np.eye(3), np.zeros(4))
    count, rotations, translations, residuals = cv2.solvePnPGeneric(
        points, flat, *ideal, flags=cv2.SOLVEPNP_IPPE
    )
    residuals = np.ravel(residuals)
    if not count or not residuals[0] < MAX_RESIDUAL:
        return None
    if (residuals[1:] < MIN_RESIDUAL_RATIO * residuals[0]).any():
        return None
    rotation, translation = cv2.solvePnPRefineLM(
        points, flat, *ideal, rotations[0], translations[0]
    )
    return Pose(rotation_from_axis_angle(rotation.ravel()), translation.ravel()).inverse()
