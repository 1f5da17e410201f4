"""One image stream, raw or compressed."""

from collections.abc import Callable
from typing import Any

from sensor_msgs.msg import CompressedImage, Image

from afpose_ros.nodes.inputs.subscriptions import MatchedSubscription


class ImageSubscription:
    """Listens to `name`, or to `name/suffix` if that is the `transport` or all that there is."""

    def __init__(
        self, node: Any, name: str, suffix: str, transport: str, callback: Callable[[Any], None]
    ) -> None:
        self.topic: str = node.resolve_topic_name(name)
        self._transport, compressed = transport, f"{name}/{suffix}"
        if self.topic.endswith(("/compressed", "/compressedDepth")):
            compressed, self._transport = name, "compressed"
        elif not is_remapped(node, compressed):
            # The compressed topic follows a remapped name, as image_transport's does.
            compressed = f"{self.topic}/{suffix}"
        elif not is_remapped(node, name):
            self.topic = node.resolve_topic_name(compressed)
        self._raw = MatchedSubscription(node, Image, name, callback)
        self._compressed = MatchedSubscription(node, CompressedImage, compressed, callback)

    @property
    def candidates(self) -> list[MatchedSubscription]:
        both = {"raw": [self._raw], "compressed": [self._compressed]}
        return both.get(self._transport, [self._raw, self._compressed])

    def refresh(self) -> None:
        candidates = self.candidates
        chosen = next((one for one in candidates if one.publishers()), candidates[0])
        (self._raw if chosen is self._compressed else self._compressed).close()
        chosen.refresh()

    def close(self) -> None:
        self._raw.close()
        self._compressed.close()


def is_remapped(node: Any, name: str) -> bool:
    return bool(node.resolve_topic_name(name) != node.resolve_topic_name(name, only_expand=True))
