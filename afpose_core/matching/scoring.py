"""From features of agreement to the probability that a pose is right.

`benchmarks/template_scores.py` fits the weights, which are in scores.json.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import numpy as np

from afpose_core.arrays import Array


@dataclass(frozen=True, eq=False)
class ScoreNetwork:
    """A logistic regression on n `features`, and on m rectified sums of them.

    `hidden` (n + 1, m) makes those sums. `output` (m + n + 1) weighs them, and then the features.
    The last row of each is its bias.
    """

    features: list[str]
    hidden: Array
    output: Array

    def log_odds(self, features: Mapping[str, Array]) -> Array:
        inputs = np.array([features[name] for name in self.features]).T
        sums = np.maximum(inputs @ self.hidden[:-1] + self.hidden[-1], 0)
        return np.asarray(np.hstack([sums, inputs]) @ self.output[:-1] + self.output[-1])


@cache
def score_networks() -> list[ScoreNetwork]:
    """Return the network for each round of alignment."""
    saved = json.loads(files("afpose_core.matching").joinpath("scores.json").read_text("utf-8"))
    return [
        ScoreNetwork(x["features"], np.array(x["hidden"]), np.array(x["output"])) for x in saved
    ]
