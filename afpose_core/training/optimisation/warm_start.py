"""Starting a network from a trained model's weights instead of ImageNet's."""

import logging
from collections.abc import Mapping, Sequence

import numpy as np

from afpose_core.arrays import Array
from afpose_core.errors import SettingsError
from afpose_core.models.storage import SavedModel
from afpose_core.networks import refiner
from afpose_core.networks.backend import keras
from afpose_core.networks.keras_graph import named_variables
from afpose_core.networks.locator import Locator

logger = logging.getLogger(__name__)

# The layers whose outputs belong to one object each, and how many each object has.
PER_OBJECT = {"decoder.predict": refiner.CHANNELS, "logits.predict": 1, "mask.predict": 1}


def start_from(model: SavedModel, name: str, network: keras.Model, objects: Sequence[str]) -> None:
    """Copy the weights of the model's network called `name`, into one for `objects`."""
    if name not in model.manifest.networks:
        raise SettingsError(f"{model.folder} has no {name} to start from")
    weights, variables = model.weights(name), named_variables(network)
    if "mask.predict/bias" in variables and not isinstance(model.manifest.detector, Locator):
        logger.info("%s has an older kind of detector, so that starts afresh", model.folder)
        return
    sources = _sources(model.manifest.names, objects)
    for key in weights.keys() & variables.keys():
        if size := PER_OBJECT.get(key.partition("/")[0]):
            weights[key] = _rearranged(weights[key], variables[key].numpy(), sources, size)
    if not _fit(weights, variables):
        raise SettingsError(
            f"cannot start from {model.folder}: its {name} has other settings or another number "
            "of objects"
        )
    _assign(weights, variables)


def start_from_other_object(model: SavedModel, name: str, network: keras.Model) -> None:
    """Give every object the weights of a model's only one, if the layers have the same sizes."""
    weights, variables = model.weights(name), named_variables(network)
    for key in weights.keys() & variables.keys():
        if size := PER_OBJECT.get(key.partition("/")[0]):
            weights[key] = np.tile(weights[key], variables[key].shape[-1] // size)
    if _fit(weights, variables):
        _assign(weights, variables)


def _fit(weights: Mapping[str, Array], variables: Mapping[str, keras.Variable]) -> bool:
    shapes = {key: tuple(variable.shape) for key, variable in variables.items()}
    return shapes == {key: array.shape for key, array in weights.items()}


def _assign(weights: Mapping[str, Array], variables: Mapping[str, keras.Variable]) -> None:
    for key, variable in variables.items():
        variable.assign(weights[key])


def _sources(earlier: Sequence[str], objects: Sequence[str]) -> dict[int, int]:
    """Pair the objects with earlier ones by name, or in order if as many were all renamed."""
    named = {new: earlier.index(name) for new, name in enumerate(objects) if name in earlier}
    return named or ({i: i for i in range(len(objects))} if len(earlier) == len(objects) else {})


def _rearranged(earlier: Array, fresh: Array, sources: Mapping[int, int], size: int) -> Array:
    result = np.array(fresh)
    for new, old in sources.items():
        result[..., new * size : (new + 1) * size] = earlier[..., old * size : (old + 1) * size]
    return result
