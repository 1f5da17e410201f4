"""What the model finds in one frame of a recording."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from afpose_core.errors import NoDepthError
from afpose_core.geometry import Camera, Pose
from afpose_core.inference.estimator import Expected, PoseEstimator
from afpose_core.inference.picking import Picking
from afpose_core.inference.select import Placement
from afpose_core.observation import Observation
from afpose_core.solving.solver import Belief

# A detection with this score is too weak to be a label by itself, but may well be an instance.
WEAK_SCORE = 0.5


@dataclass(frozen=True, eq=False)
class MeasuredPose:
    """A centred pose in the camera's frame, from one frame's pixels alone.

    It is `confident` if the estimator accepts it, and otherwise it is weak.
    """

    belief: Belief
    confident: bool
    has_depth: bool

    @property
    def pose(self) -> Pose:
        return self.belief.pose

    @classmethod
    def from_json(cls, document: list[Any]) -> MeasuredPose:
        pose, information, confident, has_depth = document
        belief = Belief(Pose.from_matrix(np.array(pose)), np.array(information))
        return cls(belief, confident, has_depth)

    def as_json(self) -> list[Any]:
        pose, information = self.pose.as_matrix().tolist(), self.belief.information.tolist()
        return [pose, information, self.confident, self.has_depth]


@dataclass(frozen=True, eq=False)
class SearchedFrame:
    """A frame without its pixels. `camera` is the pinhole camera that the dataset will have."""

    number: int
    stamp: float
    camera: Camera
    fixed_from_camera: Pose | None
    measured: list[MeasuredPose]
    depth_is_frozen: bool = False

    @property
    def confident(self) -> list[MeasuredPose]:
        return [one for one in self.measured if one.confident]

    def carried_from(self, other: SearchedFrame, pose: Pose) -> Pose:
        """Return where a pose in another frame is in this one, if the object has not moved.

        Where the camera's motion is unknown, the camera is taken not to have moved either.
        """
        if self.fixed_from_camera and other.fixed_from_camera:
            return self.fixed_from_camera.inverse() @ other.fixed_from_camera @ pose
        return pose

    @classmethod
    def from_json(cls, document: list[Any]) -> SearchedFrame:
        number, stamp, intrinsics, (width, height), matrix, measured, depth_is_frozen = document
        return cls(
            number,
            stamp,
            Camera.from_matrix(intrinsics, size=(width, height)),
            matrix and Pose.from_matrix(np.array(matrix)),
            [MeasuredPose.from_json(one) for one in measured],
            depth_is_frozen,
        )

    def as_json(self) -> list[Any]:
        return [
            self.number,
            self.stamp,
            self.camera.as_matrix().ravel().tolist(),
            self.camera.known_size,
            self.fixed_from_camera and self.fixed_from_camera.as_matrix().tolist(),
            [one.as_json() for one in self.measured],
            self.depth_is_frozen,
        ]


class FrameSearcher:
    """Looks for the instances of one object."""

    def __init__(self, estimator: PoseEstimator, name: str) -> None:
        self._estimator, self.body = estimator, estimator.body(name)

    def search(self, number: int, seen: Observation, before: SearchedFrame | None) -> SearchedFrame:
        """Search a whole frame, and also look where the frame before it had an instance."""
        camera = seen.camera.as_pinhole()
        frame = SearchedFrame(number, seen.stamp, camera, seen.fixed_from_camera, [])
        frame.measured.extend(self._locate(seen, [], search=True))
        if before is None:
            return frame
        expected = [frame.carried_from(before, one.pose) for one in before.confident]
        frame.measured[:] = self.completed(frame.measured, seen, expected)
        return frame

    def completed(
        self, measured: Sequence[MeasuredPose], seen: Observation, expected: Sequence[Pose]
    ) -> list[MeasuredPose]:
        """Add what is found near the `expected` poses, where nothing confident was measured."""
        confident = [one for one in measured if one.confident]
        wanted = [
            pose
            for pose in expected
            if not self._is_among(pose, confident)
            and seen.camera.contains(seen.camera.project(pose.translation))
        ]
        found = self._locate(seen, wanted, search=False) if wanted else []
        distinct: list[MeasuredPose] = []
        for one in sorted([*measured, *found], key=lambda one: not one.confident):
            if one in confident or not self._is_among(one.pose, distinct):
                distinct.append(one)
        return distinct

    def _is_among(self, pose: Pose, others: Sequence[MeasuredPose]) -> bool:
        body = self.body
        return any(
            Placement(body, one.pose).is_in_line_with(body, pose.translation) for one in others
        )

    def _locate(
        self, seen: Observation, expected: Sequence[Pose], *, search: bool
    ) -> list[MeasuredPose]:
        body, threshold = self.body, self._estimator.threshold
        try:
            findings = self._estimator.locate(
                seen,
                expected=[Expected(body.name, body.uncentred(pose)) for pose in expected],
                search=search,
                min_score=min(WEAK_SCORE, threshold),
                picking=Picking((body.name,)),
            )
        except NoDepthError:
            return []
        return [
            MeasuredPose(x.centred_belief(body), x.score >= threshold, "depth" in x.evidence)
            for x in findings.detections
            if x.object == body.name
        ]
