"""The first pass over a recording: what the model finds in each frame."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from afpose_core.errors import NoDepthError
from afpose_core.geometry import Pose
from afpose_core.inference.detection import Detection
from afpose_core.inference.estimator import Expected, PoseEstimator
from afpose_core.observation import Observation
from afpose_core.solving.solver import Belief

# A detection with this score is no label, but may well be an instance.
DOUBTFUL = 0.5


@dataclass(frozen=True, eq=False)
class Find:
    """A centred pose in the camera's frame. One that is not `sure` only warns of an instance."""

    belief: Belief
    sure: bool
    has_depth: bool

    @property
    def pose(self) -> Pose:
        return self.belief.pose


@dataclass(frozen=True, eq=False)
class Surveyed:
    """A frame's finds, and the camera's place in a frame where things stand still, if known."""

    number: int
    stamp: float
    place: Pose | None
    finds: list[Find]

    @classmethod
    def from_json(cls, document: dict[str, Any]) -> Surveyed:
        finds = [
            Find(Belief(Pose.from_matrix(np.array(pose)), np.array(information)), sure, has_depth)
            for pose, information, sure, has_depth in document["finds"]
        ]
        place = document["place"] and Pose.from_matrix(np.array(document["place"]))
        return cls(document["number"], document["stamp"], place, finds)

    def as_json(self) -> dict[str, Any]:
        finds = [
            (x.pose.as_matrix().tolist(), x.belief.information.tolist(), x.sure, x.has_depth)
            for x in self.finds
        ]
        place = self.place and self.place.as_matrix().tolist()
        return {"number": self.number, "stamp": self.stamp, "place": place, "finds": finds}


class Surveyor:
    """Looks for one object."""

    def __init__(self, estimator: PoseEstimator, name: str) -> None:
        self.body, self._sure = estimator.body(name), estimator.threshold
        self._estimator, self._min_score = estimator, min(DOUBTFUL, self._sure)

    def survey(self, number: int, seen: Observation, before: Surveyed | None) -> Surveyed:
        """Search a frame, and also look where the frame before it showed something."""
        try:
            found = self._estimator.locate(seen, min_score=self._min_score).detections
        except NoDepthError:
            found = []
        finds = [self._as_find(one) for one in found if one.object == self.body.name]
        place = seen.fixed_from_camera
        for earlier in before.finds if before else ():
            pose = earlier.pose
            if place and before and before.place:
                pose = place.inverse() @ before.place @ pose
            if earlier.sure and not any(x.sure and self.overlap(x.pose, pose) for x in finds):
                again = self.look_at(seen, pose)
                if again and not any(x.sure and self.overlap(x.pose, again.pose) for x in finds):
                    finds = [again, *(x for x in finds if not self.overlap(x.pose, again.pose))]
        return Surveyed(number, seen.stamp, place, finds)

    def look_at(self, seen: Observation, centred: Pose) -> Find | None:
        if not seen.camera.contains(seen.camera.project(centred.translation)):
            return None
        try:
            expected = [Expected(self.body.name, self.body.uncentred(centred))]
            found = self._estimator.locate(
                seen, expected=expected, search=False, min_score=self._min_score
            ).detections
        except NoDepthError:
            return None
        return self._as_find(found[0]) if found else None

    def overlap(self, first: Pose, second: Pose) -> bool:
        return self.body.is_same_instance(first.translation, second.translation)

    def _as_find(self, detection: Detection) -> Find:
        belief = detection.centred_belief(self.body)
        return Find(belief, detection.score >= self._sure, "depth" in detection.evidence)
