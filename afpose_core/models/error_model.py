"""What a model knows about its own errors, as `model.json` stores it."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, TypeAdapter

from afpose_core.arrays import Array
from afpose_core.files.documents import Record
from afpose_core.geometry.viewpoints import sphere_directions

DIRECTIONS = sphere_directions(160)
GENERAL_SCORES = Path(__file__).with_name("general_scores.json")

PER_AXIS_GROUP = Field(min_length=4, max_length=4)


class Odds(Record):
    """The log odds that a pose is not wrong: `best`, less each cue times its penalty."""

    best: float
    penalties: dict[str, NonNegativeFloat]

    def log_odds(self, cues: Mapping[str, float]) -> float:
        return self.best - sum(cues.get(name, 0) * each for name, each in self.penalties.items())


class Spread(Record):
    """How the refiner's errors are spread. Each four are sideways, in depth, in tilt and in roll.

    `scales` widen the solver's deviations. `independent` are deviations that the solver cannot
    see, in diameters, shares of the distance and radians. Both grow with a look's doubt and with
    its surprise, to the powers given.
    """

    distance_scale: PositiveFloat = 1.0
    scales: Annotated[tuple[PositiveFloat, ...], PER_AXIS_GROUP]
    independent: Annotated[tuple[NonNegativeFloat, ...], PER_AXIS_GROUP] = (0.0, 0.0, 0.0, 0.0)
    doubt_power: NonNegativeFloat = 0.0
    surprise_power: NonNegativeFloat = 0.0


class Sides(Record):
    """The object from each of `DIRECTIONS`, in its own frame, and how far it leant in training.

    `areas` are its silhouette's, in square diameters. `trained` has a 1 for a direction that
    training showed.
    """

    areas: Annotated[str, Field(pattern=rf"^\d*\.?\d+( \d*\.?\d+){{{len(DIRECTIONS) - 1}}}$")]
    trained: Annotated[str, Field(pattern=rf"^[01]{{{len(DIRECTIONS)}}}$")]
    lean: NonNegativeFloat

    def as_arrays(self) -> tuple[Array, Array]:
        return np.array(self.areas.split(), float), np.array(list(self.trained)) == "1"


class ErrorModel(Record):
    """Fitted to cases from `frames` distinct frames of `source`, which training did not use.

    `scores` has the odds for each route, a kind of evidence and of look. Any that is missing takes
    the general odds, which were fitted to several objects.
    """

    spread: Spread
    scores: dict[str, Odds] = Field(default_factory=dict)
    sides: Sides | None = None
    frames: PositiveInt
    source: str


@cache
def general_scores() -> dict[str, Odds]:
    return TypeAdapter(dict[str, Odds]).validate_json(GENERAL_SCORES.read_bytes())
