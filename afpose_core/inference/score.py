"""From a hypothesis's features to the probability that its pose is not wrong."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from scipy.special import expit

from afpose_core.inference.hypothesis import DETECTOR, Hypothesis
from afpose_core.models.error_model import LogisticWeights, general_weights

# The weights were fitted to a search's proposals, of which few are right. A pose that is where an
# instance was last seen is likelier by these log odds: than such a proposal, and than its own flip.
EXPECTED_LOG_ODDS, EXPECTED_MARGIN = 5.2, 4.0
# In a contest, each of two scores counts only this far, in log odds.
MAX_LOG_ODDS = 8.0


def score_shortfall(own: float, other: float) -> float:
    """Return how far one pose's log odds fall short of another's."""
    own, other = (min(max(one, -MAX_LOG_ODDS), MAX_LOG_ODDS) for one in (own, other))
    return other - own


def conditions(hypothesis: Hypothesis) -> frozenset[str]:
    """Return what a hypothesis was made from, in the terms of `LogisticWeights.needs`."""
    met = set(hypothesis.evidence)
    if len(hypothesis.crops) > 1:
        met.add("several_crops")
    if "depth" in met and hypothesis.body.mesh is not None:
        met.add("mesh")
    if hypothesis.from_depth:
        met.add("depth_proposal")
    if hypothesis.agreement and hypothesis.agreement.depth.frame.has_colour:
        met.add("colour")
    if hypothesis.agreement and hypothesis.agreement.depth.pixels.is_sharp:
        met.add("sharp_depth")
    return frozenset(met)


def contest_conditions(hypothesis: Hypothesis) -> frozenset[str]:
    """Blurred depth fills small holes and rounds off pins, so edges count for more there."""
    return conditions(hypothesis) & {"sharp_depth"} | {"rival"}


class Scorer:
    """Scores with the most specific weights that apply. A body's `own` replace general ones."""

    def __init__(self, own: Iterable[LogisticWeights] = ()) -> None:
        by_needs = {frozenset(one.needs): one for one in (*general_weights(), *own)}
        self._weights = sorted(by_needs.items(), key=lambda entry: -len(entry[0]))

    def weights_for(self, met: frozenset[str]) -> LogisticWeights:
        return next(one for needs, one in self._weights if needs <= met)

    def frame_log_odds(self, hypothesis: Hypothesis) -> float:
        """Return the log odds that this frame alone gives."""
        return self.weights_for(conditions(hypothesis)).log_odds(hypothesis.features)

    def log_odds(self, hypothesis: Hypothesis) -> float:
        return self.frame_log_odds(hypothesis) + EXPECTED_LOG_ODDS * hypothesis.is_expected

    def margin(
        self, first: Hypothesis, second: Hypothesis, shortfalls: Mapping[str, float]
    ) -> float:
        """Return the log odds that `first` is right and not `second`, from how it falls short."""
        weights = self.weights_for(contest_conditions(first))
        lead = first.is_expected - second.is_expected
        return weights.log_odds(shortfalls) + EXPECTED_MARGIN * lead

    def scored(self, hypothesis: Hypothesis) -> Hypothesis:
        """A detector's own pose has no features, and keeps its class score."""
        if hypothesis.reason:
            return replace(hypothesis, score=0.0)
        if DETECTOR in hypothesis.evidence:
            return hypothesis
        return replace(hypothesis, score=float(expit(self.log_odds(hypothesis))))
