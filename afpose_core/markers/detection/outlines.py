"""Finding dark quadrilaterals, at a chosen scale and exposure."""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from afpose_core.arrays import Array
from afpose_core.markers.detection.quads import edge_tones, snapped

MAX_ENLARGED_PIXELS = 5_000_000
MIN_CONTRAST = 6


@dataclass(frozen=True)
class OutlineSearch:
    """One scale, exposure and threshold at which to trace outlines.

    With a `gamma`, the image is first brightened until its lightest parts are white. `windows` are
    the first, last and step of the local threshold's sizes. `thinned` shrinks what is dark, which
    parts squares that touch at their corners.
    """

    scale: float = 1.0
    gamma: float | None = None
    windows: tuple[int, int, int] = (3, 23, 10)
    thinned: bool = False

    def outlines(self, grey: Array) -> Array:
        """Return the corners (n, 4, 2), clockwise, in the pixels of `grey`."""
        scale = min(self.scale, max(1.0, (MAX_ENLARGED_PIXELS / grey.size) ** 0.5))
        if min(grey.shape) * scale < 8:
            return np.zeros((0, 4, 2))
        view = grey if self.gamma is None else _exposed(grey, self.gamma)
        if scale != 1:
            method = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
            view = cv2.resize(view, None, fx=scale, fy=scale, interpolation=method)
        if self.thinned:
            view = cv2.dilate(view, np.ones((3, 3), np.uint8))
        shortest = 4 * max(6 * scale, 6) / max(view.shape)
        decoded, _, rejected = _detector(self.windows, shortest).detectMarkers(view)
        corners = np.array([*decoded, *rejected], float).reshape(-1, 4, 2)
        return np.asarray((corners + 0.5) / scale - 0.5)


def dark_squares(grey: Array, quads: Array) -> Array:
    """Keep each outline that is darker all along its edge than outside it, once and exactly."""
    quads = quads[outlined(grey, quads, 0.6)]
    sides = np.linalg.norm(quads[:, 0] - quads[:, 2], axis=1)
    facts = np.column_stack([quads.mean(axis=1), sides])
    is_copy = np.abs(facts[:, None] - facts).max(axis=2, initial=0) < 0.08 * sides
    quads = snapped(grey, quads[~np.triu(is_copy, 1).any(axis=0)], 0.12)
    return np.asarray(quads[outlined(grey, quads, 0.8)])


def outlined(grey: Array, quads: Array, share: float) -> Array:
    """Tell which quadrilaterals are dark inside along more than a share of their edge."""
    ink, paper = edge_tones(grey, quads)
    steps = np.nan_to_num(paper - ink)
    edge = (steps > 0.3 * steps.mean(axis=(1, 2), keepdims=True)) & (ink < 0.85 * paper)
    enough = steps.mean(axis=(1, 2)) > MIN_CONTRAST
    return np.asarray(
        enough & (edge.mean(axis=(1, 2)) > share) & (edge.mean(axis=2) > share / 2).all(axis=1)
    )


def _exposed(grey: Array, gamma: float) -> Array:
    white = max(float(np.quantile(grey[::4, ::4], 0.995)), 16)
    levels = 255 * np.minimum(np.arange(256) / white, 1) ** gamma
    bright = cv2.LUT(grey, levels.round().astype(np.uint8))
    # Brightening a dim image brightens its noise too.
    return cv2.GaussianBlur(bright, (3, 3), 0.8) if white < 100 else bright


@cache
def _detector(windows: tuple[int, int, int], shortest: float) -> cv2.aruco.ArucoDetector:
    """Only its search for quadrilaterals is used, so the dictionary does not matter."""
    settings = cv2.aruco.DetectorParameters()
    settings.adaptiveThreshWinSizeMin, settings.adaptiveThreshWinSizeMax = windows[:2]
    settings.adaptiveThreshWinSizeStep = windows[2]
    settings.minMarkerPerimeterRate = shortest
    settings.polygonalApproxAccuracyRate = 0.04
    settings.minMarkerDistanceRate = 0.03
    settings.minDistanceToBorder = 1
    dictionary = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50)
    return cv2.aruco.ArucoDetector(dictionary, settings)
