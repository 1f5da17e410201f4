"""The second pass: each frame's labels, or why it is left out."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain

import numpy as np

from afpose_core.geometry import Mesh, Pose
from afpose_core.labelling.stills import Still, find_stills
from afpose_core.labelling.survey import Find, Surveyed, Surveyor
from afpose_core.observation import Observation
from afpose_core.solving.depth import TOLERANCE, sensor_noise
from afpose_core.solving.rendering import Rendering

UNVERIFIED, UNLABELLED, EMPTY = "unverified", "instance_unlabelled", "without_object"
# A frame with fewer instances than one this many frames away may have missed some.
NEIGHBOURS = 8
# A still instance is taken to stay for this long beside a frame that shows it.
GRACE_SECONDS = 1.0
CONFIRMED_SHARE, GONE_SHARE = 0.4, 0.6


@dataclass(frozen=True, eq=False)
class Decision:
    """Centred poses in the camera's frame, of which `recovered` the first pass had missed."""

    poses: list[Pose] = field(default_factory=list)
    recovered: int = 0
    left_out: str = ""


class Decider:
    """`mesh` is about the body's centre."""

    def __init__(self, frames: Sequence[Surveyed], surveyor: Surveyor, mesh: Mesh) -> None:
        self._frames, self._surveyor, self._mesh = frames, surveyor, mesh
        self._numbers = [frame.number for frame in frames]
        self.stills = find_stills(frames, surveyor.body)

    def decide(self, frame: Surveyed, seen: Observation) -> Decision:
        stills = self.stills if frame.place else []
        members = [still for still in stills if frame.number in still.members]
        held = [still.members[frame.number][1] for still in members]
        own = [find for find in frame.finds if find not in held]
        if any(find.sure and not find.has_depth for find in own):
            return Decision(left_out=UNVERIFIED)
        sure = [find.pose for find in own if find.sure]
        first = [*(self._in_camera(still, frame) for still in members), *sure]
        if (poses := self._with_missed_stills(first, stills, frame, seen)) is None:
            return Decision(left_out=UNLABELLED)
        loose = self._loose_neighbours(frame)
        most = max(map(len, loose), default=0)
        refound = self._refound(poses, loose, seen, wanted=most - len(sure))
        poses, is_short = poses + refound, len(sure) + len(refound) < most
        if not poses:
            return Decision(left_out=UNVERIFIED if own or is_short else EMPTY)
        is_missing = len(poses) < most or (is_short and not self.stills)
        if is_missing or not all(self._is_among(find.pose, poses) for find in own):
            return Decision(left_out=UNLABELLED)
        return Decision(poses, len(poses) - len(first))

    def _with_missed_stills(
        self, known: Sequence[Pose], stills: Sequence[Still], frame: Surveyed, seen: Observation
    ) -> list[Pose] | None:
        """Add the still instances that are in view and in place, unless that cannot be told."""
        poses = list(known)
        for still in stills:
            pose = self._in_camera(still, frame)
            in_view = seen.camera.shows_some_of(pose.apply(self._mesh.hull))
            if in_view and not self._is_among(pose, poses):
                if (is_there := self._is_there(still, frame, seen, pose)) is None:
                    return None
                poses += [pose] * is_there
        return poses

    def _refound(
        self,
        known: Sequence[Pose],
        loose: Sequence[Sequence[Find]],
        seen: Observation,
        *,
        wanted: int,
    ) -> list[Pose]:
        """Look for up to `wanted` more instances, where the frames around this one had them."""
        poses: list[Pose] = []
        for find in chain.from_iterable(loose):
            if len(poses) < wanted and not self._is_among(find.pose, [*known, *poses]):
                again = self._surveyor.look_at(seen, find.pose)
                if (
                    again
                    and again.sure
                    and again.has_depth
                    and not self._is_among(again.pose, [*known, *poses])
                ):
                    poses.append(again.pose)
        return poses

    def _is_among(self, pose: Pose, others: Sequence[Pose]) -> bool:
        return any(self._surveyor.overlap(pose, other) for other in others)

    def _loose_neighbours(self, frame: Surveyed) -> list[list[Find]]:
        """Return the sure finds of each frame around one, but for those of still instances."""
        index = bisect_left(self._numbers, frame.number)
        around = self._frames[max(index - NEIGHBOURS, 0) : index + NEIGHBOURS + 1]
        found = []
        for other in sorted(around, key=lambda one: abs(one.number - frame.number)):
            members = (x.members.get(other.number) for x in self.stills if frame.place)
            held = [member[1] for member in members if member]
            found.append([find for find in other.finds if find.sure and find not in held])
        return found

    def _in_camera(self, still: Still, frame: Surveyed) -> Pose:
        return (frame.place or Pose.identity()).inverse() @ still.pose

    def _is_there(
        self, still: Still, frame: Surveyed, seen: Observation, pose: Pose
    ) -> bool | None:
        """Tell whether an instance that the model missed is in its place, if that can be told."""
        if seen.depth is not None:
            diameter = self._surveyor.body.diameter
            points = Rendering.from_pose(self._mesh, pose, diameter=diameter, pixels=40).surface(
                400
            )[0]
            gaps = (seen.depth.measure(points) - points)[:, 2]
            gaps = gaps[np.isfinite(gaps)] / (TOLERANCE * sensor_noise(pose.translation[2]))
            if len(gaps) > len(points) / 5:
                if (gaps > 1).mean() > GONE_SHARE and not still.spans(frame.number):
                    return False
                on = (np.abs(gaps) < 1).mean()
                return True if on > max(CONFIRMED_SHARE, 2 * (gaps > 1).mean()) else None
        numbers = sorted(still.members)
        after = bisect_right(numbers, frame.number)
        beside = (still.members[number][0] for number in numbers[max(after - 1, 0) : after + 1])
        is_recent = all(abs(one.stamp - frame.stamp) <= GRACE_SECONDS for one in beside)
        if still.spans(frame.number) and is_recent:
            return True
        # Another still pose in these frames, and none here, is the same instance after a move.
        others = (x for x in self.stills if x is not still and frame.number in x.members)
        if any(not any(map(x.spans, numbers)) for x in others):
            return None if self._surveyor.look_at(seen, pose) else False
        return None
