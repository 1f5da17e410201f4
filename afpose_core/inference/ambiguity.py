"""Saying which two poses cannot be told apart, and what would settle it."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np

from afpose_core.geometry import Pose
from afpose_core.geometry.body import Body
from afpose_core.geometry.rotations import angle_between
from afpose_core.geometry.symmetry_text import declaring_text
from afpose_core.inference.hypothesis import Hypothesis

# Two fits differ by a known near-symmetry if they are within this angle of it.
SAME_MOTION = np.radians(15)
_TEXTS: WeakKeyDictionary[Body, list[tuple[Pose, str | None]]] = WeakKeyDictionary()


def ambiguity(best: Hypothesis, rival: Hypothesis, near_symmetries: Sequence[Pose]) -> str:
    """`near_symmetries` are motions of the centred body."""
    body = best.body
    if rival.body is not body:
        return (
            f"it cannot be told from {rival.body.name}, since what differs between them does not "
            "show: look from another side"
        )
    motion = best.pose.inverse() @ body.nearest_equivalent(rival.pose, best.pose)
    motion = next((one for one in near_symmetries if _is_near(body, one, motion)), motion)
    degrees = np.degrees(angle_between(np.eye(3), motion.rotation))
    reason = f"another pose of it, turned by {degrees:.0f}°, looks the same from here"
    if (text := _declaring_text(body, motion)) is None:
        return f"{reason}: look from another side"
    return (
        f"{reason}: look from another side, or, if the difference does not matter, import the "
        f"mesh with --symmetry {text}"
    )


def _is_near(body: Body, first: Pose, second: Pose) -> bool:
    equivalent = body.nearest_equivalent(first, second)
    return bool(angle_between(equivalent.rotation, second.rotation) < SAME_MOTION)


def _declaring_text(body: Body, centred_motion: Pose) -> str | None:
    """Working it out takes longer than a frame, so each answer is kept."""
    known = _TEXTS.setdefault(body, [])
    for motion, text in known:
        if _is_near(body, motion, centred_motion):
            return text
    assert body.mesh is not None
    own = Pose(centred_motion.rotation, centred_motion.apply(-body.centre) + body.centre)
    known.append((centred_motion, declaring_text(body.mesh, own, body.symmetries)))
    return known[-1][1]
