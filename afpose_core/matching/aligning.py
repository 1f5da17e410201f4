"""A few steps of ICP on a template's points, and how well the frame then agrees with them."""

import numba
import numpy as np

from afpose_core.arrays import Array
from afpose_core.matching.pyramid import FramePyramid
from afpose_core.matching.templates import Templates

LEVEL_PIXELS = 90.0
# In diameters: the residual at which a surface point, and an outline point, counts half.
SURFACE_SCALE, OUTLINE_SCALE = 0.015, 0.025
# In diameters: a reading this far before a point hides it, and one this far behind contradicts it.
HIDDEN, SEEN_THROUGH = 0.05, 0.05
OUTLINE_WEIGHT, DAMPING = 0.5, 0.1
# The cosine between two directions, by their difference in 256ths of a turn, scaled so that edges
# count fully when parallel and not at all at 30 degrees.
ALIGNMENT = (
    (np.cos(np.arange(256) * np.pi / 128) - np.cos(np.pi / 6)) / (1 - np.cos(np.pi / 6))
).clip(0)
EITHER_WAY = np.maximum(ALIGNMENT, np.roll(ALIGNMENT, 128))
FEATURES = 8


def aligned(
    frame: FramePyramid,
    templates: Templates,
    poses: Array,
    views: Array,
    *,
    points: int,
    reaches: Array,
) -> tuple[Array, Array]:
    """Return poses (n, 3, 4) after a step for each of `reaches`, and their features."""
    poses = poses.copy()
    levels = frame.levels[frame.level_for(poses[:, 2, 3], templates.diameter, LEVEL_PIXELS)]
    own = templates.surface, templates.outline, templates.diameter
    return poses, _align(levels, frame.depth, frame.edges, *own, poses, views, points, reaches)


def scored(features: Array) -> Array:
    agree, through, hidden, missing, in_depth, in_image, either, covered = features.T
    surface = np.maximum(agree - 1.0 * through + 0.2 * hidden + 0.4 * missing, 0)
    return np.asarray(surface * (in_depth + in_image + either + 0.4 * covered + 0.1) / 3.1)


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")  # type: ignore[untyped-decorator]
def _align(
    levels: Array,
    depth: Array,
    edges: Array,
    surface: Array,
    outline: Array,
    diameter: float,
    poses: Array,
    views: Array,
    count: int,
    reaches: Array,
) -> Array:
    """Update `poses` in place."""
    features = np.zeros((len(poses), FEATURES))
    rows, system = np.zeros((7, 2 * count), np.float32), np.empty((6, 7))
    for index in range(len(poses)):
        fx, fy, cx, cy = levels[index, 0], levels[index, 1], levels[index, 2], levels[index, 3]
        width, height, start = int(levels[index, 4]), int(levels[index, 5]), int(levels[index, 6])
        pose, view = poses[index], views[index]
        for step in range(len(reaches)):
            reach, used = reaches[step] * diameter, 0
            agree = through = hidden = missing = in_depth = in_image = either = covered = 0.0
            for point in range(2 * count):
                on_surface = point < count
                if on_surface:
                    ax, ay, az = turned(pose, surface, view, point, 0)
                    nx, ny, nz = turned(pose, surface, view, point, 3)
                else:
                    ax, ay, az = turned(pose, outline, view, point - count, 0)
                    nx, ny, nz = turned(pose, outline, view, point - count, 3)
                z = max(az + pose[2, 3], 1e-6)
                x, y = (ax + pose[0, 3]) / z, (ay + pose[1, 3]) / z
                u, v = x * fx + cx + 0.5, y * fy + cy + 0.5
                if not (0 <= u < width and 0 <= v < height):
                    hidden, covered = hidden + on_surface, covered + (not on_surface)
                    continue
                reading = depth[np.uint64(start + int(v) * width + int(u))]
                gap = reading - z
                if on_surface:
                    if reading == 0:
                        missing += 1
                        continue
                    # The distance to the tangent plane, though a steep face cannot excuse any gap.
                    facing = nx * x + ny * y + nz
                    residual, distance = gap * facing, gap * max(-facing, 0.4)
                    fit = 1 / (1 + (distance / (SURFACE_SCALE * diameter)) ** 2)
                    agree += fit
                    through += min(max(distance / (SEEN_THROUGH * diameter) - 0.5, 0), 1)
                    hidden += distance < -HIDDEN * diameter
                    weight = 1 / (1 + (distance / (0.5 * reach)) ** 2)
                else:
                    if reading > 0 and gap < -(HIDDEN * diameter + reach):
                        covered += 1
                        continue
                    du, dv = nx - x * nz, ny - y * nz
                    length = 1 / max(abs(du), abs(dv), 1e-9)
                    du, dv = du * length, dv * length
                    length = np.sqrt(du * du + dv * dv)
                    direction, stride = _direction(du, dv), length * z / fx
                    taps = min(max(int(reach / stride + 0.5), 2), 8)
                    if not (taps <= u < width - taps and taps <= v < height - taps):
                        covered += 1
                        continue
                    best_depth = best_image = at_depth = at_image = 0.0
                    scale = (stride / max(0.5 * reach, OUTLINE_SCALE * diameter, stride)) ** 2
                    for tap in range(-taps, taps + 1):
                        pixel = np.uint64(start + int(v + tap * dv) * width + int(u + tap * du))
                        if edges[pixel, 1] | edges[pixel, 3]:
                            near = 1 / (255 + 255 * scale * tap * tap)
                            turn = np.uint8(edges[pixel, 0] - direction)
                            value = ALIGNMENT[turn] * edges[pixel, 1] * near
                            if value > best_depth:
                                best_depth, at_depth = value, tap
                            turn = np.uint8(edges[pixel, 2] - direction)
                            value = EITHER_WAY[turn] * edges[pixel, 3] * near
                            if value > best_image:
                                best_image, at_image = value, tap
                    in_depth, in_image = in_depth + best_depth, in_image + best_image
                    weight = max(best_depth, best_image)
                    if weight == 0:
                        continue
                    either += weight
                    tap_found = (at_depth * best_depth + at_image * best_image) / (
                        best_depth + best_image
                    )
                    residual, weight = tap_found * stride, weight * OUTLINE_WEIGHT
                    nx, ny = du / length, dv / length
                    nz = -nx * x - ny * y
                arm = weight * 3 / diameter
                rows[0, used], rows[1, used], rows[2, used] = weight * nx, weight * ny, weight * nz
                rows[3, used], rows[4, used] = arm * (ay * nz - az * ny), arm * (az * nx - ax * nz)
                rows[5, used], rows[6, used] = arm * (ax * ny - ay * nx), weight * residual
                used += 1
            if step < len(reaches) - 1:
                _step(pose, rows, used, system, 3 / diameter)
                continue
            for column, total in enumerate(
                (agree, through, hidden, missing, in_depth, in_image, either, covered)
            ):
                features[index, column] = total / count
    return features


