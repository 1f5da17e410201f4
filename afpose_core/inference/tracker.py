"""Following objects through the streams of one or more cameras."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from afpose_core.arrays import Array, Image
from afpose_core.geometry import Camera, Pose
from afpose_core.geometry.depth import DepthImage
from afpose_core.inference.association import associate
from afpose_core.inference.detection import CARRIED, Detection
from afpose_core.inference.estimator import PoseEstimator
from afpose_core.inference.following import Follower
from afpose_core.inference.shapes.finder import require_depth
from afpose_core.inference.steps import Steps, advanced
from afpose_core.inference.track import Track
from afpose_core.observation import Observation

# An instance that has not been seen for this long is gone, and its number is free.
MEMORY_SECONDS = 5.0
# After this long with no frame a camera has failed, and what it saw no longer counts.
QUIET_SECONDS = 0.5
MAX_GAP_SECONDS = 1.0
# A search is due after this long, or a frame sooner if the refiner has had nothing to do in that.
SEARCH_SECONDS, IDLE_SEARCH_SECONDS = 0.5, 0.45
# When stamps stand still, each frame counts as this long.
FRAME_SECONDS = 1 / 30


@dataclass
class _Stream:
    follower: Follower
    stamp: float = -np.inf
    searched_at: float = -np.inf
    search: Steps[list[Detection]] | None = None
    searched: Observation | None = None


class Tracker:
    """Refines each instance from its last pose, and runs the detector only for new or lost ones.

    An instance keeps its number while it is hidden, and has no pose meanwhile. Observations with
    a `fixed_from_camera` are fused, and their poses are in that frame. If `independent`, each
    frame is estimated by itself, and only the numbers last. `targets` has one instance for each
    object, which stays the same until it is gone.
    """

    def __init__(self, estimator: PoseEstimator, *, independent: bool = False) -> None:
        self.estimator, self.independent = estimator, independent
        self.reset()

    def reset(self) -> None:
        self.tracks: list[Track] = []
        self.targets: dict[str, int] = {}
        self._streams: dict[str, _Stream] = {}
        self._stood_still = 0.0

    def update(
        self, image: Image, camera: Camera, stamp: float, depth: Array | DepthImage | None = None
    ) -> list[Detection]:
        """Return the instances in a frame, best first. `stamp` is its time in seconds."""
        return self.observe(Observation.from_image(image, camera, stamp=stamp, depth=depth))

    def observe(self, observation: Observation) -> list[Detection]:
        """Return the instances that this frame or another camera's last one shows, best first."""
        if self.estimator.shapes:
            require_depth(observation)
        stream, gap, now = self._advance(observation)
        source, place = observation.source, observation.fixed_from_camera or Pose.identity()
        self.tracks = [track for track in self.tracks if now - track.seen_at <= MEMORY_SECONDS]
        known = {(track.body.name, track.detection.instance) for track in self.tracks}
        self.targets = dict(known & self.targets.items())
        before = [track for track in self.tracks if track.seen_by.pop(source, None) is not None]
        follows = gap <= MAX_GAP_SECONDS and not self.independent and self.estimator.can_follow
        seen = observation, place.inverse(), self.tracks, before
        found = stream.follower.follow(*seen) if follows else []
        has_changed = len(found) != len(before)
        is_idle = all(CARRIED in one.evidence for one in found)
        wait = IDLE_SEARCH_SECONDS if is_idle else SEARCH_SECONDS
        is_due = has_changed or now - stream.searched_at >= wait
        # A search by shape is too slow to hold up the instances that are left.
        if found and (self.estimator.shapes or not has_changed):
            if is_due and stream.search is None:
                stream.search = self.estimator.search_in_steps(observation, [*found])
                stream.searched = observation
            found += self._search_on(stream, observation, found, gap, now)
        elif is_due or not found:
            stream.searched_at, stream.search = now, None
            found += self.estimator.search(observation, found)
        for name in dict.fromkeys(one.object for one in found):
            self._assign([one for one in found if one.object == name], observation, place, now)
        shown = [
            track.detection if source in track.seen_by else replace(track.detection, origin=None)
            for track in self.tracks
            if any(now - at <= QUIET_SECONDS for at in track.seen_by.values())
        ]
        shown.sort(key=lambda detection: -detection.score)
        for detection in shown:
            self.targets.setdefault(detection.object, detection.instance)
        return shown

    def _advance(self, observation: Observation) -> tuple[_Stream, float, float]:
        """Return the camera's stream, the time since its last frame, and the time now."""
        known = self._streams.get(observation.source)
        gap = observation.stamp - known.stamp if known else np.inf
        if gap < 0:
            self.reset()
        self._stood_still += FRAME_SECONDS * (gap == 0)
        if observation.source not in self._streams:
            self._streams[observation.source] = _Stream(Follower(self.estimator))
        stream = self._streams[observation.source]
        stream.stamp = observation.stamp
        return stream, gap, observation.stamp + self._stood_still

    def _search_on(
        self,
        stream: _Stream,
        observation: Observation,
        found: Sequence[Detection],
        gap: float,
        now: float,
    ) -> list[Detection]:
        """Go on with the search of an earlier frame, and look in this one for what it has found."""
        steps = max(1, round(gap / FRAME_SECONDS))
        if stream.search is None or (earlier := advanced(stream.search, steps)) is None:
            return []
        searched, stream.searched_at, stream.search = stream.searched or observation, now, None
        if searched is observation:
            return earlier
        here, there = (x.fixed_from_camera or Pose.identity() for x in (observation, searched))
        motion = here.inverse() @ there
        again = (self.estimator.follow(observation, x.object, motion @ x.pose) for x in earlier)
        return [one for one in again if one and not self.estimator.is_among(one, found)]

    def _assign(
        self, found: Sequence[Detection], observation: Observation, place: Pose, now: float
    ) -> None:
        """Give one object's detections to its tracks, or to new ones."""
        name = found[0].object
        body = self.estimator.body(name)
        tracks = [track for track in self.tracks if track.body.name == name]
        guesses = np.reshape([(track.centre, track.coasted(now)) for track in tracks], (-1, 2, 3))
        pairs = associate(
            np.array([one.pose.apply(body.centre) for one in found]),
            place.inverse().apply(guesses),
            diameter=body.diameter,
            camera_may_move=observation.fixed_from_camera is None,
        )
        taken = {track.detection.instance for track in tracks}
        free = (number for number in count() if number not in taken)
        for index, detection in enumerate(one.seen_from(place) for one in found):
            if index in pairs:
                track = tracks[pairs[index]]
            else:
                self.tracks.append(track := Track(body, detection, next(free)))
            if self.independent:
                track.forget_poses()
            # A symmetric object must not jump between the poses that look alike.
            track.update(
                self.estimator.turned_like(detection, track.detection.pose), observation, now
            )
