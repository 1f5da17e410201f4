"""Rough poses from pairs of oriented points that vote, after Drost et al. (CVPR 2010)."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numba
import numpy as np
from scipy.spatial.transform import Rotation

from afpose_core.arrays import Array
from afpose_core.geometry.clouds import Cloud

# A pair is described by its length, its slope out of the first point's plane, and the second
# normal's three components. Bins are centred on zero and one, where machined faces lie.
LENGTHS, SLOPES, TILTS = 12, 5, 2
KEYS = LENGTHS * (2 * SLOPES + 1) * (2 * TILTS + 1) ** 3
TURNS = 32
# Pairs are at most this many diameters long.
REACH = 0.72
# A kind of pair that the object has more often than this tells too little for its cost.
MAX_ALIKE = 400


@dataclass(frozen=True, eq=False)
class Votes:
    """Centred poses, as rotations (n, 3, 3) and centres (n, 3), with a weight for each."""

    rotations: Array
    centres: Array
    weights: Array

    @classmethod
    def joined(cls, parts: list[Votes]) -> Votes:
        fields = ((one.rotations, one.centres, one.weights) for one in parts)
        return cls(*map(np.concatenate, zip(*fields, strict=True)))

    def __getitem__(self, chosen: Array | slice) -> Votes:
        return Votes(self.rotations[chosen], self.centres[chosen], self.weights[chosen])

    def clustered(self, *, shift: float, turn: float, considered: int) -> Votes:
        """Average the poses that agree, and return them with the best supported first."""
        top = self[np.argsort(-self.weights)[:considered]]
        flat, squares = top.rotations.reshape(-1, 9), (top.centres**2).sum(axis=1)
        alike = squares[:, None] + squares - 2 * top.centres @ top.centres.T < shift**2
        alike &= flat @ flat.T > 1 + 2 * np.cos(turn)
        shares = alike * top.weights
        support, free, leaders = shares.sum(axis=1), np.ones(len(flat), bool), []
        for index in np.argsort(-support):
            if free[index]:
                leaders.append(index)
                free &= ~alike[index]
        shares = shares[leaders] / support[leaders, None]
        left, _, right = np.linalg.svd((shares @ flat).reshape(-1, 3, 3))
        return Votes(left @ right, shares @ top.centres, support[leaders])


class PairTable:
    """Every pair of an object's points, filed by what the pair looks like from any side."""

    def __init__(self, cloud: Cloud, diameter: float, *, threads: int = 1) -> None:
        self._threads, self._pool = threads, ThreadPoolExecutor(threads)
        self._cloud, self._reach, self._frames = cloud, REACH * diameter, _frames(cloud.normals)
        arrays, entries = _compact(cloud), []
        for index, frame in enumerate(self._frames):
            keys, turns = _pairs(*arrays, index, frame, self._reach)
            entries.append((keys * len(cloud) + index) * TURNS + turns)
        keys, cells = np.divmod(np.unique(np.concatenate(entries)), len(cloud) * TURNS)
        chances = MAX_ALIKE / np.bincount(keys, minlength=KEYS)[keys]
        kept = np.random.default_rng(0).random(len(keys)) < chances
        self._starts = np.searchsorted(keys[kept], np.arange(KEYS + 1))
        self._cells = cells[kept].astype(np.uint16)

    def vote(self, scene: Cloud, references: Array) -> Votes:
        """Return the likeliest pose for each of these points of a scene, were it on the object.

        The scene's points are in the order of their x.
        """
        frames, across = _frames(scene.normals[references]), scene.points[:, 0]
        spans = np.searchsorted(
            across, np.add.outer(across[references], [-self._reach, self._reach])
        )
        table = self._starts, self._cells, len(self._cloud)
        arrays = _compact(scene)
        shares = (np.array_split(one, self._threads) for one in (references, spans, frames))
        parts = self._pool.map(lambda *own: _vote(*arrays, *own, self._reach, *table), *shares)
        cells, weights = map(np.concatenate, zip(*parts, strict=True))
        points, turns = np.divmod(cells, TURNS)
        spins = Rotation.from_rotvec(np.outer(turns, (0, 0, -2 * np.pi / TURNS))).as_matrix()
        rotations = frames.swapaxes(1, 2) @ spins @ self._frames[points]
        arms = np.einsum("nij,nj->ni", rotations, self._cloud.points[points])
        return Votes(rotations, scene.points[references] - arms, weights)[weights > 0]


