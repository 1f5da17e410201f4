"""Removing the markers from one frame, and checking the result."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

import cv2
import numpy as np

from afpose_core.arrays import Array, Image, Mask, image_size
from afpose_core.errors import FrameRefusedError
from afpose_core.geometry.board import grown
from afpose_core.markers.boards.printed import PrintedBoard
from afpose_core.markers.detection.blobs import Blobs
from afpose_core.markers.detection.chessboards import chess_squares
from afpose_core.markers.detection.finding import find_sheets
from afpose_core.markers.detection.fragments import hidden_markers
from afpose_core.markers.detection.inspection import RemainingMarkers, inspect
from afpose_core.markers.detection.layouts import sheets_by_layout
from afpose_core.markers.detection.quads import as_grey, patches, polygon_mask
from afpose_core.markers.detection.sheets import Sheet, merged
from afpose_core.markers.detection.squares import find_dark_squares, markers_among
from afpose_core.markers.detection.strays import stray_sheets
from afpose_core.markers.removal import measures
from afpose_core.markers.removal.masks import band, paintable
from afpose_core.markers.removal.registration import misalignment, register

MAX_MISALIGNMENT = 0.5
# How often the mask may grow to take in what the inspection found.
MAX_WIDENINGS = 4


class Inpainter(Protocol):
    """A backend that paints over markers.

    It paints `workers` frames at once, and has `attempts` tries at each. If it is `exact`, its
    result lines up with the frame already; otherwise that is registered first. `max_requests` is
    `None` unless each request costs money.
    """

    name: str
    workers: int
    attempts: int
    exact: bool
    max_requests: float | None

    def paint(self, image: Image, sheets: Sequence[Sheet], mask: Mask, rejected: int) -> Image:
        """Return the frame without markers, at any size, or raise `FrameRefusedError`.

        `rejected` counts its earlier results for this frame that failed. This one must differ.
        """

    def needs_request(self, image: Image) -> bool:
        """Tell whether painting a frame would send it anywhere."""

    def summary(self) -> dict[str, object]:
        """Return facts about the run so far, for the report."""


class MarkedFrame:
    """A frame, with what is known of its board, and any pixels that must not change.

    `by_layout` is what a search that traces no outlines finds. It checks the main search, so the
    frame is not clean until all of that is painted.
    """

    def __init__(
        self, image: Image, board: Sheet | PrintedBoard | None = None, protected: Mask | None = None
    ) -> None:
        self.image, self.board, self.protected = image, board, protected
        self.blobs = Blobs.from_grey(grey := as_grey(image))
        self.by_layout = sheets_by_layout(grey, self.blobs)

    def sheets(self) -> list[Sheet]:
        """Return the known board, and whatever other markers can be detected."""
        grey = as_grey(self.image)
        quads = find_dark_squares(grey)
        markers, solids = markers_among(grey, quads), chess_squares(grey, quads)
        known = self.board.snapped(markers) if isinstance(self.board, Sheet) else None
        touched = markers_among(grey, self.blobs.quads[self.blobs.framed])
        markers = np.concatenate([markers, touched])
        for sheet in self.by_layout:
            if len(sheet.solids):
                solids = np.concatenate([solids, sheet.in_image(sheet.solids)])
            else:
                markers = np.concatenate([markers, sheet.in_image(sheet.squares)])
        sheets = find_sheets(grey, markers, solids, known=known)
        sheets += hidden_markers(grey, sheets, quads)
        printed = isinstance(self.board, PrintedBoard) and self.board.sheet(self.image, quads)
        return merged(sheets, printed) if printed else sheets


@dataclass(frozen=True, eq=False)
class CleaningResult:
    """A frame that passed inspection and its `painted` pixels, or else why there is none.

    A frame with no markers took no attempts.
    """

    image: Image | None
    attempts: int = 0
    measures: dict[str, float] = field(default_factory=dict)
    failure: str = ""
    painted: Mask | None = None


def clean_frame(
    frame: MarkedFrame, inpainter: Inpainter, sheets: Sequence[Sheet] | None = None
) -> CleaningResult:
    """Paint over the `sheets`, by default the frame's own, until no marker can be found."""
    canvas = _Canvas(frame, frame.sheets() if sheets is None else sheets)
    if not canvas.mask.any():
        if not (remains := inspect(frame.image)):
            return CleaningResult(frame.image)
        if not canvas.widen(remains):
            return CleaningResult(None, failure=_failure(remains))
    failure, rejected = "", 0
    for attempt in range(1, inpainter.attempts + 1):
        try:
            result = canvas.painted(inpainter, rejected)
        except FrameRefusedError as error:
            failure = str(error)
            continue
        try:
            image, offset = canvas.checked(result, inpainter, rejected)
        except FrameRefusedError as error:
            failure, rejected = str(error), rejected + 1
        else:
            return CleaningResult(
                image, attempt, canvas.measures(image, offset), painted=canvas.mask
            )
    return CleaningResult(None, inpainter.attempts, failure=failure)


