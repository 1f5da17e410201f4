"""Finding stray markers: dim, blurred or cut off, in an image that is known to show others.

One such square proves little by itself. Near a board it is most likely part of
a spare sheet, so less evidence is asked for.
"""

from collections.abc import Iterator

import cv2
import numpy as np

from afpose_core.arrays import Array, Image, Mask, image_size
from afpose_core.geometry.board import UNIT_SQUARE, grown
from afpose_core.markers.detection.blobs import Blobs, sharpened
from afpose_core.markers.detection.layouts import keys_among
from afpose_core.markers.detection.patterns import PATCH, Patterns
from afpose_core.markers.detection.quads import (
    as_grey,
    connected_to,
    holds,
    homographies,
    patches,
    side_lengths,
)
from afpose_core.markers.detection.sheets import Sheet

# How well black and white cells must explain a square, at these sides in pixels.
FIT_AT_SIDES, MIN_FITS = (13, 25, 35), (0.905, 0.935, 0.975)
# The correlation with itself rotated by 180°. A highlight in a corner is below, and a hole above.
SYMMETRY_RANGE = (0.0, 0.93)
# The difference between a pixel's colour channels, as a fraction of the paper's brightness.
MAX_CHROMA = 0.35
# The sheet is viewed from the front at this many pixels to a marker's side, out to this many sides.
RESOLUTION, REACH = 12, 3


def stray_sheets(image: Image, blobs: Blobs, explained: Array) -> Iterator[tuple[Sheet, Mask]]:
    """Yield each stray sheet and its printed pixels. `explained` (n, 4, 2) are known markers."""
    grey = as_grey(image)
    chosen = blobs.framed & ~holds(explained, blobs.quads.mean(axis=1)).any(axis=0)
    if not chosen.any():
        return
    chosen[chosen] = _look_printed(image, blobs.quads[chosen], blobs.paper[chosen])
    for index in np.flatnonzero(chosen & ~keys_among(grey, blobs)):
        yield _print_around(image, blobs.quads[index], blobs.ink[index], blobs.paper[index])


def _look_printed(image: Image, quads: Array, paper: Array) -> Mask:
    patterns = Patterns.from_patches(np.nan_to_num(patches(as_grey(image), quads, PATCH)))
    colours = np.nan_to_num(patches(cv2.blur(image, (5, 5)), grown(quads, 0.15), 12))
    chroma = np.quantile(np.ptp(colours, axis=3), 0.9, axis=(1, 2)) / paper
    fitting = patterns.fit > np.interp(side_lengths(quads).min(axis=1), FIT_AT_SIDES, MIN_FITS)
    low, high = SYMMETRY_RANGE
    # The main search places a sharp marker exactly, and spares what lies beside it.
    fitting &= (patterns.fit < 0.98) | (patterns.squareness < 0.45)
    return np.asarray(
        fitting & (low < patterns.symmetry) & (patterns.symmetry < high) & (chroma < MAX_CHROMA)
    )


def _print_around(image: Image, quad: Array, ink: float, paper: float) -> tuple[Sheet, Mask]:
    """Return a marker with the rest of its sheet, whose outlines are too faint to follow.

    Print is whatever is dark and grey, no wider than a marker, and has the sheet's paper around it.
    """
    span = grown(UNIT_SQUARE, REACH)
    side, step = (2 * REACH + 1) * RESOLUTION, 1 / RESOLUTION
    plane = _affine(quad)
    image_from_view = plane @ [[step, 0, step / 2 - REACH], [0, step, step / 2 - REACH], [0, 0, 1]]

    def viewed(pixels: Array) -> Array:
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpPerspective(pixels, image_from_view, (side, side), flags=flags)

    levels = viewed(sharpened(as_grey(image)))
    marker = np.pad(np.ones((RESOLUTION, RESOLUTION), bool), REACH * RESOLUTION)
    # Blur darkens the thin lines of paper, so take the level of the widest.
    paper = max(paper, np.quantile(levels[_dilated(marker, 0.3) & ~marker], 0.8))
    tones = (levels - np.float32(ink)) / (paper - ink)
    is_grey = np.ptp(viewed(cv2.blur(image, (5, 5))), axis=2) < 1.3 * MAX_CHROMA * paper
    in_view = viewed(np.ones(image.shape[:2], np.uint8)) > 0
    light = is_grey & (tones > 0.55) & (tones < 1.6)
    sheet = connected_to(_dilated(light, 0.1), _dilated(marker, 0.3)) & light
    # The sheet may go on beyond the image's edge.
    enclosing = sheet | ~in_view & _dilated(sheet, 0.8)
    enclosed = ~_dilated(~_dilated(enclosing, 0.6), 0.6)
    dark = enclosed & in_view & is_grey & (tones < 0.35) | marker
    printed = connected_to(_dilated(dark, 0.3), marker) & (is_grey | marker | ~in_view)
    pixels = cv2.warpPerspective(printed * np.uint8(255), image_from_view, image_size(image)) > 127
    return Sheet(plane, span[None], margin=0), pixels


def _affine(quad: Array) -> Array:
    """A small square's corners are too uncertain to give its perspective."""
    centre = quad.mean(axis=0)
    parallelogram = centre + (quad - np.roll(quad, 2, axis=0)) / 2
    return np.asarray(homographies(parallelogram[None])[0])


def _dilated(mask: Mask, sides: float) -> Mask:
    width = 2 * round(sides * RESOLUTION) + 1
    return cv2.dilate(mask.view(np.uint8), np.ones((width, width), np.uint8)) > 0
