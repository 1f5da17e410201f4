"""Where in a depth image an object may be."""

from __future__ import annotations

import numpy as np
from scipy.spatial import KDTree

from afpose_core.arrays import Array
from afpose_core.geometry import Pose
from afpose_core.geometry.clouds import FOCAL, Cloud
from afpose_core.geometry.depth import DepthImage
from afpose_core.matching.point_pairs import PairTable, Votes
from afpose_core.matching.surface import SPACING, Surface
from afpose_core.solving.depth import distance_for_noise
from afpose_core.steps import Steps

# The object must span this many pixels, and be this many times as large as the depth's noise.
MIN_PIXELS, MIN_NOISES = 14, 18
# First the whole scene votes, then the likeliest places. A step of the search is one batch.
WIDE_VOTERS, CLOSE_VOTERS, PLACES, BATCH = 1100, 300, 10, 120
CONSIDERED, CHECKED, CHECKED_POINTS = 900, 250, 130
VOTE_POWER, RIM_FLOOR = 0.25, 0.3
# In diameters: where a track that has moved fast is looked for.
SIDESTEPS = np.mgrid[-5:6, -5:6, 0:1].reshape(3, -1).T * 0.07


class PairSearch:
    def __init__(self, surface: Surface, diameter: float, *, threads: int) -> None:
        self._surface, self._diameter = surface, diameter
        self._table = PairTable(surface.cloud, diameter, threads=threads)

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

    def nearby(self, depth: DepthImage, centred: Pose) -> list[Pose]:
        """Return a few places to the side of a pose at which the depth shows the object best."""
        centres = centred.translation + self._diameter * SIDESTEPS
        rotations = np.broadcast_to(centred.rotation, (len(centres), 3, 3))
        shown = self._shown(Votes(rotations, centres, np.ones(len(centres))), depth)
        return [Pose(centred.rotation, centre) for centre in centres[np.argsort(-shown)[:2]]]

    def _votes(self, scene: Cloud, voters: Array) -> Steps[list[Votes]]:
        parts = []
        for start in range(0, len(voters), BATCH):
            yield
            parts.append(self._table.vote(scene, np.sort(voters[start : start + BATCH])))
        yield
        return parts

    def _ranked(self, parts: list[Votes], depth: DepthImage) -> Votes:
        votes = Votes.joined(parts).clustered(
            shift=0.12 * self._diameter, turn=0.45, considered=CONSIDERED
        )[:CHECKED]
        return votes[np.argsort(-self._shown(votes, depth) * votes.weights**VOTE_POWER)]

    def _shown(self, votes: Votes, depth: DepthImage) -> Array:
        """Tell how well the depth shows each pose's near side, and a step down beside its rim."""
        cloud, turned = self._surface.cloud[:CHECKED_POINTS], votes.rotations.swapaxes(1, 2)
        placed, normals = cloud.points @ turned + votes.centres[:, None], cloud.normals @ turned
        slants = np.einsum("npk,npk->np", normals, placed) / placed[..., 2]
        facing, rim = slants < -0.25, np.abs(slants) <= 0.25
        placed += rim[..., None] * normals * (0.12 * self._diameter)
        gaps, used = np.full(facing.shape, np.nan), facing | rim
        gaps[used] = (depth.measure(placed[used]) - placed[used])[:, 2] / self._diameter
        agreeing = (facing * ((np.abs(gaps) < 0.07) - 0.5 * (gaps > 0.15))).sum(axis=1)
        stepping = (rim & (gaps > 0.1)).sum(axis=1) / (rim.sum(axis=1) + 3)
        return np.asarray(agreeing / (facing.sum(axis=1) + 10) * (stepping + RIM_FLOOR))


def near(points: Array, centres: Array, radius: float) -> Array:
    distances = KDTree(centres.reshape(-1, 3)).query(points, distance_upper_bound=radius)[0]
    return np.asarray(distances < radius)
