"""Features of how well a frame agrees with a template at a pose."""

import numpy as np

from afpose_core.arrays import Array
from afpose_core.matching.pyramid import FramePyramid
from afpose_core.matching.residuals import NO_READING, OUT_OF_VIEW, Residuals
from afpose_core.matching.templates import Templates

# In diameters: the reach of the comparison, the tolerance of a perfect sensor, and a loose one.
REACH, TIGHT, LOOSE = 0.04, 0.005, 0.02
# The surroundings are read this many diameters outside the outline, or pixels if that is more.
BESIDE, MIN_BESIDE_PIXELS = 0.045, 2.5
SIDES = np.array([(np.cos(angle), np.sin(angle)) for angle in np.arange(8) * np.pi / 4], np.float32)


def agreement(
    frame: FramePyramid, templates: Templates, poses: Array, views: Array, *, points: int
) -> dict[str, Array]:
    """Return each feature (n) of poses (n, 3, 4). Most are shares of the template's points."""
    residuals = Residuals.from_poses(frame, templates, poses, views, points=points, reach=REACH)
    tolerance = np.hypot(TIGHT, 1.5 * residuals.noise).astype(np.float32)[:, None]
    return {
        **_surface(residuals.surface, templates.thicknesses[views, 0, :points], tolerance),
        **_outline(frame, templates, residuals, views, tolerance),
        "log_tolerance": np.log(tolerance[:, 0].clip(max=0.1) / TIGHT),
        "relative_area": templates.areas[views] / templates.areas.max(),
    }


def _surface(residuals: Array, far_side: Array, tolerance: Array) -> dict[str, Array]:
    is_missing, is_outside = residuals == NO_READING, residuals == OUT_OF_VIEW
    measured = np.where(is_missing | is_outside, 0, residuals)
    loose = LOOSE + tolerance
    shares = {
        "close": _bell(residuals / tolerance),
        "near": _bell(residuals / loose),
        "just_seen_through": _ramp(measured / (3 * tolerance)),
        "seen_through": _ramp(measured / (2 * loose)),
        # A scan often closes an opening, whose depth then lies inside the mesh.
        "seen_inside": _ramp(measured / (2 * loose)) * (measured < 0.7 * far_side),
        "just_hidden": _ramp(measured / (-3 * tolerance)),
        "hidden": _ramp(measured / (-3 * loose)),
        "no_reading": is_missing,
        "out_of_view": is_outside,
    }
    means = {name: values.mean(axis=1, dtype=np.float32) for name, values in shares.items()}
    shown = 1.05 - means["hidden"] - means["no_reading"] - means["out_of_view"]
    return means | {
        "close_of_shown": means["close"] / shown,
        "near_of_shown": means["near"] / shown,
    }


def _outline(
    frame: FramePyramid, templates: Templates, residuals: Residuals, views: Array, tolerance: Array
) -> dict[str, Array]:
    outline, diameter = residuals.outline, np.float32(templates.diameter)
    fx, width, height, start = residuals.levels.T[[0, 4, 5, 6], :, None].astype(np.float32)
    pixels = np.maximum(BESIDE * diameter * fx / outline.z, MIN_BESIDE_PIXELS)

    def behind(steps: float) -> Array:
        """Return how many diameters the depth beside each point lies behind that point."""
        columns = (outline.column + steps * pixels * outline.right).clip(0, width - 1)
        rows = (outline.row + steps * pixels * outline.down).clip(0, height - 1)
        index = (np.floor(rows) * width + start).astype(np.int32) + columns.astype(np.int32)
        return np.asarray((frame.filled.take(index) - outline.z) / diameter)

    inside, beside, beyond = behind(-0.7), behind(1), behind(2)
    # Where the surroundings would be if they went on as far as the outline.
    ground = 2 * beside - beyond
    is_smooth = _bell((beside - beyond) / 0.1)
    far_side = templates.thicknesses[views, 1, : beside.shape[1]]
    visible = outline.is_visible * (
        1 - _ramp(np.maximum(inside, beside) / (-3 * LOOSE - 3 * tolerance))
    )
    in_depth, in_image = outline.depth_edge, np.abs(outline.image_edge)
    either = np.maximum(in_depth, outline.image_match)
    unmatched = visible * (1 - either)
    leak = visible * _bell((ground - 0.7 * (beyond - beside) - inside) / (2 * tolerance))
    sunk = _ramp((far_side - ground) / (LOOSE + 2 * tolerance)) * _ramp((ground + 0.08) / 0.04)
    shares = {
        "visible": visible,
        "depth_edge": in_depth,
        "image_edge": in_image,
        "image_match": outline.image_match,
        "both_edges": in_depth * outline.image_match,
        "either_edge": either,
        "unmatched": unmatched,
        "clutter": outline.clutter,
        "raised": visible * _ramp(np.where(is_smooth > 0.5, ground, beside) / (3 * tolerance)),
        "above": visible * _ramp(beside / (3 * LOOSE + 3 * tolerance)),
        "leak": leak,
        "unmatched_leak": leak * (1 - outline.image_match),
        "sunk": visible * is_smooth * sunk,
        "floating": visible * _ramp((np.minimum(inside, beside) - far_side) / (3 * LOOSE)),
    }
    means = {name: values.mean(axis=1) for name, values in shares.items()}
    # A straight edge fits many poses. Only the right one finds edges on each of its sides.
    facing = np.maximum(np.stack([outline.right, outline.down], axis=2) @ SIDES.T - 0.5, 0)
    totals = np.stack([either, unmatched, np.ones_like(either)], axis=1) @ facing
    matched, missed = totals[:, 0] / (totals[:, 2] + 0.5), totals[:, 1] / (totals[:, 2] + 0.5)
    return means | {
        "polarity": np.abs(outline.image_edge.mean(axis=1)),
        "image_of_visible": means["image_match"] / (means["visible"] + 0.15),
        "weakest_side": matched.min(axis=1),
        "mean_side": matched.mean(axis=1),
        "worst_side": missed.max(axis=1),
        "has_image": np.full(len(views), frame.has_image_edges, np.float32),
    }


def _bell(values: Array) -> Array:
    """Fall from 1 at zero, through a half at 1."""
    return np.asarray(1 / (1 + values * values))


def _ramp(values: Array) -> Array:
    """Rise from 0 at a half to 1 at one and a half."""
    return np.asarray((values - 0.5).clip(0, 1))
