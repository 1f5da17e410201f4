"""The plane that the object stands on."""

import numpy as np

from afpose_core.arrays import Array
from afpose_core.geometry import Pose
from afpose_core.geometry.clouds import Cloud
from afpose_core.scanning.keyframes import PosedFrame, distance_from
from afpose_core.scanning.planes import dominant_plane, refined_plane

POINTS, MAX_PLANES = 12_000, 4
# A point's vote fades with its distance from the focus, on this scale of the camera's distance.
VOTE_RADIUS = 0.25
MIN_VOTE_SHARE = 0.04


def candidate_tables(frames: list[PosedFrame], focus: Array, *, noise: float) -> list[Pose]:
    """Return `table_from_world` for the planes around a point, the likeliest table first.

    Each has z up and its origin under the point. Of two planes with equal support, a floor in the
    images is preferred to a wall.
    """
    cloud, distance = _pooled(frames), distance_from(focus, frames)
    offsets = np.linalg.norm(cloud.points - focus, axis=1) / (VOTE_RADIUS * distance)
    votes, tolerance = np.exp(-0.5 * offsets**2) + 1e-9, max(2 * noise, 0.002 * distance)
    image_up = -np.mean([frame.pose.rotation[:, 1] for frame in frames], axis=0)
    least = MIN_VOTE_SHARE * votes.sum()
    found: list[tuple[float, Pose]] = []
    while len(found) < MAX_PLANES and votes.sum() > least:
        table = dominant_plane(cloud, votes, focus, tolerance=tolerance)
        on_it = np.abs(table.apply(cloud.points)[:, 2]) < 2 * tolerance
        if (support := votes[on_it].sum()) < least:
            break
        found.append((support * (1 + 2 * max(table.rotation[2] @ image_up, 0)), table))
        votes = np.where(on_it, 0, votes)
    return [table for _, table in sorted(found, key=lambda one: -one[0])]


def levelled(frames: list[PosedFrame], footprint: Array, *, tolerance: float) -> Pose:
    """Return the small correction that puts the table around a rectangle (2, 2) at z = 0."""
    cloud = _pooled(frames)
    beside = (cloud.points[:, :2] < footprint[0]) | (cloud.points[:, :2] > footprint[1])
    return refined_plane(Pose.identity(), cloud, beside.any(axis=1), tolerance=tolerance)


def _pooled(frames: list[PosedFrame]) -> Cloud:
    rng, points, normals = np.random.default_rng(0), [], []
    for frame in frames:
        rows, columns = np.nonzero(frame.map.usable)
        chosen = rng.permutation(len(rows))[: POINTS // len(frames)]
        rows, columns = rows[chosen], columns[chosen]
        points.append(frame.pose.apply(frame.map.points(rows, columns)))
        normals.append(frame.map.normals[rows, columns] @ frame.pose.rotation.T)
    return Cloud(np.vstack(points), np.vstack(normals))
