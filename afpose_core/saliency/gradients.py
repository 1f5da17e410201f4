"""The input gradient, and Grad-CAM for regression."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from afpose_core.arrays import Array
from afpose_core.networks.backend import keras, tf
from afpose_core.networks.graph import Tensor
from afpose_core.saliency.probes import Readout


class Gradients:
    """Gradient maps of one Keras model. Each kind of request is compiled on its first use."""

    def __init__(self, model: keras.Model) -> None:
        self._model = model
        self._compiled: dict[object, Callable[..., dict[str, Tensor]]] = {}

    def input_gradient(self, image: Array, readouts: Mapping[str, Readout]) -> dict[str, Array]:
        """Return the signed gradient of each readout's sum, averaged over colour."""
        return self._run(_input_gradient, image, readouts)

    def grad_cam(self, image: Array, readouts: Mapping[str, Readout]) -> dict[str, Array]:
        """Return each readout's map, at the resolution of its features."""
        return self._run(_grad_cam, image, readouts)

    def local_grad_cam(self, image: Array, readouts: Mapping[str, Readout]) -> dict[str, Array]:
        """Return each readout's map with the gradient taken place by place, not over the map."""
        return self._run(_local_grad_cam, image, readouts)

    def _run(
        self, method: Callable[..., Tensor], image: Array, readouts: Mapping[str, Readout]
    ) -> dict[str, Array]:
        key = (
            method,
            *((t, r.output, r.features, r.weights.shape[::2]) for t, r in readouts.items()),
        )
        if key not in self._compiled:
            self._compiled[key] = self._compile(method, readouts)
        indices = {
            task: (r.rows.astype(np.int32), r.weights.astype(np.float32))
            for task, r in readouts.items()
        }
        return {task: x.numpy() for task, x in self._compiled[key](image[None], indices).items()}

    def _compile(self, method: Callable[..., Tensor], readouts: Mapping[str, Readout]) -> Any:
        model = self._model
        taps = {
            task: [model.output[r.output], *(model.get_layer(name).output for name in r.features)]
            for task, r in readouts.items()
        }
        tapped = keras.Model(model.input, taps)

        def maps(image: Tensor, indices: Mapping[str, tuple[Tensor, Tensor]]) -> dict[str, Tensor]:
            results = {}
            for task, (output, *features) in tapped(image, training=False).items():
                rows, weights = indices[task]
                values = tf.reduce_sum(weights * tf.gather(output[0], rows), axis=(1, 2))
                results[task] = method(tf.unstack(values), image, features)
            return results

        specs = {
            task: (
                tf.TensorSpec([None], tf.int32),
                tf.TensorSpec([len(r.weights), None, r.weights.shape[2]]),
            )
            for task, r in readouts.items()
        }
        signature = [tf.TensorSpec((1, *model.input.shape[1:])), specs]
        return tf.function(maps, input_signature=signature, autograph=False)


def _input_gradient(components: list[Tensor], image: Tensor, features: list[Tensor]) -> Tensor:
    return tf.reduce_mean(tf.gradients(tf.add_n(components), image)[0][0], axis=-1)


def _grad_cam(components: list[Tensor], image: Tensor, features: list[Tensor]) -> Tensor:
    """Weight each channel by the L2 norm of its gradient, over places and components alike."""
    by_component = [tf.gradients(component, features) for component in components]
    total = 0
    for feature, gradients in zip(features, zip(*by_component, strict=True), strict=True):
        squares = tf.add_n([tf.reduce_sum(tf.square(one), axis=(0, 1, 2)) for one in gradients])
        total += tf.reduce_sum(tf.abs(feature[0]) * tf.sqrt(squares), axis=-1)
    return total


def _local_grad_cam(components: list[Tensor], image: Tensor, features: list[Tensor]) -> Tensor:
    """Measure how far the readout moves, to first order, without the features at a place.

    The layers' geometric mean keeps what they agree on, and drops the haze of either.
    """
    by_component, total = [tf.gradients(component, features) for component in components], 1
    for feature, gradients in zip(features, zip(*by_component, strict=True), strict=True):
        moves = tf.norm([tf.reduce_sum(one[0] * feature[0], axis=-1) for one in gradients], axis=0)
        total *= moves ** (1 / len(features))
    return total
