"""A bag's frames, each with the CameraInfo and the depth that belong to it."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

from afpose_core.errors import BagError, ImageError
from afpose_ros.bags import realsense
from afpose_ros.bags.reading import POSE_TYPE, TF_TYPES, Bag
from afpose_ros.bags.timeline import BagTimeline
from afpose_ros.bags.topics import CameraTopics, Sources, find_camera
from afpose_ros.cameras import CameraReader
from afpose_ros.frames import MAX_DEPTH_AGE, DepthMessages, FrameMessages
from afpose_ros.messages import SECOND, frame_name, pose_from_parts, stamp_ns
from afpose_ros.transforms import Transforms

# CameraInfo that is stamped this little after an image still describes it.
INFO_SLACK = SECOND // 200


class IndexedImage(NamedTuple):
    """What is remembered of an image: its number on its topic, its time, and its header."""

    number: int
    time: int
    message: Any


@dataclass(frozen=True)
class PlayedFrame:
    """A camera's Nth message, and the frame, unless that message cannot be read."""

    topic: str
    number: int
    messages: FrameMessages | None

    @property
    def name(self) -> str:
        return f"{self.topic} #{self.number}"

    def require(self) -> FrameMessages:
        if self.messages is None:
            raise ImageError("the message is damaged")
        return self.messages

    def without_pixels(self) -> PlayedFrame:
        frame = self.messages
        return replace(
            self,
            messages=frame and replace(frame, image=_HeaderOnly(frame.image.header), depth=None),
        )


@dataclass(frozen=True)
class _HeaderOnly:
    header: Any


