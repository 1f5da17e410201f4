"""The large planes of a depth image: tables, floors and the walls of a bin."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from afpose_core.arrays import Array, Mask
from afpose_core.geometry import Camera

SAMPLES, TRIALS, MAX_PLANES = 1600, 80, 5
# A plane holds at least this share of the readings, to within this many standard deviations.
MIN_SHARE, INLIER_NOISES = 0.04, 2.5
# Cameras also bend planes, by this share of the distance.
WARP = 0.0015
# A plane bounds the scene if under this share of the readings lie clearly behind it.
BEHIND_SHARE = 0.02


@dataclass(frozen=True, eq=False)
class Planes:
    """Each of `coefficients` (n, 3), times a ray (x, y, 1), gives a plane's inverse depth.

    `lengths` (n) tell how far each plane's readings reach, in metres. `are_bounds` (n) marks those
    that nothing is seen behind, such as the table under a bin.
    """

    coefficients: Array
    lengths: Array
    are_bounds: Mask

    @classmethod
    def from_depth(cls, depth: Array, camera: Camera, noise_at_one_metre: float) -> Planes:
        step = max(1, round((depth.size / SAMPLES) ** 0.5))
        grid, rng = depth[::step, ::step], np.random.default_rng(0)
        rows, columns = np.nonzero(grid > 0)
        if len(rows) < 100:
            return cls(np.empty((0, 3)), np.empty(0), np.empty(0, bool))
        x, y = (columns * step - camera.cx) / camera.fx, (rows * step - camera.cy) / camera.fy
        rays, inverse = np.column_stack([x, y, np.ones(len(x))]), 1 / grid[rows, columns]
        tolerance = INLIER_NOISES * noise_at_one_metre + WARP * inverse
        # Each trial is the plane through a reading and two others near it.
        index = np.full(np.add(grid.shape, 4), -1)
        index[rows, columns], first = np.arange(len(rows)), rng.integers(len(rows), size=TRIALS)
        row, column = rows[first], columns[first]
        corners = np.column_stack([first, index[row + 3, column], index[row, column + 3]])
        corners = corners[(corners >= 0).all(axis=1)]
        trials = np.linalg.solve(rays[corners], inverse[corners, None])[..., 0]
        inliers = np.abs(trials @ rays.T - inverse) < tolerance
        free, planes, lengths = np.ones(len(rays), bool), [], []
        for _ in range(MAX_PLANES if len(trials) else 0):
            on = inliers[(inliers & free).sum(axis=1).argmax()] & free
            if on.sum() < MIN_SHARE * len(rays) / 2:
                break
            for _ in range(3):
                own = rays[on]
                plane = np.linalg.solve(own.T @ own + 1e-12 * np.eye(3), own.T @ inverse[on])
                on = (np.abs(rays @ plane - inverse) < tolerance) & free
            if on.sum() >= MIN_SHARE * len(rays):
                planes.append(plane)
                lengths.append(np.sqrt(12 * (rays[on] / inverse[on, None]).var(axis=0).sum()))
            free &= ~on
        coefficients = np.reshape(planes, (-1, 3))
        behind = (coefficients @ rays.T - inverse > 3 * tolerance).mean(axis=1)
        return cls(coefficients, np.array(lengths), behind < BEHIND_SHARE)

    def longer_than(self, length: float) -> Array:
        return np.asarray(self.coefficients[self.lengths > length])
