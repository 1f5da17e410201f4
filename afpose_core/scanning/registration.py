"""Registering depth maps: point-to-plane ICP with a term for outlines, for many frames at once."""

from dataclasses import dataclass, replace

import numba
import numpy as np
import scipy.linalg

from afpose_core.arrays import Array
from afpose_core.geometry import Pose
from afpose_core.geometry.rotations import rotation_from_axis_angle
from afpose_core.scanning.keyframes import PosedFrame, directions_from, distance_from

MIN_NORMAL_COSINE = 0.6
# An outline is uncertain by this many pixels, so a point no further outside it is not pulled in.
OUTLINE_SLACK = 1.0
# A sensor's errors are shared by neighbouring pixels, so it takes this many to count as one.
SAMPLES_PER_MEASUREMENT = 10
# Each frame is paired with those that are this many places away, in order of viewing direction.
PARTNER_RANKS = (1, 2, 4, 7, 12, 20, 32)
MAX_PARTNER_ANGLE = np.radians(75)
# How far a given pose is trusted at the object, as a share of the distance and in radians. This
# matters only where the shape shows nothing, as for a turn about a bowl's axis.
PRIOR_TRANSLATION, PRIOR_ROTATION = 0.004, np.radians(0.5)


@dataclass(frozen=True, eq=False)
class PairFit:
    """How one frame's samples lie on another's depth.

    `information` (6, 6) and `gradient` (6,) are for a `displacement` of the first frame, with
    residuals in metres. Noise in the normals adds to `information` even where a shape can slide
    freely. `shared_information` multiplies one frame's normals by the other's, and is free of that.

    `agreeing` samples lie on the other's surface, off by `residual` on average.
    `conflicting` ones lie where the other saw empty space.
    """

    information: Array
    shared_information: Array
    gradient: Array
    agreeing: int
    conflicting: int
    residual: float


def displacement(step: Array, pivot: Array) -> Pose:
    """Return the rotation about `pivot` by the axis-angle `step[3:]`, and then `step[:3]`."""
    rotation = rotation_from_axis_angle(step[3:])
    return Pose(rotation, pivot - rotation @ pivot + step[:3])


def fit_pair(source: PosedFrame, target: PosedFrame, pivot: Array, scale: float) -> PairFit:
    """Compare two frames. Residuals well over `scale` count for little."""
    back, samples, seen = target.pose.inverse(), source.map.samples, target.map
    relative = back @ source.pose
    sums, agreeing, conflicting, residuals = _normal_equations(
        relative.apply(samples.points),
        samples.normals @ relative.rotation.T,
        source.map.relief.ravel()[source.map.sample_pixels] == 1,
        *(seen.depth, seen.normals, seen.relief, seen.nearest_edge, seen.intrinsics),
        *(back.apply(pivot), scale),
    )
    to_world = np.zeros((6, 6))
    to_world[:3, :3] = to_world[3:, 3:] = target.pose.rotation
    information, shared = (to_world @ part @ to_world.T for part in (sums[:, :6], sums[:, 6:12]))
    shared, gradient = (shared + shared.T) / 2, to_world @ sums[:, 12]
    return PairFit(
        information, shared, gradient, agreeing, conflicting, residuals / max(agreeing, 1)
    )


def fit_points(points: Array, targets: Array, pivot: Array, scale: float) -> tuple[Array, Array]:
    """Return the information and gradient, as in `PairFit`, of points (n, 3) with known matches."""
    residuals, axes = points - targets, np.broadcast_to(np.eye(3), (len(points), 3, 3))
    jacobians = np.concatenate([axes, np.cross((points - pivot)[:, None], axes)], axis=2)
    weights = (1 + (residuals**2).sum(axis=1) / scale**2) ** -2
    weighted = (jacobians * weights[:, None, None]).reshape(-1, 6).T
    return weighted @ jacobians.reshape(-1, 6), weighted @ residuals.ravel()


def _prior_information(distance: float) -> Array:
    return np.diag(np.repeat([PRIOR_TRANSLATION * distance, PRIOR_ROTATION], 3) ** -2.0)


