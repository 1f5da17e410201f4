"""The norm that the losses share."""

from afpose_core.networks.backend import tf
from afpose_core.networks.graph import Tensor


def length(vectors: Tensor) -> Tensor:
    """The norm over the last axis, with a finite gradient at zero."""
    return tf.sqrt(tf.reduce_sum(vectors**2, axis=-1) + 1e-12)
