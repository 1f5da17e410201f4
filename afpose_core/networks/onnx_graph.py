"""The networks as ONNX models, channels first, made from their weights without TensorFlow."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from afpose_core.arrays import Array
from afpose_core.networks.graph import Network
from afpose_core.networks.weights import checked_weight

OPSET = 17
IR_VERSION = 8


class Value(NamedTuple):
    """A tensor's name, and its shape with the channels last, as `Graph` gives it."""

    name: str
    shape: tuple[int, ...]


def build_onnx(
    network: Network, weights: Mapping[str, Array], *, rounded: bool = False
) -> onnx.ModelProto:
    """Return a model whose input `image` is 1 × 3 × height × width, standardised.

    If `rounded`, each convolution's inputs and result keep only the precision of bfloat16.
    """
    width, height = network.input_size
    graph = OnnxGraph(weights, rounded=rounded)
    outputs = network.describe(graph, Value("image", (1, height, width, 3)))
    renames = [helper.make_node("Identity", [x.name], [name]) for name, x in outputs.items()]
    kind = onnx.TensorProto.FLOAT
    proto = helper.make_graph(
        [*_needed(graph.nodes, {x.name for x in outputs.values()}), *renames],
        "afpose",
        [helper.make_tensor_value_info("image", kind, (1, 3, height, width))],
        [helper.make_tensor_value_info(name, kind, x.shape) for name, x in outputs.items()],
    )
    used = {name for node in proto.node for name in node.input}
    for name in sorted(used & graph.constants.keys()):
        proto.initializer.append(numpy_helper.from_array(graph.constants[name](), name))
    opsets = [helper.make_opsetid("", OPSET)]
    return helper.make_model(proto, opset_imports=opsets, ir_version=IR_VERSION)


def _needed(nodes: Sequence[onnx.NodeProto], wanted: set[str]) -> list[onnx.NodeProto]:
    """Drop what no output depends on. Such layers have no weights in a model folder."""
    kept = []
    for node in reversed(nodes):
        if node.output[0] in wanted:
            kept.append(node)
            wanted.update(node.input)
    return kept[::-1]


