"""Searching a finished frame for markers, at other scales and exposures than the finder's."""

from dataclasses import dataclass

import numpy as np

from afpose_core.arrays import Array, Image, Mask
from afpose_core.markers.detection.chessboards import chess_squares
from afpose_core.markers.detection.codes import read_codes
from afpose_core.markers.detection.outlines import OutlineSearch, dark_squares, outlined
from afpose_core.markers.detection.patterns import PATCH
from afpose_core.markers.detection.quads import as_grey, outermost, patches, sampled, side_lengths
from afpose_core.markers.detection.squares import MAX_CERTAIN_CHANCE, MIN_SIDE, markers_among

# The first has OpenCV's default settings.
SEARCHES = (
    OutlineSearch(),
    OutlineSearch(2, 0.6, (13, 13, 1)),
    OutlineSearch(1, 1.5, (33, 33, 1), thinned=True),
    OutlineSearch(0.4, 1.0, (5, 15, 10)),
)


@dataclass(frozen=True, eq=False)
class RemainingMarkers:
    """The corners (n, 4, 2) of markers, and of a chessboard's black squares."""

    markers: Array
    solids: Array

    def __len__(self) -> int:
        return len(self.markers) + len(self.solids)


def inspect(
    image: Image, band: Mask | None = None, painted: Mask | None = None
) -> RemainingMarkers:
    """Run OpenCV's decoders in every dictionary, and look for other markers and for a chessboard.

    Ordinary things read as the short codes now and then. In the `painted` pixels any reading
    counts. In the rest of a board's `band` it must be of a dark square, and elsewhere of one that
    looks printed.
    """
    grey = as_grey(image)
    outlines = np.concatenate([search.outlines(grey) for search in SEARCHES])
    squares = dark_squares(grey, outlines)
    # Whatever lies in the paint is read just as it was outlined, as OpenCV would.
    raw = outlines[:0] if painted is None else outlines[_on(painted, outlines)]
    quads = np.concatenate([squares, raw, outlines[outlined(grey, outlines, 0.6)]])
    large = side_lengths(quads).min(axis=1) >= MIN_SIDE
    quads, dark = quads[large], np.flatnonzero(large) < len(squares)
    codes = read_codes(patches(grey, quads, PATCH))
    chances = np.array([one.chance if one else np.inf for one in codes])
    reliable = np.array([one is not None and not one.is_unreliable for one in codes], bool)
    decoded = chances < MAX_CERTAIN_CHANCE
    for mask, counted in ((band, reliable & dark), (painted, np.isfinite(chances))):
        if mask is not None:
            decoded |= counted & _on(mask, quads)
    markers = np.concatenate([markers_among(grey, squares), quads[decoded]])
    return RemainingMarkers(markers[outermost(markers)], chess_squares(grey, squares))


def _on(mask: Mask, quads: Array) -> Mask:
    return sampled(mask.view(np.uint8), quads.mean(axis=1)) > 0
