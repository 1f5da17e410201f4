"""The one loop that adds each kind of evidence to a hypothesis."""

from collections.abc import Iterable
from typing import Protocol

from afpose_core.inference.hypothesis import Hypothesis
from afpose_core.observation import Observation


class Modality(Protocol):
    """One kind of evidence about one body."""

    def update(self, observation: Observation, hypothesis: Hypothesis) -> Hypothesis:
        """Add a term to the belief and features for the score, or reject the hypothesis.

        Return the hypothesis unchanged if this frame offers no such evidence.
        """


def fit(
    observation: Observation, hypothesis: Hypothesis, modalities: Iterable[Modality]
) -> Hypothesis:
    """Each modality starts from the belief that those before it have left."""
    for modality in modalities:
        if hypothesis.reason:
            break
        hypothesis = modality.update(observation, hypothesis)
    return hypothesis
