"""Running a node as a process of its own, and playing its camera, on this computer only."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import rclpy
import yaml
from rclpy.executors import SingleThreadedExecutor
from sensor_msgs.msg import CameraInfo
from sensor_msgs.msg import Image as ImageMessage

from afpose_core.arrays import Image
from afpose_core.errors import AfposeError
from afpose_core.geometry import Camera
from afpose_ros.nodes.outputs.messages import BUILDER, image_message
from afpose_ros.nodes.process.dds import use_large_shared_memory
from afpose_ros.nodes.process.shared_memory import track_shared_memory

header_message, info_message, depth_message = BUILDER.header, BUILDER.camera_info, BUILDER.depth


def isolate() -> None:
    """Keep this process and its children off the network, and out of a robot's usual domain."""
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    os.environ["ROS_DOMAIN_ID"] = str(60 + os.getpid() % 40)
    for variable in ("ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER", "ROS_LOCALHOST_ONLY"):
        os.environ.pop(variable, None)


@contextmanager
def node_process(
    executable: str, namespace: str, parameters: Mapping[str, object], log: Path, *arguments: str
) -> Iterator["subprocess.Popen[bytes]"]:
    """Start one of afpose's nodes with its output in `log`, and stop it after as Ctrl-C would."""
    path = log.with_suffix(".yaml")
    path.write_text(yaml.safe_dump({"/**": {"ros__parameters": dict(parameters)}}))
    command = [sys.executable, "-m", f"afpose_ros.nodes.{executable}", "--ros-args"]
    command += ["-r", f"__ns:={namespace}", "--params-file", str(path), *arguments]
    with log.open("wb") as file, subprocess.Popen(command, stdout=file, stderr=file) as process:
        try:
            yield process
        finally:
            process.send_signal(signal.SIGINT)
            try:
                process.wait(20)
            finally:
                process.kill()


class Peer:
    """The other end of a node's topics. What it listens to gathers in `received`."""

    def __init__(self, namespace: str, *, image_qos: Any = 5) -> None:
        use_large_shared_memory()
        track_shared_memory()
        self._context = rclpy.Context()
        self._context.init(args=[])
        self.node = rclpy.create_node("peer", namespace=namespace, context=self._context)
        self._executor = SingleThreadedExecutor(context=self._context)
        self._executor.add_node(self.node)
        self.images = self.node.create_publisher(ImageMessage, "image", image_qos)
        self.infos = self.node.create_publisher(CameraInfo, "camera_info", image_qos)
        self.received: dict[str, list[Any]] = {}

    def listen(self, kind: type, topic: str, qos: Any = 50) -> list[Any]:
        messages = self.received[topic] = []
        self.node.create_subscription(kind, topic, partial(list.append, messages), qos)
        return messages

    def is_connected(self) -> bool:
        heard = all(one.get_publisher_count() for one in self.node.subscriptions)
        return bool(heard and self.images.get_subscription_count())

    def send(self, image: Image, camera: Camera, stamp: int) -> None:
        header = header_message(stamp)
        self.infos.publish(info_message(header, camera))
        self.images.publish(image_message(header, image))

    def spin_until(self, done: Callable[[], object], seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while not done():
            if (left := deadline - time.monotonic()) <= 0:
                return False
            self._executor.spin_once(min(left, 0.05))
        return True

    def wait_for_node(self, process: "subprocess.Popen[bytes]", log: Path) -> None:
        self.spin_until(lambda: self.is_connected() or process.poll() is not None, 120)
        if not self.is_connected():
            raise AfposeError(f"the node did not come up: {' '.join(log.read_text().split())}")

    def close(self) -> None:
        self._executor.shutdown()
        self.node.destroy_node()
        self._context.try_shutdown()
