"""The pose node's `/diagnostics`, and the log lines that go with them."""

import threading
import time
from collections.abc import Mapping
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue

from afpose_ros.nodes.inputs.camera import Received
from afpose_ros.streaming import Result

REPEAT_SECONDS = 10.0


class Health:
    """Any thread may count. `publish` reports on the time since it was last called."""

    def __init__(self, node: Any) -> None:
        self._node, self._lock = node, threading.Lock()
        self._publisher = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._latencies: list[float] = []
        self._since = time.monotonic()
        self._said: dict[str, float] = {}
        self._held: list[str] = []
        self._faults: dict[str, str] = {}
        self._warnings: dict[str, list[str]] = {}
        self._evidence, self._depth, self._reason = "", "", ""
        self.dropped = self.refused = 0

    def processed(self, frame: Received, result: Result) -> None:
        detections = result.detections
        evidence = dict.fromkeys(kind for one in detections for kind in one.evidence)
        fault = next((one.depth_fault for one in detections if one.depth_fault), "")
        depth = "none" if frame.messages.depth is None else "received"
        with self._lock:
            self._latencies.append(time.monotonic() - frame.at)
            self._faults.pop(frame.messages.source, None)
            self._held = [f"{one.object}_{one.instance}" for one in detections]
            self._evidence, self._reason = " ".join(evidence), result.reason
            self._warnings[frame.messages.source] = list(result.warnings)
            self._depth = (
                "used" if "depth" in evidence else f"not used: {fault}" if fault else depth
            )
        if fault and "depth" not in evidence:
            self.note(f"Not using depth: {fault}")

    def failed(self, source: str, fault: str) -> None:
        with self._lock:
            self.refused += 1
            self._faults[source] = fault
        if self._is_news(fault):
            self._node.get_logger().error(f"Skipping a frame: {fault}")

    def note(self, text: str) -> None:
        if self._is_news(text):
            self._node.get_logger().warning(text)

    def publish(self, waiting: Mapping[str, str]) -> None:
        """`waiting` tells for each camera what it lacks, if anything."""
        now, waiting_for = time.monotonic(), "; ".join(filter(None, waiting.values()))
        with self._lock:
            latencies, self._latencies, faults = self._latencies, [], dict(self._faults)
            works = any(not lack and source not in faults for source, lack in waiting.items())
            last = self._held, self._evidence, self._depth, self._reason
            held, evidence, depth, reason = last if works else ([], "", "", "")
            warnings = dict.fromkeys(
                text
                for source, texts in self._warnings.items()
                for text in texts
                if not waiting.get(source)
            )
        fault = "; ".join(text for source, text in faults.items() if not waiting.get(source))
        level, text = DiagnosticStatus.OK, f"Tracking {', '.join(held)}" if held else "Searching"
        if warnings:
            level, text = DiagnosticStatus.WARN, "; ".join(warnings)
            self.note(text)
        if waiting_for:
            level, text = DiagnosticStatus.WARN, f"Waiting for {waiting_for}"
            self.note(text)
        if fault:
            level, text = DiagnosticStatus.ERROR, fault
        values = {
            "rate_hz": f"{len(latencies) / (now - self._since):.1f}",
            "latency_ms": f"{1000 * np.mean(latencies):.1f}" if latencies else "",
            "max_latency_ms": f"{1000 * max(latencies):.1f}" if latencies else "",
            "dropped_frames": self.dropped,
            "refused_frames": self.refused,
            "tracking_state": "tracking"
            if held
            else "waiting"
            if all(waiting.values())
            else "searching",
            "instances": " ".join(held),
            "evidence": evidence,
            "depth": depth,
            "reason": reason,
            "waiting_for": waiting_for,
        }
        self._since, name = now, self._node.get_fully_qualified_name()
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
