"""One instance's evidence from every viewpoint that has seen it, in a fixed frame."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from afpose_core.arrays import Array
from afpose_core.solving.covariances import mahalanobis_squared
from afpose_core.solving.solver import Belief, solve
from afpose_core.tracking.smoothing import Smoother

# Cameras closer than this, as seen from the object, are one viewpoint.
SAME_VIEWPOINT = np.radians(1.2)
# The errors of two viewpoints have a correlation of 1/e at this angle.
SHARED_ERROR_ANGLE = np.radians(15)
# The most viewpoints that a track keeps, and the most views of a recording that are fused.
MAX_VIEWPOINTS, MAX_VIEWS = 24, 500
# Standard deviations of a camera's pose, in metres and radians. First, the noise in TF.
TF_NOISE = 0.001, np.radians(0.1)
# The same with a margin, since triangulating over a small angle magnifies it.
VIEW_ERROR = 0.0015, np.radians(0.15)
# The error of a hand-eye calibration, which all of a camera's views share.
HAND_EYE_ERROR = 0.002, np.radians(0.2)
# The squared Mahalanobis distance, of a translation or a rotation, past which the object has moved.
MOTION_THRESHOLD = 16.0
# Even from one viewpoint, this share of an error's variance differs from frame to frame.
UNSHARED = 0.05
# An object that has moved twice within this time is taken to be moving, and only fresh views count.
SETTLING_SECONDS, FRESH_SECONDS = 2.0, 0.05


@dataclass(eq=False)
class _Viewpoint:
    """Its first position, with the square root of that covariance, serves to notice drift."""

    source: str
    ray: Array
    first_place: Array
    first_root: Array
    belief: Belief
    seen_at: float
    smoother: Smoother = field(default_factory=Smoother)


class Fusion:
    """Poses here are centred. Only a moving camera or a second one adds information.

    `viewpoints` counts those that the last belief came from.
    """

    def __init__(self) -> None:
        self._viewpoints: list[_Viewpoint] = []
        self._fused: Belief | None = None
        self.viewpoints, self._is_outlier = 0, False
        self._moved_at = self._moving_until = -np.inf

    def add(
        self,
        measured: Belief,
        camera_position: Array,
        source: str,
        now: float,
        *,
        carried: bool = False,
    ) -> Belief:
        """Take one frame's belief, and return the fused one to publish."""
        offset = measured.pose.translation - camera_position
        distance = float(np.linalg.norm(offset))
        ray, placed = offset / distance, with_view_error(measured, camera_position)
        root = _root(measured.covariance[:3, :3])
        if self._has_moved(placed, root, ray, _covariance(TF_NOISE, distance)[:3, :3]):
            # One frame may be at fault itself, so the past is dropped only after a second.
            self._is_outlier = not self._is_outlier
            if self._is_outlier:
                self.viewpoints = 1
                return _with_error(placed, HAND_EYE_ERROR, distance)
            if now - self._moved_at < SETTLING_SECONDS:
                self._moving_until = now + SETTLING_SECONDS
            self._viewpoints, self._moved_at = [], now
        self._is_outlier = False
        own = self._viewpoint(source, ray) or _Viewpoint(
            source, ray, measured.pose.translation, root, placed, now
        )
        own.belief, own.seen_at = own.smoother.add(placed, own.ray, carried=carried), now
        others = [one for one in self._viewpoints if one is not own]
        if len(others) >= MAX_VIEWPOINTS:
            rays = np.array([one.ray for one in others])
            del others[int((rays @ rays.T - 2 * np.eye(len(rays))).max(axis=1).argmax())]
        self._viewpoints = [*others, own]
        if now < self._moving_until:
            others = [x for x in others if x.source != source and now - x.seen_at < FRESH_SECONDS]
        self._fused, self.viewpoints = _summed([*others, own]), len(others) + 1
        return _with_error(self._fused, HAND_EYE_ERROR, distance)

    def _viewpoint(self, source: str, ray: Array) -> _Viewpoint | None:
        own = (one for one in reversed(self._viewpoints) if one.source == source)
        return next((one for one in own if one.ray @ ray > np.cos(SAME_VIEWPOINT)), None)

    def _has_moved(self, placed: Belief, root: Array, ray: Array, tf_noise: Array) -> bool:
        if self._fused is None:
            return False
        residual = placed.pose.log_from(self._fused.pose)
        covariance, parts = placed.covariance + self._fused.covariance, (slice(0, 3), slice(3, 6))
        if any(
            mahalanobis_squared(residual[part], covariance[part, part]) > MOTION_THRESHOLD
            for part in parts
        ):
            return True
        # Errors that two frames share cancel, so nearby viewpoints show a much smaller motion.
        rays, places, roots = (
            np.array([getattr(one, name) for one in self._viewpoints])
            for name in ("ray", "first_place", "first_root")
        )
        shared = (1 - UNSHARED) * _correlation(rays @ ray)
        mixed = root @ roots
        covariances = root @ root + roots @ roots + 2 * tf_noise
        covariances -= shared[:, None, None] * (mixed + mixed.swapaxes(1, 2))
        offsets = placed.pose.translation - places
        squares = (offsets * np.linalg.solve(covariances, offsets[..., None])[..., 0]).sum(axis=1)
        return bool((squares[shared > 0.3] > MOTION_THRESHOLD).any())


def _summed(viewpoints: Sequence[_Viewpoint]) -> Belief:
    """Sum the viewpoints, each weakened by how many others share its error."""
    if len(viewpoints) == 1:
        return viewpoints[0].belief
    return _shared([one.belief for one in viewpoints], np.array([one.ray for one in viewpoints]))


def _shared(beliefs: Sequence[Belief], rays: Array) -> Belief:
    shares = 1 / _correlation(rays @ rays.T).sum(axis=1)
    evidence = [
        Belief(one.pose, share * one.information)
        for one, share in zip(beliefs, shares, strict=True)
    ]
    return solve(evidence, beliefs[-1].pose)


def from_views(beliefs: Sequence[Belief], camera_positions: Array) -> Belief:
    """Fuse a still instance's beliefs in a fixed frame, from `camera_positions` (n, 3)."""
    step = -(-len(beliefs) // MAX_VIEWS)
    beliefs, camera_positions = beliefs[::step], camera_positions[::step]
    offsets = np.array([one.pose.translation for one in beliefs]) - camera_positions
    distances = np.linalg.norm(offsets, axis=1)
    placed = [
        with_view_error(one, camera_position)
        for one, camera_position in zip(beliefs, camera_positions, strict=True)
    ]
    return _shared(placed, offsets / distances[:, None])


def with_view_error(belief: Belief, camera_position: Array) -> Belief:
    """Add the uncertainty of the camera's own pose."""
    return _with_error(
        belief, VIEW_ERROR, float(np.linalg.norm(belief.pose.translation - camera_position))
    )


def _correlation(cosines: Array) -> Array:
    return np.asarray(np.exp(-((np.arccos(np.clip(cosines, -1, 1)) / SHARED_ERROR_ANGLE) ** 2)))


def _root(covariance: Array) -> Array:
    variances, axes = np.linalg.eigh(covariance)
    return np.asarray(axes * np.sqrt(variances) @ axes.T)


def _with_error(belief: Belief, error: tuple[float, float], distance: float) -> Belief:
    return Belief.from_covariance(belief.pose, belief.covariance + _covariance(error, distance))


def _covariance(error: tuple[float, float], distance: float) -> Array:
    translation, rotation = error
    return np.diag([translation**2 + (rotation * distance) ** 2] * 3 + [rotation**2] * 3)
