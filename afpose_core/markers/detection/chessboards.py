"""Finding a chessboard by its black squares, which needs no marker to be readable."""

import numpy as np
from scipy.sparse.csgraph import connected_components

from afpose_core.arrays import Array
from afpose_core.geometry.board import UNIT_SQUARE
from afpose_core.markers.detection.patterns import PATCH
from afpose_core.markers.detection.quads import located, patches, side_lengths
from afpose_core.markers.detection.squares import lightest_tones

MIN_SQUARES = 6
DIAGONALS = 2 * UNIT_SQUARE - 0.5


def chess_squares(grey: Array, quads: Array) -> Array:
    """Keep the plain dark squares that meet many others corner to corner, best placed first."""
    if len(quads) < MIN_SQUARES:
        return quads[:0]
    quads = quads[lightest_tones(grey, quads, patches(grey, quads, PATCH)) < 0.4]
    sides = side_lengths(quads).mean(axis=1)
    distances = np.linalg.norm(located(quads, DIAGONALS)[:, :, None] - quads.mean(axis=1), axis=3)
    meets = (distances < 0.4 * sides[:, None, None]).any(axis=1)
    meets &= meets.T
    _, boards = connected_components(meets)
    order = np.argsort(-meets.sum(axis=1), kind="stable")
    return np.asarray(quads[order[np.bincount(boards)[boards[order]] >= MIN_SQUARES]])
