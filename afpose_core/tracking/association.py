"""Which of a frame's detections continues which track."""

from collections.abc import Sequence

import numpy as np
import scipy

from afpose_core.arrays import Array
from afpose_core.geometry import Pose
from afpose_core.geometry.rotations import angle_between
from afpose_core.inference.detection import Detection
from afpose_core.observation import Observation
from afpose_core.tracking.thumbnails import shows_camera_motion, thumbnail
from afpose_core.tracking.track import Track

# In diameters: how far from its track a detection may be, and how far an object may move from one
# frame to the next. Distances are far less sure than directions, so they count by this share.
GATE, MAX_STEP, ALONG_THE_RAY = 0.7, 2.0, 0.3
MAX_TRANSLATIONS = 100
# In radians: how wrong an extrinsic may be, and how far two cameras' rotations may then differ.
MAX_EXTRINSIC_ERROR, MAX_ROTATION_DIFFERENCE = 0.12, 0.35


def associate(
    found: Sequence[Detection],
    tracks: Sequence[Track],
    observation: Observation,
    now: float,
    *,
    in_last_frame: Sequence[Track],
) -> dict[int, int]:
    """Return a track's index for each of one object's detections that continues one."""
    if not found or not tracks:
        return {}
    body, place = tracks[0].body, observation.fixed_from_camera
    centres = np.array([one.pose.apply(body.centre) for one in found])
    guesses = [
        (track.expected_by(observation.source).pose.apply(body.centre), track.extrapolated(now))
        for track in tracks
    ]
    expected = (place or Pose.identity()).inverse().apply(np.array(guesses))
    pairs = _matched(centres, expected, body.diameter)
    if len(pairs) == min(len(found), len(tracks)):
        return pairs
    if place is not None:
        return pairs | _across_cameras(found, tracks, pairs, place, observation.source)
    best = _after_common_translation(centres, expected, body.diameter)
    if len(best) > len(pairs) + 1:
        return best
    if pairs:
        return pairs
    # Any one detection fits any one track after some translation, so that is no evidence.
    ((index, number),) = best.items()
    track, ends = tracks[number], np.array([centres[index], expected[number, 0]])
    if track in in_last_frame and _distances(ends[:1], ends[None, 1:]) < MAX_STEP * body.diameter:
        return best
    has_moved = track.background is not None and shows_camera_motion(
        track.background, thumbnail(observation.image), observation.camera, ends, body.diameter
    )
    return best if has_moved else {}


def _after_common_translation(centres: Array, expected: Array, diameter: float) -> dict[int, int]:
    """Match as many as possible, as if the camera had moved."""
    translations = (centres[:, None] - expected[:, 0]).reshape(-1, 3)
    shortest = translations[np.argsort(np.linalg.norm(translations, axis=1))[:MAX_TRANSLATIONS]]
    return max((_matched(centres, expected + one, diameter) for one in shortest), key=len)


def _across_cameras(
    found: Sequence[Detection],
    tracks: Sequence[Track],
    pairs: dict[int, int],
    place: Pose,
    source: str,
) -> dict[int, int]:
    """Match what is left to tracks that only other cameras have seen, allowing for extrinsics."""
    costs = np.ones((len(found), len(tracks)))
    for index, number in np.ndindex(costs.shape):
        track = tracks[number]
        is_known = source in track.disagreement.latest
        if index in pairs or number in pairs.values() or is_known or not track.seen_by:
            continue
        own = track.body.centred(place @ found[index].pose)
        other = track.body.nearest_equivalent(track.body.centred(track.detection.pose), own)
        if angle_between(own.rotation, other.rotation) < MAX_ROTATION_DIFFERENCE:
            reach = MAX_EXTRINSIC_ERROR * np.linalg.norm(own.translation - place.translation)
            costs[index, number] = np.linalg.norm(own.translation - other.translation) / reach
    return _assigned(costs, 1)


def _matched(centres: Array, expected: Array, diameter: float) -> dict[int, int]:
    """Match centres (n, 3) with tracks' guesses (m, k, 3). The first guess wins a tie."""
    costs = _distances(centres, expected) / diameter + 0.05 * np.arange(expected.shape[1])
    return _assigned(costs.min(axis=2), GATE)


def _distances(centres: Array, expected: Array) -> Array:
    rays = (centres / np.linalg.norm(centres, axis=1, keepdims=True))[:, None, None]
    offsets = expected - centres[:, None, None]
    offsets = offsets - (1 - ALONG_THE_RAY) * rays * (offsets * rays).sum(axis=-1, keepdims=True)
    return np.asarray(np.linalg.norm(offsets, axis=-1))


def _assigned(costs: Array, gate: float) -> dict[int, int]:
    # SciPy imports this slow module on first use, which a single frame never comes to.
    rows, columns = scipy.optimize.linear_sum_assignment(np.minimum(costs, gate) ** 2)
    return {int(r): int(c) for r, c in zip(rows, columns, strict=True) if costs[r, c] < gate}
