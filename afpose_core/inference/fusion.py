"""One instance's evidence from every viewpoint that has seen it, in a fixed frame."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from afpose_core.arrays import Array
from afpose_core.inference.steadying import WINDOWS, steadied
from afpose_core.solving.covariances import mahalanobis_squared
from afpose_core.solving.solver import Belief, solve

# Cameras closer than this, as seen from the object, are one viewpoint.
SAME_VIEWPOINT = np.radians(3)
# The errors of two viewpoints have a correlation of 1/e at this angle.
SHARED_ERROR_ANGLE = np.radians(15)
MAX_VIEWPOINTS = 24
# The noise of a camera's pose in TF, and the error of a hand-eye calibration, which all views from
# that camera share. Each is a shift in metres and a turn about the camera in radians.
TF_NOISE, HAND_EYE_ERROR = (0.001, np.radians(0.1)), (0.002, np.radians(0.2))
# The squared Mahalanobis distance, of a shift or a turn, past which the object has moved.
MOVED = 16.0
# Even from one viewpoint, this share of an error's variance differs from frame to frame.
UNSHARED = 0.05
# An object that has moved twice within this time is on its way, and only fresh views count.
SETTLING_SECONDS, FRESH_SECONDS = 2.0, 0.05


@dataclass(eq=False)
class _Viewpoint:
    source: str
    ray: Array
    first: Belief
    belief: Belief
    seen_at: float
    recent: deque[Belief] = field(default_factory=lambda: deque(maxlen=WINDOWS[-1]))


class Fusion:
    """Poses here are centred. Only a moving camera or a second one adds information.

    `viewpoints` counts those that the last belief came from.
    """

    def __init__(self) -> None:
        self._viewpoints: list[_Viewpoint] = []
        self._fused: Belief | None = None
        self.viewpoints, self._is_doubted = 0, False
        self._moved_at = self._restless_until = -np.inf

    def add(self, measured: Belief, eye: Array, source: str, now: float) -> Belief:
        """Take a frame's belief, from a camera at `eye`, and return the best one to publish."""
        arm = measured.pose.translation - eye
        distance = float(np.linalg.norm(arm))
        ray, placed = arm / distance, _with_error(measured, TF_NOISE, distance)
        if self._has_moved(measured, placed, ray):
            # One frame may be at fault itself, so the past is dropped only after a second.
            self._is_doubted = not self._is_doubted
            if self._is_doubted:
                self.viewpoints = 1
                return _with_error(placed, HAND_EYE_ERROR, distance)
            if now - self._moved_at < SETTLING_SECONDS:
                self._restless_until = now + SETTLING_SECONDS
            self._viewpoints, self._moved_at = [], now
        self._is_doubted = False
        own = self._viewpoint(source, ray) or _Viewpoint(source, ray, measured, placed, now)
        own.recent.append(placed)
        own.belief, own.seen_at = steadied(own.recent, own.ray), now
        others = [one for one in self._viewpoints if one is not own][1 - MAX_VIEWPOINTS :]
        self._viewpoints = [*others, own]
        if now < self._restless_until:
            others = [x for x in others if x.source != source and now - x.seen_at < FRESH_SECONDS]
        self._fused, self.viewpoints = _summed([*others, own]), len(others) + 1
        return _with_error(self._fused, HAND_EYE_ERROR, distance)

    def _viewpoint(self, source: str, ray: Array) -> _Viewpoint | None:
        own = (one for one in reversed(self._viewpoints) if one.source == source)
        return next((one for one in own if one.ray @ ray > np.cos(SAME_VIEWPOINT)), None)

    def _has_moved(self, measured: Belief, placed: Belief, ray: Array) -> bool:
        if self._fused is None:
            return False
        change = placed.pose.change_from(self._fused.pose)
        spread, parts = placed.covariance + self._fused.covariance, (slice(0, 3), slice(3, 6))
        if any(mahalanobis_squared(change[part], spread[part, part]) > MOVED for part in parts):
            return True
        # Errors that two frames share cancel, so nearby viewpoints show a much smaller motion.
        tf_noise = 2 * (placed.covariance - measured.covariance)[:3, :3]
        ours = _root(measured.covariance[:3, :3])
        for one in self._viewpoints:
            if (shared := (1 - UNSHARED) * _correlation(one.ray @ ray)) > 0.3:
                theirs = _root(one.first.covariance[:3, :3])
                mixed = ours @ theirs
                spread = ours @ ours + theirs @ theirs - shared * (mixed + mixed.T) + tf_noise
                shift = measured.pose.translation - one.first.pose.translation
                if mahalanobis_squared(shift, spread) > MOVED:
                    return True
        return False


def _summed(viewpoints: Sequence[_Viewpoint]) -> Belief:
    """Sum the viewpoints, each weakened by how many others share its error."""
    if len(viewpoints) == 1:
        return viewpoints[0].belief
    rays = np.array([one.ray for one in viewpoints])
    shares = 1 / _correlation(rays @ rays.T).sum(axis=1)
    evidence = [
        Belief(one.belief.pose, share * one.belief.information)
        for one, share in zip(viewpoints, shares, strict=True)
    ]
    return solve(evidence, viewpoints[-1].belief.pose)


def _correlation(cosines: Array) -> Array:
    return np.asarray(np.exp(-((np.arccos(np.clip(cosines, -1, 1)) / SHARED_ERROR_ANGLE) ** 2)))


def _root(covariance: Array) -> Array:
    variances, axes = np.linalg.eigh(covariance)
    return np.asarray(axes * np.sqrt(variances) @ axes.T)


def _with_error(belief: Belief, error: tuple[float, float], distance: float) -> Belief:
    shift, turn = error
    variances = [shift**2 + (turn * distance) ** 2] * 3 + [turn**2] * 3
    return Belief.from_covariance(belief.pose, belief.covariance + np.diag(variances))
