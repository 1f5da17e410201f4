"""The refiner: ResNet-18 up to `layer3`, and a decoder to dense object coordinates."""

from dataclasses import dataclass

from afpose_core.arrays import Size
from afpose_core.errors import SettingsError
from afpose_core.networks.graph import Graph, Tensor

ENCODER_PREFIX = "resnet."
STEM_PREFIXES = ("resnet.conv1", "resnet.bn1")
# The first and the last activations at the grid's own resolution, which saliency reads.
FEATURE_NAMES = ("resnet.layer1.1.output", "decoder.features")
STRIDE = 4
EPSILON = 1e-5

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
        x = _unit(graph, image, "resnet.conv1", "resnet.bn1", 64, kernel=7, stride=2)
        x = graph.max_pool(graph.activate(x, "relu"), centred=True)
        skips = []
        for layer, filters in enumerate((64, 128, 256), start=1):
            for block in range(2):
                x = _residual_block(graph, x, f"resnet.layer{layer}.{block}", filters)
            skips.append(x)
        for step, skip in enumerate(skips[-2::-1]):
            name, filters = f"decoder.{step}", skip.shape[-1]
            coarse = _unit(graph, x, f"{name}.reduce", f"{name}.reduce_bn", filters, kernel=1)
            fine = _unit(graph, skip, f"{name}.skip", f"{name}.skip_bn", filters, kernel=1)
            x = graph.activate(graph.add(graph.upsample(coarse, like=fine), fine), "relu")
            x = graph.activate(_unit(graph, x, f"{name}.conv", f"{name}.bn", filters), "relu")
        x = graph.activate(
            _unit(graph, x, "decoder.conv", "decoder.bn", 64), "relu", FEATURE_NAMES[1]
        )
        size = self.classes * CHANNELS
        return {"dense": graph.rows(graph.conv(x, "decoder.predict", size, predicts=True), size)}


def _unit(
    graph: Graph, x: Tensor, conv: str, norm: str, filters: int, *, kernel: int = 3, stride: int = 1
) -> Tensor:
    x = graph.conv(x, conv, filters, kernel=kernel, stride=stride, use_bias=False, centred=True)
    return graph.batch_norm(x, norm, epsilon=EPSILON)


def _residual_block(graph: Graph, inputs: Tensor, name: str, filters: int) -> Tensor:
    stride = filters // inputs.shape[-1]
    x = _unit(graph, inputs, f"{name}.conv1", f"{name}.bn1", filters, stride=stride)
    x = _unit(graph, graph.activate(x, "relu"), f"{name}.conv2", f"{name}.bn2", filters)
    if stride > 1:
        names = f"{name}.downsample.0", f"{name}.downsample.1"
        inputs = _unit(graph, inputs, *names, filters, kernel=1, stride=stride)
    return graph.activate(graph.add(x, inputs), "relu", f"{name}.output")
