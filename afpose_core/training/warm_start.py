"""Starting a network from a trained model's weights instead of ImageNet's."""

import keras

from afpose_core.errors import SettingsError
from afpose_core.models.storage import SavedModel
from afpose_core.networks.keras_graph import named_variables


def start_from(model: SavedModel, name: str, network: keras.Model) -> None:
    """Copy the weights of the model's network called `name`, which must have the same layers."""
    if name not in model.manifest.networks:
        raise SettingsError(f"{model.folder} has no {name} to start from")
    weights, variables = model.weights(name), named_variables(network)
    shapes = {key: tuple(variable.shape) for key, variable in variables.items()}
    if shapes != {key: array.shape for key, array in weights.items()}:
        raise SettingsError(
            f"cannot start from {model.folder}: its {name} has other settings or another number "
            "of objects"
        )
    for key, variable in variables.items():
        variable.assign(weights[key])
