"""The TF buffer of the nodes and of bags, and its one rule for a lookup at a time."""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from operator import itemgetter
from typing import Any, Protocol

from afpose_core.errors import BagError
from afpose_core.geometry import Pose
from afpose_ros.messages import SECOND, frame_name, pose_from_parts, stamp_ns

# A camera's pose is interpolated between samples up to MOTION_GAP apart. Beyond them, the nearest
# sample stands in only within MOTION_TOLERANCE, since a robot that moves is soon elsewhere.
MOTION_GAP, MOTION_TOLERANCE = SECOND // 2, SECOND // 500

# A time in ns, the parent frame, and `parent_from_child`.
Sample = tuple[int, str, Pose]
TIME = itemgetter(0)


class Lookup(Protocol):
    def lookup(self, target: str, source: str, time: int) -> Pose | None:
        """Return `target_from_source` as it was at a time, if that is known."""


class Transforms:
    """A TF tree. A pose topic is a frame too, named as the topic is.

    Only the frames in `wanted` get a history, and only as far back as `history` ns, if those are
    given. A transform with NaN or a zero quaternion is ignored.
    """

    def __init__(self, wanted: set[str] | None = None, *, history: int | None = None) -> None:
        self.wanted, self._history = wanted, history
        self._parents: dict[str, set[str]] = defaultdict(set)
        self._static: dict[str, tuple[str, Pose]] = {}
        self._moving: dict[str, list[Sample]] = defaultdict(list)

    def want(self, *frames: str) -> None:
        """Keep the history of some frames, and of all their ancestors."""
        for frame in frames:
            if self.wanted is not None and frame not in self.wanted:
                self.wanted.add(frame)
                self.want(*self._parents.get(frame, ()))

    def add_tf(
        self, message: Any, *, static: bool, clock: Callable[[int], int] | None = None
    ) -> None:
        """`clock` turns a stamp into the time that lookups will ask for."""
        for one in message.transforms:
            time = None if static else clock(stamp_ns(one)) if clock else stamp_ns(one)
            parts = one.transform.translation, one.transform.rotation
            self._add(frame_name(one.header.frame_id), frame_name(one.child_frame_id), parts, time)

    def add_static(self, parent: str, child: str, parent_from_child: Pose) -> None:
        self._parents[child].add(parent)
        self._static[child] = parent, parent_from_child

    def add_pose(self, topic: str, message: Any, time: int) -> None:
        parts = message.pose.position, message.pose.orientation
        self._add(frame_name(message.header.frame_id), topic, parts, time)

    def lookup(
        self, target: str, source: str, time: int, tolerance: int | None = None
    ) -> Pose | None:
        """Return `target_from_source` at a time. Frames are named as `frame_name` gives them.

        Each link is interpolated between its samples on either side, or is the one sample that is
        near enough. With a `tolerance`, only samples that near to `time` are used. That is for
        true poses, where a gap may mean that the object was away.
        """
        tolerance, gap = (MOTION_TOLERANCE, MOTION_GAP) if tolerance is None else (tolerance, 0)
        ours, theirs = (self._ancestors(f, time, tolerance, gap) for f in (target, source))
        # A pose that names no frame can only be meant in the camera's.
        if source.startswith("/") and "" in theirs:
            return theirs[""]
        shared = next((frame for frame in theirs if frame in ours), None)
        return None if shared is None else ours[shared].inverse() @ theirs[shared]

    def is_linked(self, target: str, source: str) -> bool:
        """Tell whether two frames are connected at any time."""
        roots = self._lineage(source)
        return (source.startswith("/") and "" in roots) or bool(roots & self._lineage(target))

    def require_link(self, target: str, source: str) -> None:
        if not self.is_linked(target, source):
            links = sorted(f"{p} -> {child}" for child, ps in self._parents.items() for p in ps)
            known = ", ".join(links[:40] + ["..."] * (len(links) > 40)) or "none"
            raise BagError(f"no transform leads from {target!r} to {source!r}; there are: {known}")

    def _lineage(self, frame: str) -> set[str]:
        found = [frame]
        for child in found:
            found += self._parents.get(child, set()).difference(found)
        return set(found)

    def _add(self, parent: str, child: str, parts: tuple[Any, Any], time: int | None) -> None:
        self._parents[child].add(parent)
        if is_wanted := self.wanted is None or child in self.wanted:
            self.want(parent)
        with suppress(BagError):
            if time is None:
                self._static[child] = parent, pose_from_parts(*parts)
            elif is_wanted:
                self._record(self._moving[child], (time, parent, pose_from_parts(*parts)))

    def _record(self, samples: list[Sample], sample: Sample) -> None:
        if self._history is not None and samples:
            # Time has jumped back, as when a bag loops or a simulator is reset.
            if sample[0] < samples[-1][0] - MOTION_GAP:
                samples.clear()
            del samples[: bisect_left(samples, sample[0] - self._history, key=TIME)]
            index = bisect_left(samples, sample[0], key=TIME)
            if index < len(samples) and samples[index][0] == sample[0]:
                del samples[index]
        insort(samples, sample, key=TIME)

    def _ancestors(self, frame: str, time: int, tolerance: int, gap: int) -> dict[str, Pose]:
        found = {frame: (pose := Pose.identity())}
        while (link := self._link(frame, time, tolerance, gap)) and link[0] not in found:
            frame, pose = link[0], link[1] @ pose
            found[frame] = pose
        return found

    def _link(self, child: str, time: int, tolerance: int, gap: int) -> tuple[str, Pose] | None:
        """Interpolate between the samples on either side, or take the one that is near enough."""
        history = self._moving.get(child, [])
        index = bisect_left(history, time, key=TIME)
        near = history[max(index - 1, 0) : index + 1]
        if len(near) < 2 or near[1][0] - near[0][0] > gap:
            near = [sample for sample in near if abs(sample[0] - time) <= tolerance]
        if not near:
            return self._static.get(child)
        (start, parent, first), (end, last_parent, last) = near[0], near[-1]
        if end in (start, time) or parent != last_parent:
            return last_parent, last
        return parent, first.retract(last.log_from(first) * ((time - start) / (end - start)))
