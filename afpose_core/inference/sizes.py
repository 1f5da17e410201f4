"""Telling a part from one of another length or thickness, which the model does not know."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logit

from afpose_core.geometry.body import Body
from afpose_core.inference.hypothesis import Hypothesis
from afpose_core.inference.shape import light_mesh, once_for_each_body, principal_axes
from afpose_core.steps import Steps

# The next size of a part is about this many times as long or as thick.
SIZE_STEP = 1.18
# For each kind of other size: its scale, and whether that is along the part or across it.
KINDS = {
    "longer": (SIZE_STEP, True),
    "shorter": (1 / SIZE_STEP, True),
    "thicker": (SIZE_STEP, False),
    "thinner": (1 / SIZE_STEP, False),
}
# This many of a body's instances are compared with every other size.
SUSPECTS = 3
# Another size must win by these log odds, since it is so much less likely to be there.
MIN_MARGIN = 4.0
# An instance is not suspected if these features sum to less than this.
SIGNS = "outline_of_other_size", "unmarked_leak_on_one_side", "seen_far_through"
MIN_SIGNS = 0.2

type Margin = Callable[[Hypothesis, Hypothesis, bool], float]


@dataclass(frozen=True, eq=False)
class OtherSize:
    """A stretched copy of a body, about the same centre."""

    kind: str
    body: Body

    def in_place_of(self, hypothesis: Hypothesis) -> Hypothesis:
        """A thicker copy lies further back, so that its front is still on the depth readings."""
        (scale, is_along), pose = KINDS[self.kind], hypothesis.pose
        if not is_along and hypothesis.readings is not None:
            front = hypothesis.readings[:, 2].mean() / pose.translation[2]
            pose = replace(pose, translation=pose.translation * (front + scale * (1 - front)))
        return Hypothesis.from_depth_pose(self.body, pose)


@once_for_each_body
def other_sizes(body: Body) -> list[OtherSize]:
    """Return the body made longer and shorter at either end, and thicker and thinner.

    Only one half is stretched, since a longer bolt has the same head.
    """
    mesh, axis, sizes = light_mesh(body), principal_axes(body)[:, 2], []
    places = mesh.vertices @ axis
    offsets = 2 * places - places.min() - places.max()
    across = mesh.vertices - np.outer(places, axis)
    ends = np.outer(offsets.clip(min=0), axis), np.outer(offsets.clip(max=0), axis)
    for kind, (scale, is_along) in KINDS.items():
        for move in ends if is_along else [across]:
            other = replace(mesh, vertices=mesh.vertices + (scale - 1) * move)
            sizes.append(OtherSize(kind, Body(body.name, np.zeros(3), body.diameter, mesh=other)))
    return sizes


def wrong_sizes(
    instances: Sequence[Hypothesis], margin: Margin, min_score: float
) -> Steps[dict[Hypothesis, str]]:
    """Return those of one body's instances that another size explains better, with the reason.

    `margin` gives the log odds of an instance against a proposal. If most are of another
    size, so may the rest be, whose telling end is hidden: each must then show that it is not.
    """
    instances = sorted(instances, key=_signs, reverse=True)
    suspects = [one for one in instances[:SUSPECTS] if _signs(one) > MIN_SIGNS]
    margins: dict[str, list[float]] = {kind: [] for kind in KINDS}
    for one in suspects:
        for kind in KINDS:
            margins[kind].append((yield from _margin_over(one, kind, margin, hastily=True)))
    # One instance may be clearly of another size, or all may be, though each shows it only faintly.
    totals = {kind: min(sum(x), MIN_MARGIN + min(x, default=0)) for kind, x in margins.items()}
    kind = min(KINDS, key=totals.__getitem__)
    if totals[kind] >= 0:
        return {}
    fitted = {}
    for one in instances:
        fitted[one] = yield from _margin_over(one, kind, margin, hastily=False)
    all_differ = np.clip(list(fitted.values()), -MIN_MARGIN, MIN_MARGIN).sum() < -2 * MIN_MARGIN
    needed = logit(min_score) + MIN_MARGIN if all_differ else -MIN_MARGIN
    reason = (
        f"a {kind} part of this shape fits there better: check the part number, or import that "
        "part's mesh too"
    )
    return {one: reason for one, log_odds in fitted.items() if log_odds < needed}


def _margin_over(instance: Hypothesis, kind: str, margin: Margin, *, hastily: bool) -> Steps[float]:
    margins = []
    for size in other_sizes(instance.body):
        if size.kind == kind:
            yield
            margins.append(margin(instance, size.in_place_of(instance), hastily))
    return min(margins)


def _signs(hypothesis: Hypothesis) -> float:
    """With no image, any leak counts as unmarked."""
    features = hypothesis.features
    usual = {
        "outline_of_other_size": 0.0,
        "unmarked_leak_on_one_side": features["leak_on_one_side"],
    }
    return sum((usual | features)[name] for name in SIGNS)
