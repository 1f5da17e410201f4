"""Telling a part from one of another length or thickness, which the model does not know."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logit

from afpose_core.geometry.body import Body
from afpose_core.inference.hypothesis import Hypothesis
from afpose_core.inference.shape import light_mesh, once_for_each_body
from afpose_core.steps import Steps

# The next size of a part is about this many times as long or as thick.
SIZE_STEP = 1.18
KINDS = "longer", "shorter", "thicker", "thinner"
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
        return Hypothesis.from_depth_pose(self.body, hypothesis.pose)


@once_for_each_body
def other_sizes(body: Body) -> list[OtherSize]:
    """Return the body made longer and shorter at either end, and thicker and thinner.

    Only one half is stretched, since a longer bolt has the same head.
    """
    mesh, sizes = light_mesh(body), []
    axis = np.linalg.eigh(np.cov(mesh.sample_points(500).T))[1][:, 2]
    places = mesh.vertices @ axis
    offsets = 2 * places - places.min() - places.max()
    across = mesh.vertices - np.outer(places, axis)
    moves = np.outer(offsets.clip(min=0), axis), np.outer(offsets.clip(max=0), axis), across
    for scale, length, width in ((SIZE_STEP, *KINDS[::2]), (1 / SIZE_STEP, *KINDS[1::2])):
        for kind, move in zip((length, length, width), moves, strict=True):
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
    suspects = sorted((one for one in instances if _signs(one) > MIN_SIGNS), key=_signs)[-SUSPECTS:]
    totals: defaultdict[str, float] = defaultdict(float)
    for one in suspects:
        for kind in KINDS:
            totals[kind] += min((yield from _margin_over(one, kind, margin, hastily=True)), 0)
    kind = min(KINDS, key=totals.__getitem__)
    if totals[kind] > -MIN_MARGIN:
        return {}
    margins = {}
    for one in instances:
        margins[one] = yield from _margin_over(one, kind, margin, hastily=False)
    all_differ = np.clip(list(margins.values()), -MIN_MARGIN, MIN_MARGIN).sum() < -2 * MIN_MARGIN
    needed = logit(min_score) + MIN_MARGIN if all_differ else -MIN_MARGIN
    reason = (
        f"a {kind} part of this shape fits there better: check the part number, or import that "
        "part's mesh too"
    )
    return {one: reason for one, log_odds in margins.items() if log_odds < needed}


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
