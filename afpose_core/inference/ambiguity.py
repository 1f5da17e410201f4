"""The poses of a body that may be taken for each other, and what to say when two are."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from afpose_core.geometry import Pose, Symmetries
from afpose_core.geometry.body import SAME_POSE, Body
from afpose_core.geometry.rotations import angle_between
from afpose_core.geometry.symmetry_text import declaring_text
from afpose_core.inference.hypothesis import Hypothesis
from afpose_core.models.manifest import Ambiguities

# Two fits differ by a known near-symmetry if they are within this angle of it.
SAME_MOTION = np.radians(15)
# Two fits are of one pose only within this share of the angle to the nearest near-symmetry.
SAME_SHARE = 1 / 3


class SimilarPoses:
    """What the model has not `stored` is found from the body's mesh, when it is first needed."""

    def __init__(self, body: Body, stored: Ambiguities | None) -> None:
        assert body.mesh is not None
        self.body, self._mesh, self._stored = body, body.mesh, stored
        self._texts: list[tuple[Pose, str | None]] = []

    @cached_property
    def shape_symmetries(self) -> Symmetries:
        return self._ambiguities.shape_symmetries.as_symmetries()

    @cached_property
    def near_symmetries(self) -> list[Pose]:
        """Motions of the centred body that keep most of its shape."""
        centre, motions = self.body.centre, self._ambiguities.near_symmetries.as_symmetries()
        return [Pose(one.rotation, one.apply(centre) - centre) for one in motions.discrete]

    def fill_the_same_space(self, first: Pose, second: Pose) -> bool:
        """Tell whether only the print could tell two centred poses apart, if anything."""
        return self._unprinted.is_same_pose(first, second, self._strictness)

    def are_the_same(self, first: Pose, second: Pose) -> bool:
        return self.body.is_same_pose(first, second, self._strictness)

    def reason(self, best: Hypothesis, rival: Hypothesis) -> str:
        """Say why a pose of this body is withheld, and what would settle it."""
        body = self.body
        if rival.body is not body:
            return (
                f"it cannot be told from {rival.body.name}, since what differs between them does "
                "not show: look from another side"
            )
        motion = best.pose.inverse() @ body.nearest_equivalent(rival.pose, best.pose)
        motion = next((one for one in self.near_symmetries if self._is_near(one, motion)), motion)
        degrees = np.degrees(angle_between(np.eye(3), motion.rotation))
        reason = f"another pose of it, turned by {degrees:.0f}°, looks the same from here"
        if (text := self._declaring_text(motion)) is None:
            return f"{reason}: look from another side"
        return (
            f"{reason}: look from another side, or, if the difference does not matter, import the "
            f"mesh with --symmetry {text}"
        )

    @cached_property
    def _ambiguities(self) -> Ambiguities:
        return self._stored or Ambiguities.from_mesh(self._mesh, self.body.symmetries)

    @cached_property
    def _unprinted(self) -> Body:
        return replace(self.body, symmetries=self.shape_symmetries or self.body.symmetries)

    @cached_property
    def _strictness(self) -> float:
        """A bolt's flip is only 30° away, so one that drifts in its fit would pass for the bolt."""
        angles = [self._angle(one, Pose.identity()) for one in self.near_symmetries]
        return min(1.0, SAME_SHARE * min(angles, default=np.pi) / SAME_POSE[1])

    def _is_near(self, first: Pose, second: Pose) -> bool:
        return bool(self._angle(first, second) < SAME_MOTION)

    def _angle(self, first: Pose, second: Pose) -> float:
        equivalent = self.body.nearest_equivalent(first, second)
        return float(angle_between(equivalent.rotation, second.rotation))

    def _declaring_text(self, centred_motion: Pose) -> str | None:
        """Working it out takes longer than a frame, so each answer is kept."""
        for motion, text in self._texts:
            if self._is_near(motion, centred_motion):
                return text
        centre = self.body.centre
        own = Pose(centred_motion.rotation, centred_motion.apply(-centre) + centre)
        self._texts.append((centred_motion, declaring_text(self._mesh, own, self.body.symmetries)))
        return self._texts[-1][1]
