"""A bounded number of frames that show the scene from as many places as possible."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.distance import pdist, squareform

from afpose_core.arrays import Array
from afpose_core.geometry import Pose
from afpose_core.scanning.depth_maps import DepthMap

MAX_KEYFRAMES = 64


@dataclass(frozen=True, eq=False)
class PosedFrame:
    """A frame's number in the recording, its depth, and `world_from_camera`."""

    number: int
    map: DepthMap
    pose: Pose

    def within(self, box: Array) -> PosedFrame:
        """Return this frame, to be registered by its points inside a box (2, 3) alone."""
        points = self.pose.apply(self.map.all_points())
        region = ((points > box[0]) & (points < box[1])).all(axis=2)
        return replace(self, map=replace(self.map, region=region))

    def lightened(self) -> PosedFrame:
        """Return this frame without its cached normals and edges, which outweigh its depth."""
        return replace(self, map=replace(self.map))

    def compare(self, points: Array) -> tuple[Array, Array]:
        """Return each point's flat pixel index, and how far behind it the reading is, or NaN."""
        camera, own = self.map.camera, self.pose.inverse().apply(points)
        pixels = camera.project(own)
        inside = camera.contains(pixels, margin=-0.01)
        columns, rows = np.where(inside[:, None], pixels + 0.5, 0).astype(int).T
        readings = self.map.depth[rows, columns]
        residuals = np.where(inside & (readings > 0), readings - own[:, 2], np.nan)
        return rows * camera.known_size[0] + columns, residuals


def transformed(frames: list[PosedFrame], new_from_old: Pose) -> list[PosedFrame]:
    return [replace(frame, pose=new_from_old @ frame.pose) for frame in frames]


def add_keyframe(keyframes: list[PosedFrame], frame: PosedFrame) -> None:
    """Append a frame. If that makes too many, drop the later of the two that are most alike."""
    keyframes.append(frame)
    if len(keyframes) > MAX_KEYFRAMES:
        places = np.array([one.pose.translation for one in keyframes])
        distances = squareform(pdist(places))
        distances[np.triu_indices(len(places))] = np.inf
        del keyframes[distances.min(axis=1).argmin()]


def directions_from(point: Array, frames: list[PosedFrame]) -> Array:
    """Return the unit vectors (n, 3) from a point to each frame's camera."""
    offsets = np.array([frame.pose.translation for frame in frames]) - point
    return np.asarray(offsets / np.linalg.norm(offsets, axis=1, keepdims=True))


def distance_from(point: Array, frames: list[PosedFrame]) -> float:
    """Return the camera's median distance from a point."""
    return float(np.median([np.linalg.norm(frame.pose.translation - point) for frame in frames]))
