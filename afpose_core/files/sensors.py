"""What a sensor's raw values look like when nothing says that they are raw."""

import cv2
import numpy as np

from afpose_core.arrays import Array
from afpose_core.errors import ImageError

WHITES = tuple(2**bits - 1 for bits in (8, 10, 12, 14, 16))
# Some cameras write a frame counter or a stamp into a few pixels.
STRAY_SHARE = 0.0005
WHITE_PERCENTILE = 99.9
# About LINES rows and columns are sampled, in runs of RUN pairs of pixels.
LINES, RUN = 24, 16
# An image is a Bayer mosaic if this share of its runs alternate between light and dark pixels.
# Photographs stay under a fiftieth of it, and a mosaic exceeds it unless the scene is nearly grey.
MOSAIC_SHARE = 0.05


def white_level(pixels: Array) -> int:
    """Return the value of white. Cameras put 8 to 14 bits into 16 without scaling them."""
    if pixels.dtype.itemsize == 1:
        return 255
    values = pixels[..., :3] if pixels.ndim == 3 else pixels
    allowed = STRAY_SHARE * values.size
    return next(white for white in WHITES if np.count_nonzero(values > white) <= allowed)


def as_eight_bits(pixels: Array, white: int) -> Array:
    if pixels.dtype == np.uint8 and white == 255:
        return pixels
    return cv2.convertScaleAbs(np.ascontiguousarray(pixels), alpha=255 / white)


def intensity_image(values: Array) -> Array:
    """Return RGB from intensities on no known scale, with one channel or three.

    The scale leaves out the few brightest, which on metal are glints.
    """
    values = np.nan_to_num(values.astype(np.float32), posinf=0, neginf=0).clip(min=0)
    sample = values.ravel()[:: values.size // 20_000 | 1]
    white = np.percentile(sample[sample > 0], WHITE_PERCENTILE) if sample.any() else 1.0
    pixels = cv2.convertScaleAbs(values, alpha=255 / float(white))
    return pixels if pixels.ndim == 3 else cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)


def is_grey(pixels: Array) -> bool:
    """Tell from some of its rows whether an image has one channel, or three equal ones."""
    rows = pixels[:: len(pixels) // LINES | 1]
    return pixels.ndim == 2 or all(np.array_equal(rows[..., 0], rows[..., k]) for k in (1, 2))


def looks_like_mosaic(pixels: Array) -> bool:
    """Tell a Bayer mosaic by its runs of alternately lighter and darker pixels, both ways."""
    if min(pixels.shape[:2]) <= 2 * RUN or not is_grey(pixels):
        return False
    plane = pixels if pixels.ndim == 2 else pixels[..., 0]
    for oriented in (plane, plane.T):
        lines = oriented[:: len(oriented) // LINES | 1].astype(np.int32)
        curvature = lines[:, :-2:2] + lines[:, 2::2] - 2 * lines[:, 1:-1:2]
        runs = np.sign(curvature[:, : curvature.shape[1] // RUN * RUN]).reshape(-1, RUN)
        if (np.abs(runs.sum(axis=1)) >= RUN - 2).mean() < MOSAIC_SHARE:
            return False
    return True


def check_not_mosaic(pixels: Array, name: str) -> None:
    if looks_like_mosaic(pixels):
        raise ImageError(
            f"{name} is a raw Bayer mosaic, and does not say in which order its colours are: "
            "debayer it, or publish it with its bayer_* encoding"
        )
