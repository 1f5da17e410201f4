"""The networks as Keras models, and their weights as arrays named `layer/weight`."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from afpose_core.arrays import Array
from afpose_core.networks.backend import keras, tf
from afpose_core.networks.graph import Network, Tensor
from afpose_core.networks.weights import checked_weight

BATCH_NORM_MOMENTUM = 0.95


def build_keras(
    network: Network, weights: Mapping[str, Array] | None = None, *, policy: str = "float32"
) -> keras.Model:
    width, height = network.input_size
    image = keras.Input((height, width, 3), name="image")
    model = keras.Model(image, network.describe(KerasGraph(policy), image))
    if weights is not None:
        for name, variable in named_variables(model).items():
            variable.assign(checked_weight(weights, name, tuple(variable.shape)))
    return model


def named_variables(model: keras.Model) -> dict[str, keras.Variable]:
    return {f"{layer.name}/{w.name}": w for layer in model.layers for w in layer.weights}


def get_weights(model: keras.Model) -> dict[str, Array]:
    return {name: np.array(variable.numpy()) for name, variable in named_variables(model).items()}


class WeightedSum(keras.layers.Layer):  # type: ignore[misc]
    def build(self, input_shape: list[Any]) -> None:
        start = keras.initializers.Constant(1 / len(input_shape))
        self.shares = self.add_weight((len(input_shape),), start, name="shares")

    def call(self, inputs: list[Tensor]) -> Tensor:
        shares = keras.ops.relu(self.shares)
        shares = shares / (keras.ops.sum(shares) + 1e-4)
        first, *others = (shares[index] * x for index, x in enumerate(inputs))
        return sum(others, first)


class FusedBatchNorm(keras.layers.BatchNormalization):  # type: ignore[misc]
    """Uses TensorFlow's fused kernel, where Keras would make a dozen passes over the map."""

    def call(self, inputs: Tensor, training: bool | None = None) -> Tensor:
        inputs = tf.cast(inputs, self.compute_dtype)
        if not (training and self.trainable):
            scale = self.gamma * tf.math.rsqrt(self.moving_variance + self.epsilon)
            bias = tf.cast(self.beta - self.moving_mean * scale, inputs.dtype)
            return tf.nn.bias_add(inputs * tf.cast(scale, inputs.dtype), bias)
        outputs, mean, variance = tf.compat.v1.nn.fused_batch_norm(
            inputs, self.gamma, self.beta, epsilon=self.epsilon
        )
        for moving, batch in ((self.moving_mean, mean), (self.moving_variance, variance)):
            moving.assign(moving * self.momentum + batch * (1 - self.momentum))
        return outputs


class KerasGraph:
    """Implements `Graph` with Keras's functional API."""

    def __init__(self, policy: str = "float32") -> None:
        self._policy = policy
        self._shared: dict[str, keras.Layer] = {}

    def conv(
        self,
        x: Tensor,
        name: str,
        filters: int,
        *,
        kernel: int = 1,
        stride: int = 1,
        use_bias: bool = True,
        centred: bool = False,
        predicts: bool = False,
    ) -> Tensor:
        padded = centred and stride > 1 and kernel > 1
        if padded:
            x = self._layer(keras.layers.ZeroPadding2D, None, kernel // 2)(x)
        options = {"padding": "valid" if padded else "same", "use_bias": use_bias}
        if predicts:
            options |= {"kernel_initializer": _normal(0.01), "dtype": "float32"}
        return self._layer(keras.layers.Conv2D, name, filters, kernel, stride, **options)(x)

    def depthwise(self, x: Tensor, name: str, *, kernel: int, stride: int) -> Tensor:
        kind = keras.layers.DepthwiseConv2D
        return self._layer(kind, name, kernel, stride, padding="same", use_bias=False)(x)

    def separable(
        self, x: Tensor, name: str, filters: int, *, predicts: bool = False, bias: float = 0.0
    ) -> Tensor:
        return self._layer(
            keras.layers.SeparableConv2D,
            name,
            filters,
            3,
            padding="same",
            # Keras would count the channels in a depthwise kernel's fan-in, which is nine taps.
            depthwise_initializer=_normal(1 / 3),
            pointwise_initializer=_normal(0.01) if predicts else "lecun_normal",
            bias_initializer=keras.initializers.Constant(bias),
        )(x)

    def batch_norm(self, x: Tensor, name: str, *, epsilon: float = 1e-4) -> Tensor:
        return self._layer(FusedBatchNorm, name, momentum=BATCH_NORM_MOMENTUM, epsilon=epsilon)(x)

    def group_norm(self, x: Tensor, name: str, *, groups: int, epsilon: float = 1e-3) -> Tensor:
        return self._layer(keras.layers.GroupNormalization, name, groups, epsilon=epsilon)(x)

    def activate(self, x: Tensor, function: str, name: str | None = None) -> Tensor:
        return self._layer(keras.layers.Activation, name, function)(x)

    def weighted_sum(self, inputs: Sequence[Tensor], name: str) -> Tensor:
        return self._layer(WeightedSum, name)(list(inputs))

    def add(self, first: Tensor, second: Tensor) -> Tensor:
        return first + second

    def multiply(self, first: Tensor, second: Tensor) -> Tensor:
        return first * second

    def spatial_mean(self, x: Tensor) -> Tensor:
        return keras.ops.mean(x, axis=(1, 2), keepdims=True)

    def max_pool(self, x: Tensor, *, centred: bool = False) -> Tensor:
        if centred:
            # Zeros serve as padding because a ReLU comes before.
            x = self._layer(keras.layers.ZeroPadding2D, None, 1)(x)
        return keras.ops.max_pool(x, 3, 2, padding="valid" if centred else "same")

    def upsample(self, x: Tensor, *, like: Tensor) -> Tensor:
        x = self._layer(keras.layers.UpSampling2D, None)(x)
        return x if x.shape[1:3] == like.shape[1:3] else x[:, : like.shape[1], : like.shape[2]]

    def concatenate(self, inputs: Sequence[Tensor], *, axis: int = -1) -> Tensor:
        return keras.ops.concatenate(list(inputs), axis=axis)

    def rows(self, x: Tensor, size: int) -> Tensor:
        return keras.layers.Reshape((math.prod(x.shape[1:]) // size, size))(x)

    def _layer(self, kind: type[keras.Layer], name: str | None, *args: Any, **options: Any) -> Any:
        if name in self._shared:
            return self._shared[name]
        layer = kind(*args, name=name, **{"dtype": self._policy, **options})
        return self._shared.setdefault(layer.name, layer)


def _normal(std: float) -> keras.Initializer:
    return keras.initializers.RandomNormal(stddev=std)
