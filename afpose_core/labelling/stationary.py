"""Instances that stood still while the camera moved, so that all their views verify each other."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np

from afpose_core.geometry import Pose
from afpose_core.geometry.body import Body
from afpose_core.labelling.consistency import consistent_views
from afpose_core.labelling.search import MeasuredPose, SearchedFrame
from afpose_core.solving.covariances import rotation_adjoint
from afpose_core.solving.solver import Belief, solve
from afpose_core.tracking.fusion import from_views

# Where many views disagree, a few will agree by chance, so more are needed.
MIN_VIEWS, MIN_VIEWS_IF_DISPUTED = 3, 15
# Without depth, views must be this far apart to triangulate a distance.
MIN_PARALLAX = np.radians(10)
# Two poses are of an object in the same place if they differ by less than these: across the line of
# sight and along it in diameters, along it without depth as a share of the distance, and in angle.
MAX_ACROSS, MAX_ALONG, MAX_ALONG_BY_COLOUR, MAX_ANGLE = 0.08, 0.1, 0.08, np.radians(12)
# In diameters. However well the views agree, a label stays this near its own image's position.
MAX_CORRECTION = 0.1
# If fewer views than this agree, the object moved or the camera's poses are wrong.
MIN_AGREEING_SHARE = 0.7
# The error of one camera pose, at the object: 2 mm and 0.2°.
CAMERA_POSE_COVARIANCE = np.diag(np.repeat([0.002, np.radians(0.2)], 3) ** 2)


class PlacedView(NamedTuple):
    """A measurement from a camera whose pose in the fixed frame is known."""

    measured: MeasuredPose
    fixed_from_camera: Pose


@dataclass(frozen=True, eq=False)
class StationaryInstances:
    """`poses` has the corrected pose of each measurement that other views verify.

    `camera_moved` tells whether the recording has views enough, and far enough apart, to try.
    """

    count: int
    poses: dict[MeasuredPose, Pose]
    camera_moved: bool

    @classmethod
    def from_frames(cls, frames: Sequence[SearchedFrame], body: Body) -> StationaryInstances:
        placed = [
            PlacedView(measured, frame.fixed_from_camera)
            for frame in frames
            if frame.fixed_from_camera
            for measured in frame.measured
        ]
        verified = []
        for fused, views, nearby in _groups(placed, body):
            if any(x.measured.has_depth for x in views) or _has_parallax(fused.pose, views):
                agreeing = _agreeing(fused.pose, views, body)
                if _confident(agreeing) >= max(MIN_VIEWS, MIN_AGREEING_SHARE * _confident(nearby)):
                    verified.append((fused, agreeing))
        if sum(_confident(x) for _, x in verified) < MIN_AGREEING_SHARE * _confident(placed):
            verified = [one for one in verified if _confident(one[1]) >= MIN_VIEWS_IF_DISPUTED]
        poses = {
            view.measured: pose
            for fused, views in verified
            for view in views
            if (pose := _corrected(view, fused, body))
        }
        camera_moved = len(placed) >= MIN_VIEWS and _has_parallax(
            placed[0].fixed_from_camera @ placed[0].measured.pose, placed
        )
        return cls(len(verified), poses, camera_moved)


def is_in_place(measured: MeasuredPose, expected: Pose, body: Body) -> bool:
    """Tell whether a measurement is of an object at a pose in the camera's frame."""
    centre = measured.pose.translation
    distance, residual = float(np.linalg.norm(centre)), expected.translation - centre
    along = residual @ centre / distance
    limit = MAX_ALONG * body.diameter if measured.has_depth else MAX_ALONG_BY_COLOUR * distance
    if abs(along) > limit or residual @ residual - along**2 > (MAX_ACROSS * body.diameter) ** 2:
        return False
    rotation = body.nearest_equivalent(measured.pose, expected).log_from(expected)[3:]
    return bool(np.linalg.norm(rotation) < MAX_ANGLE)


