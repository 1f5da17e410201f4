"""Putting poses in an order that covers every place before it dwells on one."""

import heapq

import numba
import numpy as np

from afpose_core.arrays import Array
from afpose_core.matching.aligning import turned
from afpose_core.matching.pyramid import FramePyramid
from afpose_core.matching.templates import Templates

# Poses closer than this, in diameters and in radians, are the same.
SAME_PLACE, SAME_TURN = 0.07, np.radians(12)
# A pose claims the pixels whose depth is within this many diameters of its surface.
CLAIM = 0.04
CLAIM_POINTS, CLAIM_PIXELS = 32, 32.0


def ranked(
    frame: FramePyramid,
    templates: Templates,
    poses: Array,
    views: Array,
    scores: Array,
    *,
    count: int,
    discount: float,
) -> Array:
    """Return the indices of up to `count` distinct poses (n, 3, 4).

    They are taken best first. A pose's score is divided by 1 + `discount` × log(1 + n), where n
    poses that were taken before it claim its pixels.
    """
    if not len(poses):
        return np.empty(0, int)
    best = poses[np.argsort(-scores)[:count], 2, 3]
    level = frame.levels[frame.level_for(np.quantile(best, 0.75), templates.diameter, CLAIM_PIXELS)]
    own = templates.surface, templates.radii, templates.symmetries, templates.diameter
    order: Array = _greedy(level, frame.filled, *own, poses, views, scores, count, discount)
    return order


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")  # type: ignore[untyped-decorator]
def _greedy(
    level: Array,
    depth: Array,
    surface: Array,
    radii: Array,
    symmetries: Array,
    diameter: float,
    poses: Array,
    views: Array,
    scores: Array,
    count: int,
    discount: float,
) -> Array:
    fx, fy, cx, cy = level[0], level[1], level[2], level[3]
    width, height, start = int(level[4]), int(level[5]), int(level[6])
    pixels, sizes = np.empty((len(poses), CLAIM_POINTS), np.int32), np.zeros(len(poses), np.int64)
    for index in range(len(poses)):
        pose = poses[index]
        for point in range(CLAIM_POINTS):
            x, y, z = turned(pose, surface, views[index], point, 0)
            z = max(z + pose[2, 3], 1e-6)
            u, v = (x + pose[0, 3]) / z * fx + cx + 0.5, (y + pose[1, 3]) / z * fy + cy + 0.5
            if 0 <= u < width and 0 <= v < height:
                pixel = int(v) * width + int(u)
                if abs(depth[start + pixel] - z) < CLAIM * diameter:
                    pixels[index, sizes[index]] = pixel
                    sizes[index] += 1
    claims, claimant = np.zeros(width * height, np.int32), np.full(width * height, -1, np.int32)
    penalties = discount * np.log(np.arange(1.0, count + 2))
    order, taken = np.empty(count, np.int64), 0
    # Scores only fall, so one need be brought up to date only when it reaches the top of the heap.
    heap = [(-scores[index], index) for index in range(len(poses))]
    heapq.heapify(heap)
    while heap and taken < count:
        index, penalty = heapq.heappop(heap)[1], 0.0
        for point in range(sizes[index]):
            penalty += penalties[claims[pixels[index, point]]] / sizes[index]
        score = scores[index] / (1 + penalty)
        if heap and score < -0.98 * heap[0][0]:
            heapq.heappush(heap, (-score, index))
            continue
        if _is_among(poses, index, order[:taken], symmetries, diameter):
            continue
        order[taken], taken = index, taken + 1
        reach = min(int(radii[views[index]] * fx / max(poses[index, 2, 3], diameter) + 0.3), 8)
        for point in range(sizes[index]):
            v, u = divmod(pixels[index, point], width)
            for row in range(max(v - reach, 0), min(v + reach + 1, height)):
                for pixel in range(
                    row * width + max(u - reach, 0), row * width + min(u + reach + 1, width)
                ):
                    claims[pixel] += claimant[pixel] != index
                    claimant[pixel] = index
    return order[:taken]


@numba.njit(cache=True, nogil=True, fastmath=True)  # type: ignore[untyped-decorator]
def _is_among(poses: Array, index: int, others: Array, symmetries: Array, diameter: float) -> bool:
    """Tell whether a pose is the same as one of some others, up to the object's symmetries."""
    for other in others:
        square = 0.0
        for i in range(3):
            square += (poses[index, i, 3] - poses[other, i, 3]) ** 2
        if square > (SAME_PLACE * diameter) ** 2:
            continue
        for symmetry in range(len(symmetries)):
            trace = 0.0
            for i in range(3):
                for j in range(3):
                    for k in range(3):
                        trace += (
                            poses[other, i, k] * symmetries[symmetry, k, j] * poses[index, i, j]
                        )
            if trace > 1 + 2 * np.cos(SAME_TURN):
                return True
    return False
