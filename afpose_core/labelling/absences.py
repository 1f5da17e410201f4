"""Instances that other frames show and a frame does not.

A frame that shows an instance without a label teaches a network that the object is background. So
every instance is followed forwards and backwards through the recording, and wherever it is not
detected it is taken to be still there, until there is evidence that it has gone.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from afpose_core.geometry import Mesh, Pose
from afpose_core.geometry.body import Body
from afpose_core.geometry.depth import DepthImage
from afpose_core.labelling.search import MeasuredPose, SearchedFrame
from afpose_core.labelling.stationary import is_in_place
from afpose_core.solving.depth import TOLERANCE, sensor_noise
from afpose_core.solving.rendering import Rendering

# An instance that only one frame shows may be a false detection. It counts for this many frames
# on each side, so that it cannot cost a whole long recording.
SINGLE_DETECTION_FRAMES = 50
# An instance's velocity is taken over this many of its last detections.
VELOCITY_DETECTIONS = 10
# In diameters. A velocity carries an instance this far at most, beyond one frame's travel: enough
# to leave the image from its border, and not from its middle.
MAX_TRAVEL = 1.0
# In diameters. After more motion than this, an empty place may just be the wrong place to look.
MAX_TRUSTED_MOTION = 0.3
# An instance that is detected again this soon was being moved, and was probably in view meanwhile.
MIN_REMOVAL_SECONDS = 10.0
# A place is empty if depth is measured on this share of it, and this share of that lies behind it.
MIN_MEASURED_SHARE, MIN_BEHIND_SHARE = 0.2, 0.6
RENDER_PIXELS, RENDER_POINTS = 40, 400


class _Detected(NamedTuple):
    frame: SearchedFrame
    measured: MeasuredPose


@dataclass(eq=False)
class Dropout:
    """An unbroken run of frames in which one instance is not detected.

    `seconds` is its length if the instance is detected again. `emptied_after` is the first of its
    steps at which depth showed the instance's place to be empty.
    """

    backwards: bool
    seconds: float = np.inf
    emptied_after: float = np.inf


@dataclass(frozen=True, eq=False)
class Absence:
    """An instance that should be in view at `pose`, `steps` frames after it was last detected."""

    dropout: Dropout
    steps: int
    pose: Pose
    pose_is_trusted: bool

    def note_empty_place(self) -> None:
        self.dropout.emptied_after = min(self.dropout.emptied_after, self.steps)

    @property
    def was_removed(self) -> bool:
        dropout = self.dropout
        return self.steps >= dropout.emptied_after and dropout.seconds > MIN_REMOVAL_SECONDS


def find_absences(
    frames: Sequence[SearchedFrame], body: Body, mesh: Mesh
) -> dict[int, list[Absence]]:
    """Return each frame's absences, by its number. `mesh` is about the body's centre."""
    absences: dict[int, list[Absence]] = defaultdict(list)
    for backwards in (False, True):
        follower = _Follower(body, mesh, backwards=backwards)
        for frame in reversed(frames) if backwards else frames:
            absences[frame.number] += follower.step(frame)
        for frame, measured in follower.never_repeated:
            # It may be false, so it is no label. An absence that nothing fills drops its frame.
            absences[frame.number].append(Absence(Dropout(backwards), 0, measured.pose, False))
    return absences


def is_empty_place(depth: DepthImage, mesh: Mesh, pose: Pose, diameter: float) -> bool:
    """Tell whether the depth camera sees through where a centred mesh would be."""
    rendering = Rendering.from_pose(mesh, pose, diameter=diameter, pixels=RENDER_PIXELS)
    points = rendering.surface(RENDER_POINTS)[0]
    residuals = (depth.measure(points) - points)[:, 2]
    residuals = residuals[np.isfinite(residuals)]
    if len(residuals) <= MIN_MEASURED_SHARE * len(points):
        return False
    behind = residuals > TOLERANCE * sensor_noise(pose.translation[2])
    return bool(behind.mean() > MIN_BEHIND_SHARE)


@dataclass(eq=False)
class _Trail:
    """One instance's last detections, and the steps since the last of them."""

    body: Body
    history: deque[_Detected] = field(default_factory=lambda: deque(maxlen=VELOCITY_DETECTIONS))
    steps: int = 0
    dropout: Dropout | None = None

    @property
    def last(self) -> _Detected:
        return self.history[-1]

    def extend(self, frame: SearchedFrame, measured: MeasuredPose) -> None:
        if self.dropout:
            self.dropout.seconds = abs(frame.stamp - self.last.frame.stamp)
        self.history.append(_Detected(frame, measured))
        self.steps, self.dropout = 0, None

    def predicted(self, frame: SearchedFrame) -> tuple[Pose, float]:
        """Return the instance's pose in a frame, and how far its own velocity has carried it."""
        first, last = self.history[0], self.last
        pose = frame.carried_from(last.frame, last.measured.pose)
        earlier = last.frame.carried_from(first.frame, first.measured.pose)
        if is_in_place(last.measured, earlier, self.body):
            return pose, 0.0
        moved = pose.translation - frame.carried_from(last.frame, earlier).translation
        velocity = moved / abs(last.frame.number - first.frame.number)
        speed, elapsed = float(np.linalg.norm(velocity)), abs(frame.number - last.frame.number)
        longest = elapsed / self.steps + MAX_TRAVEL * self.body.diameter / max(speed, 1e-9)
        elapsed_or_less = min(elapsed, longest)
        return Pose(pose.rotation, pose.translation + velocity * elapsed_or_less), speed * elapsed


