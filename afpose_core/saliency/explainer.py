"""Saliency maps for a detection, in the camera's frame."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import TYPE_CHECKING

from afpose_core.arrays import Array, Image
from afpose_core.drawing.heatmaps import full_range
from afpose_core.errors import SettingsError
from afpose_core.extras import require_extra
from afpose_core.geometry import Camera
from afpose_core.inference.detection import Detection
from afpose_core.inference.estimator import PoseEstimator
from afpose_core.models.storage import SavedModel
from afpose_core.networks.efficientpose import EfficientPose
from afpose_core.networks.graph import Network
from afpose_core.observation import Observation
from afpose_core.saliency import METHODS, TASKS, Method, perturbation
from afpose_core.saliency.probes import (
    Probe,
    detector_origin,
    detector_probe,
    explains_refiner,
    pose_probe,
)

if TYPE_CHECKING:
    from afpose_core.saliency.gradients import Gradients

PERTURBATIONS = {
    "occlusion": perturbation.occlusion,
    "lime": perturbation.lime,
    "kernel-shap": perturbation.kernel_shap,
}


def require_method(method: Method) -> None:
    """Refuse a method whose libraries are not installed. Occlusion needs none."""
    if method != "occlusion":
        require_extra("saliency", method)


class Explainer:
    """TensorFlow is loaded when a gradient is first asked for."""

    def __init__(self, estimator: PoseEstimator) -> None:
        estimator.model.manifest.require_detector("saliency")
        self.estimator = estimator
        self._gradients: dict[str, Gradients] = {}

    def explain(
        self,
        image: Image,
        camera: Camera,
        detection: Detection,
        *,
        method: Method = "grad-cam",
        tasks: Collection[str] = TASKS,
    ) -> dict[str, Array]:
        """Return a `uint8` map of the image's size for each task that the model has."""
        if method not in METHODS:
            raise SettingsError(f"the method {method!r} is not one of: {', '.join(METHODS)}")
        observation = Observation.from_image(image, camera)
        if (probe := self.probe(observation, detection, method)) is None:
            return {}
        probe = replace(probe, readouts={t: r for t, r in probe.readouts.items() if t in tasks})
        maps = self.raw_maps(probe, method) if probe.readouts else {}
        return {
            task: full_range(probe.to_frame(maps[task], observation.camera))
            for task in probe.readouts
        }

    def probe(self, observation: Observation, detection: Detection, method: Method) -> Probe | None:
        if explains_refiner(self.estimator, method):
            return pose_probe(self.estimator, observation, detection)
        origin = detector_origin(self.estimator, observation, detection)
        return None if origin is None else detector_probe(self.estimator, observation, origin)

    def raw_maps(self, probe: Probe, method: Method) -> dict[str, Array]:
        """Return unscaled maps over the network's input."""
        require_method(method)
        if method in PERTURBATIONS:
            return PERTURBATIONS[method](probe)
        if probe.network not in self._gradients:
            model, name = self.estimator.model, probe.network
            stored = _StoredNetwork(
                model.manifest.networks[name], model.weight_bytes(name), model, name
            )
            self._gradients[name] = _gradients(stored)
        gradients = self._gradients[probe.network]
        if method == "input-gradient":
            return gradients.input_gradient(probe.input, probe.readouts)
        if isinstance(self.estimator.model.manifest.networks[probe.network], EfficientPose):
            return gradients.grad_cam(probe.input, probe.readouts)
        return gradients.local_grad_cam(probe.input, probe.readouts)


@dataclass(frozen=True)
class _StoredNetwork:
    """Two are equal if they compute the same, whichever folder they are in."""

    architecture: Network
    weights: bytes
    model: SavedModel = field(compare=False)
    name: str = field(compare=False)


@lru_cache(maxsize=4)
def _gradients(network: _StoredNetwork) -> Gradients:
    """Explainers share these, since TensorFlow takes seconds to trace each kind of map."""
    from afpose_core.networks.keras_graph import build_keras
    from afpose_core.saliency.gradients import Gradients

    return Gradients(build_keras(network.architecture, network.model.weights(network.name)))
