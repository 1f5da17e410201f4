"""Passing over instances, as after a failed grasp."""

from collections import deque
from collections.abc import Sequence

from afpose_core.inference.detection import Detection
from afpose_core.inference.estimator import PoseEstimator

MAX_SKIPPED = 100


class SkippedInstances:
    """They are remembered by pose, since numbers do not last between frames that are far apart."""

    def __init__(self, estimator: PoseEstimator) -> None:
        self._estimator = estimator
        self._skipped: deque[Detection] = deque(maxlen=MAX_SKIPPED)

    def add(self, detection: Detection) -> None:
        self._skipped.append(detection)

    def put_last(self, detections: Sequence[Detection]) -> list[Detection]:
        """Move the skipped instances to the end. Once an object has no others, all count again."""
        skipped = [one for one in detections if any(self._is_at(one, x) for x in self._skipped)]
        others = [one for one in detections if one not in skipped]
        exhausted = {one.object for one in skipped} - {one.object for one in others}
        for old in [one for one in self._skipped if one.object in exhausted]:
            self._skipped.remove(old)
        return others + skipped

    def _is_at(self, detection: Detection, earlier: Detection) -> bool:
        body = self._estimator.body(detection.object)
        return detection.object == earlier.object and body.is_same_pose(
            body.centred(detection.pose), body.centred(earlier.pose)
        )
