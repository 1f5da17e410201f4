"""Putting poses in an order that covers every place before it dwells on one."""

import numba
import numpy as np

from afpose_core.arrays import Array, Mask
from afpose_core.matching.batch import PoseBatch
from afpose_core.matching.pyramid import FramePyramid
from afpose_core.matching.residuals import rotated
from afpose_core.matching.templates import Templates

# Poses closer than this, in diameters and in radians, are the same.
SAME_PLACE, SAME_ANGLE = 0.07, np.radians(12)
# A pose claims the pixels whose depth is within this many diameters of its surface.
CLAIM = 0.04
CLAIM_POINTS, CLAIM_PIXELS = 32, 32.0
# A pose is left out once this share of the pixels that it claims is explained.
MAX_EXPLAINED = 0.4
SLABS = 256
# Scores are queued in bands that are BAND_WIDTH wide in their logarithm. A pose keeps its turn
# unless it has fallen by more than BAND_SLACK of them.
BANDS, BAND_WIDTH, BAND_SLACK = 4096, 0.005, 6
LOGARITHMS = np.log1p(np.arange(1024))


def ranked(
    frame: FramePyramid, templates: Templates, found: PoseBatch, *, count: int, discount: float
) -> PoseBatch:
    """Return up to `count` distinct candidates, which are taken best first.

    A score is divided by 1 + `discount` × log(1 + n), where n poses that were taken before it claim
    its pixels.
    """
    if not len(found):
        return found
    found = found.best(len(found))
    distance = np.quantile(found.poses[:count, 2, 3], 0.75)
    level = frame.levels[frame.level_for(distance, templates.diameter, CLAIM_PIXELS)]
    pixels, width, height = _claimed(frame, templates, found, level), int(level[4]), int(level[5])
    spacing = np.sqrt(templates.areas[found.views] / CLAIM_POINTS / 2) * templates.diameter
    radii = (spacing * level[0] / np.maximum(found.poses[:, 2, 3], templates.diameter) + 0.3).clip(
        0, 8
    )
    sameness = found.poses, templates.symmetries, SAME_PLACE * templates.diameter
    order = _greedy(
        pixels, radii.astype(int), width, height, found.scores, *sameness, count, discount
    )
    return found[order]


def unexplained(
    frame: FramePyramid, templates: Templates, found: PoseBatch, explained: Mask | None
) -> PoseBatch:
    """Leave out the candidates whose pixels lie mostly in a mask of the finest level."""
    if explained is None:
        return found
    pixels = _claimed(frame, templates, found, frame.levels[0])
    is_claimed = pixels >= 0
    taken = (explained.take(pixels) & is_claimed).sum(axis=1)
    return found[taken < MAX_EXPLAINED * is_claimed.sum(axis=1)]


