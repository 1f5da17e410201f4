"""From a hypothesis's features to the probability that its pose is not wrong."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import expit

from afpose_core.geometry.body import Body
from afpose_core.inference.hypothesis import DETECTOR, Hypothesis
from afpose_core.models.error_model import WRONG_DIAMETERS, LogisticWeights, general_weights
from afpose_core.solving.covariances import log_odds_within

# The weights were fitted to a search's proposals, of which few are right. A pose that is where an
# instance was last seen is likelier by these log odds: than such a proposal, and than its own flip.
EXPECTED_LOG_ODDS, EXPECTED_MARGIN = 5.2, 4.0
# In a contest, a difference between two scores counts ever less beyond these log odds.
CLEAR_DIFFERENCE = 3.0
# What the weights of the prior need.
CONTEXT = frozenset({"context"})
# This many other instances of a part give half of what a whole heap adds to the prior.
HALF_HEAP = 4
# What a pose gains from its prior falls to nothing when this share of it is covered.
MAX_COVERED = 0.25
# A network's covariance allows for scenes that are harder than those of training. In the scenes
# that its score is for, it is about this many times as wide as its errors in distance.
NETWORK_ALLOWANCE = 2.3


def score_shortfall(own: float, other: float) -> float:
    """Return how far one pose's log odds fall short of another's."""
    return math.asinh((other - own) / CLEAR_DIFFERENCE)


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
    return frozenset(met)


def contest_conditions(hypothesis: Hypothesis) -> frozenset[str]:
    """Blurred depth fills small holes and rounds off pins, so edges count for more there."""
    is_sharp = hypothesis.agreement and hypothesis.agreement.depth.pixels.is_sharp
    return frozenset({"rival", "sharp_depth"} if is_sharp else {"rival"})


def context_features(body: Body, others: Sequence[Body]) -> dict[str, float]:
    """Describe the other parts that are found in a frame.

    A fair match is probably right in a heap of that part, and probably chance among unknown things.
    """
    return {
        "few_of_its_kind": HALF_HEAP / (HALF_HEAP + others.count(body)),
        "few_known_parts": 1 / (1 + len(others)),
    }


class Scorer:
    """Scores with the most specific weights that apply. A body's `own` replace general ones."""

    def __init__(self, own: Iterable[LogisticWeights] = ()) -> None:
        by_needs = {frozenset(one.needs): one for one in (*general_weights(), *own)}
        self._weights = sorted(by_needs.items(), key=lambda entry: -len(entry[0]))

    def weights_for(self, met: frozenset[str]) -> LogisticWeights:
        return next(one for needs, one in self._weights if needs <= met)

    def frame_log_odds(self, hypothesis: Hypothesis) -> float:
        """Return the log odds that this frame alone gives, up to what the covariance allows."""
        log_odds = self.weights_for(conditions(hypothesis)).log_odds(hypothesis.features)
        if not hypothesis.crops or "depth" in hypothesis.evidence:
            return log_odds
        radius = WRONG_DIAMETERS * hypothesis.body.diameter
        if "contours" not in hypothesis.evidence:
            radius *= NETWORK_ALLOWANCE
        return min(log_odds, log_odds_within(hypothesis.belief.covariance, radius))

    def log_odds(self, hypothesis: Hypothesis) -> float:
        """Return the log odds of a pose if it had no rivals."""
        prior = EXPECTED_LOG_ODDS if hypothesis.is_expected else hypothesis.prior
        return self.frame_log_odds(hypothesis) + prior

    def among(self, hypothesis: Hypothesis, others: Sequence[Body]) -> Hypothesis:
        """Score a pose that depth proposed, given the other parts that are found."""
        prior = self.weights_for(CONTEXT).log_odds(context_features(hypothesis.body, others))
        assert hypothesis.agreement is not None
        # A robot does not pick a part that others lie on, so no risk is taken to publish one.
        covered = hypothesis.agreement.depth.pixels.covered_share
        prior = min(prior, prior * max(1 - covered / MAX_COVERED, 0))
        return self.scored(replace(hypothesis, prior=float(prior)))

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
        log_odds = self.log_odds(hypothesis)
        if hypothesis.margin is not None:
            log_odds = -np.logaddexp(-log_odds, -hypothesis.margin)
        return replace(hypothesis, score=float(expit(log_odds)))
