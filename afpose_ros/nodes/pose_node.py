"""`pose_node`: a camera's frames in, poses out."""

from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any

from rcl_interfaces.msg import SetParametersResult
from rclpy.clock import Clock, ClockType
from rclpy.lifecycle import LifecycleNode, TransitionCallbackReturn
from std_srvs.srv import Trigger

from afpose_core.errors import AfposeError
from afpose_core.hardware import single_threaded_helpers
from afpose_core.inference.estimator import PoseEstimator
from afpose_ros.jobs.estimators import load_estimator, picking_for
from afpose_ros.messages import SECOND
from afpose_ros.nodes.inputs.image_subscription import is_remapped
from afpose_ros.nodes.outputs.diagnostics import Diagnostics
from afpose_ros.nodes.outputs.poses import optional_messages
from afpose_ros.nodes.pose.dispatch import Dispatcher
from afpose_ros.nodes.pose.locate_service import LocateService
from afpose_ros.nodes.pose.processing import FrameProcessor
from afpose_ros.nodes.pose.requests import Answer, LocateRequest, Reply
from afpose_ros.nodes.pose.warm_up import warm_up_node
from afpose_ros.nodes.process.parameters import declare_parameters
from afpose_ros.nodes.process.running import destroying, run_node
from afpose_ros.nodes.process.stopping import spin_until_stopped
from afpose_ros.parameters.pose_node import PoseParameters
from afpose_ros.streaming import OutputFrame

NAME = "afpose"
# A change to one of these loads the model again.
LOADED = ("model", "mesh", "units")
REFRESH_SECONDS, IDLE_REFRESH_SECONDS, DIAGNOSTICS_SECONDS = 0.1, 1.0, 1.0


