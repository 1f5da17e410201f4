"""EfficientPose (Bukschat and Vetter, arXiv 2011.04307)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from afpose_core.arrays import Size
from afpose_core.errors import SettingsError
from afpose_core.networks.bifpn import bifpn
from afpose_core.networks.efficientnet import efficientnet
from afpose_core.networks.graph import Graph, Tensor
from afpose_core.networks.heads import Heads
from afpose_core.networks.scaling import SCALINGS, Scaling

LEVELS = (3, 4, 5, 6, 7)
MAX_INPUT_SIDE = 4096
LOG_DEPTH_UNIT = 0.25


@dataclass(frozen=True)
class EfficientPose:
    """An EfficientPose network. The defaults are the authors'.

    `rotation` is an axis-angle in the camera's frame, or two columns of the matrix as seen along
    the ray to the object. With a `reference_depth`, the depth output is the log of the ratio to
    it in units of `LOG_DEPTH_UNIT`, and otherwise metres.
    """

    phi: int
    classes: int
    input_size: Size
    levels: tuple[int, ...] = LEVELS
    anchors_per_cell: Literal[1, 9] = 9
    rotation: Literal["axis_angle", "two_columns"] = "axis_angle"
    reference_depth: float | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.phi < len(SCALINGS):
            raise SettingsError(f"phi must be 0 to {len(SCALINGS) - 1}, not {self.phi}")
        if any(side % 32 or not 64 <= side <= MAX_INPUT_SIDE for side in self.input_size):
            raise SettingsError(
                f"the input's sides must be multiples of 32 from 64 to {MAX_INPUT_SIDE}, "
                f"not {self.input_size}"
            )
        if not self.levels or self.levels != tuple(sorted(set(self.levels) & set(LEVELS))):
            raise SettingsError(f"levels must be some of {LEVELS} in order, not {self.levels}")

    @classmethod
    def from_authors(cls, phi: int, classes: int) -> EfficientPose:
        return cls(phi, classes, (SCALINGS[phi].input_side,) * 2)

    @property
    def scaling(self) -> Scaling:
        return SCALINGS[self.phi]

    def grid_size(self, level: int) -> Size:
        width, height = self.input_size
        return -(-width // 2**level), -(-height // 2**level)

    def describe(self, graph: Graph, image: Tensor) -> dict[str, Tensor]:
        """Return the raw outputs, each with a row for every anchor."""
        pyramid = bifpn(graph, efficientnet(graph, image, self.scaling), self.scaling)
        used = {level: pyramid[level] for level in self.levels}
        heads = Heads(graph, used, self.scaling, self.anchors_per_cell)
        return {
            "logits": heads.classes(self.classes),
            "box": heads.box(),
            "rotation": heads.rotation(3 if self.rotation == "axis_angle" else 6),
            "translation": heads.translation(),
        }
