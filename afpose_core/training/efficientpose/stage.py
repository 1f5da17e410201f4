"""The stage that trains EfficientPose."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from afpose_core.arrays import Array
from afpose_core.datasets import KnownObject
from afpose_core.geometry import Camera
from afpose_core.networks import efficientnet
from afpose_core.networks.backend import keras
from afpose_core.networks.efficientpose import EfficientPose
from afpose_core.networks.imagenet import load_imagenet_efficientnet
from afpose_core.networks.inputs import fitted_size, shrink
from afpose_core.networks.keras_graph import build_keras
from afpose_core.training.efficientpose.examples import Example, ExampleSource
from afpose_core.training.efficientpose.loss import DetectorLoss
from afpose_core.training.efficientpose.targets import DetectorTargets
from afpose_core.training.optimisation.loop import Stage
from afpose_core.training.settings import DetectorSettings
from afpose_core.training.synthesis.augmentation import vary_colour


def detector_architecture(
    settings: DetectorSettings, camera: Camera, *, classes: int, typical_depth: float
) -> EfficientPose:
    square = (settings.input_side, settings.input_side)
    width, height = (
        max(64, -(-side // 32) * 32) for side in fitted_size(camera.known_size, square)
    )
    return EfficientPose(
        settings.phi,
        classes,
        square if settings.square_input else (width, height),
        settings.levels,
        settings.anchors_per_cell,
        settings.rotation,
        typical_depth if settings.relative_depth else None,
    )


def detector_stage(
    architecture: EfficientPose,
    camera: Camera,
    objects: Mapping[int, KnownObject],
    source: ExampleSource,
    settings: DetectorSettings,
    *,
    gets_weights: bool,
) -> Stage:
    """A network that `gets_weights` from another model needs no download of ImageNet's."""
    network = build_keras(architecture)
    if settings.start == "imagenet":
        if not gets_weights:
            load_imagenet_efficientnet(network, architecture)
        _freeze(network, settings)
    targets = DetectorTargets(architecture, camera, objects)
    size = fitted_size(camera.known_size, architecture.input_size)

    def draw(rng: np.random.Generator) -> Example:
        example = source(rng)
        image = vary_colour(
            shrink(example.image, size),
            rng,
            strength=settings.augmentation.colour_strength,
            grey_probability=settings.augmentation.grey_probability,
        )
        return replace(example, image=image)

    def make_batch(rng: np.random.Generator) -> dict[str, Array]:
        return targets.batch([draw(rng) for _ in range(settings.optimisation.batch_size)])

    loss = DetectorLoss(architecture, list(objects.values()), settings)
    prefixes = efficientnet.LAYER_PREFIXES
    return Stage("detector", network, prefixes, make_batch, loss, settings.optimisation)


def _freeze(network: keras.Model, settings: DetectorSettings) -> None:
    """Keep ImageNet's BatchNorm statistics, which small batches would only spoil."""
    for layer in network.layers:
        is_norm = isinstance(layer, keras.layers.BatchNormalization)
        is_early = layer.name.startswith(efficientnet.LAYER_PREFIXES_UP_TO_C3)
        if layer.name.startswith(efficientnet.LAYER_PREFIXES):
            layer.trainable = not (is_norm or (is_early and settings.freeze_up_to_c3))
