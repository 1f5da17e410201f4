"""Which of a frame's detections continues which track."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from afpose_core.arrays import Array

# In diameters. A distance is far less sure than a direction, so a gap along the ray counts less.
MAX_GAP, ALONG_THE_RAY = 0.7, 0.3
MAX_SHIFTS = 100


def associate(
    found: Array, expected: Array, *, diameter: float, camera_may_move: bool
) -> dict[int, int]:
    """Return a track's index for each centre (n, 3) that has one, all in the camera's frame.

    `expected` (m, k, 3) has several guesses for each track's centre. Where the camera's motion is
    not known, all may have shifted together, if that explains clearly more of them.
    """
    if not len(found) or not len(expected):
        return {}
    pairs = _matched(found, expected, diameter)
    complete = min(len(found), len(expected))
    if not camera_may_move or len(pairs) == complete:
        return pairs
    shifts = (found[:, None] - expected[:, 0]).reshape(-1, 3)
    shifts = shifts[np.argsort(np.linalg.norm(shifts, axis=1))[:MAX_SHIFTS]]
    options = [_matched(found, expected + shift, diameter) for shift in shifts]
    best = max(options, key=len)
    return best if len(best) > len(pairs) + 1 or not pairs else pairs


def _matched(found: Array, expected: Array, diameter: float) -> dict[int, int]:
    rays = (found / np.linalg.norm(found, axis=1, keepdims=True))[:, None, None]
    gaps = expected - found[:, None, None]
    gaps = gaps - (1 - ALONG_THE_RAY) * rays * (gaps * rays).sum(axis=-1, keepdims=True)
    # The first guess wins a tie.
    costs = (np.linalg.norm(gaps, axis=-1) / diameter + 0.05 * np.arange(gaps.shape[2])).min(axis=2)
    rows, columns = linear_sum_assignment(np.minimum(costs, MAX_GAP) ** 2)
    return {int(r): int(c) for r, c in zip(rows, columns, strict=True) if costs[r, c] < MAX_GAP}
