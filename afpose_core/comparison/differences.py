"""Judging two poses of the same place by the pixels in which they differ."""

import cv2
import numpy as np

from afpose_core.arrays import Array
from afpose_core.comparison.agreement import Agreement, DepthAgreement
from afpose_core.comparison.pixels import HIDDEN, NO_READING, NOT_MESH, SEEN_THROUGH, SMOOTHED
from afpose_core.comparison.projection import OUTLINE, window_of

# An edge is one pose's own if the other has none within this many pixels.
EDGE_DISTANCE = 2
# A difference counts little below this many pixels and this share of the surface, or of edges.
FEW_PIXELS, FEW_SHARE, FEW_EDGE_PIXELS = 10, 0.003, 6
# An edge that the frame lacks cancels this share of one that it has, since a pose with very many
# edges meets some of the frame's by chance.
MISSING_EDGE_COST = 0.2
# A reading that blurred depth would give counts for this much of one on the surface.
SMOOTHED_FIT = 0.5
SQUARE = np.ones((3, 3), np.uint8)


def differences(first: Agreement, second: Agreement) -> dict[str, float]:
    """Return how much worse `first` fits than `second`. Both must be drawn at the same level.

    Swapping them changes every sign, and two that look the same give zeros.
    """
    both = first.depth, second.depth
    corner = np.minimum(*(one.projection.corner for one in both))
    ends = (one.projection.corner[::-1] + one.projection.depth.shape for one in both)
    shape = tuple(np.maximum(*ends) - corner[::-1])

    def placed(one: DepthAgreement, values: Array) -> Array:
        return window_of(values, corner - one.projection.corner, shape)

    tolerance = min(one.tolerance for one in both)
    apart = cv2.absdiff(*(placed(one, one.projection.depth) for one in both))
    # Slivers along the edges come from the fits' own error.
    differ = cv2.morphologyEx((apart > tolerance / 2).view(np.uint8), cv2.MORPH_OPEN, SQUARE) > 0
    judged, sums = np.zeros(differ.sum(), bool), []
    for one in both:
        states, residuals, on_scenery = (
            placed(one, image)[differ]
            for image in (one.pixels.states, one.pixels.residuals, one.pixels.on_scenery)
        )
        is_read = (states != NOT_MESH) & (states < NO_READING)
        fits = 1 / (1 + np.square(np.square(1.5 * residuals / tolerance)))
        fits = (is_read & ~on_scenery) * np.maximum(fits, SMOOTHED_FIT * (states == SMOOTHED))
        judged |= is_read & (states != HIDDEN)
        sums.append((-fits.sum(), (states == SEEN_THROUGH).sum()))
    unexplained, through = np.subtract(sums[0], sums[1])
    edges = _own_edges(first, second, corner, shape) - _own_edges(second, first, corner, shape)
    few = FEW_PIXELS + FEW_SHARE * max(one.pixels.counts.sum() for one in both)
    count = judged.sum() + few
    features = {
        "unexplained_share": unexplained / count,
        "unexplained_amount": np.arcsinh(unexplained / few),
        "seen_through_share": through / count,
        "seen_through_amount": np.arcsinh(through / few),
    }
    names = "edges_unexplained", "outline_unconfirmed", "inner_edges_unconfirmed"
    features |= dict(zip(names, np.arcsinh(edges / FEW_EDGE_PIXELS), strict=True))
    return {name: float(value) for name, value in features.items()}


def _own_edges(one: Agreement, other: Agreement, corner: Array, shape: tuple[int, ...]) -> Array:
    """Count the edges that only `one` has: their net cost, and those that the frame lacks.

    The latter are counted for the outline, and for the rest.
    """
    taken, edges = np.zeros(shape, np.uint8), one.depth.beside.edges
    taken[_pixels(other, other.depth.projection.edges.points, corner)] = 1
    near = cv2.dilate(taken, SQUARE, iterations=EDGE_DISTANCE)
    own = near[_pixels(one, edges.points, corner)] == 0
    seen = (one.on_image_edges if one.depth.frame.has_colour else one.depth.on_depth_edges)[own]
    outline = edges.kinds[own] == OUTLINE
    cost = MISSING_EDGE_COST * (1 - seen).sum() - seen.sum()
    return np.array([cost, (1 - seen)[outline].sum(), (1 - seen)[~outline].sum()])


def _pixels(one: Agreement, points: Array, corner: Array) -> tuple[Array, Array]:
    fx, fy, cx, cy = one.depth.projection.level.intrinsics
    x, y, z = points.T
    return (y / z * fy + cy - corner[1] + 0.5).astype(int), (
        x / z * fx + cx - corner[0] + 0.5
    ).astype(int)
