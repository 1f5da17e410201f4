"""Finding one camera's instances again in its next frame, with few passes of the refiner."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from afpose_core.arrays import Array
from afpose_core.geometry import Pose
from afpose_core.geometry.rotations import nearest_rotation
from afpose_core.inference.detection import Detection
from afpose_core.inference.estimator import PoseEstimator
from afpose_core.inference.keyframes import Keyframe
from afpose_core.inference.steadying import MIN_POSES
from afpose_core.inference.track import Track
from afpose_core.observation import Observation

# The refiner looks at the instance that has waited longest, once that is this long. None waits
# longer than the second time. It rests between two turns, which leaves time for many instances.
REFRESH_SECONDS, MAX_CARRY_SECONDS, REST_SECONDS = 0.15, 0.8, 0.05
# Hidden instances take turns, this many in a frame.
HIDDEN_LOOKS = 2


class Follower:
    def __init__(self, estimator: PoseEstimator) -> None:
        self._estimator = estimator
        self._keyframes: dict[Track, Keyframe] = {}
        self._looked_at: dict[Track, float] = {}
        self._looks = Counter[Track]()

    def follow(
        self,
        observation: Observation,
        camera_from_frame: Pose,
        tracks: Sequence[Track],
        before: Sequence[Track],
    ) -> list[Detection]:
        """Look where each instance should be: first those seen `before`, then the hidden ones."""
        self._keyframes = {t: key for t, key in self._keyframes.items() if t in before}
        self._looked_at = {t: self._looked_at.get(t, -np.inf) for t in tracks}
        self._looks = Counter({t: self._looks[t] for t in tracks})
        waiting = sorted(tracks, key=self._looked_at.__getitem__)
        turns = [track for track in waiting if track in before]
        is_rested = turns and observation.stamp - self._looked_at[turns[-1]] > REST_SECONDS
        due = turns[0] if is_rested else None
        estimator, camera, spare = self._estimator, observation.camera, HIDDEN_LOOKS
        found: list[Detection] = []
        rays = {track: keyframe.ray for track, keyframe in self._keyframes.items()}
        moves: list[Array] = []
        for track in [*before, *(one for one in waiting if one not in before)]:
            carried = self._carried(track, observation, moves)
            max_age = REFRESH_SECONDS if track is due else MAX_CARRY_SECONDS
            detection = carried if observation.stamp - self._looked_at[track] < max_age else None
            if detection is None and (track in before or spare):
                # Carrying costs less than the second pass that a badly aimed crop needs.
                expected = carried or track.detection.seen_from(camera_from_frame)
                pixel = camera.project(expected.pose.apply(track.body.centre))
                in_view = np.isfinite(pixel).all() if track in before else camera.contains(pixel)
                if in_view and not estimator.is_among(expected, found):
                    spare -= track not in before
                    detection = self._looked(track, observation, expected.pose)
            if detection and not estimator.is_among(detection, found):
                found.append(detection)
                if track in rays and track in self._keyframes:
                    moves.append(np.outer(self._keyframes[track].ray, rays[track]))
        return found

    def _carried(
        self, track: Track, observation: Observation, moves: Sequence[Array]
    ) -> Detection | None:
        """A new instance is not carried, until it has been seen enough to steady its pose.

        `moves` tell how other instances' rays have turned. Without that hint, dropped frames would
        leave too long a way to carry, and looking at every instance would drop yet more frames.
        """
        if (keyframe := self._keyframes.get(track)) is None or self._looks[track] < MIN_POSES:
            return None
        if observation.stamp <= self._looked_at[track]:
            return None
        detection = keyframe.carried(observation)
        if detection is None and len(moves) > 1:
            detection = keyframe.carried(observation, nearest_rotation(np.sum(moves, axis=0)))
        return detection if detection and detection.score >= self._estimator.threshold else None

    def _looked(self, track: Track, observation: Observation, expected: Pose) -> Detection | None:
        name, earlier = track.body.name, self._keyframes.pop(track, None)
        self._looked_at[track] = observation.stamp
        detection, look = self._estimator.look_near(observation, name, expected)
        if detection and look:
            self._looks[track] += 1
            self._keyframes[track] = Keyframe(track.body, observation, detection, look, earlier)
        return detection
