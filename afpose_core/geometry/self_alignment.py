"""Aligning a mesh's surface with a moved copy of itself, and measuring where the two differ."""

from functools import cached_property

import numba
import numpy as np
import scipy

from afpose_core.arrays import Array, Mask
from afpose_core.geometry.mesh import Mesh
from afpose_core.geometry.viewpoints import sphere_directions

SAMPLES, PROBES = 50_000, 10_000
# The lookup grid's cell, and the space that it leaves around the surface, in diameters.
CELL, MARGIN = 1 / 56, 0.04
# Meshes that are put together from overlapping primitives are small, and only those are searched
# for buried faces.
MAX_ASSEMBLED_FACES = 1500
MIN_COSINE = 0.7
# The convex hull is measured along these. Flat faces tend to lie across the principal axes.
HULL_DIRECTIONS = np.vstack([sphere_directions(400), np.eye(3), -np.eye(3)])


class SampledSurface:
    """A surface as small discs, in a frame of its principal axes whose unit is its diameter.

    A motion is a 4 × 4 matrix in that frame. The probes are those discs that are moved and compared
    with the rest. They are in random order, so that the first few stand for all.
    """

    def __init__(self, mesh: Mesh) -> None:
        rng, areas = np.random.default_rng(0), np.linalg.norm(mesh.face_normals, axis=1)
        steps = (rng.permutation(SAMPLES) + rng.random(SAMPLES)) / SAMPLES
        faces = np.searchsorted(np.cumsum(areas), steps * areas.sum())
        weights = rng.dirichlet((1, 1, 1), SAMPLES)

        def sampled(values: Array) -> Array:
            return np.asarray(np.einsum("pc,pck->pk", weights, values[mesh.faces[faces]]))

        points = sampled(mesh.vertices)
        self.origin, self.scale = mesh.surface_centre, mesh.diameter
        # A triangle's second moment is a twelfth of those of its corners and of their sum.
        corners = (mesh.vertices - self.origin)[mesh.faces] * np.sqrt(areas)[:, None, None]
        terms = np.vstack([corners.reshape(-1, 3), corners.sum(axis=1)])
        self.axes = np.linalg.eigh(terms.T @ terms)[1]
        self.axes[:, 0] *= np.sign(np.linalg.det(self.axes))
        self._points = (points - self.origin) @ self.axes / self.scale
        self._normals = mesh.face_normals[faces] / areas[faces, None] @ self.axes
        # Discs of this radius leave next to no gaps between them.
        self._radius = 1.7 * float(np.sqrt(areas.sum() / 2 / SAMPLES)) / self.scale
        self._probes = np.arange(PROBES)
        if len(mesh.faces) <= MAX_ASSEMBLED_FACES:
            self._probes = self._probes[~self._buried(mesh)]
        self._grid = _lookup_grid(self._points)
        self._colours = None
        if mesh.texture is not None:
            self._colours = self._blurred(mesh.texture.sample(sampled(mesh.texture.coordinates)))
        elif mesh.colours is not None:
            self._colours = self._blurred(sampled(mesh.colours))

    def aligned(self, motions: Array, *, probes: int, reaches: Array) -> Array:
        """Improve motions (n, 4, 4) by point-to-plane ICP, with one step for each of `reaches`.

        A point that is much farther from the surface than the step's reach has little weight.
        """
        surface = self._points, self._normals, self._grid
        return np.asarray(_align(motions, self._probes[:probes], reaches, *surface))

    def overlaps(self, motions: Array, *, probes: int, tolerance: float) -> Array:
        """Return the share of the surface that each motion lays on the surface, parallel to it."""
        shares = [
            (self.distances(motion, probes, tolerance, MIN_COSINE) <= tolerance).mean()
            for motion in motions
        ]
        return np.array(shares)

    def distances(self, motion: Array, probes: int, enough: float, cosine: float = 0.0) -> Array:
        """Return how far moved probes are from the surface. Those below `enough` are upper bounds.

        Only discs whose normals agree with the probe's by `cosine` count.
        """
        surface = self._points, self._normals, self._grid, self._radius
        return np.asarray(_distances(motion, self._probes[:probes], enough, cosine, *surface))

    def protrusions(self, motion: Array, among: Mask) -> Array:
        """Return how far some of the probes are moved outside the surface's convex hull."""
        moved = self._points[self._probes[among]] @ motion[:3, :3].T + motion[:3, 3]
        return np.asarray((moved @ HULL_DIRECTIONS.T - self._supports).max(axis=1))

    @cached_property
    def _supports(self) -> Array:
        return np.asarray((self._points[:PROBES] @ HULL_DIRECTIONS.T).max(axis=0))

    def colour_pairs(self, motion: Array, probes: int) -> tuple[Array, Array]:
        """Return the probes' colours (n, 3), and the colours of the places they are moved to."""
        assert self._colours is not None
        chosen = self._probes[:probes]
        moved = self._points[chosen] @ motion[:3, :3].T + motion[:3, 3]
        return self._colours[chosen], self._colours[_nearest_samples(moved, self._grid)]

    def _blurred(self, colours: Array) -> Array:
        """Average colours over three cells each way, which removes speckles and thin glints."""
        low, nearest, *_ = self._grid
        cells = _cell_numbers(self._points, low, nearest.shape)
        sums = [
            scipy.ndimage.uniform_filter(
                np.bincount(cells, channel, nearest.size).reshape(nearest.shape)
            )
            for channel in (*colours.T, np.ones(len(cells)))
        ]
        *channels, counts = (total.ravel()[cells] for total in sums)
        return np.asarray(np.column_stack(channels) / counts[:, None])

    def _buried(self, mesh: Mesh) -> Mask:
        """Tell which probes have material on both sides, as where two solids overlap or abut."""
        # A slanted frame keeps the test's rays out of the planes of the faces.
        slant = np.linalg.qr(np.random.default_rng(0).normal(size=(3, 3)))[0]
        corners = ((mesh.vertices - self.origin) @ self.axes / self.scale @ slant)[mesh.faces]
        points, step = self._points[:PROBES] @ slant, 1e-4 * self._normals[:PROBES] @ slant
        buried: Mask = _is_inside(points + step, corners)
        buried[buried] = _is_inside((points - step)[buried], corners)
        # If most seem buried, the mesh holds its surface twice or is not wound consistently.
        return buried if buried.mean() < 0.5 else np.zeros_like(buried)


