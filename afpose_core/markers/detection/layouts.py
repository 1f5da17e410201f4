"""Recognising a board by how its squares are laid out, when it is too blurred or dim to decode.

The rest of the search traces each square's outline and judges its pattern. This traces no outline
and decodes nothing, so the two do not fail on the same images.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order, connected_components

from afpose_core.arrays import Array, Mask
from afpose_core.geometry.board import UNIT_SQUARE, grown, mean_side
from afpose_core.markers.detection.blobs import Blobs, nearest_pairs
from afpose_core.markers.detection.chessboards import MIN_SQUARES
from afpose_core.markers.detection.patterns import PATCH, Patterns
from afpose_core.markers.detection.quads import (
    homographies,
    located,
    patches,
    sampled,
    side_lengths,
)
from afpose_core.markers.detection.sheets import SOLID_MARGIN, Sheet, fit_plane

# The paper between a grid's markers, as a fraction of their spacing. Keys stand closer together.
MIN_GAP = 0.19
# How well black and white cells must explain a marker, at these sides in pixels. A large letter
# can be told from cells, so more is asked of a large square.
FIT_AT_SIDES, MIN_FITS = (20, 35), (0.89, 0.975)
# How light a marker may be just inside its corners, where its ink is 0 and its paper is 1.
MAX_CORNER_TONE = 0.15
# The median correlation of patterns with themselves rotated by 180°. Above the first they are
# letters. Below the second they are codes, which are designed to show which way up they are.
MAX_SYMMETRY, CODE_SYMMETRY = 0.72, 0.35


def sheets_by_layout(grey: Array, squares: Blobs) -> list[Sheet]:
    """Return each chessboard, and each group of markers that stand in rows."""
    quads = squares.quads
    pairs, (across, along) = _similar_neighbours(quads)
    diagonal = (across > 0.7) & (along < 1.5) & (along - across < 0.3)
    chessboards = _groups(pairs[diagonal & squares.plain[pairs].all(axis=1)], MIN_SQUARES)
    grids = _rows(squares)
    markers = (quads[np.unique(one)] for one in grids if _is_marker_grid(grey, squares, one))
    return [
        *filter(None, (_chessboard(quads, one) for one in chessboards)),
        *(Sheet.from_pixels(homographies(one)[0], one, one[:0]) for one in markers),
    ]


def keys_among(grey: Array, squares: Blobs) -> Mask:
    """Tell which squares stand in rows that are too tight for markers, as on a keyboard."""
    keys = np.zeros(len(squares.quads), bool)
    for pairs in _rows(squares):
        # A cable can fill the gap between one pair of markers.
        if len(members := np.unique(pairs)) > 2:
            keys[members] = _gap(grey, squares, pairs) <= MIN_GAP
    return keys


def _rows(squares: Blobs) -> Iterator[Array]:
    """Yield the pairs of each group of framed squares that stand side by side."""
    pairs, (across, along) = _similar_neighbours(squares.quads)
    in_row = (across < 0.3) & (along > 1.05) & (along < 1.9)
    return _groups(pairs[in_row & squares.framed[pairs].all(axis=1)], 2)


def _chessboard(quads: Array, pairs: Array) -> Sheet | None:
    """Return the whole rectangle of a chessboard, given pairs of its black squares that meet."""
    centres, first = quads.mean(axis=1), pairs[0, 0]
    order, parents = breadth_first_order(_graph(pairs), first)
    square_from_image = np.linalg.pinv(_axes(quads)[first])
    places = np.zeros((len(quads), 2), int)
    for index in order[1:]:
        step = square_from_image @ (centres[index] - centres[parents[index]])
        places[index] = places[parents[index]] + np.sign(step)
    places = places[order]
    # Blur moves a square's edges, but not its centre.
    plane = fit_plane(places + 0.5, centres[order], tolerance=0.3 * mean_side(quads[order]))
    if plane is None or np.linalg.matrix_rank(places) < 2:
        return None
    places = np.indices(np.ptp(places, axis=0) + 1).reshape(2, -1).T + places.min(axis=0)
    black, squares = places.sum(axis=1) % 2 == 0, places[:, None] + UNIT_SQUARE
    return Sheet(plane, squares[~black], solids=squares[black], margin=SOLID_MARGIN)


def _axes(quads: Array) -> Array:
    """Return each square's two sides (n, 2, 2), as columns."""
    return np.asarray(quads.transpose(0, 2, 1) @ (UNIT_SQUARE - 0.5))