@numba.njit(cache=True, nogil=True, fastmath=True)  # type: ignore[untyped-decorator]
def turned(
    pose: Array, points: Array, view: int, point: int, first: int
) -> tuple[float, float, float]:
    x, y, z = (
        points[view, point, first],
        points[view, point, first + 1],
        points[view, point, first + 2],
    )
    return (
        pose[0, 0] * x + pose[0, 1] * y + pose[0, 2] * z,
        pose[1, 0] * x + pose[1, 1] * y + pose[1, 2] * z,
        pose[2, 0] * x + pose[2, 1] * y + pose[2, 2] * z,
    )


@numba.njit(cache=True, nogil=True, fastmath=True)  # type: ignore[untyped-decorator]
def _direction(x: float, y: float) -> int:
    """Return the angle, in 256ths of a turn, of a vector whose larger component is 1 or -1."""
    ratio = x * y
    angle = ratio * (43.1 - 11.1 * abs(ratio))
    angle = angle + 128 * (x < 0) if abs(x) >= abs(y) else 64 - angle + 128 * (y < 0)
    return int(angle + 256.5)


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")  # type: ignore[untyped-decorator]
def _step(pose: Array, rows: Array, used: int, system: Array, turn_scale: float) -> None:
    """Move a pose by the damped least-squares solution of `rows`: six columns and a residual."""
    for i in range(6):
        for j in range(i, 7):
            total = np.float32(0)
            for row in range(used):
                total += rows[i, row] * rows[j, row]
            system[i, j] = total
        system[i, i] += DAMPING
    # Gaussian elimination of the upper triangle. A call to LAPACK would take longer than all else.
    for i in range(6):
        for k in range(i + 1, 6):
            factor = system[i, k] / system[i, i]
            for j in range(k, 7):
                system[k, j] -= factor * system[i, j]
    for i in range(5, -1, -1):
        for k in range(i + 1, 6):
            system[i, 6] -= system[i, k] * system[k, 6]
        system[i, 6] /= system[i, i]
    # Cayley's formula turns by about twice the vector (a, b, c), and needs no sine.
    a, b, c = (
        system[3, 6] * turn_scale / 2,
        system[4, 6] * turn_scale / 2,
        system[5, 6] * turn_scale / 2,
    )
    factor = 2 / (1 + a * a + b * b + c * c)
    for i in range(3):
        x, y, z = pose[0, i], pose[1, i], pose[2, i]
        p, q, r = b * z - c * y, c * x - a * z, a * y - b * x
        pose[0, i] += factor * (p + b * r - c * q)
        pose[1, i] += factor * (q + c * p - a * r)
        pose[2, i] += factor * (r + a * q - b * p)
        pose[i, 3] += system[i, 6]
