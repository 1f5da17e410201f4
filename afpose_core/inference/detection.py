"""What the estimator finds."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from afpose_core.arrays import Array
from afpose_core.geometry import Pose
from afpose_core.geometry.body import Body
from afpose_core.geometry.view import View
from afpose_core.solving.covariances import covariance_at_offset, rotation_adjoint
from afpose_core.solving.solver import Belief

# The evidence of a pose that was carried from an earlier frame, with no pass of the refiner.
CARRIED = "appearance"
# An instance is free if more than this share of it is visible.
FREE_SHARE = 0.9


@dataclass(frozen=True, eq=False)
class Origin:
    """Where the detector found something: in which of its views, and at which anchor."""

    view: View
    anchor: int


@dataclass(frozen=True, eq=False)
class Detection:
    """One instance of an object, with a score from 0 to 1.

    `covariance` is 6 × 6, over the position and then rotation about the camera's axes. A pose
    that is only the detector's has none. `instance` tells objects of the same name apart, and a
    tracker keeps it from frame to frame. A tracked pose has no `origin`. `evidence` names what made
    the pose, and `depth_fault` says why depth that was given is not among it. `influence`, 6 × 6,
    is how much of a change in the network's centred pose would reach this one. A candidate that
    was withheld has a `reason`. `visible` is the share of its silhouette that is in the image and
    not hidden, if the frame can tell.
    """

    object: str
    score: float
    pose: Pose
    covariance: Array | None = None
    instance: int = 0
    origin: Origin | None = None
    evidence: tuple[str, ...] = ()
    depth_fault: str = ""
    influence: Array | None = None
    reason: str = ""
    visible: float | None = None

    @property
    def free(self) -> bool | None:
        """Whether nothing lies on it, as far as the camera sees."""
        return None if self.visible is None else self.visible > FREE_SHARE

    @property
    def label(self) -> str:
        number = "?" if self.reason else f"_{self.instance}"
        return f"{self.object}{number} {self.score:.2f}"

    def centred_belief(self, body: Body) -> Belief:
        if self.covariance is None:
            raise ValueError("a pose that is only the detector's has no covariance")
        pose = body.centred(self.pose)
        return Belief.from_covariance(
            pose, covariance_at_offset(self.covariance, pose.translation - self.pose.translation)
        )

    def seen_from(self, frame_from_camera: Pose) -> Detection:
        """Return the same detection in another frame."""
        adjoint, pose = rotation_adjoint(frame_from_camera.rotation), frame_from_camera @ self.pose
        covariance, influence = (
            None if one is None else adjoint @ one @ adjoint.T
            for one in (self.covariance, self.influence)
        )
        return replace(self, pose=pose, covariance=covariance, influence=influence)

    def nearest_equivalent(self, body: Body, reference: Pose) -> Detection:
        """Return the symmetric equivalent whose rotation is closest to a reference pose."""
        if not body.symmetries:
            return self
        pose, covariance = body.symmetries.closest(self.pose, reference), self.covariance
        if covariance is not None:
            covariance = covariance_at_offset(covariance, pose.translation - self.pose.translation)
        return replace(self, pose=pose, covariance=covariance)

    def as_json(self) -> dict[str, Any]:
        document = {
            "object": self.object,
            "instance": self.instance,
            "score": self.score,
            "position_m": self.pose.translation.tolist(),
            "quaternion_xyzw": self.pose.as_quaternion_xyzw().tolist(),
            "evidence": list(self.evidence),
            "visible": self.visible,
            "free": self.free,
        }
        if self.depth_fault:
            document["depth_unused"] = self.depth_fault
        if self.reason:
            document["reason"] = self.reason
        if self.covariance is not None:
            document["covariance"] = self.covariance.ravel().tolist()
        return document


def best_detection(detections: Sequence[Detection], name: str) -> Detection | None:
    """Return an object's first detection, from a list that is sorted by score."""
    return next((detection for detection in detections if detection.object == name), None)
