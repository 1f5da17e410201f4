"""Matching a projection's edges with those of the image or of the depth."""

import numba
import numpy as np

from afpose_core.arrays import Array
from afpose_core.comparison.frame import Level
from afpose_core.comparison.projection import Edges, pixel_of
from afpose_core.geometry import Pose
from afpose_core.solving.contours import Contours, shared_error

# Edges are sought this many pixels to either side, in steps that cannot jump a thin one.
TAPS = np.arange(-8, 9) * 0.8
# How much two directions agree, by their difference in 256ths of a turn: not at all at 35 degrees.
_LIMIT = np.cos(np.radians(35))
ONE_WAY = ((np.cos(np.arange(256) * np.pi / 128) - _LIMIT) / (1 - _LIMIT)).clip(0)
EITHER_WAY = np.maximum(ONE_WAY, np.roll(ONE_WAY, 128))
# What an edge counts for, by its strength. The faintest that stands out of the noise counts most
# of the way, since a part may have its neighbour's colour.
WORTH = (np.arange(256) / 150).clip(0, 1) ** 0.5
# The odds that a clear edge of the right direction is the object's.
EDGE_ODDS = 4.0
# In diameters: the least unit of length in which edges are matched.
FINEST_UNIT = 0.009


def across(edges: Edges, level: Level, *, in_depth: bool) -> tuple[Array, Array]:
    """Return places (n, m) in pixels on a line across each edge, and the frame's edges there.

    Those are from 0 to 1. Depth's must fall away outwards, and the image's may go either way.
    """
    found, table = (level.depth_edges, ONE_WAY) if in_depth else (level.image_edges, EITHER_WAY)
    lines: tuple[Array, Array] = _across(
        edges.points, edges.outward, level.intrinsics, found, table
    )
    return lines


def median_offset(places: Array, strengths: Array) -> float:
    """Return how many pixels outwards of their middles the lines' edges typically are."""
    best = (strengths / (1 + np.square(places / 4))).argmax(axis=1)[:, None]
    found = np.sort(
        np.take_along_axis(places, best, 1)[np.take_along_axis(strengths, best, 1) > 0.5]
    )
    # Edges lie on whole pixels, so the middle half is averaged.
    middle = found[len(found) // 4 : len(found) - len(found) // 4]
    return float(middle.sum() / (len(middle) + 5))


def support(places: Array, strengths: Array, pixels: float) -> Array:
    """Tell from 0 to 1 whether each line has an edge within about `pixels` of its middle."""
    return np.asarray((strengths / (1 + np.square(np.square(places / pixels)))).max(axis=1))


def contours(
    edges: Edges, level: Level, pose: Pose, diameter: float, *, in_depth: bool
) -> Contours:
    """Return the solver's evidence from the edges of a body at `pose`."""
    places, strengths = across(edges, level, in_depth=in_depth)
    points, unit = edges.points, float(pose.translation[2]) / level.camera.fx
    outward = np.column_stack(
        [edges.outward, -(edges.outward * points[:, :2]).sum(1) / points[:, 2]]
    )
    # A large object's edges are off by more pixels, since its mesh and its depth are.
    scale = max(1.0, FINEST_UNIT * diameter / unit)
    unit, places = unit * scale, places / scale
    shared = shared_error(pose.translation, unit, diameter)
    own = pose.inverse().apply(points)
    return Contours(own, points, outward, places, EDGE_ODDS * strengths**2, unit, shared)


def best_offset(edges: Edges, level: Level, reach: int) -> Array:
    """Return the move of up to `reach` pixels that puts most edges on the image's own."""
    offset: Array = _best_offset(
        edges.points, edges.outward, level.intrinsics, level.image_edges, reach
    )
    return offset


@numba.njit(cache=True, nogil=True, error_model="numpy")  # type: ignore[untyped-decorator]
def _across(
    points: Array, outward: Array, intrinsics: Array, found: Array, table: Array
) -> tuple[Array, Array]:
    places, strengths = np.zeros((2, len(points), len(TAPS)))
    height, width = found.shape[:2]
    for index in range(len(points)):
        u, v = pixel_of(intrinsics, points[index, 0], points[index, 1], points[index, 2])
        du, dv = outward[index, 0], outward[index, 1]
        direction, last = int(np.arctan2(dv, du) * (128 / np.pi) + 256.5), -1
        for tap in range(len(TAPS)):
            column, row = int(u + TAPS[tap] * du + 0.5), int(v + TAPS[tap] * dv + 0.5)
            if 0 < column < width and 0 < row < height and row * width + column != last:
                last = row * width + column
                places[index, tap] = (column - u) * du + (row - v) * dv
                agreement = table[(found[row, column, 0] - direction) & 255]
                strengths[index, tap] = agreement * WORTH[found[row, column, 1]]
    return places, strengths


@numba.njit(cache=True, nogil=True, error_model="numpy")  # type: ignore[untyped-decorator]
def _best_offset(
    points: Array, outward: Array, intrinsics: Array, found: Array, reach: int
) -> Array:
    (height, width), side = found.shape[:2], 2 * reach + 3
    votes = np.zeros((side, side))
    for index in range(len(points)):
        u, v = pixel_of(intrinsics, points[index, 0], points[index, 1], points[index, 2])
        direction = int(np.arctan2(outward[index, 1], outward[index, 0]) * (128 / np.pi) + 256.5)
        left, top = int(u + 0.5) - reach - 1, int(v + 0.5) - reach - 1
        for row in range(max(top, 0), min(top + side, height)):
            for column in range(max(left, 0), min(left + side, width)):
                if found[row, column, 1]:
                    agreement = EITHER_WAY[(found[row, column, 0] - direction) & 255]
                    votes[row - top, column - left] += agreement * WORTH[found[row, column, 1]]
    best, offset = 0.0, np.zeros(2)
    for row in range(1, side - 1):
        for column in range(1, side - 1):
            right, down = column - reach - 1, row - reach - 1
            total = (
                votes[row, column] + 0.25 * votes[row - 1 : row + 2, column - 1 : column + 2].sum()
            )
            # A long move must find clearly more than a short one.
            total /= 1 + 0.5 * (right * right + down * down) / reach**2
            if total > best:
                best, offset[0], offset[1] = total, right, down
    return offset
