"""Subscriptions whose QoS follows their publishers', and which can be paused."""

import time
from collections.abc import Callable
from typing import Any

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.event_handler import SubscriptionEventCallbacks
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy


class PausableGroup(ReentrantCallbackGroup):  # type: ignore[misc]
    """While it is paused, its subscriptions stay connected, but the executor leaves them unread."""

    _is_paused, resumed_at = False, 0.0

    def pause(self) -> None:
        self._is_paused = True

    def resume(self) -> None:
        if self._is_paused:
            self._is_paused, self.resumed_at = False, time.monotonic()

    def can_execute(self, entity: Any) -> bool:
        return not self._is_paused


class MatchedSubscription:
    """Reliable when every publisher is, since best effort loses most large frames.

    A reliable subscription would hear nothing from a best-effort camera. Call `refresh` regularly,
    to follow such changes. With `latched`, it also asks for a message that was published
    earlier.
    """

    def __init__(
        self,
        node: Any,
        kind: type,
        topic: str,
        callback: Callable[..., None],
        *,
        depth: int = 1,
        latched: bool = False,
        group: PausableGroup | None = None,
    ) -> None:
        self._node, self._kind, self._callback = node, kind, callback
        self._name, self._depth, self._latched, self._group = topic, depth, latched, group
        self.topic: str = node.resolve_topic_name(topic)
        self._subscription: Any = None
        self._policies = ReliabilityPolicy.RELIABLE, DurabilityPolicy.VOLATILE

    def publishers(self) -> list[Any]:
        return list(self._node.get_publishers_info_by_topic(self.topic, no_mangle=False))

    def refresh(self) -> None:
        policies = self._policies
        if offers := [publisher.qos_profile for publisher in self.publishers()]:
            reliable = all(one.reliability == ReliabilityPolicy.RELIABLE for one in offers)
            kept = all(one.durability == DurabilityPolicy.TRANSIENT_LOCAL for one in offers)
            policies = (
                ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT,
                DurabilityPolicy.TRANSIENT_LOCAL
                if kept and self._latched
                else DurabilityPolicy.VOLATILE,
            )
        if self._subscription is None or policies != self._policies:
            self.close()
            self._policies = policies
            self._subscription = self._node.create_subscription(
                self._kind,
                self._name,
                self._callback,
                QoSProfile(depth=self._depth, reliability=policies[0], durability=policies[1]),
                callback_group=self._group,
                # rclpy's own handler would warn of a mismatch that this mends.
                event_callbacks=SubscriptionEventCallbacks(
                    incompatible_qos=self._on_mismatch,
                    use_default_callbacks=False,
                ),
            )

    def close(self) -> None:
        if self._subscription is not None:
            self._node.destroy_subscription(self._subscription)
            self._subscription = None

    def _on_mismatch(self, event: Any) -> None:
        if self._subscription is not None:
            self.refresh()
