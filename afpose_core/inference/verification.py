"""Turning looks at an object into a pose with an honest covariance and score."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from afpose_core.arrays import Array
from afpose_core.geometry import Pose
from afpose_core.geometry.body import Body
from afpose_core.inference import cues
from afpose_core.inference.depth_fitting import CONTRADICTION
from afpose_core.inference.detection import Detection
from afpose_core.inference.fitting import Fit, ShapeFitter
from afpose_core.inference.refining import Look, pooled
from afpose_core.models.error_model import ErrorModel, Spread, general_scores
from afpose_core.observation import Observation
from afpose_core.solving.covariances import along_the_ray, moved
from afpose_core.solving.solver import Belief

# For a model that was found too rarely in training to measure its own.
GENERAL_SPREAD = Spread(scales=(6.0, 5.0, 6.0, 6.0))
# Depth contradicts a wrong pose about this many times as often as a right one.
CONTRADICTION_ODDS = 8.0
UNKNOWN_ANGLE_VARIANCE = np.pi**2 / 3


@dataclass(frozen=True, eq=False)
class Verdict:
    """A fit with all its cues, and the `route` that names the odds for them."""

    fit: Fit
    route: str


class Verifier:
    def __init__(self, fitter: ShapeFitter, errors: ErrorModel | None) -> None:
        self.fitter, self.body = fitter, fitter.body
        self._spread = errors.spread if errors else GENERAL_SPREAD
        self._scores = general_scores() | (errors.scores if errors else {})
        self._sides = cues.SideCues(errors.sides, self.body) if errors and errors.sides else None

    def verdict(self, observation: Observation, looks: Sequence[Look]) -> Verdict:
        signs = cues.doubt(looks), cues.surprise(looks)
        prior = widened(pooled(looks), self._spread, *signs, diameter=self.body.diameter)
        fit = self.fitter.fit(observation, prior, looks[0])
        found = cues.look_cues(looks, prior.pose, self.body, observation.camera)
        found |= cues.spread_cues(prior.covariance, self.body) | fit.cues
        if self._sides is not None:
            found |= self._sides(looks[0], prior.pose)
        parts = ["points", *fit.evidence]
        parts += ["mesh"] * ("depth" in parts and self.body.mesh is not None)
        route = f"{'+'.join(parts)}, {'one look' if len(looks) == 1 else 'several looks'}"
        return Verdict(replace(fit, evidence=("points", *fit.evidence), cues=found), route)

    def score(self, verdict: Verdict) -> float:
        """Return the probability that the pose is not wrong."""
        log_odds = self._scores[verdict.route].log_odds(verdict.fit.cues)
        contradicted = verdict.fit.depth_fault == CONTRADICTION
        return float(expit(log_odds - contradicted * np.log(CONTRADICTION_ODDS)))

    def detection(self, observation: Observation, looks: Sequence[Look]) -> Detection:
        verdict = self.verdict(observation, looks)
        return as_detection(verdict.fit, self.body, self.score(verdict))


def widened(
    belief: Belief, spread: Spread, doubt: float, surprise: float, *, diameter: float
) -> Belief:
    """Remove the refiner's bias in distance, and give its pose the spread of its real errors."""
    centre = belief.pose.translation * spread.distance_scale
    stretch = along_the_ray(centre, np.array(spread.scales))
    independent = np.array([diameter, np.linalg.norm(centre), 1, 1]) * spread.independent
    covariance = stretch @ belief.covariance @ stretch + along_the_ray(centre, independent**2)
    pose = Pose(belief.pose.rotation, centre)
    growth = doubt**spread.doubt_power * surprise**spread.surprise_power
    return Belief.from_covariance(pose, covariance * growth**2)


def as_detection(fit: Fit, body: Body, score: float) -> Detection:
    """Move a fit from the body's centre to its origin."""
    centred, covariance = fit.belief.pose, fit.belief.covariance
    for axis, point in body.symmetries.continuous:
        spin: Array = centred.rotation @ axis / np.linalg.norm(axis)
        free = np.concatenate([np.cross(spin, centred.rotation @ (body.centre - point)), spin])
        covariance = covariance + UNKNOWN_ANGLE_VARIANCE * np.outer(free, free)
    pose = body.uncentred(centred)
    covariance = moved(covariance, pose.translation - centred.translation)
    return Detection(
        body.name,
        score,
        pose,
        covariance,
        evidence=fit.evidence,
        depth_fault=fit.depth_fault,
        influence=fit.influence,
    )
