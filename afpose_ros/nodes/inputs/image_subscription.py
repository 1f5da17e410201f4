"""One stream of images, from whichever of its topics is published."""

import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from sensor_msgs.msg import CompressedImage, Image

from afpose_ros.messages import stamp_ns
from afpose_ros.nodes.inputs.pairing import Timing
from afpose_ros.nodes.inputs.subscriptions import MatchedSubscription, PausableGroup
from afpose_ros.nodes.process.arrival import steady_time


class ImageSubscription:
    """Listens to the first of some topics that has a publisher, and to all while none has.

    Each topic is a name and a type.
    """

    def __init__(
        self,
        node: Any,
        topics: Sequence[tuple[str, type]],
        group: PausableGroup,
        callback: Callable[[Any, Timing], None],
    ) -> None:
        self._group, self._callback, self._taken_at = group, callback, 0.0
        self._candidates = [
            MatchedSubscription(node, kind, name, partial(self._on_message, index), group=group)
            for index, (name, kind) in enumerate(topics)
        ]
        self.chosen = self._candidates[0]

    @property
    def topics(self) -> str:
        return " or ".join(one.topic for one in self._candidates)

    def is_published(self) -> bool:
        return any(one.publishers() for one in self._candidates)

    def refresh(self) -> None:
        published = next((one for one in self._candidates if one.publishers()), None)
        self.chosen = published or self.chosen
        for one in self._candidates:
            (one.refresh if published in (None, one) else one.close)()

    def close(self) -> None:
        for one in self._candidates:
            one.close()

    def _on_message(self, index: int, message: Any, info: Mapping[str, int]) -> None:
        if self._candidates[index] is not self.chosen:
            self.refresh()
            if self._candidates[index] is not self.chosen:
                return
        at = steady_time(info["received_timestamp"])
        # This message may have lain in the queue through a pause. Some middlewares give the time
        # of reading as that of arrival, so go by the time of sending too.
        if self._taken_at < self._group.resumed_at:
            at = min(at, steady_time(info["source_timestamp"]))
        self._taken_at = time.monotonic()
        self._callback(message, Timing(stamp_ns(message), at))


def transports(node: Any, name: str, suffix: str, wanted: str = "auto") -> list[tuple[str, type]]:
    """Return the raw topic `name` and the compressed `name/suffix`, or the `wanted` one."""
    topic, compressed = node.resolve_topic_name(name), f"{name}/{suffix}"
    if topic.endswith(("/compressed", "/compressedDepth")):
        return [(name, CompressedImage)]
    if not is_remapped(node, compressed):
        # The compressed topic follows a remapped name, as image_transport's does.
        compressed = f"{topic}/{suffix}"
    both = {"raw": (name, Image), "compressed": (compressed, CompressedImage)}
    return [both[wanted]] if wanted in both else list(both.values())


def remapped_topic(node: Any, name: str, suffix: str) -> str:
    """Return the topic that the user has given for `name` or `name/suffix`, or else `name`'s."""
    only_compressed = is_remapped(node, f"{name}/{suffix}") and not is_remapped(node, name)
    return str(node.resolve_topic_name(f"{name}/{suffix}" if only_compressed else name))


def is_remapped(node: Any, name: str) -> bool:
    return bool(node.resolve_topic_name(name) != node.resolve_topic_name(name, only_expand=True))
