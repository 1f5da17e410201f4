"""The largest distance within a set of points, without comparing every pair."""

import numpy as np
from scipy.spatial.distance import cdist

from afpose_core.arrays import Array

MAX_POINTS, BLOCK = 20_000, 500


def diameter(points: Array) -> float:
    """Return the largest distance between two points.

    It is exact unless over `MAX_POINTS` points could be its ends, as on a finely meshed ball. Then
    the farthest pair of a subsample is found, and improved by a local search over all points.
    """
    points = points - (points.min(axis=0) + points.max(axis=0)) / 2
    known, radii = _climbed(points, points[0]), np.linalg.norm(points, axis=1)
    ends = np.unique(points[radii + radii.max() >= known * (1 - 1e-9)], axis=0)
    ends = ends[:: len(ends) // MAX_POINTS + 1]
    reaches = [
        cdist(ends[start : start + BLOCK], ends[start:], "sqeuclidean").max(axis=1)
        for start in range(0, len(ends), BLOCK)
    ]
    return max(known, _climbed(points, ends[np.concatenate(reaches).argmax()]))


def _climbed(points: Array, end: Array) -> float:
    """Go to the farthest point a few times over. No step is shorter than the one before."""
    for _ in range(4):
        distances = np.linalg.norm(points - end, axis=1)
        end = points[distances.argmax()]
    return float(distances.max())