class PoseNode(LifecycleNode):  # type: ignore[misc]
    """Configuring loads the model and offers the topics. Activating subscribes to the camera."""

    def __init__(self) -> None:
        super().__init__(NAME)
        self.settings = declare_parameters(self, PoseParameters)
        self.fault: AfposeError | None = None
        self._diagnostics = Diagnostics(self)
        self._processor: FrameProcessor | None = None
        self._dispatcher: Dispatcher | None = None
        self._proposed: PoseEstimator | None = None
        self._takes_requests = False
        self.add_on_set_parameters_callback(self._check_changes)
        self.add_post_set_parameters_callback(self._apply_changes)
        self.create_service(Trigger, "~/reset", self._reset)
        self.create_service(Trigger, "~/skip", self._skip)
        # These must go on when simulated time stands still or jumps back.
        steady = Clock(clock_type=ClockType.STEADY_TIME)
        self._refreshes = self.create_timer(REFRESH_SECONDS, self._refresh, clock=steady)
        self._reports = self.create_timer(DIAGNOSTICS_SECONDS, self._report, clock=steady)

    def on_configure(self, state: Any) -> Any:
        try:
            if OutputFrame.from_parameters(self.settings).tf_frame:
                optional_messages("tf2_msgs", "fixed_frame")
            estimator = self._load(self.settings)
            self._processor = FrameProcessor(self, self._diagnostics, self.settings, estimator)
        except AfposeError as error:
            return self._refuse(error)
        return TransitionCallbackReturn.SUCCESS

    def on_activate(self, state: Any) -> Any:
        if self._processor is not None:
            try:
                self._dispatcher = Dispatcher(self, self._processor, self._diagnostics)
            except AfposeError as error:
                return self._refuse(error)
            self._take_requests()
            self.get_logger().info("Ready")
            # The time spent loading must not count towards the first rate.
            self._diagnostics.restart_rate()
            self._reports.reset()
        return TransitionCallbackReturn.SUCCESS

    def on_deactivate(self, state: Any) -> Any:
        dispatcher, self._dispatcher = self._dispatcher, None
        if dispatcher is not None:
            dispatcher.close()
        if self._processor is not None:
            self._processor.pause()
        return TransitionCallbackReturn.SUCCESS

    def on_cleanup(self, state: Any) -> Any:
        self.on_deactivate(state)
        processor, self._processor = self._processor, None
        if processor is not None:
            processor.close()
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
        _check_choice(estimator, settings)
        self.get_logger().info(f"Loaded {settings.model}, which knows: {', '.join(manifest.names)}")
        topics = [x + name for x in settings.camera_prefixes for name in ("depth", "points")]
        has_depth = any(is_remapped(self, topic) for topic in topics)
        warm_up_node(estimator, expects_depth=has_depth or not settings.continuous)
        return estimator

    def _take_requests(self) -> None:
        """Offer these only now, since a client takes them as the sign to trigger its camera."""
        if self._takes_requests:
            return
        self._takes_requests = True
        LocateService(self, OutputFrame.from_parameters(self.settings), self._ask)
        if find_spec("object_recognition_msgs"):
            from afpose_ros.nodes.pose.recognition_action import RecognitionAction

            RecognitionAction(self, self._ask)

    def _ask(self, at: float, reply: Reply) -> None:
        if self._dispatcher is None:
            reply(Answer(fault="the node is not active"))
        else:
            self._dispatcher.ask(LocateRequest(at, self.settings.locate_timeout, reply))
            self._refresh()

    def _check_changes(self, changes: Sequence[Any]) -> Any:
        """Load a new model before accepting it, so that a bad one leaves the old one working."""
        self._proposed = None
        try:
            settings = self.settings.with_ros_values({one.name: one.value for one in changes})
            if self._processor is not None and any(one.name in LOADED for one in changes):
                self._proposed = self._load(settings)
            elif self._processor is not None:
                _check_choice(self._processor.estimator, settings)
        except AfposeError as error:
            self.get_logger().error(f"Keeping the old parameters: {error}")
            return SetParametersResult(successful=False, reason=str(error))
        return SetParametersResult(successful=True)

    def _apply_changes(self, changes: Sequence[Any]) -> None:
        self.settings = self.settings.with_ros_values({one.name: one.value for one in changes})
        proposed, self._proposed = self._proposed, None
        if self._processor is not None:
            self._processor.change(self.settings, proposed or self._processor.estimator)
        self._refresh()

    def _reset(self, request: Any, response: Any) -> Any:
        if self._processor is not None:
            self._processor.reset()
        response.success, response.message = True, "Every track is forgotten"
        return response

    def _skip(self, request: Any, response: Any) -> Any:
        try:
            skipped = self._processor.skip() if self._processor else None
        except AfposeError as error:
            response.message = str(error)
            return response
        response.success, response.message = False, "~/pose has no instance to pass over"
        if skipped:
            response.success = True
            response.message = f"Passing over {skipped.object}_{skipped.instance}"
        return response

    def _refresh(self) -> None:
        if self._dispatcher is not None:
            self._dispatcher.refresh()
        is_idle = self._dispatcher is not None and self._dispatcher.is_idle
        period = round(SECOND * (IDLE_REFRESH_SECONDS if is_idle else REFRESH_SECONDS))
        if period != self._refreshes.timer_period_ns:
            self._refreshes.timer_period_ns = period
            self._refreshes.reset()

    def _report(self) -> None:
        transition = "configure" if self._processor is None else "activate"
        waiting = {"": f"the lifecycle transition {transition}"}
        if self._dispatcher is not None:
            waiting = self._dispatcher.waiting_for()
        self._diagnostics.publish(waiting, continuous=self.settings.continuous)


def _check_choice(estimator: PoseEstimator, settings: PoseParameters) -> None:
    picking_for(estimator, settings)
    if settings.object:
        estimator.model.manifest.record(settings.object)


def _run() -> None:
    with destroying(PoseNode()) as node, single_threaded_helpers():
        for transition in (node.trigger_configure, node.trigger_activate):
            if node.settings.autostart and transition() != TransitionCallbackReturn.SUCCESS:
                raise node.fault or RuntimeError(f"{transition.__name__} failed")
        spin_until_stopped(node)


def main() -> None:
    run_node(NAME, _run, PoseParameters)


if __name__ == "__main__":
    main()