class _Canvas:
    """A frame and the pixels to replace, which grow when the inspection finds more."""

    def __init__(self, frame: MarkedFrame, sheets: Sequence[Sheet]) -> None:
        self._image, self._size, self._sheets = frame.image, image_size(frame.image), list(sheets)
        self._free = (
            np.ones(self._size[::-1], bool) if frame.protected is None else ~frame.protected
        )
        self.mask = paintable(frame.image, sheets) & self._free
        self._band = band(self._sheets, self._size)
        self._widenings = 0
        for sheet in frame.by_layout:
            seen = frame.blobs.quads[sheet.has(frame.blobs.quads)]
            outside = self._uncovered(sheet.in_image(sheet.inked), self._band)
            if len(outside) or len(self._uncovered(seen, self.mask)):
                self._add(sheet, band([sheet], self._size), paintable(frame.image, [sheet]))
        if self.mask.any():
            board = max(self._sheets, key=lambda sheet: len(sheet.inked))
            explained = board.in_image(board.inked)
            for sheet, pixels in stray_sheets(frame.image, frame.blobs, explained):
                self._add(sheet, pixels, pixels)

    def _add(self, sheet: Sheet, its_band: Mask, pixels: Mask) -> None:
        # Later sheets are painted over earlier ones, and the main search places its own best.
        self._sheets.insert(0, sheet)
        self._band |= its_band
        self.mask |= pixels & self._free

    def _uncovered(self, quads: Array, mask: Mask) -> Array:
        """Return the squares of which much could be painted, and is not in a mask."""
        free, left = (
            np.nansum(patches(pixels.view(np.uint8), quads, 12), axis=(1, 2))
            for pixels in (self._free, self._free & ~mask)
        )
        return np.asarray(quads[left > 0.3 * free])

    def painted(self, inpainter: Inpainter, rejected: int) -> Image:
        return inpainter.paint(self._image, self._sheets, self.mask, rejected)

    def checked(self, painted: Image, inpainter: Inpainter, rejected: int) -> tuple[Image, float]:
        """Return the frame with a picture inside the mask, and how far off that was, or refuse."""
        offset = 0.0
        if not inpainter.exact:
            painted = register(painted, self._image, self._band)
            if (offset := misalignment(painted, self._image, self._band)) > MAX_MISALIGNMENT:
                raise FrameRefusedError(f"the scene is still {offset:.1f} px off")
            if showing := measures.markers_showing(self._image, painted, self._sheets, self.mask):
                raise FrameRefusedError(f"markers remain: {showing}")
        while True:
            result = self._image.copy()
            cv2.copyTo(painted, self.mask.view(np.uint8), result)
            if not (remains := inspect(result, self._band & self._free, self.mask)):
                return result, offset
            if not self.widen(remains):
                raise FrameRefusedError(_failure(remains))
            if inpainter.exact:
                painted = self.painted(inpainter, rejected)

    def widen(self, remains: RemainingMarkers) -> bool:
        """Take in the remains that were not painted over, and tell whether there were any."""
        markers, solids = (self._uncovered(x, self.mask) for x in (remains.markers, remains.solids))
        if self._widenings == MAX_WIDENINGS or not len(markers) + len(solids):
            return False
        self._widenings += 1
        sheets = find_sheets(as_grey(self._image), markers, solids)
        forced = polygon_mask(grown(np.concatenate([markers, solids]), 0.1), self._size)
        self._sheets += sheets
        self._band |= band(sheets, self._size)
        self.mask |= (paintable(self._image, sheets) | forced & self._band) & self._free
        return bool(sheets and self.mask.any())

    def measures(self, result: Image, offset: float) -> dict[str, float]:
        inked = np.concatenate([sheet.in_image(sheet.inked) for sheet in self._sheets])
        differences = measures.pixel_differences(
            self._image, result, polygon_mask(inked, self._size)
        )
        return {
            **{f"difference_{name}": value for name, value in differences.items()},
            "misalignment_px": offset,
            "detail_correlation": measures.detail_correlation(self._image, result, self._band),
        }


def _failure(remains: RemainingMarkers) -> str:
    count = len(remains.markers)
    return f"markers remain: {count}" if count else "a chessboard remains"
