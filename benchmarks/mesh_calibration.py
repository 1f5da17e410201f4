"""Calibrating the scores of `mesh_scores.py` on the poses that come through a whole search.

Rivals, neighbours and other sizes remove most wrong poses that the score was fitted to. How many
are left depends on what else is found in the frame.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from afpose_core.arrays import Array
from afpose_core.datasets import Frame
from afpose_core.inference.hypothesis import Hypothesis
from afpose_core.inference.score import CONTEXT, Scorer, context_features
from afpose_core.models.error_model import LogisticWeights
from mesh_examples import Described, Features, Source, scored_with, seeking

# Poses down to this score are calibrated, if rivals leave them this share of it.
LOW_SCORE, UNRIVALLED = 0.15, 0.85
# Other poses count as found from this score.
FOUND_SCORE = 0.85
NO_CONTEXT = LogisticWeights(needs=tuple(CONTEXT), intercept=0, penalties={})
# The standard deviation of each parameter's prior, in log odds.
PRIOR_STD = 3.0


class Selected(NamedTuple):
    pose: Described
    context: Features
    is_right: bool


def selected_poses(source: Source, weights: list[LogisticWeights]) -> Iterator[Selected]:
    """Search with all meshes, and with each absent one alone. A third of the frames lose colour."""
    estimator = scored_with(source.estimator, [*weights, NO_CONTEXT])
    alone = {key: seeking(estimator, one.name) for key, one in source.dataset.objects.items()}
    for frame, observation in source.examples():
        blank = replace(observation, image=np.full_like(observation.image, 128))
        absent = sorted(alone.keys() - {one.object_id for one in frame.instances})
        searches = [(estimator, observation), *((alone[key], observation) for key in absent)]
        for searcher, seen in searches + [(estimator, blank)] * (frame.number % 3 == 0):
            found = searcher.locate(seen, min_score=LOW_SCORE).accepted
            yield from _labelled(source, frame, found, Scorer(weights))


def _labelled(
    source: Source, frame: Frame, found: Sequence[Hypothesis], scorer: Scorer
) -> Iterator[Selected]:
    for one in found:
        is_right = source.is_right(frame, one)
        if is_right is None or one.score < UNRIVALLED * expit(scorer.frame_log_odds(one)):
            continue
        if not is_right and source.looks_like_an_instance(frame, one):
            continue
        pose = Described.from_hypothesis(one)
        others = [x.body for x in found if x is not one and x.score > FOUND_SCORE]
        yield Selected(pose, context_features(one.body, others), is_right)
        # A model of this mesh alone would find a right pose too, though none of the other parts.
        if is_right and others and one.body not in others:
            yield Selected(pose, context_features(one.body, []), is_right)


def calibrated(weights: list[LogisticWeights], poses: Sequence[Selected]) -> list[LogisticWeights]:
    """Raise the intercepts, with colour and without, and add the weights of the context."""
    scorer, names = Scorer(weights), sorted(poses[0].context)
    described, contexts, is_right = zip(*poses, strict=True)
    log_odds = np.array([scorer.weights_for(x.conditions).log_odds(x.features) for x in described])
    has_colour = np.array(["colour" in one.conditions for one in described])
    context = np.array([[one[name] for name in names] for one in contexts])

    def cost(values: Array) -> float:
        # Some poses are wrong although no feature could show it, and more so among unknown things.
        undetectable = expit(values[-2] + context.sum(axis=1) * values[-1])
        gains = np.where(has_colour, *values[:2]) - context @ values[2:-2]
        right = (1 - undetectable) * expit(log_odds + gains)
        likelihood = np.log(np.where(is_right, right, 1 - right)).sum()
        return float(values @ values / 2 / PRIOR_STD**2 - likelihood)

    bounds = [(None, None)] * 2 + [(0, None)] * len(names) + [(None, None)] * 2
    start = [0, 0, *np.zeros(len(names)), -4, 0]
    with_colour, without, *penalties = minimize(cost, start, bounds=bounds).x[:-2]

    def raised(one: LogisticWeights) -> LogisticWeights:
        gain = (with_colour if "colour" in one.needs else without) - sum(penalties) / 2
        intercept = one.intercept + gain * ("depth_proposal" in one.needs)
        return one.model_copy(update={"intercept": round(intercept, 3)})

    prior = LogisticWeights(
        needs=tuple(CONTEXT),
        intercept=round(sum(penalties) / 2, 3),
        penalties={name: round(one, 3) for name, one in zip(names, penalties, strict=True)},
    )
    return [*map(raised, weights), prior]
