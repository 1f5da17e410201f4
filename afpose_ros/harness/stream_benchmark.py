"""Timing the pose node itself, on a 30 Hz stream over DDS."""

import os
import time
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import psutil
from geometry_msgs.msg import PoseStamped
from sensor_msgs.msg import Image

from afpose_core.datasets import Frame
from afpose_core.errors import AfposeError
from afpose_core.evaluation.benchmark import RATE, STREAM_FRAMES, swaying_stream
from afpose_core.models.runtimes import Runtime
from afpose_core.models.storage import SavedModel
from afpose_core.saliency import POSE_TASKS
from afpose_ros.harness.peer import Peer, isolate, node_process
from afpose_ros.messages import SECOND, stamp_ns

WARM_UP_SECONDS = 120
MEMORY_SAMPLES = 20


class _Stream:
    """Sends a loop of frames at `RATE`, stamped with the time, and times the answers."""

    def __init__(self, peer: Peer, frame: Frame, *, saliency: bool) -> None:
        self._peer, self._camera, self.sent = peer, frame.camera, 0
        self._images = [
            x for x, _ in swaying_stream(frame.read_image(), frame.camera, STREAM_FRAMES)
        ]
        self.latencies: list[float] = []
        self.maps: list[int] = []
        peer.node.create_subscription(PoseStamped, "afpose/pose", self._on_pose, 50)
        for task in POSE_TASKS if saliency else ():
            peer.node.create_subscription(Image, f"afpose/saliency/{task}", self._on_map, 5)

    def play(self, frames: int) -> None:
        started = time.monotonic()
        for index in range(frames):
            self._peer.send(
                self._images[self.sent % STREAM_FRAMES], self._camera, time.monotonic_ns()
            )
            self.sent += 1
            self._peer.spin_until(lambda: False, started + (index + 1) / RATE - time.monotonic())

    def _on_pose(self, message: Any) -> None:
        self.latencies.append((time.monotonic_ns() - stamp_ns(message)) / SECOND)

    def _on_map(self, message: Any) -> None:
        self.maps.append(stamp_ns(message))


def benchmark_stream(
    model: SavedModel, frame: Frame, runtime: Runtime, *, seconds: float, saliency: bool
) -> dict[str, Any]:
    isolate()
    namespace, parameters = f"/bench_{os.getpid()}", {"model": str(model.folder), **asdict(runtime)}
    with TemporaryDirectory() as folder, closing(Peer(namespace)) as peer:
        stream, started = _Stream(peer, frame, saliency=saliency), time.monotonic()
        with node_process(
            "pose_node", namespace, parameters, log := Path(folder, "node.log")
        ) as process:
            first_pose = 0.0
            while not stream.latencies or (saliency and len(stream.maps) < 6):
                if process.poll() is not None or time.monotonic() > started + WARM_UP_SECONDS:
                    raise AfposeError(
                        f"the node gave no pose or map: {' '.join(log.read_text().split())}"
                    )
                stream.play(1)
                first_pose = first_pose or bool(stream.latencies) * (time.monotonic() - started)
            stream.play(RATE)
            stream.latencies.clear()
            stream.maps.clear()
            node, megabytes = psutil.Process(process.pid), []
            sent, started, busy = stream.sent, time.monotonic(), sum(node.cpu_times()[:2])
            for _ in range(MEMORY_SAMPLES):
                stream.play(max(1, round(seconds * RATE / MEMORY_SAMPLES)))
                megabytes.append(node.memory_info().rss / 1e6)
            elapsed, busy = time.monotonic() - started, sum(node.cpu_times()[:2]) - busy
    latencies = np.array(stream.latencies or [WARM_UP_SECONDS])
    return {
        "seconds": elapsed,
        "frames_per_second": (stream.sent - sent) / elapsed,
        "poses_per_second": len(stream.latencies) / elapsed,
        "maps_per_second": len(set(stream.maps)) / elapsed,
        "median_latency_ms": 1000 * float(np.median(latencies)),
        "p99_latency_ms": 1000 * float(np.quantile(latencies, 0.99)),
        "within_two_periods": float((latencies <= 2 / RATE).mean()),
        "first_pose_s": first_pose,
        "node_cores": busy / elapsed,
        "memory_first_mb": megabytes[0],
        "memory_last_mb": megabytes[-1],
        "memory_peak_mb": max(megabytes),
    }
