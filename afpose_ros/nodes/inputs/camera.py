"""Receiving a camera's images, each with the calibration that belongs to it."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

from sensor_msgs.msg import CameraInfo

from afpose_ros.cameras import CameraReader
from afpose_ros.frames import FrameMessages
from afpose_ros.messages import stamp_ns
from afpose_ros.nodes.inputs.image_subscription import ImageSubscription
from afpose_ros.nodes.inputs.subscriptions import MatchedSubscription
from afpose_ros.parameters.pose_node import PoseParameters

# How long an image waits for the first CameraInfo, and for one of its own stamp.
FIRST_INFO_SECONDS, OWN_INFO_SECONDS = 1.0, 0.05
QUIET_SECONDS = 2.0


class Received(NamedTuple):
    """A frame, and when its image arrived by the steady clock."""

    messages: FrameMessages
    at: float


class CameraInput:
    """The camera whose topics start with `prefix`."""

    def __init__(
        self,
        node: Any,
        prefix: str,
        parameters: PoseParameters,
        deliver: Callable[[Received], None],
    ) -> None:
        self._deliver, self._prefix = deliver, prefix
        self._images = ImageSubscription(
            node, f"{prefix}image", "compressed", parameters.transport, self._on_image
        )
        self._info = MatchedSubscription(
            node, CameraInfo, f"{prefix}camera_info", self._on_info, latched=True
        )
        self.info_topic = self._info.topic
        self._reader = CameraReader(self._images.topic, parameters)
        self._latest_info: Any = None
        self._pending: tuple[Any, float] | None = None
        self._in_step, self._last_stamp = False, 0
        self._last_image: float | None = None

    def refresh(self) -> None:
        """Follow the publishers, and release an image whose CameraInfo is not coming."""
        self._images.refresh()
        if self._reader.fixed is None:
            self._info.refresh()
        if (
            self._pending
            and self._in_step
            and time.monotonic() - self._pending[1] > OWN_INFO_SECONDS
        ):
            self._in_step = False
            self._release()

    def waiting_for(self) -> str:
        """Say what is missing, or nothing if frames are coming through."""
        topics = self._images.candidates
        images = f"images on {' or '.join(one.topic for one in topics)}"
        if self._last_image is None:
            return images if any(one.publishers() for one in topics) else f"a publisher of {images}"
        if time.monotonic() - self._last_image > QUIET_SECONDS:
            return f"{images}: the camera has gone quiet"
        if self._reader.fixed is None and self._latest_info is None:
            return f"CameraInfo on {self._info.topic}, or the calibration parameter"
        return ""

    def close(self) -> None:
        self._images.close()
        self._info.close()

    def _on_image(self, message: Any) -> None:
        self._in_step = self._in_step and self._pending is None
        self._last_image, self._last_stamp = time.monotonic(), stamp_ns(message)
        self._pending = message, self._last_image
        # While each image has had its own CameraInfo, wait for that: the lens may have changed.
        has_own = self._latest_info is not None and stamp_ns(self._latest_info) >= self._last_stamp
        self._in_step = self._in_step or (
            has_own and stamp_ns(self._latest_info) == self._last_stamp
        )
        if has_own or not self._in_step:
            self._release()

    def _on_info(self, info: Any) -> None:
        self._latest_info = info
        matches = stamp_ns(info) == self._last_stamp
        self._in_step = self._in_step or matches
        if matches or not self._in_step:
            self._release()

    def _release(self) -> None:
        fixed, info = self._reader.fixed, self._latest_info
        if self._pending is None or (fixed is None and info is None):
            return
        (message, received), self._pending = self._pending, None
        if time.monotonic() - received < FIRST_INFO_SECONDS:
            frame = FrameMessages(self._prefix, self._reader, message, stamp_ns(message), info)
            self._deliver(Received(frame, received))
