"""Evidence from edges and shading, for a network's pose that depth has not corrected."""

from dataclasses import replace

import numpy as np

from afpose_core.arrays import Array
from afpose_core.geometry import Pose
from afpose_core.geometry.body import Body
from afpose_core.inference.hypothesis import Hypothesis
from afpose_core.inference.modalities.correspondences import WithCalibrationError
from afpose_core.inference.neural.refiner import Correspondences
from afpose_core.inference.shape import render
from afpose_core.observation import Observation
from afpose_core.solving.contours import Contours
from afpose_core.solving.covariances import along_the_ray, calibration_covariance
from afpose_core.solving.shading import compare_shading
from afpose_core.solving.solver import Belief, Linearised, fuse, solve

OUTLINE_PIXELS, OUTLINE_POINTS, MIN_OUTLINE_POINTS = 320, 320, 12
# The refiner's mask is read this many diameters inside the outline.
INSET = 0.04
SHADING_PIXELS = 96
# The share of the network's variance that the fit leaves: sideways, in depth, in tilt and in roll.
REMAINING = np.array([0.3, 0.08, 0.4, 0.5])


class ContourModality:
    def update(self, observation: Observation, hypothesis: Hypothesis) -> Hypothesis:
        body, start = hypothesis.body, hypothesis.pose
        if body.mesh is None or not hypothesis.crops or "depth" in hypothesis.evidence:
            return hypothesis
        if isinstance(prior := hypothesis.belief, WithCalibrationError):
            prior = prior.without
        rendering, crop = render(body, start, OUTLINE_PIXELS), hypothesis.crops[0]
        points, outward = rendering.outline(OUTLINE_POINTS)
        shown: Array = crop.shows(points - INSET * body.diameter * outward) > 0.5
        contours = Contours.from_outline(
            observation, start, points[shown], outward[shown], diameter=body.diameter
        )
        if contours is None or len(contours.points) < MIN_OUTLINE_POINTS:
            return hypothesis
        belief, own = fuse(prior, contours, contours.shared, start=start, min_steps=3)
        agreement = contours.agreement(own)
        inside = np.average(rendering.covers(crop.points.unit_rays()), weights=crop.points.trust)
        features = {
            "contour_residual": 1 - float(agreement.mean()),
            "contour_unmatched": -float(np.log((agreement.sum() + 1) / len(points))),
            "mask_outside_silhouette": 1 - float(inside),
        }
        if shading := _shading(observation, body, belief.pose, crop):
            belief = solve([belief, shading.with_shared_error(contours.shared)], belief.pose)
        updated = hypothesis.with_term("contours", _widened(belief, prior), features)
        return replace(updated, influence=belief.covariance @ prior.information)


def _shading(
    observation: Observation, body: Body, pose: Pose, crop: Correspondences
) -> Linearised | None:
    rendering = render(body, pose, SHADING_PIXELS)
    view = rendering.view
    return compare_shading(rendering, observation.seen_by(view), crop.mask_in(view) > 0.5)


def _widened(fitted: Belief, prior: Belief) -> Belief:
    """Edges and the network read the same pixels, and are misled together, by a shadow or by a
    neighbour. So part of the network's error remains. What is left is so small that the
    calibration's error matters too.
    """
    centre = fitted.pose.translation
    kept, replaced = (along_the_ray(centre, np.sqrt(x)) for x in (REMAINING, 1 - REMAINING))
    covariance = kept @ prior.covariance @ kept + replaced @ fitted.covariance @ replaced
    return Belief.from_covariance(fitted.pose, covariance + calibration_covariance(centre))
