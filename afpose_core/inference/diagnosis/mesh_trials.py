"""Searching for the meshes again, as if the units, the focal length or the depth camera differed.

Each trial is a search with a small share of the usual effort. Only what that finds is fitted.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np

from afpose_core.comparison.frame import DenseFrame
from afpose_core.geometry import Pose
from afpose_core.geometry.body import Body
from afpose_core.inference.diagnosis import units
from afpose_core.inference.diagnosis.causes import Cause, Diagnosis
from afpose_core.inference.diagnosis.holes import part_without_readings
from afpose_core.inference.diagnosis.inquiry import Inquiry
from afpose_core.inference.diagnosis.registration import misalignment
from afpose_core.inference.hypothesis import Hypothesis
from afpose_core.inference.proposers.templates import TemplateProposer
from afpose_core.matching import FramePyramid, TemplateSearch
from afpose_core.observation import Observation
from afpose_core.steps import Steps

EFFORT, THOROUGH_EFFORT = 0.08, 0.3
# Templates match an object whose scale is off by up to half of this factor.
RUNG = 1.15
FOCAL_FACTORS = RUNG ** np.array([1, -1, 2, -2, 3, -3, 4, -4, 5, -5])
FINE_FACTORS = 1.025 ** np.arange(-4, 5)
# A focal length that is off by less than this factor does not cost a pose.
MIN_FOCAL_ERROR = 1.06
# Of a template's score: the least that is worth fitting, and what ends the trials.
MIN_MATCH, CLEAR_MATCH = 0.02, 0.5
MAX_FITS, MAX_UNIT_TRIALS = 3, 4
# The log odds that confirm a fault: if nothing else points to it, and if something does.
CONFIRMED, SUPPORTED = 2.2, -1.0
# How many times a part's diameter the image is wide, and the standard deviation of the logarithm.
USUAL_FIELD = 5.0, 0.7
# In log odds: a scale is tried if it is at most this much less plausible than the given one, and
# the given one is in doubt if another is this much more so.
PLAUSIBLE, DOUBT = 4.0, 2.5


@dataclass(frozen=True, eq=False)
class _Match:
    """A template's pose in the frame, with the `focal` length and the `depth` each multiplied."""

    body: Body
    pose: Pose
    score: float
    focal: float = 1.0
    depth: float = 1.0
    log_odds: float = -math.inf

    def rescaled(self, focal: float, depth: float) -> _Match:
        """Return the match at the same pixels, with both multiplied further."""
        centre = self.pose.translation * depth / (focal, focal, 1)
        pose = Pose(self.pose.rotation, centre)
        return replace(self, pose=pose, focal=self.focal * focal, depth=self.depth * depth)


def set_up_fault(inquiry: Inquiry) -> Steps[Diagnosis | None]:
    """Return the fault without which a model from `import-mesh` finds its part, if there is one."""
    trials = yield from _Trials.from_inquiry(inquiry)
    scaled = yield from trials.other_unit()
    # Only a part's relief tells such a factor from a focal length's.
    if scaled and max(scaled.depth, 1 / scaled.depth) > units.MAX_FOCAL_ERROR:
        return _unit_fault(inquiry, scaled)
    if apart := (yield from misalignment(inquiry.observation)):
        corrected = replace(inquiry.observation, depth=apart.corrected)
        if apart.is_clear or (yield from _shows_a_part(replace(inquiry, observation=corrected))):
            return apart.diagnosis
    if not scaled and (hole := (yield from part_without_readings(inquiry))):
        return hole
    zoomed = yield from trials.other_focal_length()
    if zoomed and not (scaled and scaled.log_odds > zoomed.log_odds):
        given = inquiry.observation.camera.fx
        return Diagnosis(
            Cause.FOCAL_LENGTH,
            f"{zoomed.body.name} fits if the focal length is about {given * zoomed.focal:.0f} "
            f"pixels, not {given:.0f}: check the camera's calibration, unless the part is "
            f"{1 / zoomed.focal:.2f} times the size of its mesh",
        )
    return _unit_fault(inquiry, scaled) if scaled else None


def _unit_fault(inquiry: Inquiry, match: _Match) -> Diagnosis:
    assert inquiry.observation.depth is not None
    factor, distance = 1 / match.depth, float(match.pose.translation[2]) / match.depth
    factor = units.usual_factor(factor, 0.04)
    return units.unit_fault(factor, match.body, inquiry.observation.depth, distance)


def _shows_a_part(inquiry: Inquiry) -> Steps[bool]:
    trials = yield from _Trials.from_inquiry(inquiry)
    matches = yield from trials.matches([(1.0, 1.0)], THOROUGH_EFFORT)
    return (yield from trials.confirmed(matches, SUPPORTED)) is not None


