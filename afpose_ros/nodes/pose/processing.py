"""What the pose node does with each frame."""

import threading
import traceback
from typing import Any

from afpose_core.errors import AfposeError, SettingsError
from afpose_core.inference.detection import Detection
from afpose_core.inference.estimator import PoseEstimator
from afpose_core.saliency.process import Request
from afpose_core.tracking.tracker import Tracker
from afpose_ros.jobs.estimators import picking_for, runtime
from afpose_ros.nodes.inputs.camera import ReceivedFrame
from afpose_ros.nodes.inputs.tf import TfInput
from afpose_ros.nodes.outputs.diagnostics import Diagnostics
from afpose_ros.nodes.outputs.poses import PoseOutputs
from afpose_ros.nodes.outputs.saliency import SaliencyOutputs
from afpose_ros.nodes.pose.requests import Answer
from afpose_ros.parameters.pose_node import PoseParameters
from afpose_ros.streaming import OutputFrame, Result, process_frame


class FrameProcessor:
    """`process` runs on the worker's thread. A change takes effect between two frames."""

    def __init__(
        self,
        node: Any,
        diagnostics: Diagnostics,
        parameters: PoseParameters,
        estimator: PoseEstimator,
    ) -> None:
        self._diagnostics, self._lock = diagnostics, threading.Lock()
        self._picking = picking_for(estimator, parameters)
        self._outputs = PoseOutputs(node, parameters)
        self.tf = TfInput(node)
        self._saliency = SaliencyOutputs(node, runtime(parameters))
        self.parameters, self._output = parameters, OutputFrame.from_parameters(parameters)
        self._tracker = Tracker(estimator, independent=not parameters.track)
        self._outputs.serve(estimator.model)

    @property
    def estimator(self) -> PoseEstimator:
        return self._tracker.estimator

    def change(self, parameters: PoseParameters, estimator: PoseEstimator) -> None:
        with self._lock:
            self.parameters, estimator.min_score = parameters, parameters.min_score or None
            self._picking = picking_for(estimator, parameters)
            if estimator is not self.estimator:
                self._tracker = Tracker(estimator)
                self._outputs.serve(estimator.model)
                self._saliency.forget_model()
            self._tracker.independent = not parameters.track

    def reset(self) -> None:
        with self._lock:
            self._tracker.reset()

    def skip(self) -> Detection | None:
        """Pass over the instance of `~/pose`, and return it."""
        if self.parameters.instance >= 0:
            raise SettingsError("the parameter `instance` chooses ~/pose: set it to -1 first")
        with self._lock:
            return self._tracker.skip(self._main_object)

    def pause(self) -> None:
        self.reset()
        self._saliency.forget_model()

    def process(self, frame: ReceivedFrame, *, is_requested: bool, is_behind: bool) -> Answer:
        """Publish a frame's poses. A frame that `is_requested` is searched afresh.

        `is_behind` says that the frame before it was dropped.
        """
        try:
            with self._lock:
                result = self._process(frame, is_requested, is_behind)
                return Answer(frame, result, self.estimator.bodies)
        except AfposeError as error:
            fault, details = str(error), f"{type(error).__name__}: {error}"
        except Exception as error:  # A robot keeps its poses even if one frame finds a bug.
            fault, details = repr(error), traceback.format_exc()
        self._diagnostics.failed(frame.messages.source, details)
        return Answer(frame, fault=fault)

    def close(self) -> None:
        for part in (self.tf, self._saliency, self._outputs):
            part.close()

    @property
    def _main_object(self) -> str:
        names = self.parameters.only or self.estimator.model.manifest.names
        return self.parameters.object or names[0]

    def _process(self, frame: ReceivedFrame, is_requested: bool, is_behind: bool) -> Result:
        parameters, header = self.parameters, frame.messages.image.header
        if not parameters.continuous:
            # Not even the numbers last, so that the same frame always gives the same answer.
            self._tracker.tracks.clear()
        result = process_frame(
            self._tracker,
            frame.messages,
            self.tf,
            self._output,
            self._picking,
            max_pixels=round(parameters.max_megapixels * 1e6),
            afresh=is_requested,
            is_behind=is_behind,
            missing_depth=frame.missing_depth,
        )
        main, targets = self._main_object, result.targets
        if parameters.instance >= 0:
            targets[main] = parameters.instance
        self._outputs.publish(result, header.stamp, main, lasting=not parameters.continuous)
        self._diagnostics.processed(frame, result)
        if parameters.publish_tf and not result.frame_id:
            self._diagnostics.note("The poses have no frame_id, so no TF is published")
        if parameters.only and main not in parameters.only:
            self._diagnostics.note(f"~/pose is of {main}, which `only` leaves out")
        # A request is answered from one camera's frame, and it need not be the first camera's.
        if frame.messages.source == parameters.camera_prefixes[0] or not parameters.continuous:
            self._outputs.draw(result, header)
            self._explain(result, header, main, targets.get(main))
        return result

    def _explain(self, result: Result, header: Any, name: str, instance: int | None) -> None:
        if not (tasks := self._saliency.wanted_tasks()):
            return
        if not self.estimator.model.manifest.networks:
            self._diagnostics.note("No saliency map: a model from import-mesh has no networks")
            return
        parameters, seen, folder = self.parameters, result.observation, self.estimator.model.folder
        for one in result.in_camera:
            if (one.object, one.instance) == (name, instance):
                request = Request(
                    folder, seen.image, seen.camera, one, parameters.saliency_method, tasks
                )
                self._saliency.offer(header, request, parameters.saliency_rate)
                return
        self._diagnostics.note(f"No saliency map: {name} is not detected")
