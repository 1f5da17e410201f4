"""ImageNet weights for the backbones, from timm's checkpoints on Hugging Face."""

import os

from safetensors.numpy import load_file

from afpose_core.arrays import Array
from afpose_core.errors import TrainingError
from afpose_core.networks.backend import keras
from afpose_core.networks.efficientnet import blocks
from afpose_core.networks.efficientpose import EfficientPose
from afpose_core.networks.refiner import ENCODER_PREFIX

NORM_KEYS = ("weight", "bias", "running_mean", "running_var")
# In seconds, about 23 days. A longer wait overflows `epoll`, and httpcore2 2.19 then crashes.
MAX_TIMEOUT = 2_000_000


def load_imagenet_efficientnet(network: keras.Model, architecture: EfficientPose) -> None:
    arrays = download(f"timm/tf_efficientnet_b{architecture.phi}.ns_jft_in1k")
    names = {"stem_conv": "conv_stem", "stem_bn": "bn1"}
    for block in blocks(architecture.scaling):
        parts = {"dwconv": "conv_dw", "se_reduce": "se.conv_reduce", "se_expand": "se.conv_expand"}
        if block.expansion > 1:
            parts |= {"expand_conv": "conv_pw", "expand_bn": "bn1", "bn": "bn2"}
            parts |= {"project_conv": "conv_pwl", "project_bn": "bn3"}
        else:
            parts |= {"bn": "bn1", "project_conv": "conv_pw", "project_bn": "bn2"}
        source = f"blocks.{block.stage}.{block.repeat}"
        names |= {f"{block.name}_{ours}": f"{source}.{theirs}" for ours, theirs in parts.items()}
    for ours, theirs in names.items():
        copy_layer(network.get_layer(ours), arrays, theirs)


def load_imagenet_resnet(network: keras.Model) -> None:
    arrays = download("timm/resnet18.a1_in1k")
    for layer in network.layers:
        if layer.weights and layer.name.startswith(ENCODER_PREFIX):
            copy_layer(layer, arrays, layer.name.removeprefix(ENCODER_PREFIX))


def copy_layer(layer: keras.Layer, arrays: dict[str, Array], name: str) -> None:
    """Set a convolution or BatchNorm from PyTorch's arrays."""
    if isinstance(layer, keras.layers.BatchNormalization):
        layer.set_weights([arrays[f"{name}.{key}"] for key in NORM_KEYS])
        return
    order = (2, 3, 0, 1) if isinstance(layer, keras.layers.DepthwiseConv2D) else (2, 3, 1, 0)
    bias = [arrays[f"{name}.bias"]] if layer.use_bias else []
    layer.set_weights([arrays[f"{name}.weight"].transpose(order), *bias])


def download(repository: str) -> dict[str, Array]:
    """Fetch a checkpoint, or take it from Hugging Face's cache."""
    # The client reads these when it is imported.
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    if int(os.environ.get("HF_HUB_ETAG_TIMEOUT") or 0) > MAX_TIMEOUT:
        os.environ["HF_HUB_ETAG_TIMEOUT"] = str(MAX_TIMEOUT)
    from huggingface_hub import hf_hub_download

    try:
        return load_file(hf_hub_download(repository, "model.safetensors"))
    except OSError as error:
        raise TrainingError(
            f"cannot download the ImageNet weights {repository} from huggingface.co: connect "
            f"once, or copy ~/.cache/huggingface from a machine that has them ({error})"
        ) from error
