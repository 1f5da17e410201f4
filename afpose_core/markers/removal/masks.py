"""Which pixels are markers, and which of those may be painted over."""

from collections.abc import Sequence

import cv2
import numpy as np

from afpose_core.arrays import Array, Image, Mask, Size, image_size
from afpose_core.geometry.board import grown
from afpose_core.markers.detection.quads import polygon_mask
from afpose_core.markers.detection.sheets import Sheet
from afpose_core.markers.removal.occlusion import occluders

REGIONS = ("object", "markers", "board", "other")


def regions(sheet: Sheet, object_mask: Mask) -> dict[str, Mask]:
    """Split an image into the four `REGIONS`. Each pixel goes to the first that covers it."""
    size = image_size(object_mask)
    markers = polygon_mask(sheet.in_image(sheet.squares), size) & ~object_mask
    board = _outline_mask(sheet, size) & ~markers & ~object_mask
    masks = object_mask, markers, board, ~(object_mask | markers | board)
    return dict(zip(REGIONS, masks, strict=True))


def band(sheets: Sequence[Sheet], size: Size) -> Mask:
    """Return the markers with their margins."""
    mask = np.zeros(size[::-1], bool)
    for one in sheets:
        mask |= polygon_mask(one.in_image(one.with_margins()), size) & _outline_mask(one, size)
    return mask


def paintable(image: Image, sheets: Sequence[Sheet]) -> Mask:
    """Return the markers' band, without what lies over it."""
    size = image_size(image)
    mask = np.zeros(size[::-1], bool)
    for sheet in sheets:
        own = band([sheet], size)
        left, top, width, height = cv2.boundingRect(own.view(np.uint8))
        if min(width, height) > 2:
            window = np.s_[max(top - 4, 0) : top + height + 4, max(left - 4, 0) : left + width + 4]
            corner = window[1].start, window[0].start
            squares, solids = (sheet.in_image(x) - corner for x in (sheet.squares, sheet.solids))
            mask[window] |= own[window] & ~occluders(image[window], squares, solids, own[window])
    return mask


def _outline_mask(sheet: Sheet, size: Size) -> Mask:
    if sheet.outline is None:
        return np.ones(size[::-1], bool)
    corners: Array = sheet.in_image(grown(sheet.outline, 0.012))
    # A board that reaches behind the camera has no polygon, and all its markers are on it.
    shapes = (
        corners[None] if np.isfinite(corners).all() else sheet.in_image(grown(sheet.squares, 1))
    )
    return polygon_mask(shapes, size)