def _compact(cloud: Cloud) -> tuple[Array, Array]:
    return np.ascontiguousarray(cloud.points, float), np.ascontiguousarray(cloud.normals, float)


def _frames(normals: Array) -> Array:
    """Return rotations (n, 3, 3) that take each normal to the z axis."""
    normals = normals.astype(float)
    across = np.cross(normals, np.eye(3)[np.abs(normals).argmin(axis=1)])
    across /= np.linalg.norm(across, axis=1, keepdims=True)
    return np.stack([across, np.cross(normals, across), normals], axis=1)


@numba.njit(cache=True, nogil=True, fastmath=True)  # type: ignore[untyped-decorator]
def _pairs(
    points: Array, normals: Array, first: int, frame: Array, reach: float
) -> tuple[Array, Array]:
    """Return the key of each pair that starts at one point, and its turn about that normal."""
    keys, turns, count = np.empty(len(points), np.int64), np.empty(len(points), np.int64), 0
    a, b, c = frame[0, 0], frame[0, 1], frame[0, 2]
    d, e, f = frame[1, 0], frame[1, 1], frame[1, 2]
    g, h, i = frame[2, 0], frame[2, 1], frame[2, 2]
    x0, y0, z0 = points[first, 0], points[first, 1], points[first, 2]
    for second in range(len(points)):
        x, y, z = points[second, 0] - x0, points[second, 1] - y0, points[second, 2] - z0
        square = x * x + y * y + z * z
        if square >= reach**2 or square < (reach / LENGTHS) ** 2:
            continue
        u, v, w = a * x + b * y + c * z, d * x + e * y + f * z, g * x + h * y + i * z
        x, y, z = normals[second, 0], normals[second, 1], normals[second, 2]
        p, q, r = a * x + b * y + c * z, d * x + e * y + f * z, g * x + h * y + i * z
        length, flat = np.sqrt(square), np.sqrt(u * u + v * v) + 1e-12
        # Points of one plane fit everywhere, and those that face apart are never seen together.
        if (r > 0.95 and abs(w) < 0.15 * length) or r < -0.75:
            continue
        key = min(int(length / reach * LENGTHS), LENGTHS - 1) * (2 * SLOPES + 1)
        key += int((w / length + 1) * SLOPES + 0.5)
        for part in ((p * u + q * v) / flat, (q * u - p * v) / flat, r):
            key = key * (2 * TILTS + 1) + int((part + 1) * TILTS + 0.5)
        keys[count], turns[count] = key, int((np.arctan2(v, u) / (2 * np.pi) + 1) * TURNS) % TURNS
        count += 1
    return keys[:count], turns[:count]


@numba.njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def _vote(
    points: Array,
    normals: Array,
    references: Array,
    spans: Array,
    frames: Array,
    reach: float,
    starts: Array,
    cells: Array,
    size: int,
) -> tuple[Array, Array]:
    """Return each reference's winning cell, a point of the object and a turn, and its votes."""
    winners, weights = np.zeros(len(references), np.int64), np.zeros(len(references))
    tally, voted = np.empty(size * TURNS, np.uint16), np.full(KEYS * TURNS, -1, np.int32)
    last = np.uint64(TURNS - 1)
    for number in range(len(references)):
        low, high = spans[number, 0], spans[number, 1]
        first, frame = references[number] - low, frames[number]
        keys, turns = _pairs(points[low:high], normals[low:high], first, frame, reach)
        tally[:] = 0
        for index in range(len(keys)):
            key, turn = keys[index], turns[index]
            if voted[key * TURNS + turn] != number:
                voted[key * TURNS + turn], back = number, np.uint64(TURNS - turn)
                for entry in range(np.uint64(starts[key]), np.uint64(starts[key + 1])):
                    cell = np.uint64(cells[entry])
                    tally[(cell & ~last) | ((cell + back) & last)] += 1
        most = np.uint16(0)
        for place in range(len(tally)):
            most = max(most, tally[place])
        while tally[winners[number]] != most:
            winners[number] += 1
        weights[number] = most
    return winners, weights
