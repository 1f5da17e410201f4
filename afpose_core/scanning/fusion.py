"""A truncated signed distance field that keeps thin parts.

Plain averaging of depth maps loses them twice over. Rays that pass just beside a thin part vote it
empty, and its two sides cancel out. Here a ray votes only if its neighbours pass too, and surfaces
that face opposite ways are averaged apart.
"""

from __future__ import annotations

from dataclasses import dataclass

import numba
import numpy as np

from afpose_core.arrays import Array
from afpose_core.scanning.keyframes import PosedFrame, distance_from

# In voxels. A thinner wall would have holes.
MIN_THICKNESS = 1.5
# The weight of a ray that passes through a voxel. One that meets a surface squarely has 1.
EMPTY_WEIGHT = 0.3
# Sensors invent a steep slope from an outline down to the background. A surface is believed only if
# some share of the frames met it more squarely than that.
SQUARE_COSINE, MIN_CONFIRMING_SHARE = 0.4, 0.06
# Within this angle of an outline, in radians, a reading that is less square than this counts for so
# little. A thin part is still confirmed, since all frames see it in one place.
OUTLINE_ANGLE, OUTLINE_COSINE, OUTLINE_WEIGHT = 0.008, 0.7, 0.2
# The other side of a thin part counts if it has this share of the first side's weight.
MIN_OTHER_SIDE = 0.1


@dataclass(frozen=True, eq=False)
class Volume:
    """A grid of voxels of side `voxel`, the first of which is centred at `origin`.

    `distance` is to the surface, negative inside, and NaN where no frame could tell. `surface`
    counts how many of the `frames` measured a surface in the voxel. `noise` is their depth's.
    """

    origin: Array
    voxel: float
    noise: float
    truncation: float
    distance: Array
    surface: Array
    frames: int

    @property
    def confirmed(self) -> Array:
        """The voxels in which enough frames measured a surface."""
        return np.asarray(self.surface >= max(2, MIN_CONFIRMING_SHARE * self.frames))

    @property
    def blurred_layers(self) -> int:
        """The height, in voxels, to which depth is blurred where a thing meets the table."""
        return round(1.5 * self.noise / self.voxel)

    def points(self, indices: Array) -> Array:
        return np.asarray(self.origin + indices * self.voxel)


def fuse(frames: list[PosedFrame], bounds: Array, *, voxel: float, noise: float) -> Volume:
    """Fuse the frames within a box (2, 3). `noise` is their depth's standard deviation."""
    shape = np.ceil((bounds[1] - bounds[0]) / voxel).astype(int) + 1
    truncation = max(2.5 * voxel, 3.5 * noise)
    typical = distance_from(bounds.mean(axis=0), frames)
    sizes = np.array([frame.map.depth.shape for frame in frames])
    starts = np.append(0, np.cumsum(sizes.prod(axis=1)))
    pixels = np.empty((starts[-1], 6), np.float32)
    projections = np.empty((len(frames), 3, 4))
    for index, frame in enumerate(frames):
        pixels[starts[index] : starts[index + 1]] = _pixel_table(frame).reshape(-1, 6)
        projections[index] = frame.map.camera.as_matrix() @ frame.pose.inverse().as_matrix()[:3]
    eyes = np.array([frame.pose.translation for frame in frames])
    grids = np.empty(shape, np.float32), np.zeros(shape, np.float32)
    _fuse(pixels, starts, sizes, projections, eyes, bounds[0], voxel, truncation, typical, *grids)
    return Volume(bounds[0], voxel, noise, truncation, *grids, len(frames))


def _pixel_table(frame: PosedFrame) -> Array:
    """Return each pixel's depth, its clearance, its normal in the world, and its square cosine."""
    normals = frame.map.normals @ frame.pose.rotation.T.astype(np.float32)
    is_near = frame.map.edge_distance() < OUTLINE_ANGLE * frame.map.camera.fx
    square = np.where(is_near, np.float32(OUTLINE_COSINE), np.float32(SQUARE_COSINE))
    return np.dstack([frame.map.depth, frame.map.clearance(), normals, square])


