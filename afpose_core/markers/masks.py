"""Which pixels are markers, and which of those may be painted over."""

from collections.abc import Sequence

import cv2
import numpy as np

from afpose_core.arrays import Array, Image, Mask, Size, image_size
from afpose_core.geometry.board import grown, mean_side
from afpose_core.markers.sheets import Sheet

REGIONS = ("object", "markers", "board", "other")
# The paper around a marker goes too, by this share of its side. Left in place, it would be a grid.
MARGIN = 0.22


def _around(depth: float) -> Array:
    """Return 16 places along each side of the unit square, `depth` inside its edge."""
    along, near, far = np.linspace(0.07, 0.93, 16), np.full(16, depth), np.full(16, 1 - depth)
    return np.column_stack(
        [np.r_[along, far, along[::-1], near], np.r_[near, along, far, along[::-1]]]
    )


INK_PLACES, PAPER_PLACES = _around(0.065), _around(-0.065)


def polygon_mask(polygons: Array, size: Size) -> Mask:
    """Fill convex polygons (n, corners, 2). One that crosses the horizon is left out."""
    mask = np.zeros(size[::-1], np.uint8)
    for polygon in polygons:
        if (np.abs(polygon) < 1e5).all():
            cv2.fillConvexPoly(mask, np.round(polygon * 16).astype(np.int32), (1,), shift=4)
    return mask > 0


def regions(sheet: Sheet, object_mask: Mask) -> dict[str, Mask]:
    """Split an image into the four `REGIONS`. Each pixel goes to the first that covers it."""
    size = image_size(object_mask)
    markers = polygon_mask(sheet.in_image(sheet.squares), size) & ~object_mask
    board = _outline_mask(sheet, size) & ~markers & ~object_mask
    masks = object_mask, markers, board, ~(object_mask | markers | board)
    return dict(zip(REGIONS, masks, strict=True))


def band(sheet: Sheet, size: Size) -> Mask:
    """Return the markers with their margins."""
    return polygon_mask(sheet.in_image(grown(sheet.squares, MARGIN)), size) & _outline_mask(
        sheet, size
    )


def paintable(image: Image, sheets: Sequence[Sheet], protected: Mask | None = None) -> Mask:
    """Return the markers' band, without what lies over it and without the `protected` pixels."""
    size = image_size(image)
    mask, covered = np.zeros(size[::-1], bool), np.zeros(size[::-1], bool)
    for sheet in sheets:
        mask |= band(sheet, size)
        for square in sheet.squares:
            reach = sheet.in_image(grown(square, MARGIN))
            if np.isfinite(reach).all():
                left, top = np.clip(reach.min(axis=0) - 2, 0, size).astype(int)
                right, bottom = np.clip(reach.max(axis=0) + 3, 0, size).astype(int)
                if min(right - left, bottom - top) > 2:
                    window = np.s_[top:bottom, left:right]
                    covered[window] |= _covering(image[window], sheet, square, (left, top))
    return np.asarray(mask & ~(covered if protected is None else covered | protected))


def _outline_mask(sheet: Sheet, size: Size) -> Mask:
    if sheet.outline is None:
        return np.ones(size[::-1], bool)
    corners = sheet.in_image(grown(sheet.outline, 0.004))
    # A board that reaches behind the camera has no polygon, and all its markers are on it.
    shapes = (
        corners[None] if np.isfinite(corners).all() else sheet.in_image(grown(sheet.squares, 1))
    )
    return polygon_mask(shapes, size)


def _covering(patch: Image, sheet: Sheet, square: Array, corner: tuple[int, int]) -> Mask:
    """Find what lies over one marker: anything coloured, and anything that hides its edge.

    Glare and shadow change a marker's tones too, but its edge still shows through them.
    """
    size, axes = image_size(patch), square[[1, 3]] - square[0]
    places = np.round(
        sheet.in_image(np.array([INK_PLACES, PAPER_PLACES]) @ axes + square[0]) - corner
    )
    in_view = ((places >= 0) & (places < size)).all(axis=(0, 2))
    if in_view.sum() < 4:
        return np.zeros(patch.shape[:2], bool)
    ink, paper = ((ring[:, 1], ring[:, 0]) for ring in places[:, in_view].astype(int))
    pixels = cv2.GaussianBlur(patch, (3, 3), 0.6).astype(np.float32)
    brightness = pixels @ np.full(3, 1 / 3, np.float32)
    step = brightness[paper] - brightness[ink]
    clearest = np.argsort(-step)[: max(3, len(step) // 5)]
    white, black = (pixels[ring][clearest].mean(axis=0) for ring in (paper, ink))
    contrast = max(float((white - black).mean()), 20.0)
    tone = (brightness - black.mean()) / contrast
    stray = np.square(pixels - black - tone[..., None] * (white - black)) @ np.ones(3, np.float32)
    outline = sheet.in_image(square)
    width = max(3, round(0.07 * mean_side(outline)) | 1)
    kernel = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (width, width))

    def solid(mask: Mask) -> Mask:
        return cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, kernel) > 0

    found = solid(stray > (0.1 * contrast + 4) ** 2)
    edgeless = (step < 0.08 * contrast) & ~found[ink] & ~found[paper]
    hidden = edgeless & np.roll(edgeless, 1) & np.roll(edgeless, -1)
    if hidden.any():
        own = polygon_mask(outline[None] - corner, size)
        inked = polygon_mask(sheet.in_image(sheet.squares) - corner, size)
        seeds = np.zeros((2, *own.shape), bool)
        seeds[0][ink] = seeds[1][paper] = hidden
        pale = _joined(solid(own & (tone > 0.25)), seeds[0])
        # A pale thing cannot be told from the paper beside the marker, so keep that paper too.
        beside = cv2.dilate(pale.view(np.uint8), kernel, iterations=6) > 0
        found |= pale | (beside & ~inked & (tone > 0.25))
        found |= _joined(solid(~inked & (tone < 0.75)), seeds[1])
    return cv2.morphologyEx(found.view(np.uint8), cv2.MORPH_CLOSE, kernel) > 0


def _joined(mask: Mask, seeds: Mask) -> Mask:
    """Return the connected parts of a mask that hold a seed."""
    _, labels = cv2.connectedComponents(mask.view(np.uint8))
    return np.isin(labels, labels[seeds & mask]) & mask
