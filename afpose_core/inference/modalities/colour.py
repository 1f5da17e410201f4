"""Evidence from the mesh's print, which chooses among the poses that have the same shape."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from afpose_core.arrays import Array
from afpose_core.comparison.prints import Print, PrintComparison
from afpose_core.geometry import Pose
from afpose_core.inference.ambiguity import SimilarPoses
from afpose_core.inference.fit import Modality
from afpose_core.inference.hypothesis import Hypothesis
from afpose_core.observation import Observation

CONTINUOUS_STEPS = 72
# Poses that are turned less than this from each other are not rivals.
MIN_RIVAL_ANGLE = np.radians(24)
# The detail of another print correlates up to the first with an image. The right one's seldom does
# less than the second, and often as well as the third.
CHANCE_CORRELATION, WEAK_CORRELATION, CLEAR_CORRELATION = 0.15, 0.3, 0.45
# The share of a surface that has detail: at most for faces of plain colours, and for a label.
RICH_PRINT = 0.15, 0.4
# The contrast of a print: at most for a plain scan's specks and highlights, and for a label.
BOLD_PRINT = 0.06, 0.11
NO_PRINT = {
    "print_unconfirmed": 1.0,
    "print_contradicted": 0.0,
    "bold_print_missing": 0.0,
    "hue_unconfirmed": 1.0,
}


class ColourModality:
    """Colours that match speak for a pose. Only a detailed print can speak against it, since a CAD
    file's plain colours are often not the part's.

    `surface` fits the body again after it has been turned the right way round.
    """

    def __init__(self, similar: SimilarPoses, surface: Modality) -> None:
        self._similar, self._body, self._surface = similar, similar.body, surface
        self._equivalents = similar.body.symmetries.transforms(CONTINUOUS_STEPS)[0]

    @cached_property
    def _motions(self) -> Array:
        """The motions (n, 3, 4) of the centred body that keep its shape."""
        rotations, translations = self._similar.shape_symmetries.transforms(CONTINUOUS_STEPS)
        centre = self._body.centre
        return np.dstack([rotations, translations + rotations @ centre - centre])

    @cached_property
    def _print(self) -> Print | None:
        if (mesh := self._body.mesh) is None or mesh.colours is None:
            return None
        return Print.from_mesh(replace(mesh, vertices=mesh.vertices - self._body.centre))

    def update(self, observation: Observation, hypothesis: Hypothesis) -> Hypothesis:
        if (agreement := hypothesis.agreement) is None:
            return hypothesis
        comparison, merits = None, np.zeros(len(self._motions))
        if self._print and agreement.depth.frame.has_colour:
            comparison = PrintComparison(self._print, agreement)
            merits = comparison.roughly(self._motions).overall
        best = int(merits.argmax())
        chosen = self._turned(hypothesis, best, comparison)
        if len(unlike := self._unlike(best)):
            second = unlike[merits[unlike].argmax()]
            chosen = replace(chosen, runner_up=self._turned(hypothesis, second, comparison))
        return self._refitted(observation, chosen) if best else chosen

    def _turned(
        self, hypothesis: Hypothesis, index: int, comparison: PrintComparison | None
    ) -> Hypothesis:
        features, motion = NO_PRINT, self._motions[index]
        if comparison:
            match = comparison.closely(motion)
            _, detail, hue, richness, contrast = map(float, match)
            is_rich, is_bold = _ramp(richness, *RICH_PRINT), _ramp(contrast, *BOLD_PRINT)
            by_chance = _ramp(detail, WEAK_CORRELATION, CHANCE_CORRELATION)
            # A plain scan has specks and highlights baked in, which are not the part's own.
            other_hue = 1 - max(hue, 0) ** 4
            features = {
                "print_unconfirmed": _ramp(detail, CLEAR_CORRELATION, CHANCE_CORRELATION),
                "print_contradicted": is_rich * other_hue * _ramp(detail, WEAK_CORRELATION, 0),
                "bold_print_missing": is_rich * is_bold * by_chance,
                "hue_unconfirmed": other_hue,
                "print_differs": -float(match.overall),
            }
        belief = replace(hypothesis.belief, pose=hypothesis.pose @ Pose.from_matrix(motion))
        return replace(hypothesis, belief=belief, features=hypothesis.features | features)

    def _unlike(self, index: int) -> Array:
        """Return which motions give another pose than one of them, up to the body's symmetries."""
        rotations = self._motions[..., :3]
        traces = rotations.reshape(-1, 9) @ (rotations[index] @ self._equivalents).reshape(-1, 9).T
        return np.flatnonzero(traces.max(axis=1) < 1 + 2 * np.cos(MIN_RIVAL_ANGLE))

    def _refitted(self, observation: Observation, turned: Hypothesis) -> Hypothesis:
        """A scan is only roughly symmetric, so it fits a little differently the right way round."""
        if turned.features["print_unconfirmed"] == 1:
            return turned
        again = self._surface.update(observation, turned.restarted(turned.pose))
        if again.reason:
            return turned
        second = turned.runner_up
        if second is not None:
            own = {
                name: second.features[name]
                for name in second.features.keys() - again.features.keys()
            }
            second = replace(second, agreement=again.agreement, features=again.features | own)
        return replace(again, features=turned.features | again.features, runner_up=second)


def _ramp(value: float, zero: float, one: float) -> float:
    """Go evenly from 0 to 1 as a value goes from `zero` to `one`."""
    return min(max((value - zero) / (one - zero), 0.0), 1.0)
