"""Lining a generated image up with the frame that it was made from.

Corners are tracked one by one, because a generator also redraws things that it was told to leave.
"""

import cv2
import numpy as np

from afpose_core.arrays import Array, Image, Mask, image_size
from afpose_core.errors import FrameRefusedError

MAX_CORNERS, MIN_CORNERS = 600, 8
AGREEING_PIXELS, MIN_AGREEING_SHARE = 1.0, 0.4


def register(generated: Image, original: Image, changed: Mask) -> Image:
    """Resize, warp and recolour an image to match the original outside the `changed` pixels."""
    size, steady = image_size(original), _steady(changed)
    resized = cv2.resize(generated, size, interpolation=cv2.INTER_AREA)
    corners, tracked = _tracks(original, _recoloured(resized, original, steady), changed)
    warp, agreeing = cv2.estimateAffine2D(corners, tracked, ransacReprojThreshold=AGREEING_PIXELS)
    if warp is None or np.mean(np.asarray(agreeing)) < MIN_AGREEING_SHARE:
        raise FrameRefusedError("the generated image does not show the same scene")
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    aligned = cv2.warpAffine(resized, warp, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
    return _recoloured(aligned, original, steady)


def misalignment(aligned: Image, original: Image, changed: Mask) -> float:
    """Return the median shift of the scene's corners, in pixels."""
    corners, tracked = _tracks(original, aligned, changed)
    return float(np.median(np.linalg.norm(tracked - corners, axis=-1)))


def _tracks(original: Image, other: Image, changed: Mask) -> tuple[Array, Array]:
    first, second = (cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in (original, other))
    steady = _steady(changed)
    corners = cv2.goodFeaturesToTrack(first, MAX_CORNERS, 0.01, 10, mask=steady.view(np.uint8))
    if corners is None or len(corners) < MIN_CORNERS:
        raise FrameRefusedError("the scene is too plain to line a generated image up with")
    # Coarse pyramid levels see far, and would follow the new clutter.
    first[changed] = second[changed] = first[steady].mean()
    return corners, cv2.calcOpticalFlowPyrLK(first, second, corners, corners.copy())[0]


def _recoloured(image: Image, original: Image, steady: Mask) -> Image:
    (mean, std), (own_mean, own_std) = (
        cv2.meanStdDev(one, mask=steady.view(np.uint8)) for one in (original, image)
    )
    gain = np.add(std, 1) / np.add(own_std, 1)
    return cv2.transform(image, np.hstack([np.diagflat(gain), mean - gain * own_mean]))


def _steady(changed: Mask) -> Mask:
    """Keep well away from what was meant to change, and from the border."""
    near = cv2.dilate(changed.view(np.uint8), np.ones((21, 21), np.uint8))
    return np.pad(near[8:-8, 8:-8] == 0, 8)
