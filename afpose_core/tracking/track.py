"""One instance over time: its number, when it was seen, and what is believed about its pose."""

from __future__ import annotations

from collections import deque
from dataclasses import replace

import numpy as np

from afpose_core.arrays import Array, Image
from afpose_core.geometry.body import Body
from afpose_core.inference.detection import CARRIED, Detection
from afpose_core.observation import Observation
from afpose_core.solving.covariances import covariance_at_offset
from afpose_core.tracking.disagreement import Disagreement
from afpose_core.tracking.fusion import Fusion, with_view_error
from afpose_core.tracking.smoothing import Smoother

PATH_SECONDS, MIN_PATH_POINTS = 1.0, 5
# Midway between two cameras' poses that are this many diameters apart, a pose could be wrong.
MAX_DISAGREEMENT = 0.5


class Track:
    """Its poses are in the fixed frame if its observations have one, and else in the camera's.

    `seen_by` names the cameras whose last frame showed it, and `background` is a thumbnail of the
    last frame that did.
    """

    def __init__(self, body: Body, detection: Detection, instance: int) -> None:
        self.body, self.detection = body, replace(detection, instance=instance)
        self.seen_at = -np.inf
        self.seen_by: set[str] = set()
        self.background: Image | None = None
        self.disagreement = Disagreement()
        self._path: deque[tuple[float, Array]] = deque()
        self.forget_poses()

    def forget_poses(self) -> None:
        self._fusion, self._smoother = Fusion(), Smoother()

    @property
    def centre(self) -> Array:
        return self.detection.pose.apply(self.body.centre)

    @property
    def is_withheld(self) -> bool:
        apart = max(self.disagreement.distances().values(), default=0)
        return apart > MAX_DISAGREEMENT * self.body.diameter

    def expected_by(self, source: str) -> Detection:
        """Return its last detection, at the place where this camera saw it if cameras disagree."""
        if source not in self.disagreement.latest or not self.disagreement.distances():
            return self.detection
        return replace(
            self.detection, pose=self.body.uncentred(self.disagreement.latest[source].pose)
        )

    def extrapolated(self, now: float) -> Array:
        """Return where its centre would be, had it kept the velocity that it was last seen with."""
        if len(self._path) < MIN_PATH_POINTS:
            return self.centre
        times, places = (np.array(part) for part in zip(*self._path, strict=True))
        times -= times.mean()
        velocity = times @ places / max(times @ times, 1e-9)
        return np.asarray(self.centre + velocity * (now - self.seen_at))

    def update(self, detection: Detection, observation: Observation, now: float) -> None:
        """Take a detection that is in the track's frame."""
        # A symmetric object must not jump between its symmetric equivalents.
        detection = detection.nearest_equivalent(self.body, self.detection.pose)
        if detection.covariance is not None:
            detection = self._filtered(detection, observation, now)
        self.detection = replace(detection, instance=self.detection.instance)
        self.seen_at = now
        self.seen_by.add(observation.source)
        self._path.append((now, self.centre))
        while self._path[0][0] < now - PATH_SECONDS:
            self._path.popleft()

    def _filtered(self, detection: Detection, observation: Observation, now: float) -> Detection:
        measured, evidence = detection.centred_belief(self.body), detection.evidence
        carried, source = CARRIED in evidence, observation.source
        if (camera := observation.fixed_from_camera) is None:
            belief = self._smoother.add(measured, measured.pose.translation, carried=carried)
        else:
            belief = self._fusion.add(measured, camera.translation, source, now, carried=carried)
            self.disagreement.add(
                with_view_error(measured, camera.translation), source, self.seen_by
            )
            belief = self.disagreement.covered(belief, source)
            evidence += ("views",) * (self._fusion.viewpoints > 1)
        pose = self.body.uncentred(belief.pose)
        covariance = covariance_at_offset(
            belief.covariance, pose.translation - belief.pose.translation
        )
        return replace(detection, pose=pose, covariance=covariance, evidence=evidence)
