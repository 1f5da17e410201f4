"""A peer to time afpose against: OpenCV's point-pair features and ICP, from its contrib build.

OpenCV leaves much to its user, and finds little without these steps: removing large planes, voting
in tiles, fitting only the side that faces the camera, and ranking by agreement with depth.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import cv2
import numpy as np
import trimesh
from scipy.spatial import KDTree

from afpose_core.arrays import Array
from afpose_core.datasets import KnownObject
from afpose_core.geometry import Camera, Pose
from afpose_core.geometry.depth import DepthImage
from afpose_core.inference.detection import Detection

NO_POINT_PAIRS = (
    "OpenCV's point pairs were not timed, since this build of OpenCV lacks them. Run "
    "`pip install --no-deps --target contrib opencv-contrib-python-headless`, and then "
    "this command with PYTHONPATH=contrib"
)
# All lengths are in diameters. Points vote at one spacing, and are fitted and compared at another.
VOTING_STEP, FINE_STEP, TOLERANCE = 0.1, 0.03, 0.03
# OpenCV's bins of distance, and the share of a tile's points that each propose a pose.
BIN_STEP, VOTING_SHARE = 0.05, 0.1
TILE, POSES_PER_TILE = 2.0, 20
FITS, FITS_PER_INSTANCE, ICP_REACH, SAME_PLACE = 60, 4, 0.7, 0.15
MODEL_POINTS, FITTED_POINTS, ROUGH_POINTS, NORMAL_NEIGHBOURS = 20_000, 600, 150, 16
PLANE_AREA, PLANE_TRIALS, MAX_PLANES = 2.0, 200, 5


def has_point_pairs() -> bool:
    return hasattr(cv2, "ppf_match_3d")


class PointPairs:
    """Training is done once, here."""

    def __init__(self, parts: Sequence[KnownObject]) -> None:
        self._matchers = [_Matcher(part) for part in parts]

    def estimate(self, depth: Array, camera: Camera, counts: Mapping[int, int]) -> list[Detection]:
        """It has no score to stop at, so it is told how many instances each object id has."""
        points = DepthImage(depth, camera).points(2)
        return [
            found
            for matcher in self._matchers
            for found in matcher.best(points, counts.get(matcher.part.id, 0))
        ]


class _Matcher:
    def __init__(self, part: KnownObject) -> None:
        self.part, self._opencv, mesh = part, vars(cv2)["ppf_match_3d"], part.mesh
        surface = trimesh.Trimesh((mesh.vertices - mesh.centre) / part.diameter, mesh.faces)
        points, faces = trimesh.sample.sample_surface(surface, MODEL_POINTS, seed=0)
        self._model = np.hstack([points, surface.face_normals[faces]]).astype(np.float32)
        # OpenCV's own thinning averages the two sides of a thin wall, so each side is kept apart.
        cells = np.hstack([points // VOTING_STEP, self._model[:, 3:].round()])
        sparse = self._model[np.unique(cells, axis=0, return_index=True)[1]]
        self._detector: Any = self._opencv.PPF3DDetector(BIN_STEP, BIN_STEP)
        self._detector.trainModel(sparse)

    def best(self, points: Array, count: int) -> list[Detection]:
        fine = _without_planes(_thinned(points / self.part.diameter, FINE_STEP))
        if len(fine) < NORMAL_NEIGHBOURS:
            return []
        scene = _with_normals(fine, tree := KDTree(fine))
        sparse = scene[tree.query(_thinned(fine, VOTING_STEP))[1]]
        starts = [
            Pose(one.pose[:3, :3], one.pose[:3, 3])
            for tile in _tiles(sparse)
            for one in self._detector.match(tile, VOTING_SHARE, VOTING_STEP / TILE)[:POSES_PER_TILE]
        ]
        starts.sort(key=lambda one: -self._agreement(one, scene, tree, ROUGH_POINTS, 2 * TOLERANCE))
        poses = self._fitted(starts[: FITS + FITS_PER_INSTANCE * count], scene, tree)
        fitted = [(self._agreement(x, scene, tree, FITTED_POINTS, TOLERANCE), x) for x in poses]
        kept: list[tuple[float, Pose]] = []
        for score, pose in sorted(fitted, key=lambda pair: -pair[0]):
            if all(np.linalg.norm(pose.translation - x.translation) > SAME_PLACE for _, x in kept):
                kept.append((score, pose))
        origin, size = Pose(np.eye(3), -self.part.mesh.centre), self.part.diameter
        return [
            Detection(self.part.name, score, Pose(pose.rotation, pose.translation * size) @ origin)
            for score, pose in kept[:count]
        ]

    def _fitted(self, starts: Sequence[Pose], scene: Array, tree: KDTree) -> Iterator[Pose]:
        """Yield each start too, since ICP can slide off a flat part."""
        icp = self._opencv.ICP(30, 0.005, 2.5, 2)
        for pose in starts:
            yield pose
            near = scene[tree.query_ball_point(pose.translation, ICP_REACH)]
            if min(len(near), len(facing := self._facing(pose, FITTED_POINTS))) > NORMAL_NEIGHBOURS:
                change = icp.registerModelToScene(facing, near)[2]
                if np.isfinite(change).all():
                    yield Pose(change[:3, :3], change[:3, 3]) @ pose

    def _agreement(self, pose: Pose, scene: Array, tree: KDTree, count: int, reach: float) -> float:
        """Return the share of the facing side that lies on a surface of its own direction."""
        facing = self._facing(pose, count)
        distances, nearest = tree.query(facing[:, :3], distance_upper_bound=reach)
        is_near = distances < reach
        is_aligned = (facing[is_near, 3:] * scene[nearest[is_near], 3:]).sum(axis=1) > 0.8
        return float(is_aligned.sum() / max(len(facing), count / 5))

    def _facing(self, pose: Pose, count: int) -> Array:
        model = self._model[:count]
        points, normals = pose.apply(model[:, :3]), model[:, 3:] @ pose.rotation.T
        is_facing = (points * normals).sum(axis=1) < -0.2 * np.linalg.norm(points, axis=1)
        return np.hstack([points, normals])[is_facing].astype(np.float32)


def _tiles(cloud: Array) -> Iterator[Array]:
    """Yield cubes that overlap by half. OpenCV would else pair points that no part could span."""
    cells = cloud[:, :3] // (TILE / 2)
    for corner in np.unique(cells, axis=0):
        offsets = cloud[:, :3] - cloud[(cells == corner).all(axis=1), :3].mean(axis=0)
        if len(tile := cloud[np.abs(offsets).max(axis=1) < TILE / 2]) > 3 * NORMAL_NEIGHBOURS:
            yield tile


def _thinned(points: Array, step: float) -> Array:
    """Return the mean of the points in each cell of a grid."""
    cells = np.unique((points // step).astype(int) @ (1, 2**20, 2**40), return_inverse=True)[1]
    sums = np.column_stack([np.bincount(cells, axis) for axis in points.T])
    return np.asarray(sums / np.bincount(cells)[:, None])


def _without_planes(points: Array) -> Array:
    """Drop the planes that are far larger than a part, since they would outvote it."""
    rng, least = np.random.default_rng(0), PLANE_AREA / FINE_STEP**2
    for _ in range(MAX_PLANES):
        if len(points) < least:
            break
        a, b, c = rng.choice(points, (3, PLANE_TRIALS))
        normals = np.cross(b - a, c - a)
        normals /= np.linalg.norm(normals, axis=1, keepdims=True).clip(1e-12)
        levels, sample = (normals * a).sum(axis=1), points[:: len(points) // 2000 + 1]
        support = (np.abs(sample @ normals.T - levels) < TOLERANCE).sum(axis=0)
        best = (support * normals.any(axis=1)).argmax()
        if (is_on := np.abs(points @ normals[best] - levels[best]) < TOLERANCE).sum() < least:
            break
        points = points[~is_on]
    return points


def _with_normals(points: Array, tree: KDTree) -> Array:
    around = points[tree.query(points, NORMAL_NEIGHBOURS)[1]]
    around -= around.mean(axis=1, keepdims=True)
    normals = np.linalg.eigh(around.transpose(0, 2, 1) @ around)[1][..., 0]
    normals *= -np.sign((normals * points).sum(axis=1, keepdims=True))
    return np.hstack([points, normals]).astype(np.float32)