@numba.njit(cache=True, nogil=True, fastmath={"contract", "arcp"}, error_model="numpy")  # type: ignore[untyped-decorator]
def _fuse(
    pixels: Array,
    starts: Array,
    sizes: Array,
    projections: Array,
    eyes: Array,
    origin: Array,
    voxel: float,
    truncation: float,
    typical: float,
    distance: Array,
    surface: Array,
) -> None:
    """Go through one column of voxels at a time, gathering what each frame says of each voxel."""
    height = distance.shape[2]
    readings = np.empty((height, len(eyes), 5), np.float32)
    counts, passing = np.empty(height, np.int64), np.empty(height)
    for i, j in np.ndindex(distance.shape[:2]):
        x, y = origin[0] + i * voxel, origin[1] + j * voxel
        counts[:], passing[:] = 0, 0.0
        for frame in range(len(eyes)):
            p, (rows, columns), (ex, ey, ez) = projections[frame], sizes[frame], eyes[frame]
            u0, v0 = p[0, 0] * x + p[0, 1] * y + p[0, 3], p[1, 0] * x + p[1, 1] * y + p[1, 3]
            w0 = p[2, 0] * x + p[2, 1] * y + p[2, 3]
            for k in range(height):
                z = origin[2] + k * voxel
                depth = w0 + p[2, 2] * z
                u, v = (u0 + p[0, 2] * z) / depth + 0.5, (v0 + p[1, 2] * z) / depth + 0.5
                if not (depth > 0 and 0 <= u < columns and 0 <= v < rows):
                    continue
                at = starts[frame] + int(v) * columns + int(u)
                ahead = pixels[at, 0] - depth
                if pixels[at, 0] <= 0 or ahead < -2 * truncation:
                    continue
                weight = min((typical / depth) ** 2, 4.0)
                if pixels[at, 1] - depth > truncation:
                    passing[k] += EMPTY_WEIGHT * weight
                    continue
                nx, ny, nz = pixels[at, 2], pixels[at, 3], pixels[at, 4]
                cosine = (nx * (ex - x) + ny * (ey - y) + nz * (ez - z)) / depth
                across = ahead * cosine
                if cosine > 0.15 and abs(across) < truncation and ahead < 2 * truncation:
                    weight *= min(cosine, 1.0) * (1.05 - (across / truncation) ** 2)
                    n = counts[k]
                    readings[k, n, 0], readings[k, n, 1] = across, weight
                    readings[k, n, 2], readings[k, n, 3], readings[k, n, 4] = nx, ny, nz
                    counts[k] += 1
                    if abs(across) < 0.5 * truncation and cosine > SQUARE_COSINE:
                        surface[i, j, k] += 1.0 if cosine > pixels[at, 5] else OUTLINE_WEIGHT
                elif ahead > 0:
                    passing[k] += 0.02 * weight
        for k in range(height):
            distance[i, j, k] = _combined(readings[k, : counts[k]], passing[k], voxel, truncation)


@numba.njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def _combined(readings: Array, passing: float, voxel: float, truncation: float) -> float:
    """Return one distance from readings (n, 5) of distance, weight and normal."""
    if len(readings) == 0:
        return truncation if passing > 1.2 * EMPTY_WEIGHT else np.nan
    _, _, ax, ay, az = readings[readings[:, 1].argmax()]
    front = front_weight = back = back_weight = 0.0
    for index in range(len(readings)):
        value, weight, nx, ny, nz = readings[index]
        if nx * ax + ny * ay + nz * az > -0.2:
            front, front_weight = front + weight * value, front_weight + weight
        else:
            back, back_weight = back + weight * value, back_weight + weight
    total = front_weight + back_weight
    mean = (front + back) / total
    if min(front_weight, back_weight) > MIN_OTHER_SIDE * total:
        front, back = front / front_weight, back / back_weight
        # A voxel is inside only if it is behind both sides, which are `-(front + back)` apart.
        mean = max(front, back) - min(max(front + back + MIN_THICKNESS * voxel, 0) / 2, voxel)
    return (total * mean + passing * truncation) / (total + passing)
