"""The outputs that a map explains: which network, on which input, and what is read from it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import cv2
import numpy as np

from afpose_core.arrays import Array, image_size
from afpose_core.geometry import Camera
from afpose_core.geometry.rotations import rotation_towards
from afpose_core.geometry.view import View
from afpose_core.inference.detection import Detection, Origin
from afpose_core.inference.estimator import PoseEstimator
from afpose_core.inference.neural.decoding import Decoder
from afpose_core.inference.neural.views import covering_views
from afpose_core.networks import locator, refiner
from afpose_core.networks.graph import Runner
from afpose_core.networks.heads import feature_name
from afpose_core.networks.inputs import fitted_size, standardise
from afpose_core.observation import Observation
from afpose_core.saliency import Method

ANY_SCORE = 0.01
# Where a view ends inside the frame, its map fades out over this share of its side.
FADE = 0.12


@dataclass(frozen=True, eq=False)
class Readout:
    """Weighted sums of a raw `output`, and the feature maps that lead to it.

    `weights` (sums, rows, columns) apply to the output's `rows`.
    """

    output: str
    rows: Array
    weights: Array
    features: tuple[str, ...]

    def values(self, outputs: Mapping[str, Array]) -> Array:
        return np.asarray(np.einsum("src,rc->s", self.weights, outputs[self.output][self.rows]))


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
        values = cv2.resize(values[self.filled], self.view.camera.known_size)
        if self.network == "refiner" or len(covering_views(camera, self.view.camera)) > 1:
            values = values * _fading(values.shape, FADE / (2 if self.network == "refiner" else 1))
        return self.view.to_frame(values, camera)


def _fading(shape: tuple[int, ...], share: float) -> Array:
    ramps = [np.minimum(np.arange(side), np.arange(side)[::-1]) / (share * side) for side in shape]
    down, across = (np.sin(ramp.clip(0, 1) * np.pi / 2) ** 2 for ramp in ramps)
    return np.asarray(np.outer(down, across), np.float32)


def explains_refiner(estimator: PoseEstimator, method: Method) -> bool:
    """A method explains the network that made the pose, unless it is meant for the detector."""
    return bool(estimator.refiners) and method != "detector-grad-cam"


def detector_origin(
    estimator: PoseEstimator, observation: Observation, detection: Detection
) -> Origin | None:
    """Return a detection's winning anchor, in a view of its own if the frame takes several."""
    detector = estimator.detector
    views = detector.views(observation.camera)
    if detection.origin is not None and (len(views) == 1 or not estimator.refiners):
        return detection.origin
    centre = estimator.body(detection.object).centred(detection.pose).translation
    view = views[0] if len(views) == 1 else View(detector.decoder.camera, rotation_towards(centre))
    proposals = (one.detection for one in detector.run_view(observation, view, ANY_SCORE))
    return next((one.origin for one in proposals if estimator.is_among(one, [detection])), None)


def detector_probe(estimator: PoseEstimator, observation: Observation, origin: Origin) -> Probe:
    """Read each of the raw numbers of the translation, and of any rotation, at one anchor."""
    detector = estimator.detector
    decoder, rows = detector.decoder, np.array([origin.anchor])
    if isinstance(decoder, Decoder):
        level = int(decoder.anchors.levels[origin.anchor])
        depths = range(decoder.architecture.scaling.head_depth)[-3:]
        numbers = 3 if decoder.architecture.rotation == "axis_angle" else 6
        heads = {
            task: (size, tuple(feature_name(task, depth, level) for depth in depths))
            for task, size in (("rotation", numbers), ("translation", 3))
        }
    else:
        heads = {"translation": (3, locator.FEATURE_NAMES)}
    readouts = {
        task: Readout(task, rows, np.eye(size)[:, None], features)
        for task, (size, features) in heads.items()
    }
    network_input = detector.network_input(observation, origin.view)
    return Probe("detector", detector.run, network_input, origin.view, readouts)


def pose_probe(
    estimator: PoseEstimator, observation: Observation, detection: Detection
) -> Probe | None:
    """Read the published pose, as the solver makes it from the refiner's coordinates."""
    own = estimator.refiners[detection.object]
    view = own.view(detection.pose.apply(own.body.centre), detection.pose.rotation)
    if (crop := own.match(observation, view)) is None:
        return None
    slopes = crop.points.sensitivity(crop.belief.pose) * (
        refiner.COORDINATE_UNIT * own.body.diameter
    )
    if detection.influence is not None:
        slopes = np.einsum("ab,bnk->ank", detection.influence, slopes)
    weights: Array = np.zeros((6, slopes.shape[1], own.architecture.classes, refiner.CHANNELS))
    weights[:, :, own.kind, refiner.COORDINATES] = slopes
    # A rotation counts by how far it moves a typical point, a third of a diameter from the centre.
    weights[3:] *= own.body.diameter / 3
    weights, cells = weights.reshape(6, slopes.shape[1], -1), np.flatnonzero(crop.mask > 0.5)
    parts = {"rotation": weights[3:], "translation": weights[:3], "refiner": weights}
    readouts = {
        task: Readout("dense", cells, x, refiner.FEATURE_NAMES) for task, x in parts.items()
    }
    return Probe("refiner", own.run, standardise(crop.crop), view, readouts)
