"""Evidence from the refiner: points of the object's surface, each on the ray that sees it."""

from dataclasses import dataclass, replace

import numpy as np

from afpose_core.arrays import inverted
from afpose_core.geometry import Pose
from afpose_core.inference.hypothesis import Hypothesis
from afpose_core.inference.modalities import crop_features
from afpose_core.inference.neural.refiner import BodyRefiner, pooled
from afpose_core.models.error_model import MODEL_LABELLED, CovarianceModel, ErrorModel
from afpose_core.observation import Observation
from afpose_core.solving.covariances import along_the_ray, calibration_covariance
from afpose_core.solving.solver import Belief

# For a model that was found too rarely in training to measure its own.
GENERAL_COVARIANCE = CovarianceModel(scales=(6.0, 5.0, 6.0, 6.0))


@dataclass(frozen=True, eq=False)
class WithCalibrationError(Belief):
    """Evidence that shares the calibration's error must start from the belief `without` it."""

    without: Belief


class CorrespondenceModality:
    """Replaces a proposal's belief, since the proposal read the same pixels less closely."""

    def __init__(self, refiner: BodyRefiner, errors: ErrorModel | None) -> None:
        self._refiner, self._body = refiner, refiner.body
        self._covariance = errors.covariance if errors else GENERAL_COVARIANCE
        self._is_model_labelled = errors is not None and errors.source == MODEL_LABELLED
        self._viewpoints = None
        if errors and errors.viewpoints:
            self._viewpoints = crop_features.ViewpointFeatures(errors.viewpoints, refiner.body)

    def update(self, observation: Observation, hypothesis: Hypothesis) -> Hypothesis:
        """Use the hypothesis's crops if it has any, and else aim one at it."""
        body, start, crops = self._body, hypothesis.pose, hypothesis.crops
        if not crops:
            rotation = start.rotation if hypothesis.has_rotation else None
            if (first := self._refiner.follow(observation, start.translation, rotation)) is None:
                return hypothesis.rejected("the refiner does not see the object there")
            crops = (first,)
        residuals = crop_features.residual(crops), crop_features.normalised_residual(crops)
        belief = calibrated(pooled(crops), self._covariance, *residuals, diameter=body.diameter)
        features = crop_features.of_crops(crops, belief.pose, body, observation.camera)
        features |= crop_features.of_covariance(belief.covariance, body)
        if self._viewpoints is not None:
            features |= self._viewpoints(crops[0], belief.pose)
        if self._is_model_labelled:
            # Its errors were measured against its labels, so they leave out what those share.
            covariance = belief.covariance + calibration_covariance(belief.pose.translation)
            belief = WithCalibrationError(belief.pose, inverted(covariance), without=belief)
        matched = replace(hypothesis, crops=crops, has_rotation=True)
        return matched.with_term("points", belief, features)


def calibrated(
    belief: Belief,
    model: CovarianceModel,
    residual: float,
    normalised_residual: float,
    *,
    diameter: float,
) -> Belief:
    """Remove the refiner's bias in distance, and give its pose the covariance of its errors."""
    centre = belief.pose.translation * model.distance_scale
    stretch = along_the_ray(centre, np.array(model.scales))
    independent = np.array([diameter, np.linalg.norm(centre), 1, 1]) * model.independent
    covariance = stretch @ belief.covariance @ stretch + along_the_ray(centre, independent**2)
    growth = residual**model.residual_power * normalised_residual**model.normalised_residual_power
    return Belief.from_covariance(Pose(belief.pose.rotation, centre), covariance * growth**2)
