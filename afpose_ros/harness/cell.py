"""Playing a robot cell: a triggered camera, and a client that asks the pose node for poses."""

import json
import os
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import psutil
from sensor_msgs.msg import Image as ImageMessage
from std_srvs.srv import Trigger

from afpose_core.arrays import Array, Image
from afpose_core.errors import AfposeError
from afpose_core.geometry import Camera
from afpose_ros.harness.peer import Peer, depth_message, header_message, isolate, node_process

READY_SECONDS, ANSWER_SECONDS = 180, 60


class Cell:
    """`sent_at` is when the last message of the last frame was published, by the steady clock."""

    def __init__(self, peer: Peer, *, depth: bool = True) -> None:
        self.peer, self.sent_at = peer, 0.0
        if depth:
            self.depths = peer.node.create_publisher(ImageMessage, "depth", 5)
        self._locate = peer.node.create_client(Trigger, "afpose/locate")

    def wait_until_ready(self) -> None:
        if not self._locate.wait_for_service(READY_SECONDS):
            raise AfposeError("the pose node does not offer ~/locate")
        # Discovery runs both ways, and the node may not have found this end yet.
        self.peer.spin_until(lambda: False, 0.5)

    def capture(
        self, image: Image, depth: Array, camera: Camera, stamp: int, *, depth_lag: float = 0.0
    ) -> None:
        """Publish a frame. Its depth comes `depth_lag` seconds after its image, or before it."""
        steps = [
            lambda: self.peer.send(image, camera, stamp),
            lambda: self.depths.publish(depth_message(header_message(stamp), depth)),
        ]
        first, second = steps if depth_lag >= 0 else reversed(steps)
        first()
        time.sleep(abs(depth_lag))
        second()
        self.sent_at = time.monotonic()

    def locate(self, trigger: Callable[[], object]) -> tuple[bool, dict[str, Any]]:
        """Call `~/locate`, then `trigger` the camera, and return `success` and the JSON line."""
        future = self._locate.call_async(Trigger.Request())
        trigger()
        if not self.peer.spin_until(future.done, ANSWER_SECONDS):
            raise AfposeError("the pose node did not answer ~/locate")
        return future.result().success, json.loads(future.result().message)


@contextmanager
def running_cell(model: Path, **parameters: object) -> Iterator[tuple[Cell, psutil.Process]]:
    """Start a pose node, by default one that estimates only when asked. Yield once it is ready."""
    isolate()
    namespace = f"/cell_{os.getpid()}"
    parameters = {"model": str(model.resolve()), "continuous": False} | parameters
    with (
        TemporaryDirectory() as folder,
        closing(Peer(namespace)) as peer,
        node_process("pose_node", namespace, parameters, log := Path(folder, "log")) as process,
    ):
        cell = Cell(peer)
        peer.wait_for_node(process, log)
        cell.wait_until_ready()
        yield cell, psutil.Process(process.pid)
