"""Instances that stood still, each with one pose from all the frames that show it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from afpose_core.geometry import Pose
from afpose_core.geometry.body import Body
from afpose_core.labelling.survey import Find, Surveyed
from afpose_core.solving.covariances import both_turned
from afpose_core.solving.solver import Belief
from afpose_core.tracking.fusion import from_views

MIN_FRAMES = 3
# Without depth, views must be this far apart to tell a distance.
MIN_PARALLAX = np.radians(10)
# A find belongs if it is within these of the pose: sideways and along its ray in diameters, the
# latter without depth as a share of the distance, and in radians.
SIDEWAYS, ALONG, ALONG_BY_COLOUR, TURN = 0.08, 0.1, 0.08, np.radians(12)
# Most frames that find something there must agree, or else the thing was moving.
MIN_AGREEING_SHARE = 0.7


@dataclass(eq=False)
class Still:
    """A centred pose in the fixed frame, and its `members`: each frame's find, by its number."""

    pose: Pose
    members: dict[int, tuple[Surveyed, Find]] = field(default_factory=dict)

    def spans(self, number: int) -> bool:
        return min(self.members) <= number <= max(self.members)


def find_stills(frames: Sequence[Surveyed], body: Body) -> list[Still]:
    """Group the sure finds, and keep the groups that depth or parallax has verified."""
    stills: list[Still] = []
    placed = [(frame, x) for frame in frames if frame.place for x in frame.finds if x.sure]
    for frame, find in placed:
        still = next((x for x in reversed(stills) if _agrees(x.pose, frame, find, body)), None)
        if still is None:
            stills.append(still := Still(_place(frame) @ find.pose))
        still.members[frame.number] = frame, find
        if len(still.members).bit_count() == 1:
            still.pose = _fused(still, body)
    kept = []
    # The largest groups choose again first, since early finds were judged by an early pose.
    for still in sorted(stills, key=lambda one: -len(one.members)):
        if len(still.members) < MIN_FRAMES:
            break
        pose = _fused(still, body)
        still.members = {x.number: (x, find) for x, find in placed if _agrees(pose, x, find, body)}
        if len(still.members) >= MIN_FRAMES and _is_verified(still, placed, body):
            still.pose = _fused(still, body)
            kept.append(still)
            placed = [one for one in placed if still.members.get(one[0].number) != one]
    return kept


def _place(frame: Surveyed) -> Pose:
    return frame.place or Pose.identity()


def _agrees(pose: Pose, frame: Surveyed, find: Find, body: Body) -> bool:
    expected, centre = _place(frame).inverse() @ pose, find.pose.translation
    distance, shift = float(np.linalg.norm(centre)), expected.translation - centre
    along = shift @ centre / distance
    limit = ALONG * body.diameter if find.has_depth else ALONG_BY_COLOUR * distance
    if abs(along) > limit or shift @ shift - along**2 > (SIDEWAYS * body.diameter) ** 2:
        return False
    turn = body.closest_twin(find.pose, expected).change_from(expected)[3:]
    return bool(np.linalg.norm(turn) < TURN)


def _fused(still: Still, body: Body) -> Pose:
    beliefs, eyes = [], []
    for frame, find in still.members.values():
        place, turn = _place(frame), both_turned(_place(frame).rotation)
        pose = body.closest_twin(place @ find.pose, still.pose)
        beliefs.append(Belief(pose, turn @ find.belief.information @ turn.T))
        eyes.append(place.translation)
    return from_views(beliefs, np.array(eyes)).pose


def _is_verified(still: Still, placed: Sequence[tuple[Surveyed, Find]], body: Body) -> bool:
    first, last, centre = min(still.members), max(still.members), still.pose.translation
    nearby = sum(
        body.is_same_instance(find.pose.translation, _place(frame).inverse().apply(centre))
        for frame, find in placed
        if first <= frame.number <= last
    )
    if len(still.members) < MIN_AGREEING_SHARE * nearby:
        return False
    if any(find.has_depth for _, find in still.members.values()):
        return True
    rays = np.array([centre - _place(frame).translation for frame, _ in still.members.values()])
    rays /= np.linalg.norm(rays, axis=1, keepdims=True)
    return bool((rays @ rays[(rays @ rays[0]).argmin()]).min() < np.cos(MIN_PARALLAX))
