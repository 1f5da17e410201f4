"""Tracking a board into the frames of a video in which it was not detected."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise

import cv2
import numpy as np

from afpose_core.arrays import Array, image_size
from afpose_core.geometry.board import grown, mean_side
from afpose_core.markers.detection.patterns import correlations
from afpose_core.markers.detection.quads import patches, polygon_mask, snapped
from afpose_core.markers.detection.sheets import Sheet, fit_plane, merged

# A board is tracked forwards without limit, and backwards for at least this many frames.
LOOK_AHEAD = 8
MIN_POINTS = 8
MIN_CORRELATION = 0.6
FIT_ROUNDS = 3


@dataclass(eq=False)
class StreamFrame[T]:
    """A frame of a `stream`. Without `grey`, no board is tracked into it or out of it."""

    item: T
    stream: str
    grey: Array | None = None
    sheets: list[Sheet] = field(default_factory=list)


def with_neighbours[T](frames: Iterable[StreamFrame[T]]) -> Iterator[StreamFrame[T]]:
    """Yield the frames in order, each with what the frames before and after it showed."""
    window: list[StreamFrame[T]] = []
    for frame in frames:
        if window:
            _carry(window[-1], frame)
        window.append(frame)
        if len(window) == 2 * LOOK_AHEAD:
            _carry_back(window)
            yield from window[:LOOK_AHEAD]
            del window[:LOOK_AHEAD]
    _carry_back(window)
    yield from window


def _carry_back[T](window: list[StreamFrame[T]]) -> None:
    for later, earlier in pairwise(reversed(window)):
        _carry(later, earlier)


def _carry[T](source: StreamFrame[T], target: StreamFrame[T]) -> None:
    if source.grey is None or target.grey is None or source.stream != target.stream:
        return
    known, lacking = (sum(len(one.inked) for one in x.sheets) for x in (source, target))
    if known > lacking and source.grey.shape == target.grey.shape:
        for sheet in source.sheets:
            if moved := _followed(sheet, source.grey, target.grey):
                target.sheets = merged(target.sheets, moved)


def _followed(sheet: Sheet, before: Array, after: Array) -> Sheet | None:
    """Return a sheet where it has moved to, without the markers that no longer look the same."""
    region = polygon_mask(sheet.in_image(sheet.with_margins()), image_size(before))
    left, top, width, height = cv2.boundingRect(region.view(np.uint8))
    window = np.s_[top : top + height, left : left + width]
    if min(width, height) < 8:
        return None
    # Softening both makes a sharp frame and a blurred one alike.
    soft = [cv2.blur(grey, (7, 7)) for grey in (before, after)]
    points = cv2.goodFeaturesToTrack(soft[0][window], 60, 0.05, 4, mask=region[window].view("u1"))
    if points is None or len(points) < MIN_POINTS:
        return None
    points = np.add(points, (left, top), dtype=np.float32)
    tracked = cv2.calcOpticalFlowPyrLK(soft[0], soft[1], points, points.copy(), winSize=(31, 31))[0]
    if (motion := fit_plane(points, tracked, tolerance=3)) is None:
        return None
    moved = replace(sheet, image_from_plane=motion @ sheet.image_from_plane)
    chequered = len(sheet.solids) and mean_side(sheet.solids) > mean_side(sheet.squares)
    squares = sheet.solids if chequered else sheet.squares

    def appearance(grey: Array, placed: Sheet) -> Array:
        return np.asarray(np.nan_to_num(patches(grey, placed.in_image(grown(squares, 0.2)), 16)))

    old, is_unchanged = appearance(soft[0], sheet), np.zeros(len(squares), bool)
    # Under blur, optical flow can misplace a corner of the board. Each round's fit corrects that.
    for _ in range(FIT_ROUNDS):
        is_unchanged |= correlations(old, appearance(soft[1], moved)) > MIN_CORRELATION
        if is_unchanged.sum() < max(1, 0.25 * len(is_unchanged)):
            return None
        # Snapping to its own edges keeps it from drifting, however long it goes undetected.
        seen = moved.in_image(squares[is_unchanged])
        edges = snapped(after, seen, 0.1)
        plane = fit_plane(squares[is_unchanged], edges, tolerance=0.1 * mean_side(seen))
        if plane is not None and is_unchanged.sum() > 2:
            moved = replace(moved, image_from_plane=plane)
        if is_unchanged.all():
            break
    return moved if len(sheet.solids) else replace(moved, squares=squares[is_unchanged])
