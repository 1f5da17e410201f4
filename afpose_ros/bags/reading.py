"""Opening any kind of bag, and finding its topics."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_typestore

from afpose_core.errors import BagError
from afpose_ros.bags.damage import naming_damage, visible_topics
from afpose_ros.encodings import is_depth

IMAGE_TYPES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
INFO_TYPE = "sensor_msgs/msg/CameraInfo"
POSE_TYPE = "geometry_msgs/msg/PoseStamped"
TF_TYPES = ("tf2_msgs/msg/TFMessage", "tf/msg/tfMessage")
BAG_SUFFIXES = (".bag", ".mcap", ".db3")


def is_bag(path: Path) -> bool:
    if path.is_dir():
        return (path / "metadata.yaml").is_file() or any(
            map(is_bag, filter(Path.is_file, path.iterdir()))
        )
    return path.suffix in BAG_SUFFIXES


class Bag:
    def __init__(self, path: Path, reader: AnyReader) -> None:
        self.path, self.reader = path, reader
        self.types = {connection.topic: connection.msgtype for connection in reader.connections}

    def count(self, topics: Collection[str]) -> int:
        return sum(one.msgcount for one in self.reader.connections if one.topic in topics)

    def raw_messages(self, topics: Collection[str]) -> Iterator[tuple[str, int, bytes]]:
        """Yield each message's topic, time of recording and bytes, in order."""
        connections = [one for one in self.reader.connections if one.topic in topics]
        with naming_damage(self.path):
            for connection, time, data in self.reader.messages(connections) if connections else ():
                yield connection.topic, time, bytes(data)

    def messages(self, topics: Collection[str]) -> Iterator[tuple[str, Any]]:
        for topic, _, data in self.raw_messages(topics):
            yield topic, self.decode(topic, data)

    def decode(self, topic: str, data: bytes) -> Any:
        with naming_damage(self.path):
            return self.reader.deserialize(data, self.types[topic])

    def encode(self, topic: str, message: Any) -> bytes:
        store = self.reader.typestore
        serialise = store.serialize_cdr if self.reader.is2 else store.serialize_ros1
        return bytes(serialise(message, self.types[topic]))

    def topics(self, *types: str) -> list[str]:
        return sorted(topic for topic, kind in self.types.items() if kind in types)

    def picture_topics(self) -> list[str]:
        """Return the image topics that have messages and are not depth."""
        return [
            topic
            for topic in self.topics(*IMAGE_TYPES)
            if any(not is_depth(message) for _, message in islice(self.messages([topic]), 1))
        ]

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
            "run `ros2 bag reindex`, or name a file in it. "
            f"Its topics are: {visible_topics(path)}"
        )
    with ExitStack() as stack:
        with naming_damage(path):
            # Bags from Humble and before do not hold their types' definitions.
            reader = AnyReader([path], default_typestore=get_typestore(Stores.ROS2_HUMBLE))
            stack.enter_context(reader)
        yield Bag(path, reader)
