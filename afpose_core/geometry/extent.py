"""The largest distance within a set of points, exactly, without comparing every pair."""

import numpy as np
from scipy.spatial.distance import pdist

from afpose_core.arrays import Array

FEW_POINTS = 2500


def diameter(points: Array) -> float:
    sample = points[:: len(points) // FEW_POINTS + 1]
    known, end = float(pdist(sample).max(initial=0)), points[0]
    for _ in range(3):
        distances = np.linalg.norm(points - end, axis=1)
        known, end = max(known, float(distances.max())), points[distances.argmax()]
    points = points - (points.min(axis=0) + points.max(axis=0)) / 2
    radii = np.linalg.norm(points, axis=1)
    points = np.unique(points[radii + radii.max() > known], axis=0)
    if len(points) <= FEW_POINTS:
        return float(pdist(points).max(initial=known))
    return _beyond(points, known)


def _beyond(points: Array, known: float) -> float:
    """Return the largest distance, given one that is nearly as large.

    |p - q|² = 2|p|² + 2|q|² - |p + q|². So with a fourth coordinate for how far each point lies
    inside the sphere around them all, the farthest from p is the nearest to -p.
    """
    # SciPy's tree is quicker to import, but takes quadratic time on a cone.
    from sklearn.neighbors import KDTree

    squares = np.square(points).sum(axis=1)
    tree = KDTree(np.column_stack([points, np.sqrt(2 * (squares.max() - squares))]), leaf_size=16)
    opposites = np.column_stack([-points, np.zeros(len(points))])
    limits = np.sqrt((2 * squares + 2 * squares.max() - known**2).clip(0))
    hopeful = tree.query_radius(opposites, limits, count_only=True) > 0
    if not hopeful.any():
        return known
    partners = tree.query(opposites[hopeful], return_distance=False)[:, 0]
    return float(np.linalg.norm(points[hopeful] - points[partners], axis=1).max(initial=known))
