"""The stage that trains the refiner."""

from afpose_core.networks.imagenet import load_imagenet_resnet
from afpose_core.networks.keras_graph import build_keras
from afpose_core.networks.refiner import ENCODER_PREFIX, STEM_PREFIXES
from afpose_core.training.optimisation.loop import Stage, training_policy
from afpose_core.training.refiner.crops import Crops
from afpose_core.training.refiner.loss import RefinerLoss


def refiner_stage(crops: Crops, *, gets_weights: bool) -> Stage:
    """A network that `gets_weights` from another model needs no download of ImageNet's."""
    settings = crops.settings.refiner
    network = build_keras(crops.refiner, policy=training_policy())
    if settings.start == "imagenet":
        if not gets_weights:
            load_imagenet_resnet(network)
        for layer in network.layers:
            layer.trainable = not layer.name.startswith(STEM_PREFIXES)
    objects = [subject.known for subject in crops.composer.subjects]
    loss = RefinerLoss(objects, pose_weight=settings.pose_weight)
    return Stage("refiner", network, (ENCODER_PREFIX,), crops.batch, loss, settings.optimisation)
