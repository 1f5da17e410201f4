"""Measuring what an inpainter did to a frame."""

from collections.abc import Sequence

import cv2
import numpy as np

from afpose_core.arrays import Array, Image, Mask
from afpose_core.markers.detection.patterns import correlations
from afpose_core.markers.detection.quads import as_grey, patches
from afpose_core.markers.detection.sheets import Sheet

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


def detail_correlation(before: Image, after: Image, band: Mask) -> float:
    left, top, width, height = cv2.boundingRect(band.view(np.uint8))
    window = np.s_[top : top + height, left : left + width]
    return correlation(*(fine_detail(one[window])[band[window]] for one in (before, after)))


def markers_showing(before: Image, after: Image, sheets: Sequence[Sheet], painted: Mask) -> int:
    """Count the markers whose pattern is still in the `painted` pixels, readable or not."""
    quads = np.concatenate([sheet.in_image(sheet.squares) for sheet in sheets])
    inside = patches(painted * np.uint8(255), quads, 24) == 255
    counts = np.maximum(inside.sum(axis=(1, 2), keepdims=True), 1)
    old, new = (np.where(inside, patches(as_grey(x), quads, 24), 0) for x in (before, after))
    old, new = ((x - x.sum(axis=(1, 2), keepdims=True) / counts) * inside for x in (old, new))
    showing = (inside.mean(axis=(1, 2)) > 0.3) & (new.std(axis=(1, 2)) > 0.1 * old.std(axis=(1, 2)))
    return int((showing & (correlations(old, new) > MAX_MARKER_CORRELATION)).sum())
