"""How a mesh at a pose meets the planes beside it: a table, a box's top, or a bin's walls."""

import numpy as np

from afpose_core.arrays import Array
from afpose_core.comparison.agreement import DepthAgreement
from afpose_core.comparison.projection import OUTLINE
from afpose_core.geometry.rotations import rotation_towards

# The mesh must not reach into a plane that shows behind the first share of its outline, and may
# rest on one that shows beside the second.
BEHIND_SHARE, BESIDE_SHARE = 0.15, 0.1
# A plane is not solid there if this share of the outline sees past it. The top of a heap, or the
# rim of a bin, is such a plane.
PAST_SHARE = 0.03
# In diameters: how far a resting mesh may be off the plane, beyond the depth's tolerance, and how
# far its centre may drop when it is tilted.
MAX_GAP, MAX_DROP = 0.06, 0.015
TILT, _HEADINGS = np.radians(8), np.arange(16) * np.pi / 8
_TILTED = np.array([np.cos(_HEADINGS), np.sin(_HEADINGS), np.full(16, 1 / np.tan(TILT))])
_TILTED *= np.sin(TILT)


def sunken(agreement: DepthAgreement, hull: Array) -> float:
    """Return how many diameters deep the mesh reaches into a plane behind it."""
    beside, tolerance, deepest = agreement.beside, agreement.tolerance, 0.0
    outline = beside.edges.kinds == OUTLINE
    readings, drops = beside.readings[outline], beside.drops[outline]
    planes = agreement.frame.planes
    for plane, is_bound in zip(planes.coefficients, planes.are_bounds, strict=True):
        heights = _heights(readings, plane)
        behind = (np.abs(heights) < tolerance) & (drops > 0.2)
        is_solid = (heights < -2 * tolerance).sum() < PAST_SHARE * len(readings)
        if is_solid and (is_bound or behind.sum() > BEHIND_SHARE * len(readings)):
            lowest = _heights(agreement.projection.pose.apply(hull), plane).min()
            deepest = max(deepest, -lowest - tolerance)
    return float(deepest / agreement.diameter)


def resting(agreement: DepthAgreement, hull: Array) -> float:
    """Tell from 0 to 1 whether the mesh lies on a plane, in a way that it would not topple from.

    A chance match seldom does. Parts in a heap do not either, so this only ever speaks for a pose.
    """
    beside, pose, diameter = agreement.beside, agreement.projection.pose, agreement.diameter
    readings, best = beside.readings[beside.edges.kinds == OUTLINE], 0.0
    for plane in agreement.frame.planes.coefficients:
        is_on = np.abs(_heights(readings, plane)) < 2 * agreement.tolerance
        if is_on.sum() > BESIDE_SHARE * len(readings):
            down = plane @ pose.rotation / np.linalg.norm(plane)
            reach = (hull @ down).max()
            gap = _heights(pose.translation, plane) - reach
            drop = max(0, reach - (hull @ (rotation_towards(down) @ _TILTED)).max(axis=0).min())
            errors = gap / (agreement.tolerance + MAX_GAP * diameter), drop / (MAX_DROP * diameter)
            best = max(best, 1 / (1 + np.hypot(*errors) ** 4))
    return float(best)


def _heights(points: Array, plane: Array) -> Array:
    """Return how far points (..., 3) lie from a plane, on the camera's side of it."""
    return np.asarray((1 - points @ plane) / np.linalg.norm(plane))
