"""What the estimator finds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from afpose_core.arrays import Array
from afpose_core.geometry import Pose
from afpose_core.geometry.view import View


@dataclass(frozen=True, eq=False)
class Origin:
    """Where the detector found something: in which of its views, and at which anchor."""

    view: View
    anchor: int


@dataclass(frozen=True, eq=False)
class Detection:
    """One instance of an object, with a score from 0 to 1.

    `covariance` is 6 × 6, over the position and then rotation about the camera's axes. Only models
    with a refiner give it. `instance` tells objects of the same name apart, and a tracker keeps it
    from frame to frame. A tracked pose has no `origin`.
    """

    object: str
    score: float
    pose: Pose
    covariance: Array | None = None
    instance: int = 0
    origin: Origin | None = None

    def as_json(self) -> dict[str, Any]:
        document = {
            "object": self.object,
            "score": self.score,
            "position_m": self.pose.translation.tolist(),
            "quaternion_xyzw": self.pose.as_quaternion_xyzw().tolist(),
        }
        if self.covariance is not None:
            document["covariance"] = self.covariance.ravel().tolist()
        return document


def best_detection(detections: Sequence[Detection], name: str) -> Detection | None:
    """Return an object's first detection, from a list that is sorted by score."""
    return next((detection for detection in detections if detection.object == name), None)