class Playback:
    """Holds a bag's small messages, and reads its images one at a time.

    Its `transforms` hold the cameras' frames and `frames`, with the `pose_topics` as frames too.
    """

    def __init__(
        self,
        bag: Bag,
        cameras: Sequence[Sources],
        *,
        frames: Sequence[str] = (),
        pose_topics: Sequence[str] = (),
    ) -> None:
        self.bag, self.transforms = bag, Transforms(set())
        self._frames = set(frames)
        self.cameras: dict[str, CameraTopics] = {}
        self.readers: dict[str, CameraReader] = {}
        for sources in cameras:
            topics = find_camera(bag, sources)
            self.cameras[topics.image] = topics
            self.readers[topics.image] = CameraReader(topics.image, sources.camera)
            self._frames.add(frame_name(sources.camera.optical_frame or ""))
        self._depths = {one.depth for one in self.cameras.values() if one.depth}.difference(
            self.cameras
        )
        self.total = bag.count(self.cameras)
        self._index(pose_topics)
        self._place_realsense_streams()
        self.transforms.want(*self._frames)
        self._read_small_messages(pose_topics)

    def info(self, topic: str | None, time: int) -> Any:
        """Return the CameraInfo that was in force at a time."""
        if not (history := self._infos.get(topic or "")):
            return None
        index = bisect_right(history, time + INFO_SLACK, key=itemgetter(0))
        return history[max(index - 1, 0)][1]

    def require_placed(self, name: str) -> None:
        """Refuse a TF frame, if one is given, that no camera is ever linked to."""
        frames = [
            frame_name(self.readers[topic].frame_id(entry.message))
            for topic in self.cameras
            for entry in self.entries[topic][-1:]
        ]
        if name and frames and not any(self.transforms.is_linked(one, name) for one in frames):
            self.transforms.require_link(frames[0], name)

    def without_depth(self, topic: str, image: Any, time: int) -> FrameMessages:
        info = self.info(self.cameras[topic].info, time)
        return FrameMessages(topic, self.readers[topic], image, time, info)

    def frames(self) -> Iterator[PlayedFrame]:
        """Yield the frames in order. One waits here only until its depth has been read."""
        partners = {topic: self._partners(one) for topic, one in self.cameras.items()}
        needed = Counter(key for pairs in partners.values() for key in pairs.values())
        held: dict[tuple[str, int], DepthMessages] = {}
        waiting: deque[tuple[PlayedFrame, tuple[str, int] | None]] = deque()
        infos = {one.depth: one.depth_info for one in self.cameras.values()}
        for topic, number, recorded, message in self._numbered([*self.cameras, *self._depths]):
            time = self.timeline.time(stamp_ns(message), recorded) if message else 0
            if topic in self.cameras:
                frame = message and self.without_depth(topic, message, time)
                if frame and self.cameras[topic].depth == topic:
                    frame = replace(frame, depth=self._depth(topic, message, time, frame.info))
                waiting.append((PlayedFrame(topic, number, frame), partners[topic].get(number)))
            elif needed[topic, number]:
                info = self.info(infos[topic], time)
                held[topic, number] = self._depth(topic, message, time, info)
            while waiting and (waiting[0][1] is None or waiting[0][1] in held):
                played, key = waiting.popleft()
                if key is not None:
                    played = replace(played, messages=replace(played.require(), depth=held[key]))
                    needed[key] -= 1
                    if not needed[key]:
                        del held[key]
                yield played

    def _depth(self, topic: str, message: Any, time: int, info: Any) -> DepthMessages:
        stated = realsense.unit_topic(topic, self.bag.types)
        unit = stated and self.bag.first(stated)
        return DepthMessages(topic, message, time, info, round(unit.data, 9) if unit else None)

    def _place_realsense_streams(self) -> None:
        for topic in self.bag.topics("geometry_msgs/msg/Transform"):
            stream, reference = realsense.stream_frame(topic), realsense.reference_frame(topic)
            if stream and reference and (place := self.bag.first(topic)):
                with suppress(BagError):
                    stream_from_reference = pose_from_parts(place.translation, place.rotation)
                    self.transforms.add_static(reference, stream, stream_from_reference.inverse())

    def _numbered(self, topics: Sequence[str]) -> Iterator[tuple[str, int, int, Any]]:
        numbers: Counter[str] = Counter()
        for topic, recorded, message in self.bag.messages(topics):
            yield topic, numbers[topic], recorded, message
            numbers[topic] += 1

    def _index(self, pose_topics: Sequence[str]) -> None:
        """Note each image's header, and each TF frame's parent."""
        noted: dict[str, list[tuple[int, int, Any]]] = defaultdict(list)
        links, pictures = self.bag.topics(*TF_TYPES), [*self.cameras, *self._depths]
        parents = set()
        for topic, number, recorded, message in self._numbered([*pictures, *links, *pose_topics]):
            if message is not None and topic in links:
                self.transforms.add_tf(message, static=topic.endswith("tf_static"))
            elif message is not None:
                parents.add(frame_name(message.header.frame_id))
                if topic in pictures:
                    noted[topic].append((number, recorded, _HeaderOnly(message.header)))
        self._frames |= parents
        first = noted[next(iter(self.cameras))]
        self.timeline = BagTimeline([stamp_ns(one[2]) for one in first], [one[1] for one in first])
        self.entries = {
            topic: [
                IndexedImage(n, self.timeline.time(stamp_ns(m), at), m) for n, at, m in noted[topic]
            ]
            for topic in pictures
        }

    def _read_small_messages(self, pose_topics: Sequence[str]) -> None:
        infos = {t for one in self.cameras.values() for t in (one.info, one.depth_info) if t}
        moving = [t for t in self.bag.topics(*TF_TYPES) if not t.endswith("tf_static")]
        self._infos: dict[str, list[tuple[int, Any]]] = {topic: [] for topic in infos}
        self.poses: dict[str, list[tuple[int, Any]]] = {topic: [] for topic in pose_topics}
        self.transforms.want(*map(pose_frame, pose_topics))
        last: dict[str, tuple[str, Any]] = {}
        for topic, recorded, message in self.bag.messages([*infos, *moving, *pose_topics]):
            clock = partial(self.timeline.time, recorded=recorded)
            if message is None:
                continue
            if topic in moving:
                self.transforms.add_tf(message, static=False, clock=clock)
            elif self.bag.types[topic] == POSE_TYPE:
                self.transforms.add_pose(pose_frame(topic), message, clock(stamp_ns(message)))
                self.poses[topic].append((clock(stamp_ns(message)), message))
            else:
                # Equal messages share one object, so that a long bag's take no room.
                content = _content(message)
                if topic not in last or last[topic][0] != content:
                    last[topic] = content, message
                self._infos[topic].append((clock(stamp_ns(message)), last[topic][1]))
        for history in self._infos.values():
            history.sort(key=itemgetter(0))
        for one in self.cameras.values():
            if one.info and not self._infos[one.info]:
                raise self.bag.error(f"has no message on {one.info}: give the camera with --camera")

    def _partners(self, topics: CameraTopics) -> dict[int, tuple[str, int]]:
        """Return the nearest depth image for each frame that has one, by their numbers."""
        if topics.depth is None or topics.depth not in self._depths:
            return {}
        depths, partners = sorted(self.entries[topics.depth], key=itemgetter(1)), {}
        for number, time, _ in self.entries[topics.image] if depths else ():
            index = bisect_left(depths, time, key=itemgetter(1))
            age, found = min(
                (abs(d.time - time), d.number) for d in depths[max(index - 1, 0) : index + 1]
            )
            if age <= MAX_DEPTH_AGE:
                partners[number] = topics.depth, found
        return partners


def pose_frame(topic: str) -> str:
    """Name a pose topic as a frame. No frame of TF starts with a slash."""
    return "/" + frame_name(topic)


def _content(info: Any) -> str:
    fields = {k: v.tobytes() if hasattr(v, "tobytes") else v for k, v in vars(info).items()}
    return repr(fields | {"header": info.header.frame_id})
