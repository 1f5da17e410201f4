"""The feature pyramid. Layer names are the authors', with dots for slashes."""

from afpose_core.networks.graph import Graph, Tensor
from afpose_core.networks.scaling import Scaling


def bifpn(graph: Graph, backbone: list[Tensor], scaling: Scaling) -> dict[int, Tensor]:
    """Return P3 to P7, by level, from C3 to C5."""

    def project(x: Tensor, name: str) -> Tensor:
        return graph.batch_norm(graph.conv(x, f"{name}.conv2d", scaling.width), f"{name}.bn")

    c3, c4, c5 = backbone
    p6 = graph.max_pool(project(c5, "resample_p6"))
    pyramid = {
        3: project(c3, "fpn_cells.cell_0.fnode3.resample_0_0_8"),
        4: project(c4, "fpn_cells.cell_0.fnode2.resample_0_1_7"),
        5: project(c5, "fpn_cells.cell_0.fnode1.resample_0_2_6"),
        6: p6,
        7: graph.max_pool(p6),
    }
    upward_inputs = {
        **pyramid,
        4: project(c4, "fpn_cells.cell_0.fnode4.resample_0_1_9"),
        5: project(c5, "fpn_cells.cell_0.fnode5.resample_0_2_10"),
    }
    for cell in range(scaling.cells):
        pyramid = upward_inputs = _cell(graph, pyramid, upward_inputs, cell)
    return pyramid


def _cell(
    graph: Graph, inputs: dict[int, Tensor], upward_inputs: dict[int, Tensor], cell: int
) -> dict[int, Tensor]:
    def node(number: int, *sources: Tensor) -> Tensor:
        name = f"fpn_cells.cell_{cell}.fnode{number}"
        x = graph.activate(graph.weighted_sum(sources, f"{name}.add"), "swish")
        name = f"{name}.op_after_combine{number + 5}"
        return graph.batch_norm(graph.separable(x, f"{name}.conv", x.shape[-1]), f"{name}.bn")

    down = {7: inputs[7]}
    for level in (6, 5, 4, 3):
        above = graph.upsample(down[level + 1], like=inputs[level])
        down[level] = node(6 - level, inputs[level], above)
    up = down[3]
    for level in (4, 5, 6):
        up = node(level, upward_inputs[level], down[level], graph.max_pool(up))
    # Unlike EfficientDet, only P7 comes from the way up. The published weights depend on this.
    return {**down, 7: node(7, inputs[7], graph.max_pool(up))}
