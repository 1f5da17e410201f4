"""The camera's motion from the frames themselves: image features, and then ICP."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
import scipy.linalg

from afpose_core.arrays import Array
from afpose_core.geometry import Pose
from afpose_core.geometry.rotations import (
    angle_between,
    axis_angle_from_rotation,
    rotation_from_axis_angle,
)
from afpose_core.scanning.depth_maps import ADJACENT, DepthMap
from afpose_core.scanning.keyframes import PosedFrame
from afpose_core.scanning.registration import displacement, fit_pair, fit_points

FEATURES, MIN_MATCHES, MATCH_PIXELS = 700, 15, 2.0
# ICP's robust scale at each iteration, as a share of the distance.
SCALES = np.concatenate([np.geomspace(0.04, 0.005, 9), [0.005] * 4])
# A direction of motion counts as observed if this share of its information is not noise. Noise is
# taken to be worth at least `DAMPING` samples.
DAMPING, MIN_SHARED_INFORMATION = 8.0, 0.3
VELOCITY_FRAMES = 12
# Shares of the samples: those that must agree, that may conflict, that may conflict in a fit which
# needs no second try, and that a second try must gain.
MIN_OVERLAP, MAX_CONFLICT, CLEAN_CONFLICT, CLEAR_GAIN = 0.2, 0.15, 0.01, 0.08
# Frames are registered to one reference until the camera has moved this far, as a share of the
# distance. A new reference for every frame would add up their errors.
REFERENCE_STEP = 0.1
# A lost camera is sought in this many of the earlier keyframes for each frame.
RECOVERY_TRIES = 6


@dataclass(frozen=True, eq=False)
class _Features:
    """ORB features that have depth: pixels (n, 2), points (n, 3) and descriptors (n, 32)."""

    pixels: Array
    points: Array
    descriptors: Array

    @classmethod
    def from_map(cls, seen: DepthMap) -> _Features:
        # A corner on an outline moves with the camera, and not with any surface.
        usable = (seen.depth > 0) & (cv2.dilate(seen.edges.view(np.uint8), ADJACENT) == 0)
        orb = cv2.ORB.create(FEATURES, nlevels=4, edgeThreshold=16, patchSize=21, fastThreshold=10)
        grey = cv2.cvtColor(seen.image, cv2.COLOR_RGB2GRAY)
        corners, descriptors = orb.detectAndCompute(grey, usable.astype(np.uint8) * 255)
        pixels = np.array([corner.pt for corner in corners]).reshape(-1, 2)
        columns, rows = np.round(pixels).astype(int).T
        return cls(pixels, seen.points(rows, columns), descriptors)


@dataclass(frozen=True, eq=False)
class _Matches:
    """The same points (n, 3) in a frame's own camera and in a known one, and the pose they give."""

    own: Array
    known: Array
    known_from_own: Pose


@dataclass(frozen=True, eq=False)
class _Attempt:
    frame: PosedFrame
    agreeing: int
    conflicting: int

    @property
    def merit(self) -> int:
        return self.agreeing - 3 * self.conflicting

    @property
    def overlaps(self) -> bool:
        return self.agreeing > MIN_OVERLAP * 2 * len(self.frame.map.samples)

    @property
    def conflict(self) -> float:
        return self.conflicting / max(self.agreeing, 1)


class Odometry:
    """Places each frame in the first camera's frame."""

    def __init__(self) -> None:
        self._reference: tuple[PosedFrame, _Features] | None = None
        self._last = Pose.identity()
        self._steps: deque[Array] = deque(maxlen=VELOCITY_FRAMES)
        self._rng = np.random.default_rng(0)

    def place(self, number: int, seen: DepthMap, keyframes: Sequence[PosedFrame]) -> Pose | None:
        """Return `world_from_camera`, or None if the frame fits no earlier one."""
        frame, features = PosedFrame(number, seen, self._last), _Features.from_map(seen)
        if self._reference is None:
            self._reference = frame, features
            return frame.pose
        guesses = [self._last]
        if self._steps:
            guesses.insert(0, self._last @ displacement(np.mean(self._steps, axis=0), np.zeros(3)))
        placed = _place(frame, features, *self._reference, guesses)
        if placed is None:
            self._steps.clear()
        else:
            step = self._last.inverse() @ placed.pose
            self._steps.append(np.append(step.translation, axis_angle_from_rotation(step.rotation)))
        if (placed := placed or self._recover(frame, features, keyframes)) is None:
            return None
        self._last, reference = placed.pose, self._reference[0].pose
        moved = np.linalg.norm(placed.pose.translation - reference.translation)
        turned = angle_between(placed.pose.rotation, reference.rotation)
        if max(moved / seen.centre_point[2], turned) > REFERENCE_STEP:
            self._reference = placed, features
        return placed.pose

    def _recover(
        self, frame: PosedFrame, features: _Features, keyframes: Sequence[PosedFrame]
    ) -> PosedFrame | None:
        for index in self._rng.permutation(len(keyframes))[:RECOVERY_TRIES]:
            earlier = keyframes[index]
            if placed := _place(frame, features, earlier, _Features.from_map(earlier.map), []):
                return placed
        return None


