"""Finding loose markers that are partly hidden, by their likeness to one that is whole.

On a board, the whole markers tell where the hidden ones lie. A loose marker must be found by what
shows of it: a corner of its black frame, and white cells whose edges run along that corner's sides.
"""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from afpose_core.arrays import Array, Mask
from afpose_core.geometry.board import UNIT_SQUARE, grown, mean_side
from afpose_core.markers.detection.patterns import PATCH
from afpose_core.markers.detection.quads import (
    edge_tones,
    holds,
    homographies,
    outermost,
    patches,
    side_lengths,
)
from afpose_core.markers.detection.sheets import Sheet

# A smaller marker's fragment has too few pixels to tell cells from letters.
MIN_SIDE_PIXELS = 28
# The visible lengths of a corner's shorter and longer side, in sides of the whole marker.
MIN_SHORTER, MIN_LONGER, MAX_LONGER = 0.25, 0.45, 1.5
# The cosine of the angle at a corner, which perspective can take this far from a right angle.
MAX_COSINE = 0.6
# The length of the cells' edges that must show, in sides, and how well they must follow the frame.
MIN_EDGE_LENGTH, MIN_SQUARENESS = 0.6, 0.5


def hidden_markers(grey: Array, sheets: Sequence[Sheet], squares: Array) -> list[Sheet]:
    """Return the partly hidden markers that resemble the largest loose one among `sheets`.

    `squares` (n, 4, 2) are all the whole dark squares in the image, markers or not.
    """
    loose = [sheet.in_image(sheet.squares[0]) for sheet in sheets if len(sheet.inked) == 1]
    loose = [quad for quad in loose if side_lengths(quad[None]).min() >= MIN_SIDE_PIXELS]
    if not loose or not len(quads := _resembling(grey, max(loose, key=mean_side))):
        return []
    known = np.concatenate([sheet.in_image(sheet.with_margins()) for sheet in sheets])
    quads = quads[~holds(known, quads.mean(axis=1)).any(axis=0)]
    # One that is whole has been judged already, and one beside such a square is another key.
    others = squares[~holds(known, squares.mean(axis=1)).any(axis=0)]
    sides, other_sides = (side_lengths(x).mean(axis=1) for x in (quads, others))
    is_similar = np.abs(np.log(sides[:, None] / other_sides)) < 0.4
    quads = quads[~(is_similar & holds(grown(quads, 1), others.mean(axis=1))).any(axis=1)]
    return [Sheet(plane, UNIT_SQUARE[None]) for plane in homographies(quads)]


def _resembling(grey: Array, whole: Array) -> Array:
    ink, paper = (np.nanmedian(x) for x in edge_tones(grey, whole[None]))
    tones = (grey - np.float32(ink)) / np.maximum(paper - ink, 1)
    quads = np.reshape([*_squares_at_corners(tones < 0.4, mean_side(whole))], (-1, 4, 2))
    if not len(quads):
        return quads
    # The corner's own sides are the first and the last. Take the part of each that must show.
    inside, outside = (np.hstack([x[:, 0, :3], x[:, 3, -3:]]) for x in edge_tones(tones, quads))
    quads = quads[(inside < 0.2).all(axis=1) & (outside > 0.7).all(axis=1)]
    quads = quads[np.array([*map(_shows_cells, patches(tones, quads, PATCH))], bool)]
    return np.asarray(quads[outermost(quads)])


def _squares_at_corners(dark: Mask, side: float) -> Iterator[Array]:
    """Yield a square, clockwise, for each corner of the dark pixels that has two straight sides."""
    for contour in cv2.findContours(dark.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]:
        if len(contour) < 4 or cv2.arcLength(contour, closed=True) < side:
            continue
        points = cv2.approxPolyDP(contour, 0.035 * side, closed=True)[:, 0].astype(float)
        for corner, before, after in zip(
            points, np.roll(points, 1, axis=0), np.roll(points, -1, axis=0), strict=True
        ):
            arms = np.array([before, after]) - corner
            lengths = np.linalg.norm(arms, axis=1)
            if (
                lengths.min() > MIN_SHORTER * side
                and MIN_LONGER < lengths.max() / side < MAX_LONGER
            ):
                across, down = arms / lengths[:, None] * max(lengths.max(), 0.8 * side)
                is_square = abs(arms[0] @ arms[1]) < MAX_COSINE * lengths.prod()
                if is_square and np.linalg.det(arms) > 0:
                    yield corner + np.array([(0, 0), across, across + down, down])


def _shows_cells(tones: Array) -> bool:
    """Judge the half of a patch that is nearest to its first corner, inside the black frame."""
    tones = np.nan_to_num(tones)
    rows, columns = np.indices(tones.shape) / PATCH
    shown = (np.minimum(rows, columns) > 0.08) & (np.maximum(rows, columns) < 0.9)
    shown &= rows + columns < 1.1
    down, across = np.gradient(tones)
    # Doubling the angle twice makes all four directions of a square's edges agree.
    gradients = (across + 1j * down)[shown & (np.hypot(across, down) > 0.15)]
    strength = np.abs(gradients)
    squareness = (gradients**4 / strength**3).real.sum() / (strength.sum() + 1e-9)
    is_white = (tones[shown] > 0.7).mean() > 0.04
    return bool(
        is_white and strength.sum() > MIN_EDGE_LENGTH * PATCH and squareness > MIN_SQUARENESS
    )
