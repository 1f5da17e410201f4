"""One instance over time: its number, when it was seen, and what is believed about its pose."""

from __future__ import annotations

from collections import deque
from dataclasses import replace

import numpy as np

from afpose_core.arrays import Array
from afpose_core.geometry.body import Body
from afpose_core.inference.detection import CARRIED, Detection
from afpose_core.inference.fusion import Fusion
from afpose_core.inference.steadying import Steadier
from afpose_core.observation import Observation
from afpose_core.solving.covariances import moved

PATH_SECONDS, MIN_PATH_POINTS = 1.0, 5


class Track:
    """Its poses are in the fixed frame if its observations have one, and else in the camera's.

    `seen_by` has the time at which each camera saw it, for those that did in their last frame.
    """

    def __init__(self, body: Body, detection: Detection, instance: int) -> None:
        self.body, self.detection = body, replace(detection, instance=instance)
        self.seen_at = -np.inf
        self.seen_by: dict[str, float] = {}
        self._path: deque[tuple[float, Array]] = deque()
        self.forget_poses()

    def forget_poses(self) -> None:
        self._fusion = Fusion()
        self._steadier = Steadier()

    @property
    def centre(self) -> Array:
        return self.detection.pose.apply(self.body.centre)

    def coasted(self, now: float) -> Array:
        """Return where its centre would be, had it gone on as it did while it was last seen."""
        if len(self._path) < MIN_PATH_POINTS:
            return self.centre
        times, places = (np.array(part) for part in zip(*self._path, strict=True))
        times -= times.mean()
        velocity = times @ places / max(times @ times, 1e-9)
        return np.asarray(self.centre + velocity * (now - self.seen_at))

    def update(self, detection: Detection, observation: Observation, now: float) -> None:
        """Take a detection in the track's frame, as the twin that is closest to its last pose."""
        if detection.covariance is not None:
            detection = self._believed(detection, observation, now)
        self.detection = replace(detection, instance=self.detection.instance)
        self.seen_at = self.seen_by[observation.source] = now
        self._path.append((now, self.centre))
        while self._path[0][0] < now - PATH_SECONDS:
            self._path.popleft()

    def _believed(self, detection: Detection, observation: Observation, now: float) -> Detection:
        measured, evidence = detection.centred_belief(self.body), detection.evidence
        carried = CARRIED in evidence
        if (camera := observation.fixed_from_camera) is None:
            belief = self._steadier.add(measured, measured.pose.translation, carried=carried)
        else:
            belief = self._fusion.add(
                measured, camera.translation, observation.source, now, carried=carried
            )
            evidence += ("views",) * (self._fusion.viewpoints > 1)
        pose = self.body.uncentred(belief.pose)
        covariance = moved(belief.covariance, pose.translation - belief.pose.translation)
        return replace(detection, pose=pose, covariance=covariance, evidence=evidence)