def _similar_neighbours(quads: Array) -> tuple[Array, Array]:
    """Return pairs (m, 2) of nearby squares of one size and orientation, and their offsets (2, m).

    An offset is measured along the first square's edges, in sides, with the smaller part first.
    """
    centres, axes = quads.mean(axis=1), _axes(quads)
    own, other = (pairs := nearest_pairs(centres)).T
    square_from_image = np.linalg.pinv(axes)[own]
    offsets = (square_from_image @ (centres[other] - centres[own])[..., None])[..., 0]
    shapes = np.abs(square_from_image @ axes[other])
    errors = [np.abs(shapes - same).max(axis=(1, 2)) for same in (np.eye(2), 1 - np.eye(2))]
    similar = np.min(errors, axis=0) < 0.4
    return pairs[similar], np.sort(np.abs(offsets[similar]), axis=1).T


def _graph(pairs: Array) -> csr_array:
    return csr_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(pairs.max(initial=0) + 1,) * 2)


def _groups(pairs: Array, min_size: int) -> Iterator[Array]:
    """Yield the pairs of each connected group that has at least `min_size` squares."""
    labels = connected_components(_graph(pairs), connection="strong")[1]
    for label in np.flatnonzero(np.bincount(labels) >= min_size):
        yield pairs[(labels[pairs] == label).all(axis=1)]


def _is_marker_grid(grey: Array, squares: Blobs, pairs: Array) -> bool:
    """Tell markers from keys and letters, which are also dark shapes with light insides."""
    members = np.unique(pairs)
    quads, ink, paper = (x[members] for x in (squares.quads, squares.ink, squares.paper))
    corners, beyond_corners = (
        sampled(grey, located(quads, grown(UNIT_SQUARE, margin))) for margin in (-0.1, 0.14)
    )
    # Only a Kalibr grid has black beyond the corners of its markers.
    if (beyond_corners < (0.6 * ink + 0.4 * paper)[:, None]).mean() > 0.75:
        return len(members) > 2
    pictures = np.nan_to_num(patches(grey, quads, PATCH))
    patterns = Patterns.from_patches(pictures)
    symmetry = np.median(patterns.symmetry)
    # A letter such as O or B has round corners, or looks the same upside down.
    corner_tone = np.median((corners.mean(axis=1) - ink) / (paper - ink))
    if not corner_tone < MAX_CORNER_TONE or symmetry > MAX_SYMMETRY:
        return False
    if len(members) > 3 and symmetry < CODE_SYMMETRY and np.median(patterns.light) > 0.25:
        return True
    side = side_lengths(quads).min(axis=1).mean()
    if np.median(patterns.fit) < np.interp(side, FIT_AT_SIDES, MIN_FITS):
        return False
    return _gap(grey, squares, pairs) > MIN_GAP


def _gap(grey: Array, squares: Blobs, pairs: Array) -> float:
    """Return the paper between pairs (m, 2) of squares, as a fraction of their spacing.

    It sums the light from one black border to the next. Blur spreads that light, but keeps its sum.
    """
    quads, centres = squares.quads[np.unique(pairs)], squares.quads[pairs].mean(axis=2)
    ink = np.quantile(np.nan_to_num(patches(grey, quads, PATCH)), 0.1)
    paper = np.median(np.nan_to_num(sampled(grey, located(quads, grown(UNIT_SQUARE, 0.14)))))
    steps = np.linspace(0.275, 0.725, 19)
    pixels = centres[:, :1] + steps[:, None] * (centres[:, 1:] - centres[:, :1])
    tones = ((np.nan_to_num(sampled(grey, pixels)) - ink) / np.maximum(paper - ink, 1)).clip(0, 1)
    middle, order = len(steps) // 2, np.arange(len(steps))
    first, last = tones[:, :middle].argmin(axis=1), middle + tones[:, middle:].argmin(axis=1)
    between = (first[:, None] <= order) & (order <= last[:, None])
    return float(np.median((tones * between).sum(axis=1)) * (steps[1] - steps[0]))
