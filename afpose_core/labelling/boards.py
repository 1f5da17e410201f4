"""The camera's motion, from a printed board that lies still."""

import cv2
import numpy as np

from afpose_core.geometry import Pose
from afpose_core.geometry.rotations import rotation_from_axis_angle
from afpose_core.markers.boards.printed import PrintedBoard
from afpose_core.observation import Observation

MIN_MARKERS = 4
# In pixels at a focal length of 600: the most that corners may miss, as a root mean square.
MAX_MISS = 2.0 / 600
# A flat board has two poses that look much alike. The second must miss this many times as far.
CLEAR_RATIO = 1.5


def board_from_camera(board: PrintedBoard, seen: Observation) -> Pose | None:
    """Return the camera's place on a board, unless too little of it is seen to be sure."""
    corners, pixels = board.match(seen.image)
    if len(corners) < min(MIN_MARKERS, len(board.markers)) or not len(corners):
        return None
    points = np.pad(corners.reshape(-1, 2), ((0, 0), (0, 1))).astype(float)
    rays = seen.camera.unproject(pixels.reshape(-1, 2).astype(float))
    flat, ideal = np.ascontiguousarray(rays[:, :2] / rays[:, 2:]), (np.eye(3), np.zeros(4))
    count, turns, shifts, misses = cv2.solvePnPGeneric(
        points, flat, *ideal, flags=cv2.SOLVEPNP_IPPE
    )
    misses = np.ravel(misses)
    if not count or not misses[0] < MAX_MISS or (misses[1:] < CLEAR_RATIO * misses[0]).any():
        return None
    turn, shift = cv2.solvePnPRefineLM(points, flat, *ideal, turns[0], shifts[0])
    return Pose(rotation_from_axis_angle(turn.ravel()), shift.ravel()).inverse()
