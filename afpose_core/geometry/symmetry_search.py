"""A mesh's symmetries: found from its shape, or built from a user's words."""

import re
from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np
from scipy.spatial import KDTree

from afpose_core.arrays import Array
from afpose_core.errors import SettingsError
from afpose_core.geometry.mesh import Mesh
from afpose_core.geometry.pose import Pose
from afpose_core.geometry.rotations import angle_between, rotation_from_axis_angle
from afpose_core.geometry.symmetry import Symmetries

# In diameters. A feature smaller than this is less than two pixels of the refiner's crop.
TOLERANCE = 0.015
MAX_ORDER = 12
MAX_GROUP = 120
SAME_ANGLE = np.radians(3)


def find_symmetries(mesh: Mesh) -> Symmetries:
    """Return the turns about the surface's centroid that leave its shape as it is."""
    surface = mesh.sample_points(200_000) - _centroid(mesh)
    tree, limit = KDTree(surface), TOLERANCE * mesh.diameter

    def fits(axis: Array, angle: float) -> bool:
        turn = rotation_from_axis_angle(axis * angle)
        return all(
            np.isfinite(tree.query(surface[:count] @ turn.T, distance_upper_bound=limit)[0]).all()
            for count in (50, 5000)
        )

    turns: list[tuple[Array, int | None]] = []
    for axis in _candidate_axes(mesh, surface):
        if all(fits(axis, angle) for angle in (0.4, 1.0, 2.3)):
            turns.append((axis, None))
        elif orders := [n for n in range(2, MAX_ORDER + 1) if fits(axis, 2 * np.pi / n)]:
            turns.append((axis, orders[-1]))
    return _generate(turns, _centroid(mesh))


def parse_symmetries(words: Sequence[str], mesh: Mesh) -> Symmetries:
    """Read words such as `z` (any turn about z) and `x:2` (half turns about x)."""
    turns = []
    for word in words:
        match = re.fullmatch(r"([xyz])(?::(\d+))?", word.strip().lower())
        if not match or not 2 <= int(match[2] or 2) <= MAX_GROUP // 2:
            raise SettingsError(
                f"the symmetry {word!r} is not understood: give auto, none, an axis such as z for "
                "any turn about it, or z:4 for quarter turns"
            )
        turns.append((np.eye(3)["xyz".index(match[1])], int(match[2]) if match[2] else None))
    return _generate(turns, _centroid(mesh))


def _centroid(mesh: Mesh) -> Array:
    areas = np.linalg.norm(mesh.face_normals, axis=1)
    return np.asarray(np.average(mesh.vertices[mesh.faces].mean(axis=1), axis=0, weights=areas))


def _candidate_axes(mesh: Mesh, surface: Array) -> Iterator[Array]:
    """Yield the file's axes, large faces' normals, their bisectors, and the principal axes."""
    areas = np.linalg.norm(mesh.face_normals, axis=1)
    normals = [mesh.face_normals[index] / areas[index] for index in np.argsort(-areas)[:12]]
    bisectors = [a + sign * b for a, b in combinations(normals, 2) for sign in (1, -1)]
    seen: list[Array] = []
    for vector in (*np.eye(3), *normals, *bisectors, *np.linalg.eigh(surface.T @ surface)[1].T):
        if (size := np.linalg.norm(vector)) > 0.1:
            axis = vector / size
            if all(abs(axis @ other) < np.cos(SAME_ANGLE) for other in seen):
                seen.append(axis)
                yield axis


def _generate(turns: Sequence[tuple[Array, int | None]], centre: Array) -> Symmetries:
    """Return all that some turns generate. An order of `None` is a continuous symmetry."""
    spins = [axis for axis, order in turns if order is None][:1]
    if spins:
        # With every turn about one axis, the only other symmetry is to swap its ends.
        across = [axis for axis, _ in turns if abs(axis @ spins[0]) < np.sin(SAME_ANGLE)]
        turns = [(axis, 2) for axis in across[:1]]
    steps = [rotation_from_axis_angle(axis * 2 * np.pi / (order or 1)) for axis, order in turns]
    group = [np.eye(3)]
    for known in group:
        for step in steps:
            if all(angle_between(step @ known, other) > SAME_ANGLE for other in group):
                group.append(step @ known)
        if len(group) > MAX_GROUP:
            raise SettingsError("no object has all these symmetries: give them with --symmetry")
    return Symmetries(
        tuple(Pose(turn, centre - turn @ centre) for turn in group[1:]),
        tuple((axis, centre) for axis in spins),
    )