# The lowest corner; each cell's nearest sample; the samples in order of cell; each cell's start.
Grid = tuple[Array, Array, Array, Array]


def _cell_numbers(points: Array, low: Array, shape: tuple[int, ...]) -> Array:
    return np.asarray(np.ravel_multi_index(tuple(((points - low) / CELL).astype(int).T), shape))


def _lookup_grid(points: Array) -> Grid:
    low = points.min(axis=0) - MARGIN
    shape = tuple(((points.max(axis=0) + MARGIN - low) / CELL).astype(int) + 1)
    cells, sample = _cell_numbers(points, low, shape), np.full(shape, -1)
    sample.ravel()[cells] = np.arange(len(points))
    nearest = scipy.ndimage.distance_transform_edt(sample < 0, None, False, True)
    starts = np.append(0, np.cumsum(np.bincount(cells, minlength=sample.size)))
    return low, sample[tuple(nearest)], np.argsort(cells), starts


@numba.njit(cache=True, inline="always")  # type: ignore[untyped-decorator]
def _cell(x: float, y: float, z: float, grid: Grid) -> tuple[int, int, int]:
    """Return the cell that holds a point, or the nearest that has neighbours on all sides."""
    low, shape = grid[0], grid[1].shape
    return (
        min(max(int((x - low[0]) / CELL), 1), shape[0] - 2),
        min(max(int((y - low[1]) / CELL), 1), shape[1] - 2),
        min(max(int((z - low[2]) / CELL), 1), shape[2] - 2),
    )


@numba.njit(cache=True, inline="always")  # type: ignore[untyped-decorator]
def _moved(m: Array, vectors: Array, row: int, w: float) -> tuple[float, float, float]:
    """Apply a motion to a point (`w` is 1) or to a direction (`w` is 0)."""
    x, y, z = vectors[row, 0], vectors[row, 1], vectors[row, 2]
    return (
        m[0, 0] * x + m[0, 1] * y + m[0, 2] * z + m[0, 3] * w,
        m[1, 0] * x + m[1, 1] * y + m[1, 2] * z + m[1, 3] * w,
        m[2, 0] * x + m[2, 1] * y + m[2, 2] * z + m[2, 3] * w,
    )


@numba.njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def _nearest_samples(points: Array, grid: Grid) -> Array:
    found = np.empty(len(points), np.int64)
    for row in range(len(points)):
        found[row] = grid[1][_cell(points[row, 0], points[row, 1], points[row, 2], grid)]
    return found


