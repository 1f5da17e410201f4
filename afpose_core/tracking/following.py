"""Finding one camera's instances again in its next frame, with few fits."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from afpose_core.arrays import Array
from afpose_core.geometry import Pose
from afpose_core.geometry.rotations import nearest_rotation
from afpose_core.inference.detection import CARRIED, Detection
from afpose_core.inference.estimator import Expected, PoseEstimator
from afpose_core.observation import Observation
from afpose_core.tracking.keyframes import Keyframe
from afpose_core.tracking.smoothing import MIN_POSES
from afpose_core.tracking.stillness import StillKeyframe
from afpose_core.tracking.track import Track

# The instance whose last fit is oldest is fitted again once that fit is this old.
REFRESH_SECONDS = 0.25
# Such refits are at least this far apart, so that a frame with many instances stays quick.
MIN_REFIT_INTERVAL = 0.05
# Each frame searches for this many of the hidden instances, in rotation.
HIDDEN_PER_FRAME = 2


class Follower:
    def __init__(self, estimator: PoseEstimator) -> None:
        self._estimator = estimator
        self._keyframes: dict[Track, Keyframe | StillKeyframe] = {}
        self._fitted_at: dict[Track, float] = {}
        self._fits = Counter[Track]()

    def follow(
        self,
        observation: Observation,
        tracks: Sequence[Track],
        before: Sequence[Track],
    ) -> list[Detection]:
        """Look where each instance should be: first those seen `before`, then the hidden ones."""
        self._keyframes = {t: key for t, key in self._keyframes.items() if t in before}
        self._fitted_at = {t: self._fitted_at.get(t, -np.inf) for t in tracks}
        self._fits = Counter({t: self._fits[t] for t in tracks})
        waiting = sorted(tracks, key=self._fitted_at.__getitem__)
        visible = [track for track in waiting if track in before]
        may_refit = (
            visible and observation.stamp - self._fitted_at[visible[-1]] > MIN_REFIT_INTERVAL
        )
        due = visible[0] if may_refit else None
        estimator, camera, spare = self._estimator, observation.camera, HIDDEN_PER_FRAME
        camera_from_frame = (observation.fixed_from_camera or Pose.identity()).inverse()
        found: list[Detection] = []
        rays = {track: keyframe.ray for track, keyframe in self._keyframes.items()}
        ray_motions: list[Array] = []
        for track in [*before, *(one for one in waiting if one not in before)]:
            carried = self._carried(track, observation, ray_motions)
            if carried and self._is_repeat(track, carried, found):
                continue
            longest = self._keyframes[track].max_seconds if carried else 0
            max_age = REFRESH_SECONDS if track is due else longest
            detection = carried if observation.stamp - self._fitted_at[track] < max_age else None
            if detection is None and (track in before or spare):
                # Carrying costs less than the second pass that a badly aimed crop needs.
                expected = carried or track.expected_by(observation.source).seen_from(
                    camera_from_frame
                )
                pixel = camera.project(expected.pose.apply(track.body.centre))
                in_view = np.isfinite(pixel).all() if track in before else camera.contains(pixel)
                if in_view and (track in before or not estimator.is_among(expected, found)):
                    spare -= track not in before
                    detection = self._fitted(track, observation, expected.pose, found)
            if detection:
                found.append(detection)
                if track in rays and track in self._keyframes:
                    ray_motions.append(np.outer(self._keyframes[track].ray, rays[track]))
        return found

    def _is_repeat(self, track: Track, carried: Detection, found: Sequence[Detection]) -> bool:
        """Depth tells apart two parts that lie across each other, which colour cannot."""
        if isinstance(self._keyframes[track], Keyframe):
            return self._estimator.is_among(carried, found)
        body, own = track.body, track.body.centred(carried.pose)
        fitted = (one for one in found if one.object == body.name and CARRIED not in one.evidence)
        return any(body.is_same_pose(own, body.centred(one.pose)) for one in fitted)

    def _carried(
        self, track: Track, observation: Observation, ray_motions: Sequence[Array]
    ) -> Detection | None:
        """A new instance is not carried, until it has been seen enough to smooth its pose.

        `ray_motions` show how the camera rotated, from the other instances. Without that hint, the
        alignment fails after dropped frames, and refitting every instance drops yet more frames.
        """
        if self._fits[track] < MIN_POSES or observation.stamp <= self._fitted_at[track]:
            return None
        if (keyframe := self._keyframes.get(track)) is None:
            return None
        detection = keyframe.carried(observation)
        if detection is None and len(ray_motions) > 1:
            detection = keyframe.carried(observation, nearest_rotation(np.sum(ray_motions, axis=0)))
        return detection if detection and detection.score >= self._estimator.threshold else None

    def _fitted(
        self, track: Track, observation: Observation, pose: Pose, found: Sequence[Detection]
    ) -> Detection | None:
        earlier, self._fitted_at[track] = self._keyframes.pop(track, None), observation.stamp
        expected = [Expected(track.body.name, pose)]
        findings = self._estimator.locate(observation, expected=expected, known=found, search=False)
        if not findings.accepted:
            return None
        fitted, detection = findings.accepted[0], findings.detections[0]
        self._fits[track] += 1
        if crops := fitted.crops:
            velocity = earlier.velocity if earlier else np.zeros(6)
            self._keyframes[track] = Keyframe(
                track.body, observation, detection, crops[0], velocity
            )
        elif fitted.agreement:
            self._keyframes[track] = StillKeyframe(observation, fitted, detection)
        return detection
