"""How EfficientPose grows with phi."""

from typing import NamedTuple


class Scaling(NamedTuple):
    input_side: int
    width: int
    cells: int
    head_depth: int
    refinement_steps: int
    groups: int
    backbone_width: float
    backbone_depth: float


SCALINGS = (
    Scaling(512, 64, 3, 3, 1, 4, 1.0, 1.0),
    Scaling(640, 88, 4, 3, 1, 4, 1.0, 1.1),
    Scaling(768, 112, 5, 3, 1, 7, 1.1, 1.2),
    Scaling(896, 160, 6, 4, 2, 10, 1.2, 1.4),
    Scaling(1024, 224, 7, 4, 2, 14, 1.4, 1.8),
    Scaling(1280, 288, 7, 4, 2, 18, 1.6, 2.2),
    Scaling(1408, 384, 8, 5, 3, 24, 1.8, 2.6),
)
