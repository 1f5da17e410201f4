"""The `.h5` files that EfficientPose's authors publish and that their training writes."""

from pathlib import Path

import h5py
import numpy as np

from afpose_core.arrays import Array
from afpose_core.errors import ModelError
from afpose_core.files.documents import reading
from afpose_core.networks.efficientpose import EfficientPose
from afpose_core.networks.keras_graph import build_keras, named_variables
from afpose_core.networks.scaling import SCALINGS
from afpose_core.networks.weights import checked_weight

CLASS_LAYER = "class_net.class-predict"


def read_authors_weights(path: Path) -> tuple[EfficientPose, dict[str, Array]]:
    """Return the architecture that a file implies, and its weights under afpose's names."""
    layers = _read_layers(path)
    if CLASS_LAYER not in layers:
        raise ModelError(f"{path} is not an EfficientPose weight file: it has no class head")
    with reading(path):
        _, _, width, outputs = layers[CLASS_LAYER][1].shape
    widths = [scaling.width for scaling in SCALINGS]
    if width not in widths:
        raise ModelError(f"{path} has heads of width {width}, which belongs to no phi from 0 to 6")
    architecture = EfficientPose.from_authors(widths.index(width), outputs // 9)
    network = build_keras(architecture)
    weights = {
        f"{layer.name}/{variable.name}": array
        for layer in network.layers
        for variable, array in zip(layer.weights, layers.get(layer.name, []), strict=False)
    }
    try:
        shapes = {name: tuple(w.shape) for name, w in named_variables(network).items()}
        return architecture, {key: checked_weight(weights, key, shapes[key]) for key in shapes}
    except ModelError as error:
        raise ModelError(f"{path}: {error}") from error


def _read_layers(path: Path) -> dict[str, list[Array]]:
    if not path.is_file() or not h5py.is_hdf5(path):
        raise ModelError(f"{path} is not an HDF5 (.h5) file")
    with reading(path), h5py.File(path, "r") as file:
        root = file.get("model_weights", file)
        layers: dict[str, list[Array]] = {}

        # Long lists of layer names are split over several attributes, so walk the groups instead.
        def collect(name: str, group: h5py.HLObject) -> None:
            if "weight_names" in group.attrs:
                arrays = [np.array(group[key]) for key in group.attrs["weight_names"]]
                if not all((np.abs(one) <= np.finfo(np.float32).max).all() for one in arrays):
                    raise ModelError(
                        f"{path}: the layer {name} holds NaN or infinity, as after a training run "
                        "that diverged: import an earlier checkpoint"
                    )
                layers[name.replace("/", ".")] = arrays

        root.visititems(collect)
    return layers
