"""All of the pose node's inputs."""

from collections.abc import Callable
from typing import Any

from rclpy.clock import Clock, ClockType

from afpose_ros.nodes.inputs.camera import CameraInput, Demand, ReceivedFrame
from afpose_ros.nodes.inputs.tf import TfInput
from afpose_ros.parameters.pose_node import PoseParameters
from afpose_ros.streaming import OutputFrame

POLL_SECONDS = 0.005


class Inputs:
    """Delivers whole frames from every camera. It runs on the executor's thread."""

    def __init__(
        self,
        node: Any,
        parameters: PoseParameters,
        tf: TfInput,
        demand: Demand,
        deliver: Callable[[ReceivedFrame], None],
    ) -> None:
        self._node, self._tf, self._demand, self._deliver = node, tf, demand, deliver
        self._cameras = {
            prefix: CameraInput(node, prefix, parameters, tf, demand, self._release)
            for prefix in parameters.camera_prefixes
        }
        steady = Clock(clock_type=ClockType.STEADY_TIME)
        self._poll = node.create_timer(POLL_SECONDS, self._release, clock=steady)
        if frame := OutputFrame.from_parameters(parameters).tf_frame:
            tf.want(frame)

    def refresh(self) -> None:
        """Follow the publishers, which come and go."""
        self._tf.refresh()
        for camera in self._cameras.values():
            camera.refresh()

    def follow_demand(self) -> None:
        (self._tf.group.pause if self._demand.is_idle else self._tf.group.resume)()
        for camera in self._cameras.values():
            camera.follow_demand()

    def waiting_for(self, *, frames_are_due: bool) -> dict[str, str]:
        """Say for each camera what is missing, if anything."""
        cameras = self._cameras.items()
        return {name: one.waiting_for(frames_are_due=frames_are_due) for name, one in cameras}

    def close(self) -> None:
        self._node.destroy_timer(self._poll)
        for camera in self._cameras.values():
            camera.close()

    def _release(self) -> None:
        for camera in self._cameras.values():
            for frame in camera.release():
                self._deliver(frame)
        if not any(camera.is_holding for camera in self._cameras.values()):
            self._poll.cancel()
        elif self._poll.is_canceled():
            self._poll.reset()