def _place(
    frame: PosedFrame,
    features: _Features,
    reference: PosedFrame,
    known: _Features,
    guesses: list[Pose],
) -> PosedFrame | None:
    """Register a frame from where its features put it, and from each guess.

    Shape alone cannot judge between starts that differ by a slide or a spin. So the first start
    wins, unless a later one fits clearly better.
    """
    starts: list[tuple[Pose, _Matches | None]] = [(guess, None) for guess in guesses]
    if matches := _match(frame.map, features, known):
        starts.insert(0, (reference.pose @ matches.known_from_own, matches))
    best = None
    for start, matches in starts:
        attempt = _icp(replace(frame, pose=start), reference, matches)
        # Features vouch for a frame in spite of conflicts, which something that moved would cause.
        if (matches or attempt.conflict < MAX_CONFLICT) and attempt.overlaps:
            if best is None or attempt.merit > best.merit + CLEAR_GAIN * best.agreeing:
                best = attempt
            if best.conflict < CLEAN_CONFLICT:
                break
    return best.frame if best else None


def _match(seen: DepthMap, features: _Features, known: _Features) -> _Matches | None:
    if min(len(features.pixels), len(known.pixels)) < MIN_MATCHES:
        return None
    matcher = cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True)
    matches = matcher.match(features.descriptors, known.descriptors)
    if len(matches) < MIN_MATCHES:
        return None
    own, other = np.array([(match.queryIdx, match.trainIdx) for match in matches]).T
    found, rotation, translation, inliers = cv2.solvePnPRansac(
        known.points[other],
        features.pixels[own],
        seen.camera.as_matrix(),
        np.zeros(4),
        iterationsCount=200,
        reprojectionError=MATCH_PIXELS,
        flags=cv2.SOLVEPNP_SQPNP,
    )
    if not found or len(inliers) < MIN_MATCHES:
        return None
    pose = Pose(rotation_from_axis_angle(rotation.ravel()), translation.ravel()).inverse()
    return _Matches(
        features.points[own[inliers.ravel()]], known.points[other[inliers.ravel()]], pose
    )


def _icp(frame: PosedFrame, reference: PosedFrame, matches: _Matches | None) -> _Attempt:
    pivot, distance = reference.pose.apply(reference.map.centre_point), frame.map.centre_point[2]
    arms = np.linalg.norm(reference.map.samples.points - reference.map.centre_point, axis=1)
    damping = DAMPING * np.diag(np.repeat([1, np.quantile(arms, 0.2) ** 2], 3))
    for scale in SCALES * distance:
        there = fit_pair(frame, reference, pivot, scale)
        back = fit_pair(reference, frame, pivot, scale)
        information, gradient = np.zeros((6, 6)), np.zeros(6)
        if matches is not None:
            points, targets = frame.pose.apply(matches.own), reference.pose.apply(matches.known)
            information, gradient = fit_points(points, targets, pivot, 2 * scale)
        shares, axes = scipy.linalg.eigh(
            information + there.shared_information + back.shared_information,
            information + there.information + back.information + damping,
        )
        # Along an axis that only noise constrains, such as a mug's while its handle is hidden, the
        # guess stands.
        axes = axes[:, shares > MIN_SHARED_INFORMATION]
        step = axes @ (axes.T @ (back.gradient - there.gradient - gradient))
        frame = replace(frame, pose=displacement(step, pivot) @ frame.pose)
    return _Attempt(frame, there.agreeing + back.agreeing, there.conflicting + back.conflicting)
