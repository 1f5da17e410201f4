"""How close behind a hypothesis is the next one that explains the same depth readings."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import expit

from afpose_core.inference.hypothesis import Hypothesis
from afpose_core.inference.modalities.colour import COLOUR_MARGIN
from afpose_core.inference.score import Scorer
from afpose_core.inference.select import Placement


def with_rivals(group: Sequence[Hypothesis], scorers: Mapping[str, Scorer]) -> list[Hypothesis]:
    """Give each hypothesis that rests on depth the feature `rival`, from 0 to 1."""
    rivals = [one for one in group if one.readings is not None and not one.reason]
    merits = {
        one: scorers[one.body.name].log_odds(_with_rival(one, 0.0))
        - one.features["colour_residual"] / (2 * COLOUR_MARGIN)
        for one in rivals
    }

    def judged(one: Hypothesis) -> Hypothesis:
        placement = Placement(one.body, one.pose)
        others = [
            merits[other]
            for other in rivals
            if not (other.body is one.body and one.body.is_same_pose(other.pose, one.pose))
            and placement.excludes(other.body, other.pose.translation, other.readings)
        ]
        return _with_rival(one, float(expit(2 - merits[one] + max(others, default=-np.inf))))

    return [judged(one) if one in merits else one for one in group]


def _with_rival(hypothesis: Hypothesis, value: float) -> Hypothesis:
    return replace(hypothesis, features=hypothesis.features | {"rival": value})
