"""Receiving a camera's images, each with the calibration that belongs to it."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from sensor_msgs.msg import CameraInfo, CompressedImage, Image

from afpose_core.files.calibration import parse_camera
from afpose_core.geometry import Camera
from afpose_ros.messages import camera_from_info, is_rectified, stamp_ns
from afpose_ros.nodes.pose_parameters import PoseParameters
from afpose_ros.nodes.subscriptions import MatchedSubscription

# How long an image waits for the first CameraInfo, and for one of its own stamp.
FIRST_INFO_SECONDS, OWN_INFO_SECONDS = 1.0, 0.05
QUIET_SECONDS = 2.0


@dataclass(frozen=True)
class CameraFrame:
    """An image message, how to get its camera (which may raise), and when it arrived."""

    message: Any
    camera: Callable[[], Camera]
    received: float


class CameraInput:
    def __init__(
        self, node: Any, parameters: PoseParameters, deliver: Callable[[CameraFrame], None]
    ) -> None:
        self._deliver, self._transport = deliver, parameters.transport
        raw, compressed = "image", "image/compressed"
        topic = node.resolve_topic_name(raw)
        if topic.endswith("/compressed"):
            compressed, self._transport = raw, "compressed"
        elif node.resolve_topic_name(compressed) == node.resolve_topic_name(
            compressed, only_expand=True
        ):
            # The compressed topic follows a remapped `image`, as image_transport's does.
            compressed = f"{topic}/compressed"
        self._raw = MatchedSubscription(node, Image, raw, self._on_image)
        self._compressed = MatchedSubscription(node, CompressedImage, compressed, self._on_image)
        self._info = MatchedSubscription(
            node, CameraInfo, "camera_info", self._on_info, latched=True
        )
        wanted = parameters.rectified
        self._rectified = (
            is_rectified(f"{topic}/{self._compressed.topic}") if wanted == "auto" else wanted
        )
        self._fixed = None
        if parameters.calibration:
            self._fixed = parse_camera(parameters.calibration, rectified=self._rectified)
        self._latest_info: Any = None
        self._pending: tuple[Any, float] | None = None
        self._in_step, self._last_stamp = False, 0
        self._last_image: float | None = None

    def refresh(self) -> None:
        """Follow the publishers, and release an image whose CameraInfo is not coming."""
        compressed = self._transport == "compressed" or (
            self._transport == "auto"
            and not self._raw.publishers()
            and self._compressed.publishers()
        )
        (self._raw if compressed else self._compressed).close()
        (self._compressed if compressed else self._raw).refresh()
        if self._fixed is None:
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
        topics = {"raw": [self._raw], "compressed": [self._compressed]}.get(
            self._transport, [self._raw, self._compressed]
        )
        images = f"images on {' or '.join(one.topic for one in topics)}"
        if self._last_image is None:
            return images if any(one.publishers() for one in topics) else f"a publisher of {images}"
        if time.monotonic() - self._last_image > QUIET_SECONDS:
            return f"{images}: the camera has gone quiet"
        if self._fixed is None and self._latest_info is None:
            return f"CameraInfo on {self._info.topic}, or the calibration parameter"
        return ""

    def close(self) -> None:
        for subscription in (self._raw, self._compressed, self._info):
            subscription.close()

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
        fixed, info = self._fixed, self._latest_info
        if self._pending is None or (fixed is None and info is None):
            return
        (message, received), self._pending = self._pending, None
        if time.monotonic() - received < FIRST_INFO_SECONDS:
            from_info = partial(camera_from_info, info, rectified=self._rectified)
            self._deliver(CameraFrame(message, (lambda: fixed) if fixed else from_info, received))