class _Follower:
    """Matches each frame's confident detections with the instances of the frames before it."""

    def __init__(self, body: Body, mesh: Mesh, *, backwards: bool) -> None:
        self._body, self._mesh, self._backwards = body, mesh, backwards
        self._trails: list[_Trail] = []
        self.never_repeated: list[_Detected] = []

    def step(self, frame: SearchedFrame) -> list[Absence]:
        for trail in self._trails:
            trail.steps += 1
        predictions = {trail: trail.predicted(frame) for trail in self._trails}
        self._match(frame, {trail: pose for trail, (pose, _) in predictions.items()})
        absences = []
        for trail, (pose, travel) in predictions.items():
            if not trail.steps:
                continue
            is_placed = bool(frame.fixed_from_camera and trail.last.frame.fixed_from_camera)
            if len(trail.history) == 1 and trail.steps > SINGLE_DETECTION_FRAMES:
                self._trails.remove(trail)
                self.never_repeated.append(trail.last)
            elif self._is_in_view(frame, pose):
                trail.dropout = trail.dropout or Dropout(self._backwards)
                camera_motion = 0.0 if is_placed else self._apparent_motion(trail.last.frame, frame)
                is_trusted = max(travel, camera_motion) < MAX_TRUSTED_MOTION * self._body.diameter
                absences.append(Absence(trail.dropout, trail.steps, pose, is_trusted))
            elif travel or not trail.last.frame.fixed_from_camera:
                # Only a stationary instance with a place in the fixed frame can be expected back.
                self._trails.remove(trail)
        return absences

    def _match(self, frame: SearchedFrame, predicted: dict[_Trail, Pose]) -> None:
        """Pair the nearest first. A detection that is left over starts a new trail."""
        unmatched = frame.confident
        pairs = [
            (float(np.linalg.norm(pose.translation - measured.pose.translation)), trail, measured)
            for trail, pose in predicted.items()
            for measured in unmatched
        ]
        for distance, trail, measured in sorted(pairs, key=lambda pair: pair[0]):
            if not trail.steps or measured not in unmatched:
                continue
            # A distant detection is the same instance after a move, unless the camera's own motion
            # explains why one place is out of view now, or the other was before.
            before = trail.last.frame
            if distance < self._body.diameter or (
                self._is_in_view(frame, predicted[trail])
                and self._is_in_view(before, before.carried_from(frame, measured.pose))
            ):
                trail.extend(frame, measured)
                unmatched.remove(measured)
        for measured in unmatched:
            self._trails.append(trail := _Trail(self._body))
            trail.extend(frame, measured)

    def _is_in_view(self, frame: SearchedFrame, pose: Pose) -> bool:
        return frame.camera.shows_some_of(pose.apply(self._mesh.hull))

    def _apparent_motion(self, before: SearchedFrame, frame: SearchedFrame) -> float:
        """Estimate the camera's motion, in metres at the objects, from the one that moved least."""
        changes = (
            self._body.nearest_equivalent(one.pose, other.pose).log_from(other.pose)
            for one in frame.confident
            for other in before.confident
        )
        lever = self._body.diameter
        sizes = (np.linalg.norm(x[:3]) + lever * np.linalg.norm(x[3:]) for x in changes)
        return float(min(sizes, default=np.inf))
