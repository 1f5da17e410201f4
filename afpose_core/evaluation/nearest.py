"""Exact nearest neighbours between two placings of one set of points.

Whole blocks of points are compared at once, which is several times as fast as a k-d tree's walk.
"""

import numba
import numpy as np

from afpose_core.arrays import Array

BLOCK, UNROLLED = 32, 4


def in_compact_blocks(points: Array) -> Array:
    """Reorder points so that each `BLOCK` in a row lie close together."""
    if len(points) <= BLOCK:
        return points
    half = BLOCK * -(-len(points) // (2 * BLOCK))
    order = np.argpartition(points[:, np.ptp(points, axis=0).argmax()], half)
    return np.vstack([in_compact_blocks(points[part]) for part in (order[:half], order[half:])])


def nearest_distances(queries: Array, points: Array) -> Array:
    """Return each query's distance to the nearest point. Both are best `in_compact_blocks`."""
    return np.asarray(np.sqrt(_squares(_blocks(queries), _blocks(points)).ravel()[: len(queries)]))


def _blocks(points: Array) -> Array:
    """Return (blocks, 3, BLOCK), with the last point repeated to fill the last block."""
    padded = np.vstack([points, np.tile(points[-1], (-len(points) % BLOCK, 1))])
    return np.ascontiguousarray(padded.reshape(-1, BLOCK, 3).transpose(0, 2, 1), float)


@numba.njit(cache=True, nogil=True, fastmath=True)  # type: ignore[untyped-decorator]
def _squares(queries: Array, points: Array) -> Array:
    own, other = _boxes(queries), _boxes(points)
    squares, gaps = np.full((len(queries), BLOCK), 1e300), np.empty(len(points))
    for block in range(len(queries)):
        gaps[:] = 0.0
        for axis in range(3):
            middle, reach = own[0, axis, block], own[1, axis, block]
            for near in range(len(points)):
                gap = abs(other[0, axis, near] - middle) - other[1, axis, near] - reach
                gaps[near] += max(gap, 0.0) ** 2
        # The nearest block comes first, since it rules out most of the others.
        worst = _compare(queries, block, points, gaps.argmin(), squares)
        for near in range(len(points)):
            if gaps[near] < worst and _may_be_nearer(queries, block, other, near, squares):
                worst = _compare(queries, block, points, near, squares)
    return squares


@numba.njit(cache=True, nogil=True, fastmath=True)  # type: ignore[untyped-decorator]
def _boxes(blocks: Array) -> Array:
    """Return the middle and half the size of each block's bounds, as (2, 3, blocks)."""
    boxes = np.empty((2, 3, len(blocks)))
    for block in range(len(blocks)):
        for axis in range(3):
            low = high = blocks[block, axis, 0]
            for value in blocks[block, axis]:
                low, high = min(low, value), max(high, value)
            boxes[0, axis, block], boxes[1, axis, block] = (high + low) / 2, (high - low) / 2
    return boxes


@numba.njit(cache=True, nogil=True, fastmath=True)  # type: ignore[untyped-decorator]
def _may_be_nearer(queries: Array, block: int, boxes: Array, near: int, squares: Array) -> bool:
    x, y, z = boxes[0, 0, near], boxes[0, 1, near], boxes[0, 2, near]
    a, b, c = boxes[1, 0, near], boxes[1, 1, near], boxes[1, 2, near]
    count = 0
    for one in range(BLOCK):
        square = max(abs(queries[block, 0, one] - x) - a, 0.0) ** 2
        square += max(abs(queries[block, 1, one] - y) - b, 0.0) ** 2
        square += max(abs(queries[block, 2, one] - z) - c, 0.0) ** 2
        count += square < squares[block, one]
    return count > 0


@numba.njit(cache=True, nogil=True, fastmath=True)  # type: ignore[untyped-decorator]
def _compare(queries: Array, block: int, points: Array, near: int, squares: Array) -> float:
    """Lower each query's squared distance to that of a block's nearest, and return the largest."""
    xs, ys, zs, leasts = queries[block, 0], queries[block, 1], queries[block, 2], squares[block]
    for first in range(0, BLOCK, UNROLLED):
        # SIMD runs along the queries, which is twice as quick as along the points.
        for one in range(len(leasts)):
            least = leasts[one]
            for step in range(UNROLLED):
                point = np.uint64(first + step)
                square = (points[near, 0, point] - xs[one]) ** 2
                square += (points[near, 1, point] - ys[one]) ** 2
                least = min(least, square + (points[near, 2, point] - zs[one]) ** 2)
            leasts[one] = least
    worst = 0.0
    for least in leasts:
        worst = max(worst, least)
    return worst
