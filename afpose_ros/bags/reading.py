"""Opening any kind of bag, and finding its topics."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from rosbags import rosbag1
from rosbags.interfaces import MessageDefinitionFormat
from rosbags.typesys import Stores, TypesysError, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from afpose_core.errors import BagError, ImageError
from afpose_ros.bags import realsense
from afpose_ros.bags.damage import damaged, naming_damage
from afpose_ros.bags.storage import Ros2Reader
from afpose_ros.encodings import is_compressed
from afpose_ros.image_kinds import ImageKind, image_kind

IMAGE_TYPES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
CLOUD_TYPE = "sensor_msgs/msg/PointCloud2"
INFO_TYPE = "sensor_msgs/msg/CameraInfo"
POSE_TYPE = "geometry_msgs/msg/PoseStamped"
TF_TYPES = ("tf2_msgs/msg/TFMessage", "tf/msg/tfMessage")
VIDEO_TYPE = re.compile(r"video|ffmpeg|theora|h26[456]|mpeg", re.IGNORECASE)
VIDEO_FORMAT = re.compile(r"\b(h\.?26[456]|hevc|av1|vp[89])", re.IGNORECASE)
# A topic is known by its first message that can be read, among this many.
FIRST_MESSAGES = 20


class Bag:
    """The bag's own types are read only when asked for, so a bad one costs only its topic."""

    def __init__(self, path: Path, reader: rosbag1.Reader | Ros2Reader) -> None:
        self.path, self._reader, self._is_ros1 = path, reader, isinstance(reader, rosbag1.Reader)
        self._connections = (
            reader.file_connections() if isinstance(reader, Ros2Reader) else reader.connections
        )
        self.types: dict[str, str] = {one.topic: one.msgtype for one in self._connections}
        self._firsts: dict[str, Any] = {}

    def count(self, topics: Collection[str]) -> int:
        return sum(one.msgcount for one in self._connections if one.topic in topics)

    def raw_messages(self, topics: Collection[str]) -> Iterator[tuple[str, int, bytes]]:
        """Yield each message's topic, time of recording and bytes, in order."""
        connections = [one for one in self._connections if one.topic in topics]
        missing = self.count(topics)
        with naming_damage(self.path):
            for connection, time, data in self._reader.messages(connections) if connections else ():
                missing -= 1
                yield connection.topic, time, bytes(data)
        if missing > 0:
            raise damaged(self.path, f"{missing} of the messages that it lists cannot be found")

    def messages(self, topics: Collection[str]) -> Iterator[tuple[str, int, Any]]:
        """Yield each message's topic, time of recording and content, or `None` if it is damaged."""
        for topic, time, data in self.raw_messages(topics):
            try:
                message = self.decode(topic, data)
            except ImageError:
                message = None
            if hasattr(message, "header") and (frame := realsense.stream_frame(topic)):
                message.header.frame_id = frame
            yield topic, time, message

    def first(self, topic: str) -> Any:
        if topic not in self._firsts:
            start = (message for *_, message in islice(self.messages([topic]), FIRST_MESSAGES))
            self._firsts[topic] = next(filter(None, start), None)
        return self._firsts[topic]

    def decode(self, topic: str, data: bytes) -> Any:
        store = self._store_for(kind := self.types[topic])
        deserialise = store.deserialize_ros1 if self._is_ros1 else store.deserialize_cdr
        if self._is_ros1 and realsense.has_trailing_unit(topic, data):
            # Conversion by other tools may have dropped it.
            with suppress(Exception):
                return deserialise(data[: -realsense.UNIT_BYTES], kind)
        try:
            return deserialise(data, TF_TYPES[0] if kind in TF_TYPES else kind)
        # A damaged length or string raises almost any exception, as in `naming_damage`.
        except Exception as error:
            raise ImageError(f"the message on {topic} is damaged") from error

    def encode(self, topic: str, message: Any) -> bytes:
        store = _typestore(self._is_ros1)
        serialise = store.serialize_ros1 if self._is_ros1 else store.serialize_cdr
        data = bytes(serialise(message, self.types[topic]))
        has_unit = self._is_ros1 and realsense.has_trailing_unit(topic, data)
        return data + bytes(realsense.UNIT_BYTES * has_unit)

    def topics(self, *types: str) -> list[str]:
        return sorted(topic for topic, kind in self.types.items() if kind in types)

    def fields(self, kind: str) -> Sequence[tuple[str, Any]] | None:
        """Return a message type's fields and their layouts, if the bag or ROS defines it."""
        definition = self._store_for(kind).fielddefs.get(kind)
        return definition[1] if definition else None

    def _store_for(self, kind: str) -> Typestore:
        store = _typestore(self._is_ros1)
        return store if kind in store.fielddefs or kind in TF_TYPES else self._own_types

    @cached_property
    def _own_types(self) -> Typestore:
        store = get_typestore(Stores.ROS1_NOETIC if self._is_ros1 else Stores.ROS2_JAZZY)
        for one in self._connections:
            if (
                one.msgtype not in store.fielddefs
                and one.msgdef.format == MessageDefinitionFormat.MSG
            ):
                with suppress(TypesysError):
                    types = get_types_from_msg(one.msgdef.data, one.msgtype)
                    store.register({k: x for k, x in types.items() if k not in store.fielddefs})
        return store

    def picture_topics(self) -> list[str]:
        """Return the image topics that have messages and are neither depth nor video."""
        videos = self.video_topics()
        return [topic for topic in self._image_topics(ImageKind.PICTURE) if topic not in videos]

    def depth_topics(self) -> list[str]:
        return self._image_topics(ImageKind.DEPTH)

    def _image_topics(self, kind: ImageKind) -> list[str]:
        firsts = ((topic, self.first(topic)) for topic in self.topics(*IMAGE_TYPES))
        return [topic for topic, first in firsts if first and image_kind(topic, first) is kind]

    def video_topics(self) -> list[str]:
        firsts = ((topic, self.first(topic)) for topic in self.topics(*IMAGE_TYPES))
        found = [t for t, x in firsts if x and is_compressed(x) and VIDEO_FORMAT.search(x.format)]
        return sorted([*found, *(t for t, kind in self.types.items() if VIDEO_TYPE.search(kind))])

    def named(self, topic: str, *types: str) -> str:
        """Return a topic that a user named, which must exist and be of one of the types."""
        found = next((t for t in self.types if t.strip("/") == topic.strip("/")), None)
        if found is None:
            raise self.error(f"has no topic {topic}")
        if self.types[found] not in types:
            raise self.error(f"has {self.types[found]} on {topic}, not {' or '.join(types)}")
        return found

    def only(self, candidates: Sequence[str], what: str, option: str) -> str:
        if not candidates:
            raise self.error(f"has no topic with {what} (see {option})")
        if len(candidates) > 1:
            raise self.error(f"has {what} on {' and '.join(candidates)}: choose with {option}")
        return candidates[0]

    def error(self, fault: str) -> BagError:
        listing = ", ".join(f"{topic} ({kind})" for topic, kind in sorted(self.types.items()))
        return BagError(f"{self.path} {fault}. Its topics are: {listing or 'none'}")


@contextmanager
def open_bag(path: Path) -> Iterator[Bag]:
    """Open a ROS 2 bag's folder, a bare `.mcap` or `.db3`, or a ROS 1 `.bag`."""
    if not path.exists():
        raise BagError(f"the bag {path} does not exist")
    if path.is_dir() and not (path / "metadata.yaml").is_file():
        raise BagError(
            f"{path} has no metadata.yaml, as when recording was cut short: "
            "run `ros2 bag reindex`, or name a file in it"
        )
    with ExitStack() as stack:
        with naming_damage(path):
            is_ros1 = path.suffix == ".bag" and path.is_file()
            reader = rosbag1.Reader(path) if is_ros1 else Ros2Reader(path)
            stack.enter_context(reader)
        yield Bag(path, reader)


@cache
def _typestore(is_ros1: bool) -> Typestore:
    store = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.ROS2_HUMBLE)
    if is_ros1:
        store.register(
            get_types_from_msg("geometry_msgs/TransformStamped[] transforms", TF_TYPES[0])
        )
    return store
