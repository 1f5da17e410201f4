"""Searching a finished frame for markers, at other scales and exposures than the finder's."""

from dataclasses import dataclass

import numpy as np

from afpose_core.arrays import Array, Image, Mask
from afpose_core.markers.chessboards import chess_squares
from afpose_core.markers.codes import read_codes
from afpose_core.markers.outlines import Look, dark_squares
from afpose_core.markers.patterns import PATCH
from afpose_core.markers.quads import as_grey, outermost, patches, sampled, side_lengths
from afpose_core.markers.squares import CERTAIN, MIN_SIDE, markers_among

# The first is how OpenCV looks unless it is told otherwise.
LOOKS = (
    Look(),
    Look(2, 0.6, (13, 13, 1)),
    Look(1, 1.5, (33, 33, 1), thinned=True),
    Look(0.4, 1.0, (5, 15, 10)),
)


@dataclass(frozen=True, eq=False)
class Remains:
    """The corners (n, 4, 2) of markers, and of a chessboard's black squares."""

    markers: Array
    solids: Array

    def __len__(self) -> int:
        return len(self.markers) + len(self.solids)


def inspect(image: Image, band: Mask | None = None) -> Remains:
    """Run OpenCV's decoders in every dictionary, and look for other markers and for a chessboard.

    Ordinary things read as the short codes now and then. So outside the `band`, where a board was,
    a short code counts only if it also looks printed.
    """
    grey = as_grey(image)
    outlines = np.concatenate([look.outlines(grey) for look in LOOKS])
    squares = dark_squares(grey, outlines)
    quads = np.concatenate([squares, outlines])
    quads = quads[side_lengths(quads).min(axis=1) >= MIN_SIDE]
    readings = read_codes(patches(grey, quads, PATCH))
    chances = np.array([one.chance if one else np.inf for one in readings])
    decoded = chances < CERTAIN
    if band is not None:
        on_board = sampled(band.view(np.uint8), quads.mean(axis=1)) > 0
        decoded |= on_board & np.isfinite(chances)
    markers = np.concatenate([markers_among(grey, squares), quads[decoded]])
    return Remains(markers[outermost(markers)], chess_squares(grey, squares))
