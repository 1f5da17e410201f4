"""Cameras that see one instance in different places, as a wrong extrinsic makes them do."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from afpose_core.arrays import Array
from afpose_core.solving.covariances import mahalanobis_squared
from afpose_core.solving.solver import Belief

# Between these squared Mahalanobis distances, of a translation or a rotation, two cameras go from
# agreeing to disagreeing.
AGREE, DISAGREE = 5.0, 9.0
# A moving object makes cameras differ briefly. After this many frames, the cameras are at fault.
LASTING_FRAMES = 4


@dataclass(frozen=True)
class _Difference:
    """The `tangent` from one camera's pose to another's, and from 0 to 1 how significant it is."""

    tangent: Array
    weight: float
    frames: int


class Disagreement:
    """Poses are centred, and in the fixed frame."""

    def __init__(self) -> None:
        self.latest: dict[str, Belief] = {}
        self._differences: dict[tuple[str, str], _Difference] = {}

    def add(self, measured: Belief, source: str, fresh: Collection[str]) -> None:
        """Compare a camera's belief with those of the cameras whose last frame is `fresh`.

        A lasting disagreement is remembered while the other camera does not see the instance.
        """
        previous, self.latest[source] = self.latest.get(source, measured), measured
        is_still = _weight(measured, previous) == 0
        for other in self.latest.keys() - {source}:
            known = self._differences.pop((source, other), None)
            if other in fresh:
                tangent = self.latest[other].pose.log_from(measured.pose)
                weight = _weight(measured, self.latest[other])
                frames = (known.frames if known else 0) + is_still if weight == 1 else 0
                known = _Difference(tangent, weight, frames)
            elif not known or known.frames < LASTING_FRAMES:
                self._differences.pop((other, source), None)
                continue
            self._differences[source, other] = known
            self._differences[other, source] = _Difference(
                -known.tangent, known.weight, known.frames
            )

    def covered(self, fused: Belief, source: str) -> Belief:
        """Widen a fused belief until it holds the pose of each camera that disagrees."""
        own = self.latest[source]
        differences = [x for (one, _), x in self._differences.items() if one == source and x.weight]
        if not differences:
            return fused
        tangents = np.array([np.zeros(6), *(one.tangent for one in differences)])
        if (weight := max(one.weight for one in differences)) == 1:
            fused = Belief(own.pose.retract(tangents.mean(axis=0)), own.information)
        tangents += own.pose.log_from(fused.pose)
        return Belief.from_covariance(fused.pose, fused.covariance + weight * tangents.T @ tangents)

    def distances(self, *, lasting: bool = False) -> dict[tuple[str, str], float]:
        """Return how many metres apart each two cameras that disagree see the instance."""
        return {
            pair: float(np.linalg.norm(one.tangent[:3]))
            for pair, one in self._differences.items()
            if pair[0] < pair[1] and one.weight == 1 and one.frames >= LASTING_FRAMES * lasting
        }


def _weight(first: Belief, second: Belief) -> float:
    tangent, covariance = first.pose.log_from(second.pose), first.covariance + second.covariance
    parts = slice(0, 3), slice(3, 6)
    worst = max(mahalanobis_squared(tangent[part], covariance[part, part]) for part in parts)
    return float(np.clip((worst - AGREE) / (DISAGREE - AGREE), 0, 1))
