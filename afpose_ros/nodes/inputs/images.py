"""Receiving a camera's images, each with the calibration that belongs to it."""

import time
from collections.abc import Callable
from typing import Any

from sensor_msgs.msg import CameraInfo

from afpose_ros.cameras import CameraReader
from afpose_ros.frames import FrameMessages
from afpose_ros.messages import stamp_ns
from afpose_ros.nodes.inputs.image_subscription import ImageSubscription, remapped_topic, transports
from afpose_ros.nodes.inputs.pairing import Timing
from afpose_ros.nodes.inputs.subscriptions import MatchedSubscription, PausableGroup
from afpose_ros.parameters.pose_node import PoseParameters

# The newest image waits for the first CameraInfo without limit, and this long for one of its stamp.
OWN_INFO_SECONDS = 0.05


class ImageInput:
    """The images and the CameraInfo of the camera whose topics start with `prefix`."""

    def __init__(
        self,
        node: Any,
        prefix: str,
        parameters: PoseParameters,
        group: PausableGroup,
        deliver: Callable[[FrameMessages, Timing], None],
    ) -> None:
        self._deliver, self._prefix, name = deliver, prefix, f"{prefix}image"
        topics = transports(node, name, "compressed", parameters.transport)
        self.subscription = ImageSubscription(node, topics, group, self._on_image)
        self._infos = MatchedSubscription(
            node, CameraInfo, f"{prefix}camera_info", self._on_info, latched=True, group=group
        )
        self.info_topic = self._infos.topic
        self._reader = CameraReader(remapped_topic(node, name, "compressed"), parameters)
        self.info: Any = None
        self.last: Timing | None = None
        self._pending: tuple[Any, Timing] | None = None
        self._in_step = False

    @property
    def is_calibrated(self) -> bool:
        return self._reader.fixed is not None or self.info is not None

    def refresh(self) -> None:
        """Follow the publishers, and release an image whose own CameraInfo is not coming."""
        self.subscription.refresh()
        if self._reader.fixed is None:
            self._infos.refresh()
        waited = time.monotonic() - self._pending[1].at if self._pending else 0
        if self._in_step and waited > OWN_INFO_SECONDS:
            self._in_step = False
            self._release()

    def close(self) -> None:
        self.subscription.close()
        self._infos.close()

    def _on_image(self, message: Any, timing: Timing) -> None:
        self._in_step = self._in_step and self._pending is None
        self.last, self._pending = timing, (message, timing)
        # While each image has had its own CameraInfo, wait for that: the lens may have changed.
        latest = -1 if self.info is None else stamp_ns(self.info)
        self._in_step = self._in_step or latest == timing.stamp
        if latest >= timing.stamp or not self._in_step:
            self._release()

    def _on_info(self, info: Any) -> None:
        self.info = info
        matches = self.last is not None and stamp_ns(info) == self.last.stamp
        self._in_step = self._in_step or matches
        if matches or not self._in_step:
            self._release()

    def _release(self) -> None:
        if self._pending and self.is_calibrated:
            (message, timing), self._pending = self._pending, None
            frame = FrameMessages(self._prefix, self._reader, message, timing.stamp, self.info)
            self._deliver(frame, timing)