def _claimed(frame: FramePyramid, templates: Templates, found: PoseBatch, level: Array) -> Array:
    """Return the pixels (n, CLAIM_POINTS) of a level where the depth agrees with a pose, or -1."""
    tolerances = CLAIM * templates.diameter + 2 * frame.noise_at(found.poses[:, 2, 3])
    pixels = np.full((len(found), CLAIM_POINTS), -1, np.int32)
    _claim(level, frame.filled, templates.surface, found.poses, found.views, tolerances, pixels)
    return pixels


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")  # type: ignore[untyped-decorator]
def _claim(
    level: Array,
    depth: Array,
    surface: Array,
    poses: Array,
    views: Array,
    tolerances: Array,
    pixels: Array,
) -> None:
    fx, fy, cx, cy = level[0], level[1], level[2], level[3]
    width, height, start = int(level[4]), int(level[5]), int(level[6])
    for index in range(len(poses)):
        pose = poses[index]
        for point in range(CLAIM_POINTS):
            x, y, z = rotated(pose, surface, views[index], point, 0)
            z = max(z + pose[2, 3], 1e-6)
            u, v = (x + pose[0, 3]) / z * fx + cx + 0.5, (y + pose[1, 3]) / z * fy + cy + 0.5
            if 0 <= u < width and 0 <= v < height:
                pixel = int(v) * width + int(u)
                is_close = abs(depth[np.uint64(start + pixel)] - z) < tolerances[index]
                pixels[index, point] = pixel if is_close else -1


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")  # type: ignore[untyped-decorator]
def _greedy(
    pixels: Array,
    radii: Array,
    width: int,
    height: int,
    scores: Array,
    poses: Array,
    symmetries: Array,
    same_place: float,
    count: int,
    discount: float,
) -> Array:
    """Return the order in which sorted poses are taken. Each claims squares around its pixels."""
    claims, claimant = np.full(width * height, 0, np.int32), np.full(width * height, -1, np.int32)
    # The poses taken so far, in a linked list for each slab of space across x.
    last, previous = np.full(SLABS, -1, np.int32), np.full(len(poses), -1, np.int32)
    order, taken = np.full(count, 0, np.int32), 0
    # The poses that wait, in a linked list for each narrow band of scores. Scores only fall, so one
    # need be brought up to date only when its turn comes.
    first, following, band = np.full(BANDS, -1, np.int32), np.full(len(poses), -1, np.int32), 0
    for index in range(len(poses) - 1, -1, -1):
        own = _band(scores[index])
        following[index], first[own] = first[own], index
    while band < BANDS and taken < count:
        index, penalty, claimed = first[band], 0.0, 1e-9
        if index < 0:
            band += 1
            continue
        first[band] = following[index]
        for point in range(CLAIM_POINTS):
            if pixels[index, point] >= 0:
                penalty += LOGARITHMS[min(claims[pixels[index, point]], len(LOGARITHMS) - 1)]
                claimed += 1
        own = _band(scores[index] / (1 + discount * penalty / claimed))
        if own > band + BAND_SLACK:
            following[index], first[own] = first[own], index
            continue
        slab, is_new = int(np.floor(poses[index, 0, 3] / same_place)), True
        for beside in range(slab - 1, slab + 2):
            other = last[beside % SLABS]
            while is_new and other >= 0:
                is_new, other = (
                    _differ(poses, index, other, symmetries, same_place),
                    previous[other],
                )
        if not is_new:
            continue
        previous[index], last[slab % SLABS] = last[slab % SLABS], index
        order[taken], taken, radius = index, taken + 1, radii[index]
        for point in range(CLAIM_POINTS):
            if pixels[index, point] < 0:
                continue
            v, u = pixels[index, point] // width, pixels[index, point] % width
            for row in range(max(v - radius, 0), min(v + radius + 1, height)):
                for column in range(max(u - radius, 0), min(u + radius + 1, width)):
                    pixel = np.uint64(row * width + column)
                    claims[pixel] += claimant[pixel] != index
                    claimant[pixel] = index
    return order[:taken]


@numba.njit(cache=True, nogil=True, fastmath=True)  # type: ignore[untyped-decorator]
def _band(score: float) -> int:
    return min(int(-np.log(score + 1e-30) / BAND_WIDTH), BANDS - 1)


@numba.njit(cache=True, nogil=True, fastmath=True)  # type: ignore[untyped-decorator]
def _differ(poses: Array, one: int, other: int, symmetries: Array, same_place: float) -> bool:
    """Tell whether two poses differ under each of the object's symmetries."""
    square = 0.0
    for i in range(3):
        square += (poses[one, i, 3] - poses[other, i, 3]) ** 2
    if square > same_place**2:
        return True
    for symmetry in range(len(symmetries)):
        trace = 0.0
        for i in range(3):
            for j in range(3):
                for k in range(3):
                    trace += poses[other, i, k] * symmetries[symmetry, k, j] * poses[one, i, j]
        if trace > 1 + 2 * np.cos(SAME_ANGLE):
            return False
    return True
