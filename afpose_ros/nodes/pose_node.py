"""`pose_node`: a camera stream in, poses out."""

from collections.abc import Sequence
from typing import Any

import rclpy
from rcl_interfaces.msg import SetParametersResult
from rclpy.clock import Clock, ClockType
from rclpy.lifecycle import LifecycleNode, TransitionCallbackReturn
from std_srvs.srv import Trigger

from afpose_core.errors import AfposeError
from afpose_core.hardware import single_threaded_helpers
from afpose_core.inference.estimator import PoseEstimator
from afpose_ros.jobs.estimators import load_estimator
from afpose_ros.nodes.inputs.assembly import Inputs
from afpose_ros.nodes.inputs.camera import Received
from afpose_ros.nodes.outputs.diagnostics import Health
from afpose_ros.nodes.outputs.poses import optional_messages
from afpose_ros.nodes.pose.processing import PosePipeline
from afpose_ros.nodes.process.parameters import declare_parameters
from afpose_ros.nodes.process.running import destroying, run_node
from afpose_ros.nodes.process.worker import NewestOnly
from afpose_ros.parameters.pose_node import PoseParameters

NAME = "afpose"
LOADED = ("model", "mesh", "units")
REFRESH_SECONDS, DIAGNOSTICS_SECONDS = 0.1, 1.0


class PoseNode(LifecycleNode):  # type: ignore[misc]
    """Configuring loads the model and offers the topics. Activating subscribes to the camera."""

    def __init__(self) -> None:
        super().__init__(NAME)
        self.settings = declare_parameters(self, PoseParameters)
        self.fault: AfposeError | None = None
        self._health = Health(self)
        self._pipeline: PosePipeline | None = None
        self._active: tuple[Inputs, NewestOnly[Received]] | None = None
        self._proposed: PoseEstimator | None = None
        self.add_on_set_parameters_callback(self._check_changes)
        self.add_post_set_parameters_callback(self._apply_changes)
        self.create_service(Trigger, "~/reset", self._reset)
        # These must go on when simulated time stands still or jumps back.
        steady = Clock(clock_type=ClockType.STEADY_TIME)
        self.create_timer(REFRESH_SECONDS, self._refresh, clock=steady)
        self.create_timer(DIAGNOSTICS_SECONDS, self._report, clock=steady)

    def on_configure(self, state: Any) -> Any:
        try:
            if self.settings.fixed_frame and not self.settings.camera_pose:
                optional_messages("tf2_msgs", "fixed_frame")
            self._pipeline = PosePipeline(
                self, self._health, self.settings, self._load(self.settings)
            )
        except AfposeError as error:
            return self._refuse(error)
        return TransitionCallbackReturn.SUCCESS

    def on_activate(self, state: Any) -> Any:
        if self._pipeline is not None:
            try:
                inputs = Inputs(self, self.settings, self._pipeline.tf, self._offer)
            except AfposeError as error:
                return self._refuse(error)
            self._active = inputs, NewestOnly(self._pipeline.process)
            inputs.refresh()
        return TransitionCallbackReturn.SUCCESS

    def on_deactivate(self, state: Any) -> Any:
        active, self._active = self._active, None
        for part in active or ():
            part.close()
        if self._pipeline is not None:
            self._pipeline.pause()
        return TransitionCallbackReturn.SUCCESS

    def on_cleanup(self, state: Any) -> Any:
        self.on_deactivate(state)
        pipeline, self._pipeline = self._pipeline, None
        if pipeline is not None:
            pipeline.close()
        return TransitionCallbackReturn.SUCCESS

    on_shutdown = on_error = on_cleanup

    def destroy_node(self) -> None:
        self.on_cleanup(None)
        super().destroy_node()

    def _refuse(self, error: AfposeError) -> Any:
        self.fault = error
        if not self.settings.autostart:
            self.get_logger().error(str(error))
        return TransitionCallbackReturn.FAILURE

    def _load(self, settings: PoseParameters) -> PoseEstimator:
        estimator = load_estimator(settings, settings.object or None)
        manifest = estimator.model.manifest
        if settings.object:
            manifest.record(settings.object)
        self.get_logger().info(f"Loaded {settings.model}, which knows: {', '.join(manifest.names)}")
        return estimator

    def _check_changes(self, changes: Sequence[Any]) -> Any:
        """Load a new model before accepting it, so that a bad one leaves the old one working."""
        self._proposed = None
        try:
            settings = self.settings.with_ros_values({one.name: one.value for one in changes})
            if self._pipeline is not None and any(one.name in LOADED for one in changes):
                self._proposed = self._load(settings)
            elif self._pipeline is not None and settings.object:
                self._pipeline.estimator.model.manifest.record(settings.object)
        except AfposeError as error:
            self.get_logger().error(f"Keeping the old parameters: {error}")
            return SetParametersResult(successful=False, reason=str(error))
        return SetParametersResult(successful=True)

    def _apply_changes(self, changes: Sequence[Any]) -> None:
        self.settings = self.settings.with_ros_values({one.name: one.value for one in changes})
        proposed, self._proposed = self._proposed, None
        if self._pipeline is not None:
            self._pipeline.change(self.settings, proposed or self._pipeline.estimator)

    def _reset(self, request: Any, response: Any) -> Any:
        if self._pipeline is not None:
            self._pipeline.reset()
        response.success, response.message = True, "Every track is forgotten"
        return response

    def _offer(self, frame: Received) -> None:
        if self._active is not None:
            self._health.dropped += self._active[1].offer(frame, frame.messages.source)

    def _refresh(self) -> None:
        if self._active is not None:
            self._active[0].refresh()

    def _report(self) -> None:
        transition = "configure" if self._pipeline is None else "activate"
        waiting = (
            self._active[0].waiting_for()
            if self._active
            else {"": f"the lifecycle transition {transition}"}
        )
        self._health.publish(waiting)


def _run() -> None:
    with destroying(PoseNode()) as node, single_threaded_helpers():
        for transition in (node.trigger_configure, node.trigger_activate):
            if node.settings.autostart and transition() != TransitionCallbackReturn.SUCCESS:
                raise node.fault or RuntimeError(f"{transition.__name__} failed")
        rclpy.spin(node)


def main() -> None:
    run_node(NAME, _run, PoseParameters)


if __name__ == "__main__":
    main()
