"""The stage that trains the refiner."""

from afpose_core.hardware import has_fast_bfloat16
from afpose_core.networks.imagenet import load_imagenet_resnet
from afpose_core.networks.keras_graph import build_keras
from afpose_core.networks.refiner import ENCODER_PREFIX, STEM_PREFIXES
from afpose_core.training.crops import Crops
from afpose_core.training.loop import Stage, training_device
from afpose_core.training.refiner_loss import RefinerLoss


def refiner_stage(crops: Crops) -> Stage:
    settings = crops.settings.refiner
    mixed = training_device() == "CPU" and has_fast_bfloat16()
    network = build_keras(crops.refiner, policy="mixed_bfloat16" if mixed else "float32")
    if settings.start == "imagenet":
        load_imagenet_resnet(network)
        for layer in network.layers:
            layer.trainable = not layer.name.startswith(STEM_PREFIXES)
    objects = [subject.known for subject in crops.subjects]
    loss = RefinerLoss(objects, pose_weight=settings.pose_weight)
    return Stage("refiner", network, (ENCODER_PREFIX,), crops.batch, loss, settings.optimisation)
