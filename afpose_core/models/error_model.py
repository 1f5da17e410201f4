"""What a model knows about its own errors, as `model.json` stores it."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, TypeAdapter

from afpose_core.arrays import Array
from afpose_core.errors import ModelError
from afpose_core.files.documents import Record
from afpose_core.geometry.viewpoints import sphere_directions

DIRECTIONS = sphere_directions(160)
# The weights for poses that a network proposed, and for those that depth did.
GENERAL_SCORES = Path(__file__).with_name("general_scores.json")
MESH_SCORES = Path(__file__).with_name("mesh_scores.json")

# A pose is wrong if it is off by more than this, in diameters or in radians.
WRONG_DIAMETERS, WRONG_ANGLE = 0.3, np.radians(20)
# The `source` of errors that were measured against afpose's own labels.
MODEL_LABELLED = "model-labelled frames"

PER_AXIS_GROUP = Field(min_length=4, max_length=4)


class LogisticWeights(Record):
    """The log odds that a pose is not wrong: the `intercept`, less each feature times its penalty.

    They apply to a pose that was made from all that `needs` names.
    """

    needs: tuple[str, ...] = ()
    intercept: float
    penalties: dict[str, NonNegativeFloat]

    def log_odds(self, features: Mapping[str, float]) -> float:
        if missing := self.penalties.keys() - features.keys():
            raise ModelError(f"the score needs features that are not measured: {sorted(missing)}")
        return self.intercept - sum(features[name] * x for name, x in self.penalties.items())


class CovarianceModel(Record):
    """The covariance of the refiner's errors. Tuples hold: sideways, depth, tilt and roll.

    `scales` widen the solver's standard deviations. `independent` are standard deviations that
    the solver cannot see, in diameters, shares of the distance and radians. Both grow with a
    crop's residual and with its normalised residual, to the powers given.
    """

    distance_scale: PositiveFloat = 1.0
    scales: Annotated[tuple[PositiveFloat, ...], PER_AXIS_GROUP]
    independent: Annotated[tuple[NonNegativeFloat, ...], PER_AXIS_GROUP] = (0.0, 0.0, 0.0, 0.0)
    residual_power: NonNegativeFloat = 0.0
    normalised_residual_power: NonNegativeFloat = 0.0


class ViewpointTable(Record):
    """The object from each of `DIRECTIONS`, in its own frame, and its largest roll in training.

    `areas` are its silhouette's, in square diameters. `trained` has a 1 for a direction that
    training showed.
    """

    areas: Annotated[str, Field(pattern=rf"^\d*\.?\d+( \d*\.?\d+){{{len(DIRECTIONS) - 1}}}$")]
    trained: Annotated[str, Field(pattern=rf"^[01]{{{len(DIRECTIONS)}}}$")]
    roll: NonNegativeFloat

    def as_arrays(self) -> tuple[Array, Array]:
        return np.array(self.areas.split(), float), np.array(list(self.trained)) == "1"


class ErrorModel(Record):
    """Fitted to cases from `frames` distinct frames of `source`, which training did not use.

    Where none of `scores` applies, the general weights do, which were fitted to several objects.
    """

    covariance: CovarianceModel
    scores: tuple[LogisticWeights, ...] = ()
    viewpoints: ViewpointTable | None = None
    frames: PositiveInt
    source: str


@cache
def general_weights() -> tuple[LogisticWeights, ...]:
    read = TypeAdapter(tuple[LogisticWeights, ...]).validate_json
    return read(GENERAL_SCORES.read_bytes()) + read(MESH_SCORES.read_bytes())
