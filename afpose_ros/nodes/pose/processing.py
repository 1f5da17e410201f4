"""What the pose node does with each frame."""

import threading
import traceback
from typing import Any

from afpose_core.errors import AfposeError
from afpose_core.inference.estimator import PoseEstimator
from afpose_core.saliency.process import Request
from afpose_core.tracking.tracker import Tracker
from afpose_ros.jobs.estimators import runtime
from afpose_ros.nodes.inputs.camera import Received
from afpose_ros.nodes.inputs.tf import TfInput
from afpose_ros.nodes.outputs.diagnostics import Health
from afpose_ros.nodes.outputs.poses import PoseOutputs
from afpose_ros.nodes.outputs.saliency import SaliencyOutputs
from afpose_ros.parameters.pose_node import PoseParameters
from afpose_ros.streaming import OutputFrame, Result, process_frame


class PosePipeline:
    """`process` runs on the worker's thread. A change takes effect between two frames."""

    def __init__(
        self, node: Any, health: Health, parameters: PoseParameters, estimator: PoseEstimator
    ) -> None:
        self._health, self._lock = health, threading.Lock()
        self._outputs = PoseOutputs(node, parameters)
        self.tf = TfInput(node)
        self._saliency = SaliencyOutputs(node, runtime(parameters))
        self._parameters, self._tracker = (
            parameters,
            Tracker(estimator, independent=not parameters.track),
        )
        self._outputs.serve(estimator.model)

    @property
    def estimator(self) -> PoseEstimator:
        return self._tracker.estimator

    def change(self, parameters: PoseParameters, estimator: PoseEstimator) -> None:
        with self._lock:
            self._parameters, estimator.min_score = parameters, parameters.min_score or None
            if estimator is not self.estimator:
                self._tracker = Tracker(estimator)
                self._outputs.serve(estimator.model)
                self._saliency.forget_model()
            self._tracker.independent = not parameters.track

    def reset(self) -> None:
        with self._lock:
            self._tracker.reset()

    def pause(self) -> None:
        self.reset()
        self._saliency.forget_model()

    def process(self, frame: Received) -> None:
        source = frame.messages.source
        try:
            with self._lock:
                self._process(frame)
        except AfposeError as error:
            self._health.failed(source, f"{type(error).__name__}: {error}")
        except Exception:  # A robot keeps its poses even if one frame finds a bug.
            self._health.failed(source, traceback.format_exc())

    def close(self) -> None:
        for part in (self.tf, self._saliency, self._outputs):
            part.close()

    def _process(self, frame: Received) -> None:
        parameters, header = self._parameters, frame.messages.image.header
        result = process_frame(
            self._tracker,
            frame.messages,
            self.tf,
            OutputFrame.from_parameters(parameters),
            max_pixels=round(parameters.max_megapixels * 1e6),
        )
        main, targets = (
            parameters.object or self.estimator.model.manifest.names[0],
            result.targets,
        )
        if parameters.instance >= 0:
            targets[main] = parameters.instance
        self._outputs.publish(result, header.stamp, targets, main)
        self._health.processed(frame, result)
        if parameters.publish_tf and not result.frame_id:
            self._health.note("The images have no frame_id, so no TF is published")
        if frame.messages.source == parameters.camera_prefixes[0]:
            self._outputs.draw(result, header)
            self._explain(result, header, main, targets.get(main))

    def _explain(self, result: Result, header: Any, name: str, instance: int | None) -> None:
        if not (tasks := self._saliency.wanted_tasks()):
            return
        if not self.estimator.model.manifest.networks:
            self._health.note("No saliency map: a model from import-mesh has no networks")
            return
        parameters, seen, folder = self._parameters, result.observation, self.estimator.model.folder
        for one in result.in_camera:
            if (one.object, one.instance) == (name, instance):
                request = Request(
                    folder, seen.image, seen.camera, one, parameters.saliency_method, tasks
                )
                self._saliency.offer(header, request, parameters.saliency_rate)
                return
        self._health.note(f"No saliency map: {name} is not detected")
