"""From a hypothesis's features to the probability that its pose is not wrong."""

from collections.abc import Iterable
from dataclasses import replace

from scipy.special import expit

from afpose_core.inference.hypothesis import DETECTOR, Hypothesis
from afpose_core.models.error_model import LogisticWeights, general_weights


def conditions(hypothesis: Hypothesis) -> frozenset[str]:
    """Return what a hypothesis was made from, in the terms of `LogisticWeights.needs`."""
    met = set(hypothesis.evidence)
    if len(hypothesis.crops) > 1:
        met.add("several_crops")
    if "depth" in met and hypothesis.body.mesh is not None:
        met.add("mesh")
    if hypothesis.from_depth:
        met.add("depth_proposal")
    return frozenset(met)


class Scorer:
    """Scores with the most specific weights that apply. A body's `own` replace general ones."""

    def __init__(self, own: Iterable[LogisticWeights] = ()) -> None:
        by_needs = {frozenset(one.needs): one for one in (*general_weights(), *own)}
        self._weights = sorted(by_needs.items(), key=lambda entry: -len(entry[0]))

    def log_odds(self, hypothesis: Hypothesis) -> float:
        met = conditions(hypothesis)
        weights = next(one for needs, one in self._weights if needs <= met)
        return weights.log_odds(hypothesis.features) + hypothesis.prior_log_odds

    def scored(self, hypothesis: Hypothesis) -> Hypothesis:
        """A detector's own pose has no features, and keeps its class score."""
        if hypothesis.reason:
            return replace(hypothesis, score=0.0)
        if DETECTOR in hypothesis.evidence:
            return hypothesis
        return replace(hypothesis, score=float(expit(self.log_odds(hypothesis))))
