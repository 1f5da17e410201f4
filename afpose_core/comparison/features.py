"""Signs that a mesh at a pose is not what a frame shows. Each is zero at best.

The constants inside a logarithm set the scale from which a feature grows more slowly.
"""

from collections.abc import Mapping

import cv2
import numpy as np

from afpose_core.arrays import Array, Mask, inverted
from afpose_core.comparison.agreement import Agreement, DepthAgreement
from afpose_core.comparison.edges import median_offset
from afpose_core.comparison.pixels import CONFIRMED, HIDDEN, NEAR, SEEN_THROUGH, SMOOTHED
from afpose_core.comparison.projection import OUTLINE, SIDES, STEP, Edges
from afpose_core.comparison.support import resting, sunken

# In diameters: a reading this far past the tolerance is clearly of another surface.
CLEARLY_APART = 0.04
# Real cameras get this share of an object's readings wrong.
STRAY_SHARE = 0.01
_AXES = np.array([part(np.arange(SIDES // 2) * 2 * np.pi / SIDES) for part in (np.cos, np.sin)])
# Adds each side to the next, so that their ranges overlap.
_NEIGHBOURS = np.eye(SIDES, SIDES + 1) + np.roll(np.eye(SIDES, SIDES + 1), 1, axis=0)


def surface_features(agreement: DepthAgreement) -> dict[str, float]:
    """Compare the side that faces the camera with the depth."""
    pixels, confirmed, diameter = agreement.pixels, agreement.confirmed, agreement.diameter
    counts, tolerance = pixels.counts, agreement.tolerance
    total, on = counts.sum() + 1, counts[CONFIRMED] + 1
    unhidden = on + counts[SMOOTHED] + counts[NEAR] + counts[SEEN_THROUGH]
    apart = tolerance + CLEARLY_APART * diameter
    far = (pixels.states == SEEN_THROUGH) & (pixels.residuals > apart)
    residual = float(np.abs(pixels.residuals[confirmed]).sum() / on)
    relief = _relief(agreement.readings(300), diameter)
    features = {
        "not_in_view": -np.log(unhidden / total),
        "near_misses": counts[NEAR] / unhidden,
        "seen_through": _beyond_strays(counts[SEEN_THROUGH] / unhidden),
        "seen_far_through": _beyond_strays(_at_the_outline(pixels.states, far) / unhidden),
        "hidden_with_no_step": _beyond_strays(pixels.flush / total),
        "residual_to_noise": np.log1p(residual / agreement.noise),
        "residual_to_size": np.log1p(residual / diameter / 0.004),
        "residual_to_relief": np.log1p(residual / relief),
        "few_pixels": np.log1p(400 / on),
    }
    return {name: float(value) for name, value in features.items()}


def outline_features(agreement: DepthAgreement, hull: Array) -> dict[str, float]:
    """An object ends at its outline, while a part of something larger goes on beyond it."""
    beside, on_steps = agreement.beside, agreement.on_depth_edges
    outline = beside.edges.kinds == OUTLINE
    count = outline.sum() + 1
    leaks = beside.continues * (1 - on_steps)
    features = {
        "outline_off_depth_edges": 1 - on_steps[outline].sum() / count,
        "no_drop_on_one_side": _worst_side(beside.edges, 1 - np.maximum(on_steps, beside.drops)),
        "leak_on_one_side": _worst_side(beside.edges, leaks),
        "smooth_across_one_side": _worst_side(beside.edges, beside.is_smooth * (1 - on_steps)),
        "plain_outline": np.log1p(16 * np.pi * agreement.pixels.counts.sum() / count**2),
        "sunken": np.log1p((sunken(agreement, hull) / 0.06) ** 2),
        "not_resting": 1 - resting(agreement, hull),
        "free_to_slide_in_depth": _freedom(agreement, np.maximum(on_steps, beside.drops)),
    }
    return {name: float(value) for name, value in features.items()}


def image_features(
    agreement: Agreement, in_depth: Mapping[str, float], *, is_moving: bool
) -> dict[str, float]:
    """Tell whether the image has edges where the mesh has, and of the same direction.

    `in_depth` has the `outline_features`. While the camera `is_moving`, the image may lie far from
    the depth.
    """
    depth, edges = agreement.depth, agreement.depth.beside.edges
    outline, steps = edges.kinds == OUTLINE, edges.kinds == STEP
    off_steps = 1 - np.maximum(depth.on_depth_edges, depth.beside.drops)
    unmarked = 1 - agreement.on_image_edges
    missing = unmarked * (1 - agreement.on_soft_image_edges)
    # Either camera alone may make things look fatter or thinner, but seldom both.
    growths = [median_offset(*(one[outline] for one in x)) for x in (agreement.lines, depth.lines)]
    growth = max(min(growths), -max(growths), 0)
    misalignment = 0.0
    if not is_moving:
        usual = depth.frame.image_offset * depth.projection.level.camera.fx
        misalignment = min(np.square(agreement.offset - x).sum() for x in (0, usual))
    # Growth counts from a fifth of a pixel, but less for an object that spans very many.
    other_size = min(max(growth - 0.2, 0), 1.5, 60 * growth * depth.pixel_size / depth.diameter)
    missing_side = _worst_side(edges, missing)
    features = {
        "off_all_edges_on_one_side": _worst_side(edges, missing * off_steps),
        "off_image_edges_on_one_side": missing_side,
        "smooth_and_off_image_edges": in_depth["smooth_across_one_side"] * missing_side,
        "unmarked_leak_on_one_side": _worst_side(edges, depth.beside.continues * unmarked),
        "steps_unconfirmed": (unmarked * off_steps) @ steps / (steps.sum() + outline.sum() / 5 + 1),
        "outline_of_other_size": other_size,
        "depth_beside_image": np.log1p(misalignment / 9),
        "free_to_slide_in_image": _freedom(depth, 1 - missing),
    }
    return {name: float(value) for name, value in features.items()}


def _at_the_outline(states: Array, chosen: Mask) -> int:
    """Count some pixels, apart from those that the surface encloses: a scan closes openings."""
    is_open = (states != CONFIRMED) & (states != SMOOTHED) & (states != HIDDEN)
    regions = cv2.connectedComponents(is_open.view(np.uint8), connectivity=4)[1]
    return int(np.count_nonzero(regions[chosen] == regions[0, 0]))


def _beyond_strays(share: float) -> float:
    """A share on a scale that is steep at first, but not for the first few strays."""
    return float(np.sqrt(share + STRAY_SHARE) - np.sqrt(STRAY_SHARE))


def _worst_side(edges: Edges, values: Array) -> float:
    """Return the largest mean of some values, over the outline's parts that face one way.

    A bolt that is too short differs only at its tip, which is a small share of its outline.
    """
    sums, counts = (_NEIGHBOURS @ np.bincount(edges.sides, x, SIDES + 1) for x in (values, None))
    return float((sums / (counts + (4 + 0.005 * counts.sum()))).max())


def _freedom(agreement: DepthAgreement, confirmed: Array) -> float:
    """Return how little the confirmed outline holds the mesh in place, in its loosest direction.

    A rail matches a part of a longer rail everywhere, except at its ends.
    """
    held, whole = (
        (weights * (edges.kinds == OUTLINE)) @ np.square(np.square(edges.outward @ _AXES))
        for edges, weights in ((agreement.beside.edges, confirmed), (agreement.projection.edges, 1))
    )
    return float(-np.log(((held + 0.05 * whole) / (1.05 * whole + 1)).min()))


def _relief(points: Array, diameter: float) -> float:
    """Return how far points are from a smooth surface, which would explain them as well."""
    x, y, z = ((points - points.sum(axis=0) / max(len(points), 1)) / diameter).T
    design = np.array([np.ones_like(x), x, y, x * x, x * y, y * y])
    surface = inverted(design @ design.T + 1e-9 * np.eye(6)) @ (design @ z) @ design
    return float(np.abs(z - surface).sum() / (len(z) + 1) + 1e-4) * diameter
