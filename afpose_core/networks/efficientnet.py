"""The EfficientNet backbone, with the layer names of the authors' weight files."""

import math
from collections.abc import Iterator
from string import ascii_lowercase
from typing import NamedTuple

from afpose_core.networks.graph import Graph, Tensor
from afpose_core.networks.scaling import Scaling

# B0's stages: kernel, repeats, filters, expansion, stride.
STAGES = (
    (3, 1, 16, 1, 1),
    (3, 2, 24, 6, 2),
    (5, 2, 40, 6, 2),
    (3, 3, 80, 6, 2),
    (5, 3, 112, 6, 1),
    (5, 4, 192, 6, 2),
    (3, 1, 320, 6, 1),
)
OUTPUT_STAGES = (2, 4, 6)
EPSILON = 1e-3
LAYER_PREFIXES = ("stem", "block")
LAYER_PREFIXES_UP_TO_C3 = ("stem", "block1", "block2", "block3")


class Block(NamedTuple):
    stage: int
    repeat: int
    kernel: int
    filters: int
    expansion: int
    stride: int

    @property
    def name(self) -> str:
        return f"block{self.stage + 1}{ascii_lowercase[self.repeat]}"


def blocks(scaling: Scaling) -> Iterator[Block]:
    for stage, (kernel, repeats, filters, expansion, stride) in enumerate(STAGES):
        width = _scaled_filters(filters, scaling)
        for repeat in range(math.ceil(repeats * scaling.backbone_depth)):
            yield Block(stage, repeat, kernel, width, expansion, 1 if repeat else stride)


def efficientnet(graph: Graph, image: Tensor, scaling: Scaling) -> list[Tensor]:
    """Return C3, C4 and C5."""
    filters = _scaled_filters(32, scaling)
    x = graph.conv(image, "stem_conv", filters, kernel=3, stride=2, use_bias=False)
    x = graph.activate(graph.batch_norm(x, "stem_bn", epsilon=EPSILON), "swish")
    stage_outputs = {}
    for block in blocks(scaling):
        x = stage_outputs[block.stage] = _inverted_bottleneck(graph, x, block)
    return [stage_outputs[stage] for stage in OUTPUT_STAGES]


def _scaled_filters(filters: int, scaling: Scaling) -> int:
    exact = filters * scaling.backbone_width
    rounded = int(exact + 4) // 8 * 8
    return rounded if rounded >= 0.9 * exact else rounded + 8


def _inverted_bottleneck(graph: Graph, inputs: Tensor, block: Block) -> Tensor:
    name, channels = block.name, inputs.shape[-1]
    x = inputs
    if block.expansion > 1:
        x = graph.conv(x, f"{name}_expand_conv", channels * block.expansion, use_bias=False)
        x = graph.activate(graph.batch_norm(x, f"{name}_expand_bn", epsilon=EPSILON), "swish")
    x = graph.depthwise(x, f"{name}_dwconv", kernel=block.kernel, stride=block.stride)
    x = graph.activate(graph.batch_norm(x, f"{name}_bn", epsilon=EPSILON), "swish")
    gate = graph.conv(graph.spatial_mean(x), f"{name}_se_reduce", max(1, channels // 4))
    gate = graph.conv(graph.activate(gate, "swish"), f"{name}_se_expand", x.shape[-1])
    x = graph.multiply(x, graph.activate(gate, "sigmoid"))
    x = graph.conv(x, f"{name}_project_conv", block.filters, use_bias=False)
    x = graph.batch_norm(x, f"{name}_project_bn", epsilon=EPSILON)
    return graph.add(x, inputs) if block.repeat else x
