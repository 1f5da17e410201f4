"""Letting look-alikes compete: other part numbers, and other sides of the same part."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from afpose_core.comparison.agreement import Agreement
from afpose_core.comparison.differences import differences
from afpose_core.comparison.projection import window_of
from afpose_core.geometry import Pose
from afpose_core.geometry.body import Body
from afpose_core.inference.ambiguity import SimilarPoses
from afpose_core.inference.hypothesis import Hypothesis
from afpose_core.inference.score import Scorer, score_shortfall
from afpose_core.inference.select import Placement
from afpose_core.inference.shape import compared, principal_axes
from afpose_core.steps import Steps

# A rival that is this far behind before it is fitted, in log odds, is dropped.
CLEAR_MARGIN = 7.0
# One of another body that is less far behind than this still has its flips tried.
NEAR_COPY_MARGIN = 1.5 * CLEAR_MARGIN
# A pose that scores less than these log odds is also tried upside down, if its readings have a
# standard deviation from one plane of less than this many diameters.
SURE_LOG_ODDS, MAX_RELIEF = 5.0, 0.03
# Each pose's own features that are compared, where both have them. They tell what is too fine for
# a comparison of pixels: the print, and a part that is a little thicker.
COMPARED_FEATURES = "print_differs", "outline_of_other_size", "residual_to_noise"


@dataclass(frozen=True)
class Contest:
    """`similar` and `scorers` are by object name. `fit` fits a proposal to the frame."""

    similar: Mapping[str, SimilarPoses]
    scorers: Mapping[str, Scorer]
    fit: Callable[[Hypothesis], Hypothesis]
    _margins: dict[tuple[Hypothesis, Hypothesis], float] = field(default_factory=dict)

    def winner(
        self,
        lead: Hypothesis,
        proposals: Sequence[Hypothesis],
    ) -> Steps[Hypothesis]:
        """Return the best of a scored hypothesis, other proposals of its place, and their flips.

        Its score is lowered by the odds of the others, and its `runner_up` is the closest of them.
        """
        entrants = [lead]
        first = yield from self._challenged(lead, proposals, entrants)
        best = yield from self._challenged(first, self._flips(first), entrants)
        if best is not first:
            # The loser may have been fitted poorly, so the winner meets its own flips too.
            others = [best]
            best = yield from self._challenged(best, self._flips(best), others)
            entrants = others + [x for x in entrants if not self._is_among(x, others)]
        for other in self._near_copies(best, [*entrants, *proposals]):
            best = yield from self._challenged(best, self._flips(other), entrants)
        if self.scorers[best.body.name].log_odds(best) < SURE_LOG_ODDS:
            best = yield from self._challenged(best, overturned(best), entrants, hastily=False)
        rivals = [one for one in (*entrants, best.runner_up) if one is not None and one is not best]
        margins = np.array([self._margin(best, one) for one in rivals])
        scorer, margin = self.scorers[best.body.name], -float(np.logaddexp.reduce(-margins))
        is_ambiguous = margins.min(initial=np.inf) < scorer.log_odds(best)
        runner_up = rivals[margins.argmin()] if is_ambiguous else None
        return scorer.scored(replace(best, margin=margin, runner_up=runner_up))

    def is_outdone(self, lead: Hypothesis, winners: Sequence[Hypothesis]) -> bool:
        """Tell whether a pose is no better than the `winners` of earlier contests for its place.

        Another contest there would meet the same rivals, and leave the place as unsettled.
        """
        same_place = [one for one in winners if Placement.from_hypothesis(one).excludes(lead)]
        best = max(same_place, key=lambda one: one.score, default=None)
        return best is not None and self._margin(best, lead) > 0

    def margin_over(self, fitted: Hypothesis, proposal: Hypothesis, hastily: bool) -> float:
        """Return the log odds of a fitted hypothesis against one proposal of its place.

        If `hastily`, a proposal that is clearly behind is not fitted.
        """
        if hastily and (margin := self._margin(fitted, proposal)) > CLEAR_MARGIN:
            return margin
        rival = self.fit(proposal)
        return self._margin(fitted, proposal if rival.reason else rival)

    def _challenged(
        self,
        best: Hypothesis,
        proposals: Sequence[Hypothesis],
        entrants: list[Hypothesis],
        *,
        hastily: bool = True,
    ) -> Steps[Hypothesis]:
        """Add the proposals that are new and come close to the `entrants`, and return the best."""
        for proposal in proposals:
            # A fit has already compared the poses that differ in their print alone.
            same = self.similar[proposal.body.name].fill_the_same_space
            if any(one.body is proposal.body and same(proposal.pose, one.pose) for one in entrants):
                continue
            yield
            if hastily and self._margin(best, proposal) > CLEAR_MARGIN:
                continue
            rival = self.fit(proposal)
            if rival.reason or self._is_among(rival, entrants):
                continue
            if Placement.from_hypothesis(best).excludes(rival):
                entrants.append(rival)
                best = rival if self._margin(best, rival) < 0 else best
        return best

    def _near_copies(self, best: Hypothesis, rivals: Sequence[Hypothesis]) -> list[Hypothesis]:
        """Return the first rival of each other body that differs little from the best pose.

        It may have lost only because the feature that tells it apart was turned the wrong way.
        """
        copies: dict[Body, Hypothesis] = {}
        for one in rivals:
            is_new = one.body is not best.body and one.body not in copies
            if is_new and (one.agreement or self._margin(best, one) < NEAR_COPY_MARGIN):
                copies[one.body] = one
        return list(copies.values())

    def _flips(self, start: Hypothesis) -> list[Hypothesis]:
        motions = self.similar[start.body.name].near_symmetries
        return [Hypothesis.from_depth_pose(start.body, start.pose @ one) for one in motions]

    def _is_among(self, fitted: Hypothesis, others: Sequence[Hypothesis]) -> bool:
        same = self.similar[fitted.body.name].are_the_same
        return any(one.body is fitted.body and same(fitted.pose, one.pose) for one in others)

    def _margin(self, first: Hypothesis, second: Hypothesis) -> float:
        """Return the log odds that `first` is right, if one of the two is."""
        if (first, second) in self._margins:
            return self._margins[first, second]
        score = 0.0
        if second.agreement is not None:
            both = (self.scorers[one.body.name].frame_log_odds(one) for one in (first, second))
            score = score_shortfall(*both)
        features = shortfalls(first, second) | {"score": score}
        margin = self.scorers[first.body.name].margin(first, second, features)
        return self._margins.setdefault((first, second), margin)


def overturned(fitted: Hypothesis) -> list[Hypothesis]:
    """Return the two ways to turn a pose upside down on its readings, if those are flat.

    A bracket that shows little but one flat side fits either way up, however asymmetric it is.
    """
    assert fitted.agreement is not None
    assert fitted.readings is not None
    own, body, proposals = fitted.agreement.depth, fitted.body, []
    front, centre = own.projection.depth, own.projection.pose.translation
    variances, directions = np.linalg.eigh(np.cov(fitted.readings.T))
    if variances[0] > (MAX_RELIEF * body.diameter) ** 2:
        return []
    normal, axes = directions[:, 0], (own.projection.pose.rotation @ principal_axes(body)).T
    for axis in np.cross(normal, axes[np.argsort(np.abs(axes @ normal))[:2]]):
        rotation = (
            2 * np.outer(axis, axis) / (axis @ axis) - np.eye(3)
        ) @ own.projection.pose.rotation
        drawn = compared(own.frame, body, Pose(rotation, centre), own.projection.level).projection
        other = window_of(drawn.depth, own.projection.corner - drawn.corner, front.shape)
        if len(offsets := (front - other)[own.confirmed & (other > 0)]):
            moved = centre * (1 + float(np.median(offsets)) / centre[2])
            proposals.append(Hypothesis.from_depth_pose(body, Pose(rotation, moved)))
    return proposals


def shortfalls(first: Hypothesis, second: Hypothesis) -> dict[str, float]:
    """Return how much worse a fitted hypothesis looks than another, which need not be fitted."""
    own, other = first.agreement, second.agreement
    assert own is not None
    frame, level = own.depth.frame, own.depth.projection.level
    if other is None:
        other = Agreement(compared(frame, second.body, second.pose, level), second.pose)
    elif other.depth.projection.level is not level:
        again = compared(frame, second.body, other.depth.projection.pose, level)
        other = Agreement(again, other.pose)
    features = differences(own, other)
    for name in COMPARED_FEATURES:
        in_both = name in first.features and name in second.features
        features[name] = first.features[name] - second.features[name] if in_both else 0.0
    if first.body is not second.body:
        # Two prints are compared less surely than two sides of one.
        features["other_print_differs"], features["print_differs"] = features["print_differs"], 0.0
    return {"other_print_differs": 0.0} | features
