"""Receiving a camera's depth, which may be slower than its colour, late, or absent."""

import time
from collections import deque
from collections.abc import Callable
from typing import Any

from sensor_msgs.msg import CameraInfo

from afpose_ros.frames import MAX_DEPTH_AGE, DepthMessages
from afpose_ros.messages import stamp_ns
from afpose_ros.nodes.inputs.image_subscription import ImageSubscription, is_remapped
from afpose_ros.nodes.inputs.subscriptions import MatchedSubscription
from afpose_ros.topics import info_topic_beside

QUEUE_LENGTH = 12
# An image waits for its depth for as long as recent depth images lagged behind their colour images,
# plus the margin. If that lag exceeds MAX_LAG_SECONDS, it does not wait at all.
MAX_LAG_SECONDS, LAG_MARGIN_SECONDS = 0.15, 0.02
# A driver may repeat one stamp, so depth must also arrive within this time of its colour image.
FRESH_SECONDS = 0.4


class DepthInput:
    def __init__(self, node: Any, prefix: str, arrived: Callable[[], None]) -> None:
        self._arrived = arrived
        self._images = ImageSubscription(
            node, f"{prefix}depth", "compressedDepth", "auto", self._on
        )
        info = f"{prefix}depth/camera_info"
        if is_remapped(node, f"{prefix}depth") and not is_remapped(node, info):
            info = info_topic_beside(self._images.topic)
        self._infos = MatchedSubscription(node, CameraInfo, info, self._on_info, latched=True)
        self._depths: deque[tuple[Any, float]] = deque(maxlen=QUEUE_LENGTH)
        self._colours: deque[tuple[int, float]] = deque(maxlen=QUEUE_LENGTH)
        self._info: Any = None
        self._lag = 0.0

    @property
    def info_topic(self) -> str:
        return self._infos.topic

    def refresh(self) -> None:
        self._images.refresh()
        self._infos.refresh()

    def close(self) -> None:
        self._images.close()
        self._infos.close()

    def note_colour(self, stamp: int, received: float) -> None:
        self._colours.append((stamp, received))

    def is_worth_waiting(self, stamp: int, received: float) -> bool:
        """Tell whether depth that suits an image better than any so far is about to come."""
        if not self._depths or self._lag > MAX_LAG_SECONDS:
            return False
        (before, earlier), (last, arrived) = (
            self._depths[max(-2, -len(self._depths))],
            self._depths[-1],
        )
        has_stopped = received - arrived > max(2.5 * (arrived - earlier), FRESH_SECONDS)
        if has_stopped or time.monotonic() > received + self._lag + LAG_MARGIN_SECONDS:
            return False
        latest = stamp_ns(last)
        following = 2 * latest - stamp_ns(before)
        return latest < stamp and following - stamp < min(stamp - latest, MAX_DEPTH_AGE)

    def nearest(self, stamp: int, received: float) -> DepthMessages | None:
        fresh = [one for one, at in reversed(self._depths) if abs(at - received) < FRESH_SECONDS]
        best = min(fresh, key=lambda one: abs(stamp_ns(one) - stamp), default=None)
        if best is None or abs(stamp_ns(best) - stamp) > MAX_DEPTH_AGE:
            return None
        return DepthMessages(self._images.topic, best, stamp_ns(best), self._info)

    def _on(self, message: Any) -> None:
        now, stamp = time.monotonic(), stamp_ns(message)
        self._depths.append((message, now))
        if self._colours and stamp <= self._colours[-1][0]:
            _, received = min(reversed(self._colours), key=lambda one: abs(one[0] - stamp))
            # Follow a growing lag at once, and a shrinking one slowly.
            self._lag = max(now - received, 0.8 * min(self._lag, 2 * MAX_LAG_SECONDS))
        else:
            self._lag *= 0.8
        self._arrived()

    def _on_info(self, info: Any) -> None:
        self._info = info
