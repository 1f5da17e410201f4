"""The refiner: ResNet-18 up to `layer3`, and a decoder to dense object coordinates."""

from dataclasses import dataclass

from afpose_core.arrays import Size
from afpose_core.errors import SettingsError
from afpose_core.networks.graph import Graph, Tensor
from afpose_core.networks.units import merged, residual_block, unit

ENCODER_PREFIX = "resnet."
STEM_PREFIXES = ("resnet.conv1", "resnet.bn1")
# The first and the last activations at the grid's own resolution, which saliency reads.
FEATURE_NAMES = ("resnet.layer1.1.output", "decoder.features")
STRIDE = 4

# Each object has these channels in every cell. Lengths are in diameters.
COORDINATES, MASK_LOGIT, LOG_ERROR, CHANNELS = slice(0, 3), 3, 4, 5
COORDINATE_UNIT = 0.25
ERROR_UNIT = 0.02


@dataclass(frozen=True)
class Refiner:
    """Looks at a square crop of `crop_pixels`, which spans `crop_diameters` at the object.

    For each cell and object it predicts the surface point that is seen there, relative to the
    centre of the object's bounds; whether the object is visible; and how far that point will
    project from the cell.
    """

    classes: int
    crop_pixels: int = 96
    crop_diameters: float = 1.1

    def __post_init__(self) -> None:
        if self.crop_pixels % 16 or not 32 <= self.crop_pixels <= 512:
            raise SettingsError(
                f"crop_pixels must be a multiple of 16 from 32 to 512, not {self.crop_pixels}"
            )

    @property
    def input_size(self) -> Size:
        return self.crop_pixels, self.crop_pixels

    @property
    def grid_size(self) -> Size:
        return self.crop_pixels // STRIDE, self.crop_pixels // STRIDE

    def describe(self, graph: Graph, image: Tensor) -> dict[str, Tensor]:
        """Return `dense`, with a row for every cell."""
        x = unit(graph, image, "resnet.conv1", "resnet.bn1", 64, kernel=7, stride=2)
        x = graph.max_pool(graph.activate(x, "relu"), centred=True)
        skips = []
        for layer, filters in enumerate((64, 128, 256), start=1):
            for block in range(2):
                x = residual_block(graph, x, f"resnet.layer{layer}.{block}", filters)
            skips.append(x)
        for step, skip in enumerate(skips[-2::-1]):
            x = merged(graph, x, skip, f"decoder.{step}")
        x = graph.activate(
            unit(graph, x, "decoder.conv", "decoder.bn", 64), "relu", FEATURE_NAMES[1]
        )
        size = self.classes * CHANNELS
        return {"dense": graph.rows(graph.conv(x, "decoder.predict", size, predicts=True), size)}
