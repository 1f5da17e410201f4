"""Looking up a weight by its name, `layer/weight`. Shapes are Keras's."""

from collections.abc import Mapping

import numpy as np

from afpose_core.arrays import Array
from afpose_core.errors import ModelError


def checked_weight(weights: Mapping[str, Array], name: str, shape: tuple[int, ...]) -> Array:
    if name not in weights:
        raise ModelError(f"the weights do not fit the architecture: {name} is missing")
    if weights[name].shape != shape:
        raise ModelError(
            f"the weights do not fit the architecture: {name} has the shape "
            f"{weights[name].shape}, not {shape}"
        )
    return weights[name].astype(np.float32)
