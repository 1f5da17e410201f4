"""Removing the markers from one frame, and checking the result."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

import cv2
import numpy as np

from afpose_core.arrays import Image, Mask, image_size
from afpose_core.errors import FrameRefusedError
from afpose_core.markers import validation
from afpose_core.markers.masks import band, paintable, polygon_mask
from afpose_core.markers.registration import misalignment, register
from afpose_core.markers.sheets import Sheet, find_sheets
from afpose_core.markers.squares import find_squares

MAX_MISALIGNMENT = 0.5


class Inpainter(Protocol):
    """`workers` frames may be painted at once. One that is not `exact` redraws the whole frame."""

    name: str
    workers: int
    attempts: int
    exact: bool

    def paint(self, image: Image, sheets: Sequence[Sheet], mask: Mask, attempt: int) -> Image:
        """Return the frame without markers, at any size, or raise `FrameRefusedError`."""

    def needs_request(self, image: Image) -> bool:
        """Tell whether painting a frame would send it anywhere."""

    def summary(self) -> dict[str, object]:
        """Return facts about the run so far, for the report."""


@dataclass(frozen=True, eq=False)
class MarkedFrame:
    """A frame, with its board where that is known, and any pixels that must not change."""

    image: Image
    board: Sheet | None = None
    protected: Mask | None = None

    def sheets(self) -> list[Sheet]:
        """Return the known board, and whatever other markers can be detected."""
        squares = find_squares(self.image)
        if self.board is None:
            return find_sheets(self.image, squares)
        board, others = self.board.snapped(squares)
        return [board, *find_sheets(self.image, others)]


@dataclass(frozen=True, eq=False)
class Outcome:
    """The clean frame, or else why there is none. A frame with no markers took no attempts."""

    image: Image | None
    attempts: int = 0
    measures: dict[str, float] = field(default_factory=dict)
    failure: str = ""


def clean_frame(frame: MarkedFrame, inpainter: Inpainter) -> Outcome:
    sheets = frame.sheets()
    mask = paintable(frame.image, sheets, frame.protected)
    outcome = Outcome(frame.image)
    for attempt in range(inpainter.attempts if mask.any() else 0):
        try:
            outcome = _attempt(frame.image, sheets, mask, inpainter, attempt)
        except FrameRefusedError as error:
            outcome = Outcome(None, attempt + 1, failure=str(error))
        if outcome.image is not None:
            break
    return outcome


def _attempt(
    image: Image, sheets: Sequence[Sheet], mask: Mask, inpainter: Inpainter, attempt: int
) -> Outcome:
    size = image_size(image)
    bands = np.logical_or.reduce([band(sheet, size) for sheet in sheets])
    painted, offset = inpainter.paint(image, sheets, mask, attempt), 0.0
    if not inpainter.exact:
        painted = register(painted, image, bands)
        offset = misalignment(painted, image, bands)
    result = image.copy()
    cv2.copyTo(painted, mask.view(np.uint8), result)
    markers = polygon_mask(np.concatenate([s.in_image(s.squares) for s in sheets]), size)
    details = validation.fine_detail(image), validation.fine_detail(result)
    remaining = validation.remaining_markers(image, result, sheets, mask)
    differences = validation.pixel_differences(image, result, markers)
    measures = {
        **{f"difference_{name}": value for name, value in differences.items()},
        "misalignment_px": offset,
        "detail_correlation": validation.correlation(*(detail[bands] for detail in details)),
        "markers_remaining": remaining,
    }
    outcome = Outcome(result, attempt + 1, measures)
    if offset > MAX_MISALIGNMENT:
        return replace(outcome, image=None, failure=f"the scene is still {offset:.1f} px off")
    if remaining:
        return replace(outcome, image=None, failure=f"markers remain: {remaining}")
    return outcome
