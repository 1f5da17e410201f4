"""Measuring what an inpainter did to a frame."""

from collections.abc import Sequence

import cv2
import numpy as np

from afpose_core.arrays import Array, Image, Mask
from afpose_core.markers.sheets import Sheet
from afpose_core.markers.squares import find_squares, rectified

DETAIL_SIGMA = 5.0
MAX_MARKER_CORRELATION = 0.75


def pixel_differences(before: Image, after: Image, markers: Mask) -> dict[str, float]:
    """Return the mean absolute difference, from 0 to 255, over all pixels, markers and the rest."""
    difference = cv2.absdiff(before, after)
    masks = {"all": None, "markers": markers.view(np.uint8), "rest": (~markers).view(np.uint8)}
    return {name: float(np.mean(cv2.mean(difference, mask)[:3])) for name, mask in masks.items()}


def fine_detail(image: Image) -> Array:
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.float32)
    return np.asarray(grey - cv2.GaussianBlur(grey, (0, 0), DETAIL_SIGMA))


def correlation(first: Array, second: Array) -> float:
    """Return Pearson's correlation, or zero where either is flat or empty."""
    if not first.size:
        return 0.0
    first, second = first - first.mean(), second - second.mean()
    return float((first * second).sum() / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-9))


def remaining_markers(before: Image, after: Image, sheets: Sequence[Sheet], painted: Mask) -> int:
    """Count markers that can still be detected, or else whose pattern shows through the paint."""
    showing, greys = 0, [cv2.cvtColor(one, cv2.COLOR_RGB2GRAY) for one in (before, after)]
    for sheet in sheets:
        for corners in sheet.in_image(sheet.squares):
            if np.isfinite(corners).all():
                inside = rectified(painted * np.uint8(255), corners) == 255
                old, new = (rectified(grey, corners)[inside] for grey in greys)
                showing += inside.mean() > 0.3 and correlation(old, new) > MAX_MARKER_CORRELATION
    return max(int(showing), len(find_squares(after)))
