"""The way that every frame travels: proposers, fit, score, select."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

from afpose_core.geometry import Pose
from afpose_core.geometry.body import Body
from afpose_core.inference.ambiguity import SimilarPoses
from afpose_core.inference.fit import Modality, fit
from afpose_core.inference.hypothesis import Hypothesis
from afpose_core.inference.neural.refiner import BodyRefiner
from afpose_core.inference.rivals import Contest
from afpose_core.inference.score import Scorer
from afpose_core.inference.select import Placement, Selection
from afpose_core.inference.sizes import wrong_sizes
from afpose_core.observation import Observation
from afpose_core.steps import Steps, finished

# A proposal whose first crop scores between these is worth the time of further crops.
FURTHER_CROPS_FROM, FURTHER_CROPS_UP_TO = 0.3, 0.98
# One that scores less than this is not worth comparing with its rivals.
CONTEST_FROM = 0.25


class Proposer(Protocol):
    needs_depth: bool
    is_slow: bool
    """Whether a search takes longer than a stream's frame."""
    can_follow: bool
    """Whether `near` gives anything."""

    def propose(
        self, observation: Observation, selection: Selection
    ) -> Iterator[Sequence[Hypothesis]]:
        """Yield the likeliest hypothesis that is left, and then any rivals for its pixels.

        Each such group is in `selection` before the next is asked for. An empty group is a pause,
        at which a stream may go on to its next frame.
        """

    def near(self, observation: Observation, body: Body, centred: Pose) -> Iterator[Hypothesis]:
        """Yield the starts to try in turn, for an instance that is expected at a pose."""


@dataclass(frozen=True)
class Pipeline:
    """All but the proposers are by object name.

    `modalities` fit the poses that a network proposes, and `depth_modalities` the others.
    """

    proposers: Sequence[Proposer]
    modalities: Mapping[str, Sequence[Modality]]
    depth_modalities: Mapping[str, Sequence[Modality]]
    scorers: Mapping[str, Scorer]
    refiners: Mapping[str, BodyRefiner]
    similar: Mapping[str, SimilarPoses]

    def follow(self, observation: Observation, expected: Placement, selection: Selection) -> None:
        """Look for one instance near where it is expected."""
        count = len(selection.accepted)
        for proposer in self.proposers_for(observation):
            for start in proposer.near(observation, expected.body, expected.pose):
                finished(self._judge(observation, self.fit(observation, start), (), selection))
                if len(selection.accepted) > count:
                    return

    def search(
        self, observation: Observation, selection: Selection, *, slowly: bool = True
    ) -> Steps[None]:
        """Look for instances anywhere in the frame, and only if `slowly` with slow proposers."""
        for proposer in self.proposers_for(observation):
            if proposer.is_slow and not slowly:
                continue
            for group in proposer.propose(observation, selection):
                if proposer.is_slow or not group:
                    yield
                if group:
                    lead = self.examine(observation, group[0], selection.min_score)
                    yield from self._judge(observation, lead, group[1:], selection)
        yield from self._reconsider(selection)
        yield from self._check_sizes(observation, selection)

    @property
    def needs_depth(self) -> bool:
        return all(one.needs_depth for one in self.proposers)

    def proposers_for(self, observation: Observation) -> list[Proposer]:
        has_depth = observation.depth is not None
        return [one for one in self.proposers if has_depth or not one.needs_depth]

    def fit(self, observation: Observation, proposal: Hypothesis) -> Hypothesis:
        modalities = self.depth_modalities if proposal.from_depth else self.modalities
        return fit(observation, proposal, modalities[proposal.body.name])

    def examine(
        self, observation: Observation, proposal: Hypothesis, min_score: float
    ) -> Hypothesis:
        """Fit a proposal, and again with further crops if the first leaves the matter open."""
        first = self.fit(observation, proposal)
        if not first.crops:
            return first
        if not first.reason:
            score = self.scorers[first.body.name].scored(first).score
            # Contours steady the distance only of a clear crop. Depth steadies any.
            is_steady = "depth" in first.evidence or (
                "contours" in first.evidence and first.crops[0].is_clear
            )
            is_settled = is_steady and score > FURTHER_CROPS_UP_TO
            if is_settled or score < min(FURTHER_CROPS_FROM, min_score):
                return first
        if crops := self.refiners[first.body.name].reframed(observation, first.crops[0]):
            return self.fit(observation, replace(proposal, crops=tuple(crops)))
        return first.rejected("the refiner loses it when the crop is framed a little differently")

    def _judge(
        self,
        observation: Observation,
        lead: Hypothesis,
        rivals: Sequence[Hypothesis],
        selection: Selection,
    ) -> Steps[None]:
        """Score a fitted hypothesis, let its rivals compete with it, and select."""
        lead, contest = self._scored(lead), self._contest(observation)
        is_likely = lead.agreement and lead.score >= min(CONTEST_FROM, selection.min_score)
        # A search proposes only open places, but a lost track often slides onto its neighbour.
        if not is_likely or (lead.is_expected and selection.excludes(lead)):
            selection.add(lead)
        elif lead.is_expected or not contest.is_outdone(lead, selection.unsettled):
            self._select((yield from contest.winner(lead, rivals)), selection)

    def _select(self, winner: Hypothesis, selection: Selection) -> None:
        """Add the winner of a contest, or withhold it if only its rivals stand in its way."""
        best = self._in_context(winner, selection)
        unrivalled = self._scored(replace(best, margin=None))
        if best.runner_up and best.score < selection.min_score <= unrivalled.score:
            selection.withhold(best, self.similar[best.body.name].reason(best, best.runner_up))
        else:
            selection.add(best)

    def _reconsider(self, selection: Selection) -> Steps[None]:
        """Score the contests' winners again, now that more of the frame's parts are known."""
        winners = selection.unsettled
        for one in sorted(winners, key=lambda x: -self.scorers[x.body.name].frame_log_odds(x)):
            yield
            selection.rejected.remove(one)
            self._select(one.rejected(""), selection)
        selection.accepted = [
            one if one.margin is None else self._in_context(one, selection)
            for one in selection.accepted
        ]

    def _in_context(self, hypothesis: Hypothesis, selection: Selection) -> Hypothesis:
        return self.scorers[hypothesis.body.name].among(hypothesis, selection.others(hypothesis))

    def _check_sizes(self, observation: Observation, selection: Selection) -> Steps[None]:
        found = [one for one in selection.accepted if one.agreement and not one.is_expected]
        margin = self._contest(observation).margin_over
        for body in dict.fromkeys(one.body for one in found):
            instances = [one for one in found if one.body is body]
            wrong = yield from wrong_sizes(instances, margin, selection.min_score)
            for one, reason in wrong.items():
                selection.revoke(one, reason)

    def _contest(self, observation: Observation) -> Contest:
        return Contest(self.similar, self.scorers, partial(self.fit, observation))

    def _scored(self, hypothesis: Hypothesis) -> Hypothesis:
        return self.scorers[hypothesis.body.name].scored(hypothesis)
