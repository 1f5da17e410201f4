"""Timing the pose node itself, on a 30 Hz stream over DDS."""

import os
import time
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import psutil
from geometry_msgs.msg import PoseArray
from sensor_msgs.msg import CameraInfo, Image

from afpose_core.arrays import Size
from afpose_core.datasets import Dataset
from afpose_core.errors import AfposeError, SettingsError
from afpose_core.evaluation.timing.staging import LOOP_FRAMES, RATE, StagedFrame, sway
from afpose_core.geometry import Pose
from afpose_core.models.runtimes import Runtime
from afpose_core.models.storage import SavedModel
from afpose_core.saliency import POSE_TASKS
from afpose_ros.harness import peer as peers
from afpose_ros.message_builder import CAMERA_FRAME
from afpose_ros.messages import SECOND, stamp_ns
from afpose_ros.nodes.outputs.messages import image_message, transform_message
from afpose_ros.nodes.outputs.poses import optional_messages

WARM_UP_SECONDS = 120
MEMORY_SAMPLES = 20
FIXED_FRAME = "world"
# Parts that come and go stay away for longer than the node remembers them.
LOOPS_PER_ACT = 4


@dataclass(frozen=True)
class Scenario:
    seconds: float
    instances: int = 1
    size: Size | None = None
    depth: bool = False
    fixed_frame: bool = False
    come_and_go: bool = False
    saliency: bool = False


class _Stream:
    """Sends loops of frames at `RATE`, stamped with the time, and times the answers."""

    def __init__(self, peer: peers.Peer, still: StagedFrame, scenario: Scenario) -> None:
        self._peer, self._scenario, self.sent, node = peer, scenario, 0, peer.node
        still, count = still.widened(scenario.size or still.camera.known_size), scenario.instances
        acts = [still.with_copies(count) if count > 1 else still]
        if scenario.come_and_go:
            acts += [still.with_copies(fewer, of=count) for fewer in (count // 2, 0)]
        header = peers.header_message(0)
        self._info = peers.info_message(header, still.camera.as_pinhole())
        self._acts = [
            [
                (image_message(header, x.image), peers.depth_message(header, x.depth))
                for x in act.swaying()
            ]
            for act in acts
        ]
        if scenario.depth:
            self._depths = node.create_publisher(Image, "depth", 5)
            self._depth_infos = node.create_publisher(CameraInfo, "depth/camera_info", 5)
        if scenario.fixed_frame:
            self._tf_message = optional_messages("tf2_msgs", "--fixed-frame").TFMessage
            self._tf = node.create_publisher(self._tf_message, "/tf", 100)
        self.latencies: list[float] = []
        self.counts: list[int] = []
        self.maps: list[int] = []
        node.create_subscription(PoseArray, "afpose/poses", self._on_poses, 50)
        for task in POSE_TASKS if scenario.saliency else ():
            node.create_subscription(Image, f"afpose/saliency/{task}", self._on_map, 5)

    def play(self, frames: int) -> None:
        started = time.monotonic()
        for index in range(frames):
            self._send()
            self._peer.spin_until(lambda: False, started + (index + 1) / RATE - time.monotonic())

    def _send(self) -> None:
        loops, place = divmod(self.sent, LOOP_FRAMES)
        image, depth = self._acts[loops // LOOPS_PER_ACT % len(self._acts)][place]
        stamp, self.sent = time.monotonic_ns(), self.sent + 1
        image.header = depth.header = self._info.header = peers.header_message(stamp)
        if self._scenario.fixed_frame:
            rotation = Pose.from_rotation(sway(place / RATE).T)
            header = peers.header_message(stamp, FIXED_FRAME)
            link = transform_message(header, CAMERA_FRAME, rotation)
            self._tf.publish(self._tf_message(transforms=[link]))
        if self._scenario.depth:
            self._depth_infos.publish(self._info)
            self._depths.publish(depth)
        self._peer.infos.publish(self._info)
        self._peer.images.publish(image)

    def _on_poses(self, message: Any) -> None:
        self.latencies.append((time.monotonic_ns() - stamp_ns(message)) / SECOND)
        self.counts.append(len(message.poses))

    def _on_map(self, message: Any) -> None:
        self.maps.append(stamp_ns(message))


def benchmark_stream(
    model: SavedModel, dataset: Dataset, runtime: Runtime, scenario: Scenario
) -> dict[str, Any]:
    """The node is given the dataset's mesh, so it fits contours or depth to that."""
    peers.isolate()
    frame = next(one for one in dataset.frames if one.instances)
    if scenario.depth and not frame.depth_path:
        raise SettingsError(f"--depth needs a dataset with depth, and {dataset.root} has none")
    known, namespace = dataset.objects[frame.instances[0].object_id], f"/bench_{os.getpid()}"
    parameters = {"model": str(model.folder), "object": known.name, **asdict(runtime)}
    if model.manifest.detector:
        parameters |= {"mesh": str(known.mesh_path), "units": "mm"}
    parameters |= {"fixed_frame": FIXED_FRAME * scenario.fixed_frame}
    with TemporaryDirectory() as folder, closing(peers.Peer(namespace)) as peer:
        stream, log = (
            _Stream(peer, StagedFrame.from_frame(dataset, frame), scenario),
            Path(folder, "log"),
        )
        started, first_pose = time.monotonic(), 0.0
        with peers.node_process("pose_node", namespace, parameters, log) as process:
            while not any(stream.counts) or (scenario.saliency and len(stream.maps) < 6):
                if process.poll() is not None or time.monotonic() > started + WARM_UP_SECONDS:
                    raise AfposeError(
                        f"the node gave no pose or map: {' '.join(log.read_text().split())}"
                    )
                stream.play(1)
                first_pose = first_pose or any(stream.counts) * (time.monotonic() - started)
            stream.play(2 * RATE)
            figures = _measured(stream, psutil.Process(process.pid), scenario.seconds)
    return {"first_pose_s": first_pose, **figures}


def _measured(stream: _Stream, node: psutil.Process, seconds: float) -> dict[str, Any]:
    for record in (stream.latencies, stream.counts, stream.maps):
        record.clear()
    sent, started, busy, megabytes = stream.sent, time.monotonic(), sum(node.cpu_times()[:2]), []
    for _ in range(MEMORY_SAMPLES):
        stream.play(max(1, round(seconds * RATE / MEMORY_SAMPLES)))
        megabytes.append(node.memory_info().rss / 1e6)
    elapsed, busy = time.monotonic() - started, sum(node.cpu_times()[:2]) - busy
    if not stream.latencies:
        raise AfposeError(f"the node answered no frame in {elapsed:.1f} s: give a longer --stream")
    latencies = np.array(stream.latencies)
    return {
        "seconds": elapsed,
        "frames_per_second": (stream.sent - sent) / elapsed,
        "answers_per_second": len(stream.counts) / elapsed,
        "poses_per_second": np.count_nonzero(stream.counts) / elapsed,
        "instances_per_answer": sum(stream.counts) / max(len(stream.counts), 1),
        "maps_per_second": len(set(stream.maps)) / elapsed,
        "median_latency_ms": 1000 * float(np.median(latencies)),
        "p99_latency_ms": 1000 * float(np.quantile(latencies, 0.99)),
        "within_two_periods": float((latencies <= 2 / RATE).mean()),
        "node_cores": busy / elapsed,
        "memory_first_mb": megabytes[0],
        "memory_middle_mb": megabytes[MEMORY_SAMPLES // 2],
        "memory_last_mb": megabytes[-1],
        "memory_peak_mb": max(megabytes),
    }
