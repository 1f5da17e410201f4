"""Calls for poses, from when they arrive until they are answered."""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from afpose_core.geometry.body import Body
from afpose_ros.nodes.inputs.camera import ReceivedFrame
from afpose_ros.streaming import Result


@dataclass(frozen=True)
class Answer:
    """A frame's result. Without one, `fault` says why, and there may be no frame either."""

    frame: ReceivedFrame | None = None
    result: Result | None = None
    bodies: Mapping[str, Body] = field(default_factory=dict)
    fault: str = ""


Reply = Callable[[Answer], Any]


@dataclass(eq=False)
class LocateRequest:
    """`at` is when the call arrived, by the steady clock."""

    at: float
    timeout: float
    reply: Reply
    has_frame: bool = False


class LocateRequests:
    """The calls whose search has not begun. Whoever takes one out must answer it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._open: list[LocateRequest] = []

    @property
    def need_a_frame(self) -> bool:
        with self._lock:
            return any(not one.has_frame for one in self._open)

    def add(self, request: LocateRequest) -> None:
        with self._lock:
            self._open.append(request)

    def assign(self, frame: ReceivedFrame) -> list[LocateRequest]:
        """Give a frame to the calls that came before it and have none yet, and return those."""
        with self._lock:
            served = [one for one in self._open if not one.has_frame and one.at < frame.at]
            for one in served:
                one.has_frame = True
        return served

    def take(self, requests: Sequence[LocateRequest]) -> list[LocateRequest]:
        """Take out those of some calls that are still open."""
        return self._take(lambda one: one in requests)

    def take_expired(self) -> list[LocateRequest]:
        return self._take(lambda one: time.monotonic() - one.at > one.timeout)

    def take_all(self) -> list[LocateRequest]:
        return self._take(lambda _: True)

    def _take(self, is_wanted: Callable[[LocateRequest], bool]) -> list[LocateRequest]:
        with self._lock:
            taken = list(filter(is_wanted, self._open))
            self._open = [one for one in self._open if one not in taken]
        return taken
