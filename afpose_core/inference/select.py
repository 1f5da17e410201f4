"""The one rule for which hypotheses can be true together."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from afpose_core.arrays import Array
from afpose_core.comparison.agreement import DepthAgreement
from afpose_core.geometry import Pose
from afpose_core.geometry.body import Body
from afpose_core.inference.hypothesis import Hypothesis
from afpose_core.inference.picking import EVERYTHING, Picking
from afpose_core.inference.shape import render, volume
from afpose_core.solving.rendering import Rendering

DUPLICATE = "a better pose explains the same pixels"
# Each reading is explained once: a pose is excluded if others have taken this share of its own.
SHARED_READINGS = 0.35
# A reading lies on a surface if it is within this many diameters, or else the depth's tolerance.
SURFACE_TOLERANCE = 0.03
# Two parts cannot share more than this of either's volume.
SHARED_VOLUME = 0.25
RENDER_PIXELS = 96


@dataclass(frozen=True, eq=False)
class Placement:
    """A body at a centred pose, and its comparison with the depth if it has been made."""

    body: Body
    pose: Pose
    agreement: DepthAgreement | None = None

    @classmethod
    def from_hypothesis(cls, hypothesis: Hypothesis) -> Placement:
        """If depth lies beside the image, this is where the depth shows it."""
        if (agreement := hypothesis.agreement) is None:
            return cls(hypothesis.body, hypothesis.pose)
        return cls(hypothesis.body, agreement.depth.projection.pose, agreement.depth)

    def excludes(self, hypothesis: Hypothesis) -> bool:
        return is_excluded(hypothesis, [self])

    def is_in_line_with(self, body: Body, centre: Array) -> bool:
        """From colour alone distances are unsure, so two of an object that lie in line are one."""
        return body.name == self.body.name and body.is_same_instance(centre, self.pose.translation)

    def shares_volume_with(self, body: Body, centred: Pose) -> bool:
        """A scan's guessed side may hold space that the object does not fill."""
        if any(one.mesh is None or one.mesh.guessed is not None for one in (self.body, body)):
            return False
        own, other, motion = volume(self.body), volume(body), self.pose.inverse() @ centred
        shares = other.share_inside(own, motion), own.share_inside(other, motion.inverse())
        return max(shares) > SHARED_VOLUME

    def explains(self, readings: Array, tolerance: float) -> Array:
        """Tell which depth readings (n, 3) lie on the body's visible surface."""
        residuals = self.rendering.ranges(readings) - np.linalg.norm(readings, axis=1)
        return np.asarray(
            np.abs(residuals) < max(tolerance, SURFACE_TOLERANCE * self.body.diameter)
        )

    @cached_property
    def rendering(self) -> Rendering:
        return render(self.body, self.pose, RENDER_PIXELS)


def is_excluded(hypothesis: Hypothesis, placed: Iterable[Placement]) -> bool:
    """Tell whether a hypothesis rests on pixels, or fills space, that some others have taken."""
    body, centre, agreement = hypothesis.body, hypothesis.pose.translation, hypothesis.agreement
    if agreement is None or (readings := hypothesis.readings) is None:
        return any(one.is_in_line_with(body, centre) for one in placed)
    taken = np.zeros(len(readings), bool)
    for one in placed:
        if one.body.mesh is None:
            continue
        if math.dist(centre, one.pose.translation) < (body.diameter + one.body.diameter) / 2:
            if one.body is body and body.is_same_pose(hypothesis.pose, one.pose):
                return True
            if one.shares_volume_with(body, agreement.depth.projection.pose):
                return True
            taken |= one.explains(readings, 1.5 * agreement.depth.tolerance)
    return bool(taken.mean() > SHARED_READINGS)


class Selection:
    """The hypotheses of one frame that are accepted so far, and those that are rejected.

    `placed` has the accepted ones, after those that were known before the search began. Those that
    would be accepted, but for the `picking` in the camera's frame, are `unwanted`.
    """

    def __init__(
        self, known: Iterable[Placement], min_score: float, picking: Picking = EVERYTHING
    ) -> None:
        self.placed, self.min_score, self.picking = list(known), min_score, picking
        self.unwanted: list[Hypothesis] = []
        self.accepted: list[Hypothesis] = []
        self.rejected: list[Hypothesis] = []
        self.withheld: list[Hypothesis] = []

    @property
    def unsettled(self) -> list[Hypothesis]:
        """The winners of contests that were rejected all the same."""
        return [one for one in self.rejected if one.margin is not None]

    def excludes(self, hypothesis: Hypothesis) -> bool:
        return is_excluded(hypothesis, self.placed)

    def others(self, hypothesis: Hypothesis) -> list[Body]:
        """Return the body of each placed instance, apart from this one."""
        own = Placement.from_hypothesis(hypothesis).pose
        return [one.body for one in self.placed if one.pose is not own]

    def add(self, hypothesis: Hypothesis) -> None:
        """Accept or reject a scored hypothesis."""
        if hypothesis.reason:
            self.rejected.append(hypothesis)
        elif self.excludes(hypothesis):
            self.rejected.append(hypothesis.rejected(DUPLICATE))
        elif hypothesis.score >= self.min_score:
            why = self.picking.why_unwanted(hypothesis.body, hypothesis.pose.translation)
            (self.unwanted if why else self.accepted).append(hypothesis.rejected(why))
            self.placed.append(Placement.from_hypothesis(hypothesis))
        else:
            reason = (
                f"its score, {hypothesis.score:.2f}, is below the minimum of {self.min_score:g}"
            )
            self.rejected.append(hypothesis.rejected(reason))

    def revoke(self, accepted: Hypothesis, reason: str) -> None:
        self.accepted.remove(accepted)
        self.withheld.append(accepted.rejected(reason))

    def withhold(self, hypothesis: Hypothesis, reason: str) -> None:
        """Reject a hypothesis whose pixels are explained, although it is not known by what."""
        if not self.excludes(hypothesis):
            self.placed.append(Placement.from_hypothesis(hypothesis))
            self.withheld.append(hypothesis.rejected(reason))
