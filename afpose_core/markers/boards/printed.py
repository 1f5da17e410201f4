"""A printed board as its maker describes it, and where its markers are in an image."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from afpose_core.arrays import Array, Image
from afpose_core.geometry.board import UNIT_SQUARE, grown, mean_side, transformed
from afpose_core.markers.detection.codes import CORRECTION_RATE, dictionary
from afpose_core.markers.detection.patterns import PATCH, cells, toned
from afpose_core.markers.detection.quads import as_grey, outermost, patches
from afpose_core.markers.detection.sheets import Sheet, fit_plane, margin_for
from afpose_core.markers.detection.squares import find_dark_squares

Kind = Literal["charuco", "grid", "aprilgrid"]
# How far a marker may be from where the others put it, in sides. A wide lens bends a board.
TOLERANCE = 0.4
MIN_AGREEING_SHARE = 0.7


@dataclass(frozen=True)
class PrintedBoard:
    """Lengths are in metres. The origin is the top left of the print, with x right and y down.

    `pitch` is the side of a ChArUco board's squares, or else the step from one marker to the next.
    `legacy` is the ChArUco layout of OpenCV before 4.6, which differs for an even number of rows.
    """

    kind: Kind
    dictionary: str
    columns: int
    rows: int
    marker_side: float
    pitch: float
    first_id: int = 0
    legacy: bool = False

    @cached_property
    def markers(self) -> Array:
        """The corners (n, 4, 2) of the markers in the order of their ids, from the top left."""
        places = self._places(self.columns, self.rows)
        if self.kind == "charuco":
            inset = (self.marker_side / self.pitch - 1) / 2
            return np.asarray((places[~self._black] + grown(UNIT_SQUARE, inset)) * self.pitch)
        if self.kind == "aprilgrid":
            # Kalibr counts from the bottom row.
            places = places * (1, -1) + (1, self.rows) - self.marker_side / self.pitch
        return np.asarray(places * self.pitch + UNIT_SQUARE * self.marker_side)

    @cached_property
    def solids(self) -> Array:
        """The corners (n, 4, 2) of the plain black squares."""
        if self.kind == "charuco":
            places = self._places(self.columns, self.rows)[self._black]
            return np.asarray((places + UNIT_SQUARE) * self.pitch)
        if self.kind == "aprilgrid":
            places = self._places(self.columns + 1, self.rows + 1)
            return np.asarray(places * self.pitch + UNIT_SQUARE * (self.pitch - self.marker_side))
        return np.zeros((0, 4, 2))

    def match(self, image: Image, quads: Array | None = None) -> tuple[Array, Array]:
        """Return the corners (n, 4, 2) of the markers that are seen, on the board and in pixels.

        There are none unless they lie as described. `quads` saves searching for dark squares.
        """
        grey = as_grey(image)
        points, pixels = self._read(grey, find_dark_squares(grey) if quads is None else quads)
        best = np.zeros(len(points), bool), pixels
        # Generators disagree about which way up an AprilTag is.
        for rotation in range(4 if self.kind == "aprilgrid" else 1) if len(points) > 1 else ():
            rotated, tolerance = np.roll(pixels, rotation, axis=1), TOLERANCE * mean_side(pixels)
            if (plane := fit_plane(points, rotated, tolerance=tolerance)) is not None:
                errors = np.linalg.norm(transformed(plane, points) - rotated, axis=2)
                agreeing = (errors < tolerance).all(axis=1)
                best = max(best, (agreeing, rotated), key=lambda one: one[0].sum())
        agreeing, pixels = best
        agreeing &= agreeing.sum() >= max(2, MIN_AGREEING_SHARE * len(points))
        return points[agreeing], pixels[agreeing]

    def sheet(self, image: Image, quads: Array | None = None) -> Sheet | None:
        """Place the whole board, if at least two of its markers are seen."""
        points, pixels = self.match(image, quads)
        if not len(points) or (plane := fit_plane(points, pixels)) is None:
            return None
        gap = (self.pitch / self.marker_side - 1) / (2 if self.kind == "charuco" else 1)
        margin = margin_for(gap, solids=self.kind != "grid")
        return Sheet(plane, self.markers, solids=self.solids, margin=margin)

    def _read(self, grey: Array, quads: Array) -> tuple[Array, Array]:
        codes, frame = dictionary(self.dictionary), 2 if self.kind == "aprilgrid" else 1
        white = cells(toned(patches(grey, quads, PATCH)), codes.markerSize + 2 * frame)
        numbers, corners = [], []
        for quad, bits in zip(quads, white[:, frame:-frame, frame:-frame], strict=True):
            known, number, rotation = codes.identify(bits.astype(np.uint8), CORRECTION_RATE)
            if known and 0 <= number - self.first_id < len(self.markers):
                numbers.append(number - self.first_id)
                corners.append(np.roll(quad, rotation, axis=0))
        pixels = np.reshape(corners, (-1, 4, 2))
        distinct = outermost(pixels)
        return self.markers[np.array(numbers, int)[distinct]], pixels[distinct]

    @property
    def _black(self) -> Array:
        swapped = self.legacy and self.rows % 2 == 0
        return np.asarray(self._places(self.columns, self.rows).sum(axis=(1, 2)) % 2 == swapped)

    @staticmethod
    def _places(columns: int, rows: int) -> Array:
        return np.indices((rows, columns))[::-1].reshape(2, -1).T[:, None]
