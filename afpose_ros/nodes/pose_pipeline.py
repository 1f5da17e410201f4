"""What the pose node does with each frame."""

import threading
import traceback
from typing import Any

from afpose_core.arrays import image_size
from afpose_core.errors import AfposeError
from afpose_core.inference.detection import best_detection
from afpose_core.inference.estimator import PoseEstimator
from afpose_core.inference.tracker import Tracker
from afpose_core.saliency.process import Request
from afpose_ros.encodings import decode_image
from afpose_ros.messages import SECOND, stamp_ns
from afpose_ros.nodes.camera_input import CameraFrame
from afpose_ros.nodes.health import Health
from afpose_ros.nodes.pose_outputs import PoseOutputs
from afpose_ros.nodes.pose_parameters import PoseParameters
from afpose_ros.nodes.saliency_outputs import SaliencyOutputs


class PosePipeline:
    """`process` runs on the worker's thread. A change takes effect between two frames."""

    def __init__(
        self, node: Any, health: Health, parameters: PoseParameters, estimator: PoseEstimator
    ) -> None:
        self._health, self._lock = health, threading.Lock()
        self._outputs = PoseOutputs(node, parameters)
        self._saliency = SaliencyOutputs(node, parameters.runtime)
        self._parameters, self._tracker = parameters, Tracker(estimator)
        self._outputs.serve(estimator.model)

    @property
    def estimator(self) -> PoseEstimator:
        return self._tracker.estimator

    def change(self, parameters: PoseParameters, estimator: PoseEstimator) -> None:
        with self._lock:
            self._parameters, estimator.min_score = parameters, parameters.min_score
            if estimator is not self.estimator:
                self._tracker = Tracker(estimator)
                self._outputs.serve(estimator.model)
                self._saliency.forget_model()

    def pause(self) -> None:
        self._tracker.reset()
        self._saliency.forget_model()

    def process(self, frame: CameraFrame) -> None:
        try:
            with self._lock:
                self._process(frame)
        except AfposeError as error:
            self._health.failed(f"{type(error).__name__}: {error}")
        except Exception:  # A robot keeps its poses even if one frame finds a bug.
            self._health.failed(traceback.format_exc())

    def close(self) -> None:
        self._saliency.close()
        self._outputs.close()

    def _process(self, frame: CameraFrame) -> None:
        parameters, header, model = self._parameters, frame.message.header, self.estimator.model
        image = decode_image(frame.message, max_pixels=round(parameters.max_megapixels * 1e6))
        camera = frame.camera().for_size(image_size(image))
        if parameters.track:
            detections = self._tracker.update(image, camera, stamp_ns(frame.message) / SECOND)
        else:
            detections = self.estimator.estimate(image, camera)
        main = parameters.object or model.manifest.names[0]
        self._outputs.publish(header, image, camera, detections, main)
        self._health.processed(frame.received, detections)
        if parameters.publish_tf and not header.frame_id:
            self._health.note("The images have no frame_id, so no TF is published")
        tasks = self._saliency.wanted_tasks()
        if tasks and (best := best_detection(detections, main)):
            request = Request(model.folder, image, camera, best, parameters.saliency_method, tasks)
            self._saliency.offer(header, request, parameters.saliency_rate)
        elif tasks:
            self._health.note(f"No saliency map: {main} is not detected")
