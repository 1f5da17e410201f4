"""The one rule for which hypotheses can be true together."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from afpose_core.arrays import Array
from afpose_core.geometry import Pose
from afpose_core.geometry.body import Body
from afpose_core.inference.hypothesis import Hypothesis
from afpose_core.inference.shape import render
from afpose_core.solving.rendering import Rendering

DUPLICATE = "a better pose explains the same pixels"
# A pose takes over another's depth readings if this share of them lies on its surface, to within
# this many diameters.
SHARED_READINGS, SURFACE_TOLERANCE = 0.5, 0.06
RENDER_PIXELS = 96


@dataclass(frozen=True, eq=False)
class Placement:
    """A body at a centred pose."""

    body: Body
    pose: Pose

    def excludes(self, body: Body, centre: Array, readings: Array | None = None) -> bool:
        """Tell whether a body at `centre` rests on pixels that this one explains already.

        With depth `readings` (n, 3), those must lie on this surface. From colour alone distances
        are unsure, so it is enough that two of the same object lie in line.
        """
        if readings is None or self.body.mesh is None:
            return body.name == self.body.name and body.is_same_instance(
                centre, self.pose.translation
            )
        if np.linalg.norm(centre - self.pose.translation) > body.diameter + self.body.diameter:
            return False
        return bool(self.explains(readings).mean() > SHARED_READINGS)

    def explains(self, readings: Array) -> Array:
        """Tell which depth readings (n, 3) lie on the body's visible surface."""
        residuals = self._rendering.ranges(readings) - np.linalg.norm(readings, axis=1)
        return np.asarray(np.abs(residuals) < SURFACE_TOLERANCE * self.body.diameter)

    @cached_property
    def _rendering(self) -> Rendering:
        return render(self.body, self.pose, RENDER_PIXELS)


class Selection:
    """The hypotheses of one frame that are accepted so far, and those that are rejected.

    `placed` has the accepted ones, after those that were known before the search began.
    """

    def __init__(self, known: Iterable[Placement], min_score: float) -> None:
        self.placed, self.min_score = list(known), min_score
        self.accepted: list[Hypothesis] = []
        self.rejected: list[Hypothesis] = []

    def excludes(self, hypothesis: Hypothesis) -> bool:
        candidate = hypothesis.body, hypothesis.pose.translation, hypothesis.readings
        return any(one.excludes(*candidate) for one in self.placed)

    def add(self, hypotheses: Sequence[Hypothesis]) -> None:
        """Accept or reject each of some scored hypotheses, the best first."""
        for one in sorted(hypotheses, key=lambda one: -one.score):
            if one.reason:
                self.rejected.append(one)
            elif self.excludes(one):
                self.rejected.append(one.rejected(DUPLICATE))
            elif one.score < self.min_score:
                reason = f"its score, {one.score:.2f}, is below the minimum of {self.min_score:g}"
                self.rejected.append(one.rejected(reason))
            else:
                self.accepted.append(one)
                self.placed.append(Placement(one.body, one.pose))
