"""The way that every frame travels: proposers, fit, score, select."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from afpose_core.geometry import Pose
from afpose_core.geometry.body import Body
from afpose_core.inference.fit import Modality, fit
from afpose_core.inference.hypothesis import Hypothesis
from afpose_core.inference.neural.refiner import BodyRefiner
from afpose_core.inference.rivals import with_rivals
from afpose_core.inference.score import Scorer
from afpose_core.inference.select import Placement, Selection
from afpose_core.observation import Observation
from afpose_core.steps import Steps

# A proposal whose first crop scores between these is worth the time of further crops.
FURTHER_CROPS_FROM, FURTHER_CROPS_UP_TO = 0.3, 0.98


class Proposer(Protocol):
    needs_depth: bool
    is_slow: bool
    """Whether a search takes longer than a stream's frame."""
    can_follow: bool
    """Whether `near` gives anything."""

    def propose(
        self, observation: Observation, selection: Selection
    ) -> Iterator[Sequence[Hypothesis]]:
        """Yield groups of hypotheses that compete for the same pixels, the likeliest first.

        Each group is in `selection` before the next is asked for. An empty group is a pause, at
        which a stream may go on to its next frame.
        """

    def near(self, observation: Observation, body: Body, centred: Pose) -> Iterator[Hypothesis]:
        """Yield the starts to try in turn, for an instance that is expected at a pose."""


@dataclass(frozen=True)
class Pipeline:
    """`modalities`, `scorers` and `refiners` are by object name."""

    proposers: Sequence[Proposer]
    modalities: Mapping[str, Sequence[Modality]]
    scorers: Mapping[str, Scorer]
    refiners: Mapping[str, BodyRefiner]

    def follow(self, observation: Observation, expected: Placement, selection: Selection) -> None:
        """Look for one instance near where it is expected."""
        count = len(selection.accepted)
        for proposer in self.proposers_for(observation):
            for start in proposer.near(observation, expected.body, expected.pose):
                selection.add(self._scored([self.fit(observation, start)]))
                if len(selection.accepted) > count:
                    return

    def search(self, observation: Observation, selection: Selection) -> Steps[None]:
        """Look for instances anywhere in the frame."""
        for proposer in self.proposers_for(observation):
            for group in proposer.propose(observation, selection):
                if not group:
                    yield
                fitted = []
                for proposal in group:
                    if proposer.is_slow:
                        yield
                    fitted.append(self.examine(observation, proposal, selection.min_score))
                selection.add(self._scored(fitted))

    def proposers_for(self, observation: Observation) -> list[Proposer]:
        has_depth = observation.depth is not None
        return [one for one in self.proposers if has_depth or not one.needs_depth]

    def fit(self, observation: Observation, proposal: Hypothesis) -> Hypothesis:
        return fit(observation, proposal, self.modalities[proposal.body.name])

    def examine(
        self, observation: Observation, proposal: Hypothesis, min_score: float
    ) -> Hypothesis:
        """Fit a proposal, and again with further crops if the first leaves the matter open."""
        first = self.fit(observation, proposal)
        if not first.crops:
            return first
        if not first.reason:
            score = self.scorers[first.body.name].scored(first).score
            # Without depth or contours, only more crops can steady the distance.
            is_clear = score > FURTHER_CROPS_UP_TO and len(first.evidence) > 1
            if is_clear or score < min(FURTHER_CROPS_FROM, min_score):
                return first
        if crops := self.refiners[first.body.name].reframed(observation, first.crops[0]):
            return self.fit(observation, replace(proposal, crops=tuple(crops)))
        return first.rejected("the refiner loses it when the crop is framed a little differently")

    def _scored(self, group: Sequence[Hypothesis]) -> list[Hypothesis]:
        return [self.scorers[one.body.name].scored(one) for one in with_rivals(group, self.scorers)]
