"""Recorded transforms, and looking one up through a chain of them at a stamp."""

from bisect import bisect_left
from collections import defaultdict
from typing import Any

from afpose_core.errors import BagError
from afpose_core.geometry import Pose
from afpose_core.geometry.rotations import axis_angle_from_rotation, rotation_from_axis_angle
from afpose_ros.messages import pose_from_parts, stamp_ns


class Transforms:
    """A TF tree over a whole recording. A pose topic is a frame too, named as the topic is."""

    def __init__(self, tolerance_ns: int) -> None:
        self._tolerance = tolerance_ns
        self._static: dict[str, tuple[str, Pose]] = {}
        self._moving: dict[str, list[tuple[int, str, Pose]]] = defaultdict(list)

    def add(self, parent: str, child: str, pose: Pose, stamp: int | None) -> None:
        """Record `parent_from_child`. With no stamp it holds at all times."""
        if stamp is None:
            self._static[child] = parent, pose
        else:
            history = self._moving[child]
            history.insert(
                bisect_left(history, stamp, key=lambda one: one[0]), (stamp, parent, pose)
            )

    def add_tf(self, message: Any, *, static: bool) -> None:
        for one in message.transforms:
            pose = pose_from_parts(one.transform.translation, one.transform.rotation)
            stamp = None if static else stamp_ns(one)
            self.add(frame_name(one.header.frame_id), frame_name(one.child_frame_id), pose, stamp)

    def add_pose(self, topic: str, message: Any) -> None:
        pose = pose_from_parts(message.pose.position, message.pose.orientation)
        self.add(frame_name(message.header.frame_id), topic, pose, stamp_ns(message))

    def lookup(self, target: str, source: str, stamp: int) -> Pose | None:
        """Return `target_from_source`, unless a link has no sample within the tolerance."""
        ours, theirs = self._ancestors(target, stamp), self._ancestors(source, stamp)
        # A pose that names no frame can only be meant in the camera's.
        if "" in theirs:
            return theirs[""]
        shared = next((frame for frame in theirs if frame in ours), None)
        return None if shared is None else ours[shared].inverse() @ theirs[shared]

    def require_link(self, target: str, source: str) -> None:
        """Refuse two frames that are not connected at any time."""
        links = {(child, parent) for child, (parent, _) in self._static.items()}
        links |= {(child, parent) for child, past in self._moving.items() for _, parent, _ in past}
        reached = {source}
        for _ in links:
            reached |= {frame for link in links if reached.intersection(link) for frame in link}
        if not reached & {target, ""}:
            known = ", ".join(sorted(f"{parent} -> {child}" for child, parent in links)) or "none"
            raise BagError(f"no transform leads from {target!r} to {source!r}; there are: {known}")

    def _ancestors(self, frame: str, stamp: int) -> dict[str, Pose]:
        pose = Pose.from_quaternion_xyzw((0, 0, 0, 1), (0, 0, 0))
        found = {frame: pose}
        while (link := self._link(frame, stamp)) and link[0] not in found:
            frame, pose = link[0], link[1] @ pose
            found[frame] = pose
        return found

    def _link(self, child: str, stamp: int) -> tuple[str, Pose] | None:
        """Interpolate between the samples on either side, or take the one that is near enough."""
        history = self._moving.get(child, [])
        index = bisect_left(history, stamp, key=lambda one: one[0])
        near = [
            s
            for s in history[max(index - 1, 0) : index + 1]
            if abs(s[0] - stamp) <= self._tolerance
        ]
        if not near:
            return self._static.get(child)
        (start, parent, first), (end, last_parent, last) = near[0], near[-1]
        if end in (start, stamp) or parent != last_parent:
            return last_parent, last
        share = (stamp - start) / (end - start)
        turn = axis_angle_from_rotation(first.rotation.T @ last.rotation)
        rotation = first.rotation @ rotation_from_axis_angle(share * turn)
        return parent, Pose(
            rotation, first.translation + share * (last.translation - first.translation)
        )


def frame_name(frame_id: str) -> str:
    """Drop ROS 1's leading slash. So no frame can be mistaken for a topic."""
    return frame_id.lstrip("/")
