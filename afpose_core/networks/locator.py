"""The locator: a small detector that finds only each object's centre and apparent size."""

from dataclasses import dataclass

import numpy as np

from afpose_core.arrays import Array, Size
from afpose_core.errors import SettingsError
from afpose_core.networks.graph import Graph, Tensor
from afpose_core.networks.units import merged, residual_block, unit

STRIDE, SIDE_STEP, MAX_SIDE = 8, 16, 2048
FEATURE_NAMES = ("fine.output",)
# A span is the pixels that the object's diameter covers. The output `translation` holds the offset
# from a cell to the object's centre in spans, and log(span / USUAL_SPAN), divided by PLACE_UNIT.
PLACE_UNIT, USUAL_SPAN = 0.25, 48.0


@dataclass(frozen=True)
class Locator:
    """Its channels are multiples of `width`. It trains on patches, and runs on any `input_size`."""

    classes: int
    input_size: Size
    width: int

    def __post_init__(self) -> None:
        if any(side % SIDE_STEP or not 0 < side <= MAX_SIDE for side in self.input_size):
            raise SettingsError(
                f"the input's sides must be multiples of {SIDE_STEP} up to {MAX_SIDE}, "
                f"not {self.input_size}"
            )

    def cell_centres(self) -> Array:
        """Return each row's place (n, 2) in the input."""
        x, y = (np.arange(0, side, STRIDE) + (STRIDE - 1) / 2 for side in self.input_size)
        return np.asarray(np.dstack(np.meshgrid(x, y)).reshape(-1, 2))

    def describe(self, graph: Graph, image: Tensor) -> dict[str, Tensor]:
        """Return a row for every cell. `logits` peak at centres. `mask` only helps it to learn."""
        x, width = image, self.width
        for step, (filters, stride) in enumerate(((1, 2), (2, 2), (2, 1), (4, 2))):
            names = f"stem.{step}.conv", f"stem.{step}.bn"
            x = graph.activate(unit(graph, x, *names, filters * width, stride=stride), "relu")
        fine = residual_block(graph, x, "fine", 4 * width)
        x = graph.activate(unit(graph, fine, "down.conv", "down.bn", 6 * width, stride=2), "relu")
        for block in range(2):
            x = residual_block(graph, x, f"coarse.{block}", 6 * width)
        x = merged(graph, x, fine, "merge")
        sizes = {"logits": self.classes, "mask": self.classes, "translation": 3}
        return {
            name: graph.rows(graph.conv(x, f"{name}.predict", size, predicts=True), size)
            for name, size in sizes.items()
        }
