"""Where in a depth image an object may be."""

from __future__ import annotations

import numpy as np
from scipy.spatial import KDTree

from afpose_core.arrays import Array
from afpose_core.geometry import Pose
from afpose_core.geometry.clouds import FOCAL, Cloud
from afpose_core.geometry.depth import DepthImage
from afpose_core.inference.shapes.point_pairs import PairTable, Votes
from afpose_core.inference.shapes.surface import SPACING, Surface
from afpose_core.inference.steps import Steps
from afpose_core.solving.depth import distance_for_noise

# The object must span this many pixels, and be this many times as large as the depth's noise.
MIN_PIXELS, MIN_NOISES = 14, 18
# First the whole scene votes, then the likeliest places. A step of the search is one batch.
WIDE_VOTERS, CLOSE_VOTERS, PLACES, BATCH = 1100, 300, 10, 120
CONSIDERED, CHECKED, CHECKED_POINTS = 600, 120, 200


class Proposer:
    def __init__(self, surface: Surface, diameter: float) -> None:
        self._surface, self._diameter = surface, diameter
        self._table = PairTable(surface.cloud, diameter)

    def propose(self, depth: DepthImage, taken: Array, seed: int) -> Steps[list[Pose]]:
        """Return centred poses, best first, away from the points `taken`. Pause between steps."""
        diameter, rng = self._diameter, np.random.default_rng(seed)
        resolved = min(depth.camera.fx, FOCAL) * diameter / MIN_PIXELS
        farthest = min(resolved, max(distance_for_noise(diameter / MIN_NOISES), 12 * diameter))
        scene = Cloud.from_depth(depth, spacing=SPACING * diameter, farthest=farthest)
        yield
        scene = scene.without_planes(spacing=SPACING * diameter, wider_than=1.1 * diameter)
        scene = scene[np.argsort(scene.points[:, 0])]
        free = ~near(scene.points, taken, 2 * SPACING * diameter)
        if not free.any():
            return []
        # Far points are the most, and the noisiest.
        order = np.argsort(rng.exponential(size=len(scene)) * (scene.points**2).sum(axis=1))
        wide, rest = np.split(order[free[order]], [WIDE_VOTERS])
        parts = yield from self._votes(scene, wide)
        places = self._ranked(parts, depth).centres[:PLACES]
        close = rest[near(scene.points[rest], places, 0.45 * diameter)]
        parts += yield from self._votes(scene, rng.permutation(close)[:CLOSE_VOTERS])
        ranked = self._ranked(parts, depth)
        return list(map(Pose, ranked.rotations, ranked.centres))

    def _votes(self, scene: Cloud, voters: Array) -> Steps[list[Votes]]:
        parts = []
        for start in range(0, len(voters), BATCH):
            yield
            parts.append(self._table.vote(scene, np.sort(voters[start : start + BATCH])))
        yield
        return parts

    def _ranked(self, parts: list[Votes], depth: DepthImage) -> Votes:
        """Order the best supported poses by how much of their near side the depth shows."""
        votes = Votes.joined(parts).clustered(
            shift=0.12 * self._diameter, turn=0.45, considered=CONSIDERED
        )[:CHECKED]
        cloud, turned = self._surface.cloud[:CHECKED_POINTS], votes.rotations.swapaxes(1, 2)
        placed = cloud.points @ turned + votes.centres[:, None]
        facing = ((cloud.normals @ turned) * placed).sum(axis=2) < -0.2 * placed[..., 2]
        gaps = np.full(facing.shape, np.nan)
        gaps[facing] = (depth.measure(placed[facing]) - placed[facing])[:, 2] / self._diameter
        agreeing = (np.abs(gaps) < 0.07).sum(axis=1) - 0.5 * (gaps > 0.15).sum(axis=1)
        return votes[np.argsort(-agreeing / (facing.sum(axis=1) + 20) * votes.weights**0.25)]


def near(points: Array, centres: Array, radius: float) -> Array:
    distances = KDTree(centres.reshape(-1, 3)).query(points, distance_upper_bound=radius)[0]
    return np.asarray(distances < radius)
