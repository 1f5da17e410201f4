"""A candidate pose, as it travels through the pipeline."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from afpose_core.arrays import Array
from afpose_core.comparison.agreement import Agreement
from afpose_core.geometry import Pose
from afpose_core.geometry.body import Body
from afpose_core.inference.detection import Detection, Origin
from afpose_core.inference.neural.refiner import Correspondences
from afpose_core.solving.covariances import covariance_at_offset
from afpose_core.solving.solver import Belief

# The evidence of a pose that a detector regressed directly.
DETECTOR = "detector"
# The variance of an angle that is spread evenly over a full turn.
UNKNOWN_ANGLE_VARIANCE = np.pi**2 / 3
# How far a pose that depth proposes may be off: in diameters, and in radians.
TRANSLATION_STD, ROTATION_STD = 0.15, 0.3
READINGS = 200


@dataclass(frozen=True, eq=False)
class Hypothesis:
    """A body, and a belief about its centred pose in the camera's frame."""

    body: Body
    belief: Belief
    from_depth: bool = False
    """Whether depth proposed it, and not a network."""
    has_rotation: bool = True
    """The locator proposes only a position."""
    origin: Origin | None = None
    is_expected: bool = False
    """Whether it starts from where an instance was last seen."""

    evidence: tuple[str, ...] = ()
    """The names of the modalities whose terms made the belief."""
    features: dict[str, float] = field(default_factory=dict)
    crops: tuple[Correspondences, ...] = ()
    agreement: Agreement | None = None
    """Its comparison with the frame, pixel by pixel, if depth is its main support."""
    runner_up: Hypothesis | None = None
    """Another pose or part that may explain the same pixels."""
    margin: float | None = None
    """The log odds that it is right and not any of its rivals, once it has met them."""
    prior: float = 0.0
    """The log odds that it gains from the other parts that are found in the frame."""
    depth_fault: str = ""
    influence: Array | None = None

    score: float = 0.0
    reason: str = ""
    """Why it is rejected, if it is."""

    @classmethod
    def from_depth_pose(cls, body: Body, centred: Pose, *, is_expected: bool = False) -> Hypothesis:
        deviations = np.repeat([TRANSLATION_STD * body.diameter, ROTATION_STD], 3)
        belief = Belief(centred, np.diag(deviations**-2.0))
        return cls(body, belief, from_depth=True, is_expected=is_expected)

    def restarted(self, centred: Pose) -> Hypothesis:
        """Return a proposal of the same body at another pose."""
        return self.from_depth_pose(self.body, centred, is_expected=self.is_expected)

    @cached_property
    def readings(self) -> Array | None:
        """Some of the depth readings (n, 3) that it explains, if they are its main support."""
        return self.agreement.depth.readings(READINGS) if self.agreement else None

    @property
    def pose(self) -> Pose:
        return self.belief.pose

    def is_same(self, other: Hypothesis) -> bool:
        return self.body is other.body and self.body.is_same_pose(self.pose, other.pose)

    def with_term(self, name: str, belief: Belief, features: dict[str, float]) -> Hypothesis:
        evidence, features = (*self.evidence, name), self.features | features
        return replace(self, belief=belief, evidence=evidence, features=features)

    def rejected(self, reason: str) -> Hypothesis:
        return replace(self, reason=reason)

    def as_detection(self) -> Detection:
        """Move the belief from the body's centre to its origin."""
        body, centred, covariance = self.body, self.pose, self.belief.covariance
        for axis, point in body.symmetries.continuous:
            spin: Array = centred.rotation @ axis / np.linalg.norm(axis)
            free = np.concatenate([np.cross(spin, centred.rotation @ (body.centre - point)), spin])
            covariance = covariance + UNKNOWN_ANGLE_VARIANCE * np.outer(free, free)
        pose = body.uncentred(centred)
        covariance = covariance_at_offset(covariance, pose.translation - centred.translation)
        return Detection(
            body.name,
            self.score,
            pose,
            None if self.evidence == (DETECTOR,) else covariance,
            origin=self.origin,
            evidence=self.evidence,
            depth_fault=self.depth_fault,
            influence=self.influence,
            reason=self.reason,
        )
