"""Evidence from the image's edges, for a network's pose that depth has not corrected."""

from dataclasses import replace

import numpy as np

from afpose_core.arrays import Array
from afpose_core.inference.hypothesis import Hypothesis
from afpose_core.inference.shape import render
from afpose_core.observation import Observation
from afpose_core.solving.contours import Contours
from afpose_core.solving.solver import Belief, fuse

OUTLINE_PIXELS, OUTLINE_POINTS, MIN_OUTLINE_POINTS = 320, 320, 12
# The refiner's mask is read this many diameters inside the outline.
INSET = 0.04


class ContourModality:
    def update(self, observation: Observation, hypothesis: Hypothesis) -> Hypothesis:
        body, prior = hypothesis.body, hypothesis.belief
        if body.mesh is None or not hypothesis.crops or "depth" in hypothesis.evidence:
            return hypothesis
        rendering, crop = render(body, prior.pose, OUTLINE_PIXELS), hypothesis.crops[0]
        points, outward = rendering.outline(OUTLINE_POINTS)
        shown: Array = crop.shows(points - INSET * body.diameter * outward) > 0.5
        contours = Contours.from_outline(
            observation, prior.pose, points[shown], outward[shown], diameter=body.diameter
        )
        if contours is None or len(contours.points) < MIN_OUTLINE_POINTS:
            return hypothesis
        belief, own = fuse(prior, contours, contours.shared, start=prior.pose, min_steps=3)
        agreement = contours.agreement(own)
        inside = np.average(rendering.covers(crop.points.unit_rays()), weights=crop.points.trust)
        features = {
            "contour_residual": 1 - float(agreement.mean()),
            "contour_unmatched": -float(np.log((agreement.sum() + 1) / len(points))),
            "mask_outside_silhouette": 1 - float(inside),
        }
        # Edges and the network read the same pixels, and are misled together, by a shadow or by
        # a neighbour. So contours move the pose, and never shrink its covariance.
        updated = hypothesis.with_term("contours", Belief(belief.pose, prior.information), features)
        return replace(updated, influence=belief.covariance @ prior.information)
