"""The outputs that a map explains: which network, on which input, and which of its numbers."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import cv2
import numpy as np

from afpose_core.arrays import Array, image_size
from afpose_core.geometry import Camera
from afpose_core.geometry.view import View
from afpose_core.inference.detection import Detection, Origin
from afpose_core.inference.estimator import PoseEstimator
from afpose_core.networks import refiner
from afpose_core.networks.graph import Runner
from afpose_core.networks.heads import feature_name
from afpose_core.networks.inputs import fitted_size, standardise
from afpose_core.observation import Observation

ANY_SCORE = 0.01


@dataclass(frozen=True, eq=False)
class Readout:
    """Some `rows` and `columns` of a raw `output`, and the feature maps that lead to it."""

    output: str
    rows: Array
    columns: Array
    features: tuple[str, ...]

    def values(self, outputs: Mapping[str, Array]) -> Array:
        return np.asarray(outputs[self.output][self.rows][:, self.columns])


@dataclass(frozen=True, eq=False)
class Probe:
    """One network's standardised input, the view that it came from, and a readout for each task."""

    network: str
    run: Runner
    input: Array
    view: View
    readouts: dict[str, Readout]

    @property
    def filled(self) -> tuple[slice, slice]:
        """The part of the input that is not padding."""
        width, height = fitted_size(self.view.camera.known_size, image_size(self.input))
        return np.s_[:height, :width]

    def to_frame(self, values: Array, camera: Camera) -> Array:
        """Take a map over the input, at any stride, to the camera's frame. The unseen is zero."""
        stride = 2 ** int(np.ceil(np.log2(max(np.divide(self.input.shape[:2], values.shape)))))
        values = cv2.resize(values.astype(np.float32), None, fx=stride, fy=stride)
        return self.view.to_frame(
            cv2.resize(values[self.filled], self.view.camera.known_size), camera
        )


def detector_origin(
    estimator: PoseEstimator, observation: Observation, detection: Detection
) -> Origin | None:
    """Return a detection's winning anchor. A tracked one has none until the detector is asked."""
    if detection.origin is not None:
        return detection.origin
    proposals = estimator.detector.propose(observation, ANY_SCORE)
    return next((one.origin for one in proposals if estimator.is_among(one, [detection])), None)


def detector_probe(estimator: PoseEstimator, observation: Observation, origin: Origin) -> Probe:
    detector = estimator.detector
    architecture, rows = detector.decoder.architecture, np.array([origin.anchor])
    level = int(detector.decoder.anchors.levels[origin.anchor])
    depths = range(architecture.scaling.head_depth)[-3:]
    sizes = {"rotation": 3 if architecture.rotation == "axis_angle" else 6, "translation": 3}
    readouts = {
        task: Readout(
            task, rows, np.arange(size), tuple(feature_name(task, d, level) for d in depths)
        )
        for task, size in sizes.items()
    }
    network_input = detector.network_input(observation, origin.view)
    return Probe("detector", detector.run, network_input, origin.view, readouts)


def refiner_probe(
    estimator: PoseEstimator, observation: Observation, detection: Detection
) -> Probe:
    """Read the predicted coordinates over the predicted mask."""
    own = estimator.refiners[detection.object]
    view = own.view(detection.pose.apply(own.body.centre), detection.pose.rotation)
    crop = standardise(observation.seen_by(view))
    channels = own.kind * refiner.CHANNELS + np.arange(refiner.CHANNELS)
    cells = np.flatnonzero(own.run(crop)["dense"][:, channels[refiner.MASK_LOGIT]] > 0)
    readout = Readout("dense", cells, channels[refiner.COORDINATES], (refiner.FEATURE_NAME,))
    return Probe("refiner", own.run, crop, view, {"refiner": readout})
