"""Receiving a camera's depth images or point clouds, and their calibration."""

from collections.abc import Callable
from typing import Any

from sensor_msgs.msg import CameraInfo, PointCloud2

from afpose_ros.frames import DepthMessages
from afpose_ros.messages import stamp_ns
from afpose_ros.nodes.inputs.image_subscription import (
    ImageSubscription,
    is_remapped,
    remapped_topic,
    transports,
)
from afpose_ros.nodes.inputs.pairing import Timing
from afpose_ros.nodes.inputs.subscriptions import MatchedSubscription, PausableGroup
from afpose_ros.topics import info_topic_beside


class DepthInput:
    """Depth images are lighter than clouds, so they come first unless `points` is remapped."""

    def __init__(
        self, node: Any, prefix: str, group: PausableGroup, deliver: Callable[[Any, Timing], None]
    ) -> None:
        name, points, info = f"{prefix}depth", f"{prefix}points", f"{prefix}depth/camera_info"
        images, clouds = transports(node, name, "compressedDepth"), [(points, PointCloud2)]
        topics = [*clouds, *images] if is_remapped(node, points) else [*images, *clouds]
        self.subscription = ImageSubscription(node, topics, group, deliver)
        self.topic = remapped_topic(node, name, "compressedDepth")
        if is_remapped(node, name) and not is_remapped(node, info):
            info = info_topic_beside(self.topic)
        self.infos = MatchedSubscription(
            node, CameraInfo, info, self._on_info, latched=True, group=group
        )
        self._info: Any = None

    def refresh(self) -> None:
        self.subscription.refresh()
        self.infos.refresh()

    def close(self) -> None:
        self.subscription.close()
        self.infos.close()

    def described(self, message: Any) -> DepthMessages:
        if isinstance(message, PointCloud2):
            return DepthMessages(self.subscription.chosen.topic, message, stamp_ns(message))
        return DepthMessages(self.topic, message, stamp_ns(message), self._info)

    def _on_info(self, info: Any) -> None:
        self._info = info
