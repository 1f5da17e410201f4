"""The camera's motion from the frames themselves: image features, and then ICP."""

from __future__ import annotations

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
from afpose_core.scanning.registration import displacement, fit_pair

FEATURES, MIN_MATCHES, MATCH_PIXELS = 700, 15, 2.0
# ICP's robust scale at each iteration, as a share of the distance.
SCALES = np.concatenate([np.geomspace(0.04, 0.005, 9), [0.005] * 4])
DAMPING, MIN_SHARED_INFORMATION = 0.01, 0.2
# The weight of the latest frame in the camera's velocity.
VELOCITY_GAIN = 0.3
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
        self._velocity: Array | None = None
        self._rng = np.random.default_rng(0)

    def place(self, number: int, seen: DepthMap, keyframes: Sequence[PosedFrame]) -> Pose | None:
        """Return `world_from_camera`, or None if the frame fits no earlier one."""
        frame, features = PosedFrame(number, seen, self._last), _Features.from_map(seen)
        if self._reference is None:
            self._reference = frame, features
            return frame.pose
        guesses = [self._last]
        if self._velocity is not None:
            guesses.insert(0, self._last @ displacement(self._velocity, np.zeros(3)))
        placed = _place(frame, features, *self._reference, guesses)
        self._update_velocity(placed)
        if (placed := placed or self._recover(frame, features, keyframes)) is None:
            return None
        self._last, reference = placed.pose, self._reference[0].pose
        moved = np.linalg.norm(placed.pose.translation - reference.translation)
        turned = angle_between(placed.pose.rotation, reference.rotation)
        if max(moved / seen.centre_point[2], turned) > REFERENCE_STEP:
            self._reference = placed, features
        return placed.pose

    def _update_velocity(self, placed: PosedFrame | None) -> None:
        if placed is None:
            self._velocity = None
            return
        step = self._last.inverse() @ placed.pose
        latest = np.append(step.translation, axis_angle_from_rotation(step.rotation))
        earlier = latest if self._velocity is None else self._velocity
        self._velocity = earlier + VELOCITY_GAIN * (latest - earlier)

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
    matched, best = _match(frame.map, features, known), None
    starts = guesses if matched is None else [reference.pose @ matched, *guesses]
    for index, start in enumerate(starts):
        attempt = _icp(replace(frame, pose=start), reference)
        # Features vouch for a frame in spite of conflicts, which something that moved would cause.
        is_vouched = index == 0 and matched is not None and attempt.overlaps
        if (is_vouched or attempt.conflict < MAX_CONFLICT) and attempt.overlaps:
            if best is None or attempt.merit > best.merit + CLEAR_GAIN * best.agreeing:
                best = attempt
            if best.conflict < CLEAN_CONFLICT:
                break
    return best.frame if best else None


def _match(seen: DepthMap, features: _Features, known: _Features) -> Pose | None:
    """Return the camera's pose in the frame of the `known` features' camera."""
    if min(len(features.pixels), len(known.pixels)) < MIN_MATCHES:
        return None
    matcher = cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True)
    matches = matcher.match(features.descriptors, known.descriptors)
    if len(matches) < MIN_MATCHES:
        return None
    found, turn, shift, inliers = cv2.solvePnPRansac(
        known.points[[match.trainIdx for match in matches]],
        features.pixels[[match.queryIdx for match in matches]],
        seen.camera.as_matrix(),
        np.zeros(4),
        iterationsCount=200,
        reprojectionError=MATCH_PIXELS,
        flags=cv2.SOLVEPNP_SQPNP,
    )
    if not found or len(inliers) < MIN_MATCHES:
        return None
    return Pose(rotation_from_axis_angle(turn.ravel()), shift.ravel()).inverse()


def _icp(frame: PosedFrame, reference: PosedFrame) -> _Attempt:
    pivot, distance = reference.pose.apply(reference.map.centre_point), frame.map.centre_point[2]
    damping = DAMPING * np.diag(np.repeat([1, distance**2], 3))
    for scale in SCALES * distance:
        there = fit_pair(frame, reference, pivot, scale)
        back = fit_pair(reference, frame, pivot, scale)
        shares, axes = scipy.linalg.eigh(
            there.shared_information + back.shared_information,
            there.information + back.information + damping,
        )
        # Along an axis that only noise constrains, such as a mug's while its handle is hidden, the
        # guess stands.
        axes = axes[:, shares > MIN_SHARED_INFORMATION]
        step = axes @ (axes.T @ (back.gradient - there.gradient))
        frame = replace(frame, pose=displacement(step, pivot) @ frame.pose)
    return _Attempt(frame, there.agreeing + back.agreeing, there.conflicting + back.conflicting)
