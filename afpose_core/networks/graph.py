"""The operations that the networks are made of."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

from afpose_core.arrays import Array, Size

type Tensor = Any
"""A map whose `shape` is (batch, height, width, channels)."""

type Runner = Callable[[Array], dict[str, Array]]
"""Maps one standardised image (height, width, 3) to raw outputs, each (rows, components)."""


class Graph(Protocol):
    """Operations that are given the same name share their weights.

    Padding is TensorFlow's `same`, unless `centred` asks for PyTorch's. An operation that
    `predicts` an output starts near zero, plus its `bias`, and is computed in full precision.
    """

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
    ) -> Tensor: ...

    def depthwise(self, x: Tensor, name: str, *, kernel: int, stride: int) -> Tensor: ...

    def separable(
        self, x: Tensor, name: str, filters: int, *, predicts: bool = False, bias: float = 0.0
    ) -> Tensor:
        """A 3 × 3 depthwise convolution, then a pointwise one with a bias."""

    def batch_norm(self, x: Tensor, name: str, *, epsilon: float = 1e-4) -> Tensor: ...

    def group_norm(self, x: Tensor, name: str, *, groups: int, epsilon: float = 1e-3) -> Tensor: ...

    def activate(self, x: Tensor, function: str, name: str | None = None) -> Tensor:
        """Apply `swish`, `relu` or `sigmoid`. A name lets saliency find the result."""

    def weighted_sum(self, inputs: Sequence[Tensor], name: str) -> Tensor:
        """Sum with learned weights that are positive and add up to one."""

    def add(self, first: Tensor, second: Tensor) -> Tensor: ...

    def multiply(self, first: Tensor, second: Tensor) -> Tensor: ...

    def spatial_mean(self, x: Tensor) -> Tensor: ...

    def max_pool(self, x: Tensor, *, centred: bool = False) -> Tensor:
        """Pool 3 × 3 with stride 2."""

    def upsample(self, x: Tensor, *, like: Tensor) -> Tensor:
        """Double a map, and crop the row or column that pooling an odd side added."""

    def concatenate(self, inputs: Sequence[Tensor], *, axis: int = -1) -> Tensor: ...

    def rows(self, x: Tensor, size: int) -> Tensor:
        """Reshape to (batch, rows, size), in the order row, column, channel."""


class Network(Protocol):
    """An architecture. Its input is a batch of standardised images."""

    @property
    def input_size(self) -> Size: ...

    def describe(self, graph: Graph, image: Tensor) -> dict[str, Tensor]:
        """Return the raw outputs by name, each (batch, rows, components)."""