@numba.njit(cache=True, nogil=True, fastmath=True)  # type: ignore[untyped-decorator]
def _distances(
    motion: Array,
    probes: Array,
    enough: float,
    cosine: float,
    points: Array,
    normals: Array,
    grid: Grid,
    radius: float,
) -> Array:
    _, nearest, members, starts = grid
    distances = np.empty(len(probes))
    for row, probe in enumerate(probes):
        (x, y, z), (u, v, w) = (
            _moved(motion, points, probe, 1.0),
            _moved(motion, normals, probe, 0.0),
        )
        (i, j, k), best = _cell(x, y, z, grid), 1.0
        # Try the cell's nearest sample, and then the nine columns of three cells around it.
        for column in range(-1, 9):
            first, last = 0, 1
            if column >= 0:
                a, b = i + (column // 3 + 1) % 3 - 1, j + (column + 1) % 3 - 1
                middle = (a * nearest.shape[1] + b) * nearest.shape[2] + k
                first, last = starts[middle - 1], starts[middle + 2]
            for place in range(first, last):
                other = members[place] if column >= 0 else nearest[i, j, k]
                nx, ny, nz = normals[other, 0], normals[other, 1], normals[other, 2]
                if abs(u * nx + v * ny + w * nz) >= cosine:
                    dx, dy, dz = x - points[other, 0], y - points[other, 1], z - points[other, 2]
                    above = (dx * nx + dy * ny + dz * nz) ** 2
                    beside = np.sqrt(max(dx * dx + dy * dy + dz * dz - above, 0.0))
                    best = min(best, above + max(beside - radius, 0.0) ** 2)
                    if best <= enough**2:
                        break
            if best <= enough**2:
                break
        distances[row] = np.sqrt(best)
    return distances


@numba.njit(cache=True, nogil=True, fastmath=True)  # type: ignore[untyped-decorator]
def _align(
    motions: Array, probes: Array, reaches: Array, points: Array, normals: Array, grid: Grid
) -> Array:
    motions, system, row = motions.copy(), np.empty((6, 7)), np.empty(7)
    nearest = grid[1]
    for motion in motions:
        for reach in reaches:
            system[:] = 0
            for probe in probes:
                x, y, z = _moved(motion, points, probe, 1.0)
                u, v, w = _moved(motion, normals, probe, 0.0)
                other = nearest[_cell(x, y, z, grid)]
                nx, ny, nz = normals[other, 0], normals[other, 1], normals[other, 2]
                if abs(u * nx + v * ny + w * nz) < MIN_COSINE:
                    continue
                dx, dy, dz = points[other, 0] - x, points[other, 1] - y, points[other, 2] - z
                row[0], row[1], row[2] = y * nz - z * ny, z * nx - x * nz, x * ny - y * nx
                row[3], row[4], row[5], row[6] = nx, ny, nz, dx * nx + dy * ny + dz * nz
                weight = 1 / (1 + (row[6] / reach) ** 2) ** 2
                for i in range(6):
                    for j in range(7):
                        system[i, j] += weight * row[i] * row[j]
            # Damping holds still the motions along which the surface slides on itself.
            for i in range(6):
                system[i, i] += len(probes) * (2e-4 if i < 3 else 2e-3)
            _apply_solution(system, motion)
    return motions


@numba.njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def _apply_solution(system: Array, motion: Array) -> None:
    """Solve normal equations (6, 7) for a small rotation and translation, and move by them."""
    # Elimination in place takes a fraction of the time of a call to LAPACK.
    for i in range(6):
        for other in range(6):
            if other != i:
                factor = system[other, i] / system[i, i]
                for j in range(i, 7):
                    system[other, j] -= factor * system[i, j]
    for axis in range(3):
        angle, a, b = system[axis, 6] / system[axis, axis], (axis + 1) % 3, (axis + 2) % 3
        cosine, sine = np.cos(angle), np.sin(angle)
        for j in range(4):
            p, q = motion[a, j], motion[b, j]
            motion[a, j], motion[b, j] = cosine * p - sine * q, sine * p + cosine * q
    for axis in range(3):
        motion[axis, 3] += system[3 + axis, 6] / system[3 + axis, 3 + axis]


@numba.njit(cache=True, nogil=True, error_model="numpy")  # type: ignore[untyped-decorator]
def _is_inside(points: Array, corners: Array) -> Mask:
    """Tell which points the triangles wind around, by the crossings of rays up and down z."""
    order = np.argsort(points[:, 0])
    xs, windings = points[order, 0], np.zeros((len(points), 2), np.int64)
    for face in range(len(corners)):
        (ax, ay, az), (bx, by, bz), (cx, cy, cz) = (
            corners[face, 0],
            corners[face, 1],
            corners[face, 2],
        )
        area = (bx - ax) * (cy - ay) - (cx - ax) * (by - ay)
        first, last = np.searchsorted(xs, min(ax, bx, cx)), np.searchsorted(xs, max(ax, bx, cx))
        for index in order[first:last]:
            x, y = points[index, 0], points[index, 1]
            u = ((bx - x) * (cy - y) - (cx - x) * (by - y)) / area
            v = ((cx - x) * (ay - y) - (ax - x) * (cy - y)) / area
            if u >= 0 and v >= 0 and u + v <= 1:
                is_above = u * az + v * bz + (1 - u - v) * cz > points[index, 2]
                windings[index, int(is_above)] += 1 if area > 0 else -1
    inside: Mask = (windings[:, 0] != 0) & (windings[:, 1] != 0)
    return inside
