"""How far a frame's image lies beside its depth, as when they were taken a moment apart."""

import cv2
import numpy as np

from afpose_core.arrays import Array, Image
from afpose_core.matching.edges import depth_edges, image_edges

# The images are compared at this width, up to this many pixels apart, on this many steps in depth.
WIDTH, REACH, MAX_STEPS, MIN_STEPS = 320, 7, 1000, 60
# The best offset must match this many times as well as none, and as well as the average one.
MIN_GAIN, MIN_CONTRAST = 1.1, 1.4
# Each square pixel of offset costs this share of its match, so that a tie goes to the smaller.
PRIOR = 0.002
_OFFSETS = np.mgrid[-REACH : REACH + 1, -REACH : REACH + 1].reshape(2, -1)[::-1]


def image_offset(image: Image, depth: Array, focal: float) -> Array:
    """Return how many pixels right and down the image's edges lie from the steps in its depth.

    `depth` has no holes. The offset is zero unless another one is clearly better.
    """
    scale = min(WIDTH / max(depth.shape), 1.0)
    size = max(1, round(depth.shape[1] * scale)), max(1, round(depth.shape[0] * scale))
    reduced = cv2.resize(depth, size, interpolation=cv2.INTER_NEAREST_EXACT)
    steps = depth_edges(reduced, focal * scale)[REACH:-REACH, REACH:-REACH]
    rows, columns = np.nonzero(steps[..., 1] > 128)
    if len(rows) < MIN_STEPS:
        return np.zeros(2)
    rows, columns = (one[:: 1 + len(one) // MAX_STEPS, None] for one in (rows, columns))
    edges = image_edges(cv2.resize(image, size, interpolation=cv2.INTER_LINEAR))
    pixels = (rows + REACH + _OFFSETS[1]) * size[0] + columns + REACH + _OFFSETS[0]
    # Directions are bytes, and an image's edge may point either way.
    angles = edges[..., 0].take(pixels) - steps[rows, columns, 0]
    is_parallel = (angles + 14) % 128 < 28
    matches = (edges[..., 1].take(pixels) * is_parallel).mean(axis=0).reshape(2 * REACH + 1, -1)
    # Sensors fatten near things, which moves opposite sides apart. Blurring joins their two peaks.
    matches = cv2.GaussianBlur(matches, (0, 0), 1.2, borderType=cv2.BORDER_REPLICATE).ravel()
    best = (matches * (1 - PRIOR * (_OFFSETS**2).sum(axis=0))).argmax()
    limit = max(MIN_GAIN * matches[len(matches) // 2], MIN_CONTRAST * matches.mean())
    is_clear = matches[best] > limit and np.abs(_OFFSETS[:, best]).max() < REACH
    return np.asarray(_OFFSETS[:, best] / scale * is_clear)
