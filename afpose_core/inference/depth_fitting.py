"""Correcting a pose with depth, if the depth shows the object."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from afpose_core.arrays import Array
from afpose_core.geometry import Pose
from afpose_core.geometry.depth import DepthImage
from afpose_core.solving.covariances import along_the_ray, mahalanobis_squared
from afpose_core.solving.depth import TOLERANCE, DepthPoints
from afpose_core.solving.solver import Belief, fuse

MIN_POINTS = 15
MIN_INLIER_SHARE = 0.45
# Colour never misjudges a distance by this factor, and no two units are this close.
MAX_RATIO = 1.6
MAX_SLIDE_DEVIATIONS = 4.0
# What a depth camera gets wrong as a whole: sideways and in depth as shares of the distance, from
# its registration, timing and scale, and then in tilt and roll.
SHARED_ERROR = np.array([0.005, 0.004, 0.025, 0.02])
# Things may move this fast, in metres a second, between the colour image and the depth image.
USUAL_SPEED = 0.1
CONTRADICTION = "it does not fit the object"


@dataclass(frozen=True, eq=False)
class DepthFit:
    """The corrected belief with cues for its score, or else the `fault` of the depth."""

    belief: Belief | None = None
    cues: dict[str, float] = field(default_factory=dict)
    fault: str = ""


def fit_depth(
    prior: Belief, surface: DepthPoints, shown: Array, *, diameter: float, shape_error: float
) -> DepthFit:
    """`shown` tells which points the image shows. They are good to `shape_error` diameters."""
    centre = prior.pose.translation
    distance, gaps = float(np.linalg.norm(centre)), surface.gaps(prior.pose)[shown]
    gaps, ray = np.sort(gaps[np.isfinite(gaps)]), centre / distance
    if len(gaps) < MIN_POINTS:
        return DepthFit(fault="it has no readings on the object")
    spread = np.hypot(np.sqrt(ray @ prior.covariance[:3, :3] @ ray), 0.01 * distance)
    slide, typical = _likeliest_slide(gaps, spread, 2 * TOLERANCE * surface.noise), np.median(gaps)
    if slide is None:
        if not 1 / MAX_RATIO < 1 + typical / distance < MAX_RATIO:
            return DepthFit(fault="it is nowhere near the object's distance: check its units")
        return DepthFit(fault=CONTRADICTION if typical > 0 else "something hides the object in it")
    shape = along_the_ray(centre, (np.array([0, diameter, 8, 8]) * shape_error) ** 2)
    shared = shared_error(surface.depth, centre) + shape
    trusted = DepthPoints(
        surface.depth, surface.points[shown], surface.normals[shown], surface.noise
    )
    start = Pose(prior.pose.rotation, centre + slide * ray)
    belief, own = fuse(prior, trusted, shared, start=start)
    gaps = surface.gaps(own) / (TOLERANCE * surface.noise)
    on, beyond, read = np.abs(gaps) < 1, gaps > 1, np.isfinite(gaps)
    inliers = (on & shown).sum()
    if inliers < max(MIN_POINTS, MIN_INLIER_SHARE * (read & shown).sum()):
        hidden = (gaps < -1)[shown].sum() > 2 * beyond[shown].sum()
        return DepthFit(fault="something hides the object in it" if hidden else CONTRADICTION)
    jump = mahalanobis_squared(own.change_from(prior.pose), prior.covariance + shared)
    cues = {
        "depth_misfit": 1 - inliers / (read & shown).sum(),
        "depth_seen_through": beyond.sum() / (beyond | on).sum(),
        "depth_unconfirmed": -np.log(on.mean()),
        "depth_jump": np.log1p(jump / 6),
    }
    return DepthFit(belief, {name: float(value) for name, value in cues.items()})


def shared_error(depth: DepthImage, centre: Array) -> Array:
    """Return the covariance of what a depth image gets wrong as a whole, for an object there."""
    distance = np.linalg.norm(centre)
    sensor = SHARED_ERROR * (distance, distance, 1, 1)
    motion = USUAL_SPEED * depth.age * np.array([1, 1, 0, 0])
    return along_the_ray(centre, sensor**2 + motion**2)


def _likeliest_slide(gaps: Array, spread: float, width: float) -> float | None:
    """Return the shift along the ray that most of the sorted gaps agree on, if it is plausible."""
    agreeing = np.searchsorted(gaps, gaps + width) - np.searchsorted(gaps, gaps - width)
    odds = agreeing / (1 + (gaps / spread / 3) ** 2) * (abs(gaps) < MAX_SLIDE_DEVIATIONS * spread)
    best = int(odds.argmax())
    if not odds[best] or agreeing[best] < MIN_POINTS:
        return None
    return float(np.median(gaps[np.abs(gaps - gaps[best]) < width]))
