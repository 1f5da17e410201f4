"""The pose node's `/diagnostics`, and the log lines that go with them."""

import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue

from afpose_ros.nodes.inputs.camera import ReceivedFrame
from afpose_ros.streaming import Result

REPEAT_SECONDS = 10.0


@dataclass(frozen=True)
class _LastResult:
    """The diagnostic values that describe one frame."""

    instances: str = ""
    evidence: str = ""
    depth: str = ""
    reason: str = ""

    @classmethod
    def from_result(cls, frame: ReceivedFrame, result: Result) -> Self:
        found = result.detections
        evidence = dict.fromkeys(kind for one in found for kind in one.evidence)
        fault = next((one.depth_fault for one in found if one.depth_fault), frame.missing_depth)
        depth = "none" if frame.messages.depth is None else "received"
        return cls(
            " ".join(f"{one.object}_{one.instance}" for one in found),
            " ".join(evidence),
            "used" if "depth" in evidence else f"not used: {fault}" if fault else depth,
            result.reason,
        )


class Diagnostics:
    """Any thread may count. `publish` reports on the time since it was last called."""

    def __init__(self, node: Any) -> None:
        self._node, self._lock = node, threading.Lock()
        self._publisher = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._latencies: list[float] = []
        self._last, self._last_latency, self._unanswered = _LastResult(), 0.0, ""
        self._since = time.monotonic()
        self._said: dict[str, float] = {}
        self._faults: dict[str, str] = {}
        self._warnings: dict[str, Sequence[str]] = {}
        self.dropped = self.refused = 0

    def restart_rate(self) -> None:
        self._since = time.monotonic()

    def processed(self, frame: ReceivedFrame, result: Result) -> None:
        last, source = _LastResult.from_result(frame, result), frame.messages.source
        with self._lock:
            self._last, self._last_latency, self._unanswered = last, time.monotonic() - frame.at, ""
            self._latencies.append(self._last_latency)
            self._faults.pop(source, None)
            self._warnings[source] = result.warnings
        if last.depth.startswith("not used: "):
            self.note(f"Not using depth: {last.depth.removeprefix('not used: ')}")

    def failed(self, source: str, fault: str) -> None:
        with self._lock:
            self.refused += 1
            self._faults[source] = fault
        if self._is_news(fault):
            self._node.get_logger().error(f"Skipping a frame: {fault}")

    def unanswered(self, fault: str) -> None:
        self._unanswered = f"The last request failed: {fault}"
        self.note(self._unanswered)

    def note(self, text: str) -> None:
        if self._is_news(text):
            self._node.get_logger().warning(text)

    def publish(self, waiting: Mapping[str, str], *, continuous: bool) -> None:
        """`waiting` tells for each camera what it lacks, if anything.

        A node that is not `continuous` goes on reporting its last result.
        """
        now, waiting_for = time.monotonic(), "; ".join(filter(None, waiting.values()))
        running = [source for source, lack in waiting.items() if not lack]
        with self._lock:
            latencies, self._latencies = self._latencies, []
            faults = [self._faults[source] for source in running if source in self._faults]
            warnings = [text for source in running for text in self._warnings.get(source, ())]
            last = self._last if len(faults) < len(running) else _LastResult()
        rate, self._since = len(latencies) / (now - self._since), now
        state, text = _state(last, continuous=continuous)
        if not continuous and self._last_latency:
            latencies = [self._last_latency]
        level = DiagnosticStatus.OK
        warning = "; ".join(dict.fromkeys(warnings))
        if warning := f"Waiting for {waiting_for}" if waiting_for else warning:
            self.note(warning)
        if faults:
            level, text = DiagnosticStatus.ERROR, "; ".join(faults)
        elif warning or self._unanswered:
            level, text = DiagnosticStatus.WARN, warning or self._unanswered
        values = {
            "rate_hz": f"{rate:.1f}",
            "latency_ms": f"{1000 * np.mean(latencies):.1f}" if latencies else "",
            "max_latency_ms": f"{1000 * max(latencies):.1f}" if latencies else "",
            "dropped_frames": self.dropped,
            "refused_frames": self.refused,
            "tracking_state": state if running else "waiting",
            **asdict(last),
            "waiting_for": waiting_for,
        }
        self._send(level, text, values)

    def _send(self, level: Any, text: str, values: Mapping[str, object]) -> None:
        name = self._node.get_fully_qualified_name()
        status = DiagnosticStatus(
            level=level, name=f"{name[1:]}: pose", message=text, hardware_id=name
        )
        status.values = [KeyValue(key=key, value=str(value)) for key, value in values.items()]
        array = DiagnosticArray(status=[status])
        array.header.stamp = self._node.get_clock().now().to_msg()
        self._publisher.publish(array)

    def _is_news(self, text: str) -> bool:
        """Let a text through once in a while, and only a few different ones at a time."""
        now = time.monotonic()
        with self._lock:
            self._said = {said: at for said, at in self._said.items() if now - at < REPEAT_SECONDS}
            is_news = text not in self._said and len(self._said) < 20
            if is_news:
                self._said[text] = now
        return is_news


def _state(last: _LastResult, *, continuous: bool) -> tuple[str, str]:
    """Return `tracking_state` and the message of a node that has no fault."""
    found = last.instances.replace(" ", ", ")
    if continuous:
        return ("tracking", f"Tracking {found}") if found else ("searching", "Searching")
    if last == _LastResult():
        return "idle", "Ready for a request"
    return "idle", f"Ready for a request. The last found {found or 'nothing'}"
