"""The four heads. Convolutions are shared between pyramid levels, and norms are not."""

import math
from dataclasses import dataclass

from afpose_core.networks.graph import Graph, Tensor
from afpose_core.networks.scaling import Scaling

OBJECT_PRIOR = 0.01


def feature_name(task: str, depth: int, level: int) -> str:
    """Name the activation of one of a head's rounds before its initial prediction."""
    return f"{task}_net.{task}-{depth}-swish-{level}"


@dataclass(frozen=True)
class Heads:
    graph: Graph
    pyramid: dict[int, Tensor]
    scaling: Scaling
    anchors_per_cell: int

    def classes(self, count: int) -> Tensor:
        return self._plain("class", count, math.log(OBJECT_PRIOR / (1 - OBJECT_PRIOR)))

    def box(self) -> Tensor:
        return self._plain("box", 4, 0.0)

    def rotation(self, size: int) -> Tensor:
        return self._refined("rotation", {"rotation": size})

    def translation(self) -> Tensor:
        return self._refined("translation", {"translation-xy": 2, "translation-z": 1})

    def _plain(self, task: str, size: int, bias: float) -> Tensor:
        name = f"{task}_net.{task}-predict"
        maps = [self._predict(self._tower(task, level), name, size, bias) for level in self.pyramid]
        return self.graph.concatenate([self.graph.rows(x, size) for x in maps], axis=1)

    def _refined(self, task: str, parts: dict[str, int]) -> Tensor:
        levels = [self._refined_level(task, parts, level) for level in self.pyramid]
        return self.graph.concatenate(levels, axis=1)

    def _refined_level(self, task: str, parts: dict[str, int], level: int) -> Tensor:
        graph, scaling, subnet = self.graph, self.scaling, f"iterative_{task}_subnet.iterative"
        features = self._tower(task, level)
        values = {
            part: self._predict(features, f"{task}_net.{part}-init-predict", size)
            for part, size in parts.items()
        }
        for step in range(scaling.refinement_steps):
            x = graph.concatenate([features, *values.values()])
            for depth in range(scaling.head_depth - 1):
                x = graph.separable(x, f"{subnet}-{task}-sub-{depth}", scaling.width)
                norm = f"{subnet}-{task}-sub-{step}-{depth}-gn-{level}"
                x = graph.activate(graph.group_norm(x, norm, groups=scaling.groups), "swish")
            for part, size in parts.items():
                correction = self._predict(x, f"{subnet}-{part}-sub-predict", size)
                values[part] = graph.add(values[part], correction)
        return graph.concatenate([graph.rows(values[part], size) for part, size in parts.items()])

    def _tower(self, task: str, level: int) -> Tensor:
        graph, x = self.graph, self.pyramid[level]
        for depth in range(self.scaling.head_depth):
            name = f"{task}_net.{task}-{depth}"
            x = graph.separable(x, name, self.scaling.width)
            if task in ("class", "box"):
                x = graph.batch_norm(x, f"{name}-bn-{level}")
            else:
                x = graph.group_norm(x, f"{name}-gn-{level}", groups=self.scaling.groups)
            x = graph.activate(x, "swish", feature_name(task, depth, level))
        return x

    def _predict(self, x: Tensor, name: str, size: int, bias: float = 0.0) -> Tensor:
        return self.graph.separable(x, name, size * self.anchors_per_cell, predicts=True, bias=bias)
