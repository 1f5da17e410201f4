"""The nodes' TF listener. It fills the same buffer that a bag's transforms are read into.

tf2_ros is not used: its listener hears nothing from a best-effort /tf, and its buffer drops every
transform of a looped bag that is played without /clock.
"""

import threading
from collections import deque
from functools import partial
from importlib.util import find_spec
from typing import Any

from afpose_core.errors import TransformError
from afpose_core.geometry import Pose
from afpose_ros.messages import SECOND, frame_name
from afpose_ros.nodes.inputs.subscriptions import MatchedSubscription, PausableGroup
from afpose_ros.transforms import Transforms

HISTORY, QUEUE = 10 * SECOND, 200


class TfInput:
    """Subscribes only once a frame is wanted, as /tf can be busy.

    `group` pauses /tf. Any thread may call `want` and `lookup`. Only the executor's may use
    `transforms` directly.
    """

    def __init__(self, node: Any, *, history: int | None = HISTORY) -> None:
        self._node, self._lock = node, threading.Lock()
        self._has_messages = find_spec("tf2_msgs") is not None
        self.subscriptions: list[MatchedSubscription] = []
        self.transforms = Transforms(set(), history=history)
        self.group = PausableGroup()
        self._recent: deque[Any] = deque(maxlen=QUEUE)

    def want(self, *frames: str) -> None:
        with self._lock:
            if new := set(map(frame_name, frames)).difference(self.transforms.wanted or ()):
                self.transforms.want(*new)
                # A camera's frame is known only from its first image, whose TF has passed by then.
                for message in self._recent:
                    self.transforms.add_tf(message, static=False)

    def refresh(self) -> None:
        if self.transforms.wanted and self._has_messages and not self.subscriptions:
            from tf2_msgs.msg import TFMessage

            subscribe = partial(MatchedSubscription, self._node, TFMessage, depth=QUEUE)
            self.subscriptions = [
                subscribe("/tf", partial(self._add, static=False), group=self.group),
                subscribe("/tf_static", partial(self._add, static=True), latched=True),
            ]
        for subscription in self.subscriptions:
            subscription.refresh()

    def close(self) -> None:
        for subscription in self.subscriptions:
            subscription.close()

    def lookup(self, target: str, source: str, time: int) -> Pose | None:
        if target == source:
            return Pose.identity()
        if not self._has_messages:
            raise TransformError(f"finding {source} in TF needs tf2_msgs, which is not installed")
        self.want(target, source)
        with self._lock:
            return self.transforms.lookup(target, source, time)

    def _add(self, message: Any, *, static: bool) -> None:
        with self._lock:
            self.transforms.add_tf(message, static=static)
            if not static:
                self._recent.append(message)
