"""A candidate pose, as it travels through the pipeline."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from afpose_core.arrays import Array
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
    prior_log_odds: float = 0.0
    """How much likelier than a search's proposal it is to be right."""

    evidence: tuple[str, ...] = ()
    """The names of the modalities whose terms made the belief."""
    features: dict[str, float] = field(default_factory=dict)
    crops: tuple[Correspondences, ...] = ()
    readings: Array | None = None
    """The depth readings (n, 3) that it explains, if they are its main support."""
    depth_fault: str = ""
    influence: Array | None = None

    score: float = 0.0
    reason: str = ""
    """Why it is rejected, if it is."""

    @property
    def pose(self) -> Pose:
        return self.belief.pose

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
