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
from scipy.special import expit

from afpose_core.arrays import Array


@dataclass(frozen=True, eq=False)
class ScoreNetwork:
    """A logistic regression on n `features`, and on m rectified sums of them.

    `hidden` (n + 1, m) makes those sums. `output` (m + n + 1) weighs them, and then the features.
    The last row of each is its bias. `share` is how much of a score this network gives.
    """

    share: float
    features: list[str]
    hidden: Array
    output: Array

    def probabilities(self, features: Mapping[str, Array]) -> Array:
        inputs = np.array([features[name] for name in self.features]).T
        sums = np.maximum(inputs @ self.hidden[:-1] + self.hidden[-1], 0)
        return np.asarray(expit(np.hstack([sums, inputs]) @ self.output[:-1] + self.output[-1]))


def scored(features: Mapping[str, Array], stage: int) -> Array:
    """Return the probability that each pose is right, after a round of alignment.

    Several networks are averaged, and some see only part of the features. So a pose survives one
    misleading kind of evidence, such as the depth inside an opening that the mesh closes.
    """
    return np.asarray(sum(one.share * one.probabilities(features) for one in _networks()[stage]))


@cache
def _networks() -> list[list[ScoreNetwork]]:
    saved = json.loads(files("afpose_core.matching").joinpath("scores.json").read_text("utf-8"))
    return [
        [
            ScoreNetwork(x["share"], x["features"], np.array(x["hidden"]), np.array(x["output"]))
            for x in networks
        ]
        for networks in saved
    ]