@dataclass(frozen=True, eq=False)
class _Trials:
    inquiry: Inquiry
    pyramid: FramePyramid

    @classmethod
    def from_inquiry(cls, inquiry: Inquiry) -> Steps[_Trials]:
        level = DenseFrame.from_observation(inquiry.observation).finest
        pyramid = yield from FramePyramid.from_pinhole(level.image, level.camera, level.depth)
        return cls(inquiry, pyramid)

    def other_unit(self) -> Steps[_Match | None]:
        """Try the usual factors, and all others too if the scale as given is implausible."""
        given = self._plausibility(1)
        usual = sorted(units.FACTORS, key=self._plausibility, reverse=True)[:MAX_UNIT_TRIALS]
        usual = [one for one in usual if self._plausibility(one) > given - PLAUSIBLE]
        is_in_doubt = bool(usual) and self._plausibility(usual[0]) > given + DOUBT
        effort, needed = (THOROUGH_EFFORT, SUPPORTED) if is_in_doubt else (EFFORT, CONFIRMED)
        matches = yield from self.matches([(1.0, 1 / one) for one in usual], effort)
        best = yield from self.confirmed(matches, needed)
        if not is_in_doubt or (best and best.log_odds > CONFIRMED):
            return best
        others = sorted(usual[0] * RUNG ** np.arange(-16, 17), key=self._plausibility)[:-16:-1]
        matches = yield from self.matches([(1.0, 1 / one) for one in others], EFFORT)
        matches = yield from self._sharpened(matches, lambda x, factor: x.rescaled(1, factor))
        return (
            yield from self.confirmed(matches, max(0, best.log_odds + 1) if best else 0)
        ) or best

    def other_focal_length(self) -> Steps[_Match | None]:
        matches = yield from self.matches([(one, 1.0) for one in FOCAL_FACTORS], EFFORT)
        matches = yield from self._sharpened(matches, lambda x, factor: x.rescaled(factor, 1))
        other = [x for x in matches if max(x.focal, 1 / x.focal) > MIN_FOCAL_ERROR]
        if (best := (yield from self.confirmed(other, CONFIRMED))) is None:
            return None
        as_given = best.rescaled(1 / best.focal, 1)
        return None if (yield from self.confirmed([as_given], best.log_odds - 1)) else best

    def matches(self, scales: Iterable[tuple[float, float]], effort: float) -> Steps[list[_Match]]:
        """Return the best few matches at some multiples of the focal length and the depth."""
        found: list[_Match] = []
        for focal, depth in scales:
            for body in self.inquiry.wanted:
                poses = yield from self._search(body, focal, depth, effort).best_poses(count=2)
                for *parts, score in zip(poses.rotations, poses.centres, poses.scores, strict=True):
                    pose = Pose(*parts)
                    # If the mesh is at fault, the place is the one that depth gives as it stands.
                    if any(map(self.inquiry.is_in_region, (parts[1], parts[1] / depth))):
                        found.append(_Match(body, pose, float(score), focal, depth))
            if any(one.score > CLEAR_MATCH for one in found):
                break
        found.sort(key=lambda one: -one.score)
        return [one for one in found[:MAX_FITS] if one.score > MIN_MATCH]

    def confirmed(self, matches: Iterable[_Match], log_odds: float) -> Steps[_Match | None]:
        """Fit some matches, and return the best if it scores over some log odds."""
        best, frames = None, dict[tuple[float, float], Observation]()
        for one in matches:
            yield
            if (scale := (one.focal, one.depth)) not in frames:
                frames[scale] = self.inquiry.with_scale(focal=one.focal, depth=one.depth)
            start = Hypothesis.from_depth_pose(one.body, one.pose)
            fitted = self.inquiry.pipeline.fit(frames[scale], start)
            if not fitted.reason and (own := self.inquiry.log_odds(fitted)) > log_odds:
                best, log_odds = replace(one, log_odds=own), own
        return best

    def _sharpened(
        self, matches: Iterable[_Match], rescaled: Callable[[_Match, float], _Match]
    ) -> Steps[list[_Match]]:
        """Move each match to the scale nearby that suits it best."""
        sharpened = []
        for match in matches:
            nearby = []
            for one in (rescaled(match, factor) for factor in FINE_FACTORS.tolist()):
                found = yield from self._search(one.body, one.focal, one.depth).aligned([one.pose])
                pose = Pose(found.rotations[0], found.centres[0])
                nearby.append(replace(one, pose=pose, score=float(found.scores[0])))
            sharpened.append(max(nearby, key=lambda one: one.score))
        return sharpened

    def _search(self, body: Body, focal: float, depth: float, effort: float = 1) -> TemplateSearch:
        proposers = self.inquiry.pipeline.proposers
        templates = next(x for x in proposers if isinstance(x, TemplateProposer)).templates[body]
        return TemplateSearch(self.pyramid.rescaled(focal, depth), templates, effort=effort)

    def _plausibility(self, factor: float) -> float:
        """Return the log likelihood of the scene, if depth is a factor too large for the meshes."""
        distance = float(np.quantile(self.inquiry.readings, 0.4))
        width = max(self.inquiry.observation.camera.known_size)
        return max(
            max(units.plausibilities(factor, distance, body.diameter))
            + units.log_likelihood(width / self.inquiry.span(body, distance / factor), USUAL_FIELD)
            for body in self.inquiry.wanted
        )
