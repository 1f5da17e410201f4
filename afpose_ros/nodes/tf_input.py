"""Looking up TF while the node runs: with tf2_ros where there is one, and else as in a bag."""

import threading
from functools import partial
from importlib.util import find_spec
from typing import Any

from afpose_core.errors import TransformError
from afpose_core.geometry import Pose
from afpose_ros.messages import SECOND, frame_name, pose_from_parts
from afpose_ros.nodes.subscriptions import MatchedSubscription
from afpose_ros.transforms import Transforms

HISTORY, QUEUE = 10 * SECOND, 100


class TfInput:
    """Listens only once something was looked up, as TF can be busy. Any thread may look up."""

    def __init__(self, node: Any) -> None:
        self._node, self._lock, self._is_needed = node, threading.Lock(), False
        self._subscriptions: list[MatchedSubscription] = []
        self._transforms = Transforms(set(), horizon=HISTORY)
        self._buffer: Any = None
        self._listener: Any = None

    def want(self, *frames: str) -> None:
        with self._lock:
            self._is_needed = True
            self._transforms.want(*map(frame_name, frames))

    def refresh(self) -> None:
        if self._is_needed and not (self._listener or self._subscriptions):
            self._listen()
        for subscription in self._subscriptions:
            subscription.refresh()

    def close(self) -> None:
        if self._listener is not None:
            self._listener.unregister()
        for subscription in self._subscriptions:
            subscription.close()

    def locate(self, target: str, source: str, time: int) -> Pose | None:
        if frame_name(target) == frame_name(source):
            return Pose.identity()
        self.want(target, source)
        if self._buffer is not None:
            return self._ask_tf2(frame_name(target), frame_name(source), time)
        if not self._subscriptions and not find_spec("tf2_msgs"):
            raise TransformError(f"finding {source} in TF needs tf2_msgs, which is not installed")
        with self._lock:
            return self._transforms.locate(target, source, time)

    def _listen(self) -> None:
        if find_spec("tf2_ros"):
            import tf2_ros

            # With the node, the buffer forgets everything when the clock jumps back.
            self._buffer = tf2_ros.Buffer(node=self._node)
            self._listener = tf2_ros.TransformListener(self._buffer, self._node)
        elif find_spec("tf2_msgs"):
            from tf2_msgs.msg import TFMessage

            subscribe = partial(MatchedSubscription, self._node, TFMessage, depth=QUEUE)
            self._subscriptions = [
                subscribe("/tf", partial(self._add, static=False)),
                subscribe("/tf_static", partial(self._add, static=True), latched=True),
            ]

    def _add(self, message: Any, *, static: bool) -> None:
        with self._lock:
            self._transforms.add_tf(message, static=static)

    def _ask_tf2(self, target: str, source: str, time: int) -> Pose | None:
        import tf2_ros
        from rclpy.time import Time

        try:
            # To tf2 a time of zero means the latest, which need not be the image's.
            found = self._buffer.lookup_transform(target, source, Time(nanoseconds=max(time, 1)))
        except tf2_ros.TransformException:
            return None
        return pose_from_parts(found.transform.translation, found.transform.rotation)
