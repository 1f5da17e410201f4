"""The pose node's cameras, and holding each frame briefly until its depth and TF have come."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from rclpy.clock import Clock, ClockType

from afpose_core.errors import TransformError
from afpose_ros.frames import FrameMessages, fixed_from_frame
from afpose_ros.nodes.inputs.camera import CameraInput, Received
from afpose_ros.nodes.inputs.depth import DepthInput
from afpose_ros.nodes.inputs.tf import TfInput
from afpose_ros.parameters.pose_node import PoseParameters
from afpose_ros.streaming import OutputFrame

MAX_TF_SECONDS, POLL_SECONDS = 0.3, 0.005


class Inputs:
    """Everything here runs on the executor's thread."""

    def __init__(
        self,
        node: Any,
        parameters: PoseParameters,
        tf: TfInput,
        deliver: Callable[[Received], None],
    ) -> None:
        self._node, self._tf, self._deliver = node, tf, deliver
        self._fixed_frame = OutputFrame.from_parameters(parameters).tf_frame
        self._cameras = {
            prefix: CameraInput(node, prefix, parameters, self._hold)
            for prefix in parameters.camera_prefixes
        }
        self._depths = {prefix: DepthInput(node, prefix, self._release) for prefix in self._cameras}
        self._held: dict[str, deque[Received]] = {prefix: deque() for prefix in self._cameras}
        steady = Clock(clock_type=ClockType.STEADY_TIME)
        self._poll = node.create_timer(POLL_SECONDS, self._release, clock=steady)
        if self._fixed_frame:
            tf.want(self._fixed_frame)

    def refresh(self) -> None:
        self._tf.refresh()
        for prefix, camera in self._cameras.items():
            camera.refresh()
            self._depths[prefix].refresh()

    def waiting_for(self) -> dict[str, str]:
        """Say for each camera what is missing, or nothing if its frames are coming through."""
        return {prefix: camera.waiting_for() for prefix, camera in self._cameras.items()}

    def close(self) -> None:
        self._node.destroy_timer(self._poll)
        for prefix, camera in self._cameras.items():
            camera.close()
            self._depths[prefix].close()

    def _hold(self, frame: Received) -> None:
        source = frame.messages.source
        self._depths[source].note_colour(frame.messages.time, frame.at)
        self._held[source].append(frame)
        self._release()

    def _release(self) -> None:
        for source, held in self._held.items():
            depth = self._depths[source]
            while held and self._is_ready(held[0], depth):
                messages, at = held.popleft()
                found = depth.nearest(messages.time, at)
                # Depth that lies beside the colour images shares their CameraInfo.
                if found and depth.info_topic == self._cameras[source].info_topic:
                    found = replace(found, info=None)
                self._deliver(Received(replace(messages, depth=found), at))
        if not any(self._held.values()):
            self._poll.cancel()
        elif self._poll.is_canceled():
            self._poll.reset()

    def _is_ready(self, frame: Received, depth: DepthInput) -> bool:
        if depth.is_worth_waiting(frame.messages.time, frame.at):
            return False
        return time.monotonic() - frame.at > MAX_TF_SECONDS or self._is_placed(frame.messages)

    def _is_placed(self, messages: FrameMessages) -> bool:
        try:
            return not self._fixed_frame or bool(
                fixed_from_frame(messages, self._tf, self._fixed_frame)
            )
        except TransformError:
            return False