def register(
    frames: list[PosedFrame], pivot: Array, *, reach: float, iterations: int
) -> tuple[list[PosedFrame], float]:
    """Refine all poses together, from errors of up to about `reach` metres at the point `pivot`.

    Return the frames, and the standard deviation of their depth about the common surface.
    Frames are paired by viewing direction and not by time, which closes the loop of an orbit.
    """
    pairs, count = _pairs(frames, pivot), len(frames)
    prior = np.kron(np.eye(count), _prior_information(distance_from(pivot, frames)))
    total, noise = np.zeros(6 * count), reach / 2
    for iteration in range(iterations):
        scale = max(2 * noise, reach * 0.65**iteration)
        fits = [fit_pair(frames[one], frames[other], pivot, scale) for one, other in pairs]
        residuals = [fit.residual for fit in fits if fit.agreeing] or [noise]
        # The mean absolute residual is 0.8 of its deviation, which is √2 times one frame's.
        noise = max(float(np.median(residuals)) / 0.8 / np.sqrt(2), 1e-3 * reach)
        information, gradient = np.zeros((count, 6, count, 6)), np.zeros((count, 6))
        for (one, other), fit in zip(pairs, fits, strict=True):
            for first, second, sign in ((one, other, 1), (other, one, -1)):
                information[first, :, first] += fit.information
                information[first, :, second] -= fit.information
                gradient[first] += sign * fit.gradient
        weight = 1 / (SAMPLES_PER_MEASUREMENT * noise**2)
        step = -scipy.linalg.solve(
            weight * information.reshape(prior.shape) + prior,
            weight * gradient.ravel() + prior @ total,
            assume_a="pos",
        )
        total += step
        frames = [
            replace(frame, pose=displacement(one, pivot) @ frame.pose)
            for frame, one in zip(frames, step.reshape(-1, 6), strict=True)
        ]
    return frames, noise


def _pairs(frames: list[PosedFrame], pivot: Array) -> list[tuple[int, int]]:
    directions = directions_from(pivot, frames)
    cosines, pairs = directions @ directions.T, set()
    for one, order in enumerate(np.argsort(-cosines).tolist()):
        others = [order[rank] for rank in PARTNER_RANKS if rank < len(order)]
        for other in {*others, max(one - 1, 0)} - {one}:
            if cosines[one, other] > np.cos(MAX_PARTNER_ANGLE):
                pairs |= {(one, other), (other, one)}
    return sorted(pairs)


@numba.njit(cache=True, nogil=True, fastmath=True)  # type: ignore[untyped-decorator]
def _normal_equations(
    points: Array,
    point_normals: Array,
    is_raised: Array,
    depth: Array,
    normals: Array,
    relief: Array,
    nearest_edge: Array,
    intrinsics: Array,
    pivot: Array,
    scale: float,
) -> tuple[Array, int, int, float]:
    """Match each point with the pixel that it falls on. All is in the frame of `depth`'s camera.

    A point that falls beside its surface, on the background, is pulled to the nearest outline.
    """
    (height, width), (fx, fy, cx, cy) = depth.shape, intrinsics
    sums, row_of = np.zeros((6, 13)), np.empty(13)
    agreeing, conflicting, residuals = 0, 0, 0.0
    for index in range(len(points)):
        x, y, z = points[index]
        if z <= 0:
            continue
        u, v = fx * x / z + cx, fy * y / z + cy
        if not (0 <= u <= width - 1 and 0 <= v <= height - 1):
            continue
        row, column = int(v + 0.5), int(u + 0.5)
        measured = depth[row, column]
        if measured <= 0:
            continue
        # Depth's noise grows with the square of the distance.
        spread = max(1.0, (z / pivot[2]) ** 2)
        limit = 2 * scale * spread
        nx, ny, nz = normals[row, column]
        residual = (
            nx * (x - (column - cx) / fx * measured)
            + ny * (y - (row - cy) / fy * measured)
            + nz * (z - measured)
        )
        a, b, c = point_normals[index]
        # However wide the limit, the top of a flat thing is not matched with the table beside it.
        is_beside = is_raised[index] and relief[row, column] == 0 and residual > 0
        if abs(residual) < limit and abs(measured - z) < 3 * limit and not is_beside:
            if a * nx + b * ny + c * nz < MIN_NORMAL_COSINE:
                continue
            agreeing, residuals = agreeing + 1, residuals + abs(residual) / spread
        elif measured > z:
            edge_row, edge_column = divmod(nearest_edge[row, column], width)
            outside = np.hypot(u - edge_column, v - edge_row)
            is_own_edge = abs(depth[edge_row, edge_column] - z) < 3 * limit
            residual = (outside - OUTLINE_SLACK) * z / fx
            conflicting += residual > limit or not is_own_edge
            if not is_own_edge or residual <= 0:
                continue
            nx, ny = (u - edge_column) / outside, (v - edge_row) / outside
            nz = -(nx * x + ny * y) / z
            a, b, c = nx, ny, nz
        else:
            continue
        weight = 1 / (spread * (1 + (residual / (scale * spread)) ** 2)) ** 2
        x, y, z = x - pivot[0], y - pivot[1], z - pivot[2]
        row_of[0], row_of[1], row_of[2], row_of[12] = nx, ny, nz, residual
        row_of[3], row_of[4], row_of[5] = y * nz - z * ny, z * nx - x * nz, x * ny - y * nx
        row_of[6], row_of[7], row_of[8] = a, b, c
        row_of[9], row_of[10], row_of[11] = y * c - z * b, z * a - x * c, x * b - y * a
        for i in range(6):
            for j in range(13):
                sums[i, j] += weight * row_of[i] * row_of[j]
    return sums, agreeing, conflicting, residuals
