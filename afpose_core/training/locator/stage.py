"""The stage that trains the locator."""

from collections.abc import Mapping

import numpy as np

from afpose_core.networks.backend import tf
from afpose_core.networks.graph import Tensor
from afpose_core.networks.keras_graph import build_keras
from afpose_core.networks.locator import PLACE_UNIT
from afpose_core.training.locator.patches import Patches
from afpose_core.training.optimisation.loop import Stage, training_policy
from afpose_core.training.optimisation.norms import length

WEIGHTS = {"centre": 30.0, "mask": 8.0, "place": 2.0}
# Few cells show an object, so these outputs start low.
PRIOR_LOGIT = -3.0


def locator_stage(patches: Patches) -> Stage:
    network = build_keras(patches.locator, policy=training_policy())
    for name in ("logits", "mask"):
        bias = network.get_layer(f"{name}.predict").bias
        bias.assign(np.full(bias.shape, PRIOR_LOGIT))
    optimisation = patches.settings.locator.optimisation
    return Stage("detector", network, (), patches.batch, locator_loss, optimisation)


def locator_loss(outputs: Mapping[str, Tensor], batch: Mapping[str, Tensor]) -> dict[str, Tensor]:
    entropy = tf.nn.sigmoid_cross_entropy_with_logits
    # Cells count by how wrong they are, or the many empty ones would drown out the rest.
    focus = batch["counted"] * tf.abs(tf.sigmoid(outputs["logits"]) - batch["heat"])
    errors, weights = outputs["translation"] * PLACE_UNIT - batch["places"], batch["weights"]
    residuals = weights * (length(errors[..., :2]) + tf.abs(errors[..., 2]))
    terms = {
        "centre": tf.reduce_mean(focus * entropy(batch["heat"], outputs["logits"])),
        "mask": tf.reduce_mean(entropy(batch["mask"], outputs["mask"])),
        "place": tf.reduce_sum(residuals) / (tf.reduce_sum(weights) + 1),
    }
    return {name: WEIGHTS[name] * term for name, term in terms.items()}