def _groups(
    placed: Sequence[PlacedView], body: Body
) -> Iterator[tuple[Belief, list[PlacedView], list[PlacedView]]]:
    """Yield each place's fused pose, its views, and all that line up with it meanwhile."""
    # The largest clusters choose their views again first, since early views met an early pose.
    for pose, cluster in sorted(_clusters(placed, body), key=lambda one: -len(one[1])):
        if len(cluster) < MIN_VIEWS:
            return
        rough = _fused(cluster, pose, body).pose
        indices = [i for i, view in enumerate(placed) if _shows(view, rough, body)]
        if _confident(views := [placed[i] for i in indices]) < MIN_VIEWS:
            continue
        nearby = [
            view
            for view in placed[indices[0] : indices[-1] + 1]
            if body.is_same_instance(
                view.measured.pose.translation, _in_camera(view, rough).translation
            )
        ]
        yield _fused(views, rough, body), views, nearby
        taken = set(indices)
        placed = [view for i, view in enumerate(placed) if i not in taken]


def _clusters(placed: Sequence[PlacedView], body: Body) -> list[tuple[Pose, list[PlacedView]]]:
    """Gather the confident views by their place in the fixed frame, in one pass."""
    clusters: list[tuple[Pose, list[PlacedView]]] = []
    for view in (one for one in placed if one.measured.confident):
        for index, (pose, views) in reversed(list(enumerate(clusters))):
            if _shows(view, pose, body):
                views.append(view)
                # Fusing again whenever the count doubles keeps this linear in the views.
                if len(views).bit_count() == 1:
                    clusters[index] = _fused(views, pose, body).pose, views
                break
        else:
            clusters.append((view.fixed_from_camera @ view.measured.pose, [view]))
    return clusters


def _in_camera(view: PlacedView, pose: Pose) -> Pose:
    return view.fixed_from_camera.inverse() @ pose


def _shows(view: PlacedView, pose: Pose, body: Body) -> bool:
    return is_in_place(view.measured, _in_camera(view, pose), body)


def _confident(views: Sequence[PlacedView]) -> int:
    return sum(view.measured.confident for view in views)


def _fused(views: Sequence[PlacedView], near: Pose, body: Body) -> Belief:
    beliefs, origins = [], []
    for measured, fixed_from_camera in (view for view in views if view.measured.confident):
        adjoint = rotation_adjoint(fixed_from_camera.rotation)
        pose = body.nearest_equivalent(fixed_from_camera @ measured.pose, near)
        beliefs.append(Belief(pose, adjoint @ measured.belief.information @ adjoint.T))
        origins.append(fixed_from_camera.translation)
    return from_views(beliefs, np.array(origins))


def _has_parallax(pose: Pose, views: Sequence[PlacedView]) -> bool:
    rays = np.array([pose.translation - view.fixed_from_camera.translation for view in views])
    rays /= np.linalg.norm(rays, axis=1, keepdims=True)
    outermost = rays[(rays @ rays[0]).argmin()]
    return bool((rays @ outermost).min() < np.cos(MIN_PARALLAX))


def _agreeing(pose: Pose, views: Sequence[PlacedView], body: Body) -> list[PlacedView]:
    """Return the views whose own pose confirms the fused one."""
    fused, own = [_in_camera(view, pose) for view in views], [x.measured.belief for x in views]
    residuals = [
        body.nearest_equivalent(one.pose, other).log_from(other)
        for one, other in zip(own, fused, strict=True)
    ]
    agrees = consistent_views(
        np.array(residuals),
        np.array([one.covariance + CAMERA_POSE_COVARIANCE for one in own]),
        np.array([one.pose.translation for one in own]),
        np.array([view.fixed_from_camera.rotation for view in views]),
        diameter=body.diameter,
    )
    return list(compress(views, agrees))


def _corrected(view: PlacedView, fused: Belief, body: Body) -> Pose | None:
    """Combine a view's own pose, which is best across the line of sight, with the fused one."""
    own, adjoint = view.measured.belief, rotation_adjoint(view.fixed_from_camera.rotation)
    covariance = adjoint.T @ fused.covariance @ adjoint + CAMERA_POSE_COVARIANCE
    pose = body.nearest_equivalent(_in_camera(view, fused.pose), own.pose)
    pose = solve([own, Belief.from_covariance(pose, covariance)], own.pose).pose
    correction = np.linalg.norm(pose.translation - own.pose.translation)
    return pose if correction < MAX_CORRECTION * body.diameter else None
