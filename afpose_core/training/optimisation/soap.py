"""SOAP (Vyas et al., 2024): AdamW, run in the eigenbasis of each kernel's gradients."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from afpose_core.networks.backend import keras, tf
from afpose_core.networks.graph import Tensor

MOMENTUM, VARIANCE_MOMENTUM, COVARIANCE_MOMENTUM = 0.95, 0.98, 0.95
# The bases change slowly and are costly to find, so most steps reuse them.
MEASURE_EVERY, UPDATE_BASES_EVERY = 4, 80
EARLY_UPDATES = (1, 5, 10, 20, 40)
MAX_RATIO = 2.0


class _State(NamedTuple):
    """A weight's moments, which lie in its bases. A kernel's axes are taps, inputs and outputs."""

    mean: keras.Variable
    variance: keras.Variable
    covariances: list[keras.Variable]
    bases: list[keras.Variable]


class Soap(keras.optimizers.Optimizer):  # type: ignore[misc]
    """Weights other than convolution kernels get plain AdamW."""

    def build(self, variables: Sequence[keras.Variable]) -> None:
        super().build(variables)
        self._states = [self._new_state(weight.shape) for weight in variables]

    def update_step(self, gradient: Tensor, variable: Tensor, learning_rate: Tensor) -> None:
        state, step = self._states[self._get_variable_index(variable)], self.iterations + 1
        gradient = tf.reshape(gradient, state.mean.shape)
        if state.bases:
            measures = (step <= EARLY_UPDATES[-2]) | (step % MEASURE_EVERY == 0)
            updates = tf.reduce_any(step == EARLY_UPDATES) | (step % UPDATE_BASES_EVERY == 0)
            tf.cond(measures, lambda: _measure(state, gradient), lambda: None)
            tf.cond(updates, lambda: _update_bases(state), lambda: None)
        gradient, steps = _rotated(gradient, state.bases), tf.cast(step, tf.float32)
        mean = MOMENTUM * state.mean + (1 - MOMENTUM) * gradient
        variance = VARIANCE_MOMENTUM * state.variance + (1 - VARIANCE_MOMENTUM) * gradient**2
        state.mean.assign(mean)
        state.variance.assign(variance)
        # Clip, since after a change of bases a component can have a mean and almost no variance.
        ratio = tf.clip_by_value(mean * tf.math.rsqrt(variance + 1e-20), -MAX_RATIO, MAX_RATIO)
        change = _rotated(ratio, state.bases, back=True)
        rate = learning_rate * tf.sqrt(1 - VARIANCE_MOMENTUM**steps) / (1 - MOMENTUM**steps)
        self.assign_sub(variable, rate * tf.reshape(change, variable.shape))

    def _new_state(self, shape: tuple[int, ...]) -> _State:
        axes = (math.prod(shape[:2]), *shape[2:]) if len(shape) == 4 else ()
        return _State(
            self.add_variable(axes or shape),
            self.add_variable(axes or shape),
            [self.add_variable((size, size)) for size in axes],
            [self.add_variable((size, size), "identity") for size in axes],
        )


def _rotated(values: Tensor, bases: Sequence[Tensor], *, back: bool = False) -> Tensor:
    if not bases:
        return values
    (taps, inputs, outputs), shape = map(tf.convert_to_tensor, bases), values.shape
    values = tf.matmul(tf.reshape(values, (-1, shape[2])), outputs, transpose_b=back)
    values = tf.matmul(inputs[None], tf.reshape(values, shape), transpose_a=not back)
    values = tf.matmul(taps, tf.reshape(values, (shape[0], -1)), transpose_a=not back)
    return tf.reshape(values, shape)


def _measure(state: _State, gradient: Tensor) -> None:
    by_tap = tf.reshape(gradient, (gradient.shape[0], -1))
    by_output = tf.reshape(gradient, (-1, gradient.shape[2]))
    products = (
        tf.matmul(by_tap, by_tap, transpose_b=True),
        tf.reduce_sum(tf.matmul(gradient, gradient, transpose_b=True), axis=0),
        tf.matmul(by_output, by_output, transpose_a=True),
    )
    for covariance, product in zip(state.covariances, products, strict=True):
        covariance.assign(COVARIANCE_MOMENTUM * covariance + product)


def _update_bases(state: _State) -> None:
    """Move to new bases. They come sorted by eigenvalue, so the variances stay about right."""
    mean = _rotated(state.mean, state.bases, back=True)
    for covariance, basis in zip(state.covariances, state.bases, strict=True):
        scaled = covariance / tf.linalg.trace(covariance)
        # The solver would raise on a NaN, before the training loop could report it.
        basis.assign(tf.linalg.eigh(tf.where(tf.math.is_finite(scaled), scaled, 0.0))[1])
    state.mean.assign(_rotated(mean, state.bases))
