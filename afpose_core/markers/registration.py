"""Lining a generated image up with the frame that it was made from."""

from itertools import product

import cv2
import numpy as np

from afpose_core.arrays import Array, Image, Mask, image_size
from afpose_core.errors import FrameRefusedError

TILES = 4
MIN_TEXTURE = 0.5
MIN_CORRELATION = 0.7


def register(generated: Image, original: Image, changed: Mask) -> Image:
    """Resize, warp and recolour an image to match the original outside the `changed` pixels."""
    size = image_size(original)
    resized = cv2.resize(generated, size, interpolation=cv2.INTER_AREA)
    target, source = _grey(original), _grey(resized)
    steady = _steady(changed)
    shift, _ = cv2.phaseCorrelate(target, source, cv2.createHanningWindow(size, cv2.CV_32F))
    warp = np.array([[1, 0, shift[0]], [0, 1, shift[1]]], np.float32)
    criteria = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 40, 1e-5
    try:
        for blur in (21, 3):
            match, warp = cv2.findTransformECC(  # type: ignore[assignment]
                target, source, warp, cv2.MOTION_AFFINE, criteria, steady.view(np.uint8), blur
            )
    except cv2.error:
        match = 0.0
    if match < MIN_CORRELATION:
        raise FrameRefusedError("the generated image does not show the same scene")
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    aligned = cv2.warpAffine(resized, warp, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
    ours, theirs = original[steady].astype(float), aligned[steady].astype(float)
    gain = (ours.std(axis=0) + 1) / (theirs.std(axis=0) + 1)
    offset = ours.mean(axis=0) - gain * theirs.mean(axis=0)
    return cv2.transform(aligned, np.column_stack([np.diag(gain), offset]))


def misalignment(aligned: Image, original: Image, changed: Mask) -> float:
    """Return the shift in pixels that three quarters of the textured tiles stay within."""
    steady, shifts = _steady(changed), []
    first, second = (cv2.GaussianBlur(_grey(image), (0, 0), 1.5) for image in (original, aligned))
    slopes = np.stack(np.gradient((first + second) / 2), axis=-1)
    rows, columns = (np.array_split(np.arange(side), TILES) for side in steady.shape)
    for tile in (np.ix_(*pair) for pair in product(rows, columns)):
        here, difference = slopes[tile][steady[tile]], (first - second)[tile][steady[tile]]
        if len(here) > 200 and np.linalg.eigvalsh(here.T @ here / len(here))[0] > MIN_TEXTURE:
            shift = np.linalg.lstsq(here, difference - difference.mean(), rcond=None)[0]
            shifts.append(np.linalg.norm(shift))
    return float(np.quantile(shifts, 0.75)) if shifts else 0.0


def _grey(image: Image) -> Array:
    return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.float32)


def _steady(changed: Mask) -> Mask:
    """Keep well away from what was meant to change, and from the border."""
    near = cv2.dilate(changed.view(np.uint8), np.ones((15, 15), np.uint8))
    return np.pad(near[8:-8, 8:-8] == 0, 8)
