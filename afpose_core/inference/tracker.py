"""Following objects through a stream."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count

import numpy as np

from afpose_core.arrays import Image
from afpose_core.geometry import Camera
from afpose_core.inference.detection import Detection
from afpose_core.inference.estimator import PoseEstimator, checked_camera

MAX_GAP_SECONDS = 1.0
SEARCH_SECONDS = 0.5
# With repeated stamps no time passes, so frames are counted as well.
SEARCH_FRAMES = 30


class Tracker:
    """Refines each object from its last pose, and runs the detector only for new or lost ones.

    Every pose that it returns was fitted to the frame that it was given. A model without a
    refiner detects in each frame, and is only given lasting instance numbers.
    """

    def __init__(self, estimator: PoseEstimator) -> None:
        self.estimator = estimator
        self.reset()

    def reset(self) -> None:
        self.tracks: list[Detection] = []
        self._stamp = self._searched_at = -np.inf
        self._frames_since_search = 0

    def update(self, image: Image, camera: Camera, stamp: float) -> list[Detection]:
        """Return the instances in a frame, best first. `stamp` is its time in seconds."""
        camera = checked_camera(image, camera)
        if not 0 <= stamp - self._stamp <= MAX_GAP_SECONDS:
            self.reset()
        before, self._stamp, self.tracks = self.tracks, stamp, []
        held = self._follow(image, camera, before) if self.estimator.refiners else []
        self._frames_since_search += 1
        due = (
            stamp - self._searched_at >= SEARCH_SECONDS or self._frames_since_search > SEARCH_FRAMES
        )
        if due or not held or len(held) < len(before):
            self._searched_at, self._frames_since_search = stamp, 0
            for detection in self.estimator.search(image, camera, held):
                held.append(replace(detection, instance=_instance(detection, before, held)))
        self.tracks = sorted(held, key=lambda detection: -detection.score)
        return list(self.tracks)

    def _follow(self, image: Image, camera: Camera, tracks: Sequence[Detection]) -> list[Detection]:
        held: list[Detection] = []
        for track in tracks:
            refiner = self.estimator.refiners[track.object]
            centre = track.pose.apply(refiner.centre)
            fit = refiner.follow(image, camera, centre, track.pose.rotation)
            detection = self.estimator.accept(track, fit)
            if detection and not self.estimator.is_among(detection, held):
                # A symmetric object must not jump between the poses that look alike.
                held.append(self.estimator.turned_like(replace(detection, origin=None), track.pose))
        return held


def _instance(detection: Detection, before: Sequence[Detection], held: Sequence[Detection]) -> int:
    """Reuse the number of the nearest track that was just lost, or else the lowest free one."""
    taken = {other.instance for other in held if other.object == detection.object}
    lost = [t for t in before if t.object == detection.object and t.instance not in taken]
    if not lost:
        return next(number for number in count() if number not in taken)
    gaps = [np.linalg.norm(track.pose.translation - detection.pose.translation) for track in lost]
    return lost[int(np.argmin(gaps))].instance
