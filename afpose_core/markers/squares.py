"""Finding square markers of any dictionary, by their black frame on white paper."""

from functools import cache

import cv2
import numpy as np

from afpose_core.arrays import Array, Image
from afpose_core.geometry.board import UNIT_SQUARE

# A marker is examined as a picture of this many pixels a side, with this many more around it.
SIDE, RIM = 48, 6
MIN_CONTRAST = 25


def _ring(inset: int) -> tuple[Array, Array]:
    """Return the rows and columns of a ring of pixels, `inset` inside the marker's edge."""
    along = np.linspace(RIM + 3, RIM + SIDE - 4, 16).round().astype(int)
    near, far = np.full(16, RIM + inset), np.full(16, RIM + SIDE - 1 - inset)
    return np.concatenate([near, along, far, along]), np.concatenate([along, far, along, near])


FRAME_RING, PAPER_RING = _ring(2), _ring(-4)
INSIDE = np.s_[RIM + 5 : RIM + SIDE - 5, RIM + 5 : RIM + SIDE - 5]


def find_squares(image: Image) -> Array:
    """Return the corners (n, 4, 2) of the markers that are wholly in view, clockwise."""
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    decoded, _, rejected = _detector().detectMarkers(grey)
    squares: list[Array] = []
    for corners in sorted(
        (c.reshape(4, 2) for c in (*decoded, *rejected)), key=_area, reverse=True
    ):
        centre = corners.mean(axis=0).tolist()
        nested = any(cv2.pointPolygonTest(square, centre, False) > 0 for square in squares)
        if not nested and is_marker(rectified(image, corners)):
            squares.append(corners)
    return np.array([refined(image, corners) for corners in squares], float).reshape(-1, 4, 2)


def rectified(image: Array, corners: Array) -> Array:
    """Return a square and its rim as seen from the front."""
    target = (UNIT_SQUARE * SIDE + RIM - 0.5).astype(np.float32)
    homography = cv2.getPerspectiveTransform(corners.astype(np.float32), target)
    return cv2.warpPerspective(image, homography, (SIDE + 2 * RIM,) * 2)


def is_marker(patch: Image) -> bool:
    """Ask for an even dark frame, paper all round it, and a pattern of just those two tones."""
    grey = cv2.cvtColor(patch, cv2.COLOR_RGB2GRAY).astype(np.float32)
    black, white = np.sort(grey[FRAME_RING])[32], np.sort(grey[PAPER_RING])[44]
    if white - black < MIN_CONTRAST or black > 0.6 * white:
        return False
    tone = (grey - black) / (white - black)
    inside, bright = tone[INSIDE], tone[INSIDE] > 0.6
    if (tone[FRAME_RING] < 0.35).mean() < 0.9 or (tone[PAPER_RING] > 0.5).mean() < 0.7:
        return False
    # A letter such as B has no straight edge on one side.
    if (tone[PAPER_RING] > 0.5).reshape(4, -1).mean(axis=1).min() < 0.5:
        return False
    if not 0.05 < bright.mean() < 0.75 or ((inside < 0.3) | bright).mean() < 0.65:
        return False
    # A dark window, screen or tile with something in it is not printed in black on one paper.
    pattern = patch[INSIDE][bright].mean(axis=0)
    paper, ink = (
        np.sort(patch[ring], axis=0)[32].astype(float) for ring in (PAPER_RING, FRAME_RING)
    )
    tint = np.abs(pattern / pattern.mean() - paper / paper.mean()).max()
    neutral = np.ptp(paper) < 0.45 * paper.max() and np.ptp(ink) < 0.2 * white
    return bool(tint < 0.1 and neutral and 0.75 < np.quantile(inside[bright], 0.8) < 1.5)


def _area(corners: Array) -> float:
    return float(cv2.contourArea(corners))


@cache
def _detector() -> cv2.aruco.ArucoDetector:
    """Only its search for quadrilaterals is used, so the dictionary does not matter."""
    parameters = cv2.aruco.DetectorParameters()
    parameters.adaptiveThreshWinSizeMin, parameters.adaptiveThreshWinSizeMax = 9, 33
    parameters.adaptiveThreshWinSizeStep = 24
    parameters.polygonalApproxAccuracyRate = 0.04
    parameters.minMarkerDistanceRate = 0.03
    parameters.minDistanceToBorder = 1
    dictionary = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50)
    return cv2.aruco.ArucoDetector(dictionary, parameters)


def refined(image: Image, corners: Array) -> Array:
    """Move a marker's edges to where black turns to white, to a fraction of a pixel."""
    grey = cv2.cvtColor(rectified(image, corners), cv2.COLOR_RGB2GRAY).astype(float)
    target, lines = UNIT_SQUARE * SIDE + RIM - 0.5, []
    along = np.arange(RIM + 6, RIM + SIDE - 6)
    for quarter in range(4):
        # Each side in turn is at the top, where the rim comes first.
        strip = np.rot90(grey, quarter)[RIM - 4 : RIM + 4, along]
        tone = (strip - strip.min(axis=0)) / np.maximum(np.ptp(strip, axis=0), 1)
        points = np.column_stack([along, RIM - 4.5 + tone.sum(axis=0)]) - target.mean(axis=0)
        points = points @ np.linalg.matrix_power(np.array([[0, 1], [-1, 0]]), quarter)
        dx, dy, x, y = cv2.fitLine(
            points.astype(np.float32), cv2.DIST_HUBER, 0.3, 0.01, 0.01
        ).ravel()
        lines.append([-dy, dx, dy * x - dx * y])
    crossings = np.cross(np.roll(lines, 1, axis=0), lines)
    found = crossings[:, :2] / crossings[:, 2:] + target.mean(axis=0)
    back = cv2.getPerspectiveTransform(target.astype(np.float32), corners.astype(np.float32))
    return np.asarray(cv2.perspectiveTransform(found[None], back)[0])
