"""The pieces that the refiner and the locator share."""

from afpose_core.networks.graph import Graph, Tensor

EPSILON = 1e-5


def unit(
    graph: Graph, x: Tensor, conv: str, norm: str, filters: int, *, kernel: int = 3, stride: int = 1
) -> Tensor:
    x = graph.conv(x, conv, filters, kernel=kernel, stride=stride, use_bias=False, centred=True)
    return graph.batch_norm(x, norm, epsilon=EPSILON)


def residual_block(graph: Graph, inputs: Tensor, name: str, filters: int) -> Tensor:
    """ResNet's basic block, which halves the map where it doubles the channels."""
    stride = filters // inputs.shape[-1]
    x = unit(graph, inputs, f"{name}.conv1", f"{name}.bn1", filters, stride=stride)
    x = unit(graph, graph.activate(x, "relu"), f"{name}.conv2", f"{name}.bn2", filters)
    if stride > 1:
        names = f"{name}.downsample.0", f"{name}.downsample.1"
        inputs = unit(graph, inputs, *names, filters, kernel=1, stride=stride)
    return graph.activate(graph.add(x, inputs), "relu", f"{name}.output")


def merged(graph: Graph, coarse: Tensor, fine: Tensor, name: str) -> Tensor:
    """Bring a map up to the size and channels of a finer one, and mix the two."""
    filters = fine.shape[-1]
    coarse = unit(graph, coarse, f"{name}.reduce", f"{name}.reduce_bn", filters, kernel=1)
    fine = unit(graph, fine, f"{name}.skip", f"{name}.skip_bn", filters, kernel=1)
    x = graph.activate(graph.add(graph.upsample(coarse, like=fine), fine), "relu")
    x = unit(graph, x, f"{name}.conv", f"{name}.bn", filters)
    return graph.activate(x, "relu", f"{name}.output")
