"""Training settings. The defaults suit two CPU cores."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from afpose_core.files.documents import Record, read_yaml, reading

Probability = Annotated[float, Field(ge=0, le=1)]

# The defaults for fine-tuning a robust model on a dataset.
FINE_TUNING: dict[str, Any] = {
    "minutes": 20,
    "refiner": {
        "optimisation": {"learning_rate": 1e-3, "backbone_learning_rate": 4e-3, "warmup_steps": 30}
    },
    "locator": {"optimisation": {"learning_rate": 2e-3}},
    "robust": {"detector_share": 0.15},
}
# The defaults for recordings. The run is short, so its images are easier than usual: the camera and
# the light are known. Its networks start from trained ones, and need little warming up.
FROM_RECORDINGS: dict[str, Any] = {
    "minutes": 7,
    "detector": {"augmentation": {"colour_strength": 0.45, "grey_probability": 0.03}},
    "refiner": {"crop_pixels": 80, "optimisation": {"batch_size": 16, "warmup_steps": 30}},
    "locator": {"optimisation": {"batch_size": 20, "warmup_steps": 20}},
    "robust": {
        "detector_share": 0.15,
        "occlusion_probability": 0.25,
        "heap_probability": 0.05,
        "held_out_share": 0.12,
        "hard_cases": 500,
        "scenery_stock": 150,
        "shows_progress": False,
    },
}
FINE_TUNING_ON_RECORDINGS = FINE_TUNING | {
    key: FROM_RECORDINGS[key] for key in ("minutes", "robust")
}


class Optimisation(Record):
    """`hold` keeps the peak rate for a while, and then lowers it steadily to nothing."""

    method: Literal["adamw", "soap"] = "soap"
    batch_size: PositiveInt = 4
    learning_rate: PositiveFloat = 2e-3
    backbone_learning_rate: PositiveFloat = 6e-4
    schedule: Literal["cosine", "hold", "constant"] = "hold"
    warmup_steps: NonNegativeInt = 100
    weight_decay: NonNegativeFloat = 0.01


class RenderedOptimisation(Optimisation):
    """For synthetic images, each of which is used in `showings` batches."""

    batch_size: PositiveInt = 24
    showings: Annotated[int, Field(ge=1, le=8)] = 2
    learning_rate: PositiveFloat = 2.5e-3
    # The ImageNet kernels are about five times as large as the decoder's new ones.
    backbone_learning_rate: PositiveFloat = 1e-2
    weight_decay: NonNegativeFloat = 0.05

    @property
    def fresh_size(self) -> int:
        return -(-self.batch_size // self.showings)


class LocatorOptimisation(RenderedOptimisation):
    batch_size: PositiveInt = 30
    showings: Annotated[int, Field(ge=1, le=8)] = 5
    learning_rate: PositiveFloat = 4e-3


class Augmentation(Record):
    roll_deg: Annotated[float, Field(ge=0, le=180)] = 25.0
    pan_deg: Annotated[float, Field(ge=0, le=30)] = 8.0
    scale: tuple[PositiveFloat, PositiveFloat] = (0.8, 1.25)
    crop_probability: Probability = 0.25
    colour_strength: Probability = 0.6
    grey_probability: Probability = 0.1


class DetectorSettings(Record):
    """EfficientPose, in the paper recipe."""

    phi: Annotated[int, Field(ge=0, le=6)] = 0
    input_side: Annotated[int, Field(ge=64, le=4096, multiple_of=32)] = 320
    square_input: bool = False
    levels: tuple[int, ...] = (3,)
    anchors_per_cell: Literal[1, 9] = 1
    rotation: Literal["axis_angle", "two_columns"] = "two_columns"
    relative_depth: bool = True
    start: Literal["imagenet", "random"] = "imagenet"
    freeze_up_to_c3: bool = True
    pose_loss: Literal["split", "joint"] = "split"
    loss_points: Annotated[int, Field(ge=4, le=5000)] = 200
    optimisation: Optimisation = Optimisation()
    augmentation: Augmentation = Augmentation()


class LocatorSettings(Record):
    """Frames are reduced until the farthest object spans `min_span` pixels."""

    min_span: Annotated[float, Field(ge=16, le=200)] = 42.0
    width: Annotated[int, Field(ge=2, le=64)] = 16
    optimisation: LocatorOptimisation = LocatorOptimisation()


class RefinerSettings(Record):
    crop_pixels: Annotated[int, Field(ge=32, le=512, multiple_of=16)] = 96
    start: Literal["imagenet", "random"] = "imagenet"
    pose_weight: NonNegativeFloat = 0.2
    optimisation: RenderedOptimisation = RenderedOptimisation()


class RobustSettings(Record):
    """What the robust recipe adds. Of `detector.augmentation` it uses all but `pan_deg`."""

    detector_share: Annotated[float, Field(gt=0, lt=1)] = 0.2
    real_share: Probability = 0.5
    upright_share: Probability = 1.0
    occlusion_probability: Probability = 0.4
    heap_probability: Probability = 0.12
    held_out_share: Annotated[float, Field(ge=0, le=0.5)] = 0.15
    hard_cases: Annotated[int, Field(ge=1, le=20_000)] = 1500
    scenery_stock: Annotated[int, Field(ge=2, le=5000)] = 600
    shows_progress: bool = True
    """Whether each network is scored on validation renders while it trains."""


class Settings(Record):
    """What a settings file may hold. `--minutes` and `--steps` replace its budget."""

    minutes: PositiveFloat = 60.0
    steps: NonNegativeInt | None = None
    detector: DetectorSettings = DetectorSettings()
    locator: LocatorSettings = LocatorSettings()
    refiner: RefinerSettings = RefinerSettings()
    robust: RobustSettings = RobustSettings()

    @classmethod
    def from_file(cls, path: Path) -> Settings:
        document = read_yaml(path)
        with reading(path):
            return cls.model_validate(document)