class OnnxGraph:
    """Implements `Graph`. Constants are functions, so that only the needed ones are looked up."""

    def __init__(self, weights: Mapping[str, Array], *, rounded: bool = False) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: dict[str, Callable[[], Array]] = {}
        self._weights, self._rounded = weights, rounded

    def conv(
        self,
        x: Value,
        name: str,
        filters: int,
        *,
        kernel: int = 1,
        stride: int = 1,
        use_bias: bool = True,
        centred: bool = False,
        predicts: bool = False,
    ) -> Value:
        bias = [self._weight(f"{name}/bias", (filters,))] if use_bias else []
        shape = (kernel, kernel, x.shape[-1], filters)
        weights = self._weight(f"{name}/kernel", shape, (3, 2, 0, 1))
        return self._window("Conv", x, [weights, *bias], filters, kernel, stride, centred)

    def depthwise(self, x: Value, name: str, *, kernel: int, stride: int) -> Value:
        return self._depthwise(x, f"{name}/kernel", kernel, stride)

    def separable(
        self, x: Value, name: str, filters: int, *, predicts: bool = False, bias: float = 0.0
    ) -> Value:
        x = self._depthwise(x, f"{name}/depthwise_kernel", 3, 1)
        weights = [
            self._weight(f"{name}/pointwise_kernel", (1, 1, x.shape[-1], filters), (3, 2, 0, 1)),
            self._weight(f"{name}/bias", (filters,)),
        ]
        return self._window("Conv", x, weights, filters, 1, 1, False)

    def batch_norm(self, x: Value, name: str, *, epsilon: float = 1e-4) -> Value:
        keys = ("gamma", "beta", "moving_mean", "moving_variance")
        weights = [self._weight(f"{name}/{key}", x.shape[-1:]) for key in keys]
        return self._node("BatchNormalization", [x, *weights], epsilon=epsilon)

    def group_norm(self, x: Value, name: str, *, groups: int, epsilon: float = 1e-3) -> Value:
        """Written as means over the map, which need no change of memory layout."""
        channels = x.shape[-1]
        size = channels // groups
        mixer = np.kron(np.eye(groups), np.full((size, size), 1 / size))
        pool = self._constant(mixer[..., None, None].astype(np.float32))

        def group_mean(values: Value) -> Value:
            return self._node("Conv", [self.spatial_mean(values), pool])

        centred = self._node("Sub", [x, group_mean(x)])
        variance = group_mean(self.multiply(centred, centred))
        std = self._node(
            "Sqrt", [self._node("Add", [variance, self._constant(np.array(epsilon, np.float32))])]
        )
        gamma, beta = (self._per_channel(f"{name}/{key}", channels) for key in ("gamma", "beta"))
        scale = self._node("Div", [gamma, std], std.shape)
        return self._node("Add", [self.multiply(centred, scale), beta])

    def activate(self, x: Value, function: str, name: str | None = None) -> Value:
        if function == "swish":
            return self.multiply(x, self._node("Sigmoid", [x]))
        return self._node(function.capitalize(), [x])

    def weighted_sum(self, inputs: Sequence[Value], name: str) -> Value:
        def share(index: int) -> Array:
            shares = checked_weight(self._weights, f"{name}/shares", (len(inputs),)).clip(0)
            return np.array(shares[index] / (shares.sum() + 1e-4), np.float32)

        names = [f"{name}/{index}" for index in range(len(inputs))]
        self.constants |= {key: partial(share, index) for index, key in enumerate(names)}
        return reduce(
            self.add, [self._node("Mul", pair) for pair in zip(inputs, names, strict=True)]
        )

    def add(self, first: Value, second: Value) -> Value:
        return self._node("Add", [first, second])

    def multiply(self, first: Value, second: Value) -> Value:
        return self._node("Mul", [first, second])

    def spatial_mean(self, x: Value) -> Value:
        return self._node("GlobalAveragePool", [x], (1, 1, 1, x.shape[-1]))

    def max_pool(self, x: Value, *, centred: bool = False) -> Value:
        return self._window("MaxPool", x, [], x.shape[-1], 3, 2, centred)

    def upsample(self, x: Value, *, like: Value) -> Value:
        _, height, width, channels = x.shape
        x = self._node(
            "Resize",
            [x, "", self._constant(np.array([1, 1, 2, 2], np.float32))],
            (1, 2 * height, 2 * width, channels),
            mode="nearest",
            nearest_mode="floor",
            coordinate_transformation_mode="asymmetric",
        )
        if x.shape[1:3] == like.shape[1:3]:
            return x
        limits = [self._constant(np.array(row)) for row in ((0, 0), like.shape[1:3], (2, 3))]
        return self._node("Slice", [x, *limits], (*like.shape[:3], channels))

    def concatenate(self, inputs: Sequence[Value], *, axis: int = -1) -> Value:
        shape = list(inputs[0].shape)
        shape[axis] = sum(x.shape[axis] for x in inputs)
        return self._node("Concat", inputs, tuple(shape), axis=1 if len(shape) == 4 else axis)

    def rows(self, x: Value, size: int) -> Value:
        shape = (1, math.prod(x.shape) // size, size)
        channels_last = self._node("Transpose", [x], perm=(0, 2, 3, 1))
        return self._node("Reshape", [channels_last, self._constant(np.array(shape))], shape)

    def _depthwise(self, x: Value, name: str, kernel: int, stride: int) -> Value:
        channels = x.shape[-1]
        weights = self._weight(name, (kernel, kernel, channels, 1), (2, 3, 0, 1))
        return self._window("Conv", x, [weights], channels, kernel, stride, False, group=channels)

    def _window(
        self,
        operation: str,
        x: Value,
        weights: Sequence[str],
        channels: int,
        kernel: int,
        stride: int,
        centred: bool,
        **options: Any,
    ) -> Value:
        """Add an operation that slides over the map."""
        sides = np.array(x.shape[1:3])
        outputs = -(-sides // stride)
        total = np.maximum((outputs - 1) * stride + kernel - sides, 0)
        pads = [kernel // 2] * 4 if centred else np.r_[total // 2, total - total // 2].tolist()
        options |= {"kernel_shape": [kernel] * 2, "strides": [stride] * 2, "pads": pads}
        inputs = [self._round(x), *map(self._round, weights[:1]), *weights[1:]]
        shape = (1, *outputs.tolist(), channels)
        return Value(self._round(self._node(operation, inputs, shape, **options)), shape)

    def _round(self, x: Value | str) -> str:
        """Keep eight significant bits. A runtime would optimise a pair of casts away."""
        name = x if isinstance(x, str) else x.name
        if not self._rounded:
            return name

        def node(operation: str, *inputs: Value | str) -> Value:
            return self._node(operation, inputs, (0,))

        tiny, two, step = (self._constant(np.array(v, np.float32)) for v in (1e-30, 2, 2**-7))
        size = node("Log", node("Add", node("Abs", name), tiny))
        unit = node(
            "Mul", node("Pow", two, node("Floor", node("Div", size, node("Log", two)))), step
        )
        return node("Mul", node("Round", node("Div", name, unit)), unit).name

    def _node(
        self,
        operation: str,
        inputs: Sequence[Any],
        shape: tuple[int, ...] | None = None,
        **options: Any,
    ) -> Value:
        name = f"{operation}_{len(self.nodes)}"
        names = [x if isinstance(x, str) else x.name for x in inputs]
        self.nodes.append(helper.make_node(operation, names, [name], name, **options))
        return Value(name, shape or inputs[0].shape)

    def _weight(self, name: str, shape: tuple[int, ...], order: tuple[int, ...] = (0,)) -> str:
        self.constants[name] = lambda: checked_weight(self._weights, name, shape).transpose(order)
        return name

    def _per_channel(self, name: str, channels: int) -> str:
        shape = (1, channels, 1, 1)
        self.constants[name] = lambda: checked_weight(self._weights, name, shape[1:2]).reshape(
            shape
        )
        return name

    def _constant(self, array: Array) -> str:
        name = f"constant_{len(self.constants)}"
        self.constants[name] = lambda: array
        return name
