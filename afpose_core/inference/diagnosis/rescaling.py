"""Searching for the meshes again, with the focal length or the depth multiplied.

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
from afpose_core.inference.diagnosis.inquiry import Inquiry
from afpose_core.inference.hypothesis import Hypothesis
from afpose_core.matching import FramePyramid, TemplateSearch
from afpose_core.observation import Observation
from afpose_core.steps import Steps

EFFORT, THOROUGH_EFFORT = 0.11, 0.3
# Templates match an object whose scale is off by up to the root of this factor.
RUNG = 1.15
FOCAL_FACTORS = RUNG ** np.array([1, -1, 2, -2, 3, -3, 4, -4])
FINE_FACTORS = 1.025 ** np.arange(-4, 5)
# A focal length that is off by less than this factor does not cost a pose.
MIN_FOCAL_ERROR = 1.08
# Of a template's score: the least that is worth fitting, and what ends the trials.
MIN_MATCH, CLEAR_MATCH = 0.03, 0.7
MAX_FITS, MAX_UNIT_TRIALS = 3, 4
# The log odds that confirm a fault: if nothing else points to it, and if something does.
CONFIRMED, SUPPORTED = 2.2, -0.5
# How many times a part's diameter the image is wide, and the standard deviation of the logarithm.
USUAL_FIELD = 5.0, 0.7
# In log odds: a scale is tried if it is at most this much less plausible than the given one, and
# the given one is in doubt if another is this much more so.
PLAUSIBLE, DOUBT = 3.0, 1.5


@dataclass(frozen=True, eq=False)
class ScaledMatch:
    """A template's pose in the frame, with the `focal` length and the `depth` each multiplied."""

    body: Body
    pose: Pose
    score: float
    focal: float = 1.0
    depth: float = 1.0
    log_odds: float = -math.inf

    @property
    def factor(self) -> float:
        """How many times larger or smaller than its mesh the object looks in the frame as given."""
        return max(self.focal / self.depth, self.depth / self.focal)

    def rescaled(self, focal: float, depth: float) -> ScaledMatch:
        """Return the match at the same pixels, with both multiplied further."""
        centre = self.pose.translation * depth / (focal, focal, 1)
        pose = Pose(self.pose.rotation, centre)
        return replace(self, pose=pose, focal=self.focal * focal, depth=self.depth * depth)


type Rescale = Callable[[ScaledMatch, float], ScaledMatch]


@dataclass(frozen=True, eq=False)
class ScaleTrials:
    inquiry: Inquiry
    pyramid: FramePyramid

    @classmethod
    def from_inquiry(cls, inquiry: Inquiry) -> Steps[ScaleTrials]:
        level = DenseFrame.from_observation(inquiry.observation).finest
        pyramid = yield from FramePyramid.from_pinhole(level.image, level.camera, level.depth)
        return cls(inquiry, pyramid)

    def other_unit(self) -> Steps[ScaledMatch | None]:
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
        matches = yield from self.matches([(1.0, 1 / usual[0])], 1.0)
        best = (yield from self.confirmed(matches, best.log_odds if best else needed)) or best
        if best and best.log_odds > CONFIRMED:
            return best
        others = sorted(usual[0] * RUNG ** np.arange(-16, 17), key=self._plausibility)[:-16:-1]
        matches = yield from self.matches([(1.0, 1 / one) for one in others], 2 * EFFORT)
        matches = yield from self._sharpened(matches, lambda x, factor: x.rescaled(1, factor))
        other = yield from self.confirmed(matches, max(0, best.log_odds + 1) if best else 0)
        if other is None:
            return best
        return (yield from self._refined(other, lambda x, factor: x.rescaled(1, factor)))

    def other_focal_length(self) -> Steps[ScaledMatch | None]:
        matches = yield from self.matches([(one, 1.0) for one in FOCAL_FACTORS], EFFORT)
        matches = yield from self._sharpened(matches, lambda x, factor: x.rescaled(factor, 1))
        other = [x for x in matches if x.factor > MIN_FOCAL_ERROR]
        if (best := (yield from self.confirmed(other, CONFIRMED))) is None:
            return None
        best = yield from self._refined(best, lambda x, factor: x.rescaled(factor, 1))
        if best.factor <= MIN_FOCAL_ERROR:
            return None
        as_given = best.rescaled(1 / best.focal, 1)
        return None if (yield from self.confirmed([as_given], best.log_odds - 1)) else best

    def matches(
        self, scales: Iterable[tuple[float, float]], effort: float
    ) -> Steps[list[ScaledMatch]]:
        """Return the best few matches at some multiples of the focal length and the depth."""
        found: list[ScaledMatch] = []
        for focal, depth in scales:
            for body in self.inquiry.wanted:
                poses = yield from self._search(body, focal, depth, effort).best_poses(count=2)
                for *parts, score in zip(poses.rotations, poses.centres, poses.scores, strict=True):
                    pose = Pose(*parts)
                    # If the mesh is at fault, the place is the one that depth gives as it stands.
                    if any(map(self.inquiry.is_in_region, (parts[1], parts[1] / depth))):
                        found.append(ScaledMatch(body, pose, float(score), focal, depth))
            if any(one.score > CLEAR_MATCH for one in found):
                break
        found.sort(key=lambda one: -one.score)
        return [one for one in found[:MAX_FITS] if one.score > MIN_MATCH]

    def confirmed(
        self, matches: Iterable[ScaledMatch], log_odds: float
    ) -> Steps[ScaledMatch | None]:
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

    def _refined(self, match: ScaledMatch, rescaled: Rescale) -> Steps[ScaledMatch]:
        """Fit a confirmed match at the scales nearby, and return the best."""
        nearby = [rescaled(match, factor) for factor in FINE_FACTORS[1:-1].tolist()]
        return (yield from self.confirmed(nearby, match.log_odds)) or match

    def _sharpened(
        self, matches: Iterable[ScaledMatch], rescaled: Rescale
    ) -> Steps[list[ScaledMatch]]:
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
        templates = self.inquiry.templates(body)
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
