"""Symmetries as `--symmetry` takes them, such as `z,x:2` or `1/1/0:2,@0/0/12.5`."""

import re
from collections.abc import Sequence

import numpy as np

from afpose_core.arrays import Array
from afpose_core.errors import SettingsError
from afpose_core.geometry.mesh import Mesh
from afpose_core.geometry.near_symmetries import enclosing_group
from afpose_core.geometry.pose import Pose
from afpose_core.geometry.rotations import rotation_from_axis_angle
from afpose_core.geometry.symmetry import Symmetries
from afpose_core.geometry.symmetry_groups import MAX_GROUP, SymmetryAxis, generated_group
from afpose_core.geometry.symmetry_search import find_symmetries

VECTOR = "/".join([r"[-+]?(?:\d{1,9}\.?\d*|\.\d+)"] * 3)
# An axis this close to x, y or z is written as that letter. A centre this many diameters from the
# surface's own is left out.
SNAP_ANGLE, SNAP_DISTANCE = np.radians(0.6), 0.003


def parse_symmetries(words: Sequence[str], mesh: Mesh) -> Symmetries:
    """Read words such as `z` (any angle about z), `x:2` (half turns about x) and `1/1/0:2`.

    The axes pass through the centre of the surface, or through `@X/Y/Z`, in millimetres.
    """
    generators, centre = list[SymmetryAxis](), mesh.surface_centre
    for word in words:
        text = word.strip().lower()
        if re.fullmatch(f"@{VECTOR}", text) and len(words) > 1:
            centre = _parse_vector(text[1:]) / 1000
            continue
        match = re.fullmatch(rf"([xyz]|{VECTOR})(?::(\d{{1,9}}))?", text)
        axis = _parse_vector(match[1]) if match else np.zeros(3)
        if not match or not axis.any() or not 2 <= int(match[2] or 2) <= MAX_GROUP // 2:
            raise SettingsError(
                f"the symmetry {word!r} is not understood: give auto, none, an axis such as z or "
                "1/1/0 for any angle about it, or z:4 for quarter turns, and after those, "
                "optionally, a point on the axes in mm, such as @0/0/12.5"
            )
        generators.append((axis / np.linalg.norm(axis), int(match[2]) if match[2] else None))
    return generated_group(generators, centre)


def declaring_text(mesh: Mesh, motion: Pose, symmetries: Symmetries | None = None) -> str | None:
    """Return the `--symmetry` that makes a near-symmetry a symmetry, or None if none can.

    It keeps the `symmetries` that the object has already, which are its shape's by default.
    """
    found = enclosing_group(
        mesh, motion, find_symmetries(mesh) if symmetries is None else symmetries
    )
    if found is None:
        return None
    generators, centre = _simplest(found[0]), found[1]
    words = [_axis_text(axis) + (f":{order}" if order else "") for axis, order in generators]
    offset = centre - mesh.surface_centre
    if (
        max(np.linalg.norm(np.cross(offset, axis)) for axis, _ in generators)
        > SNAP_DISTANCE * mesh.diameter
    ):
        words.append("@" + _vector_text(1000 * centre, decimals=1))
    return ",".join(words)


def _simplest(generators: Sequence[SymmetryAxis]) -> list[SymmetryAxis]:
    """Return generators of the same group, about x, y and z where they can."""
    (axis, order), *others = generators
    snapped = _snapped(axis)
    correction = rotation_from_axis_angle(np.cross(axis, snapped))
    simplest = [(snapped, order)]
    for other, other_order in others:
        # The half-turn axes across a main axis of order n repeat every 180°/n.
        steps = 2 * (order or 720) if other_order == 2 else order or 1
        angles = np.arange(steps)[:, None] * 2 * np.pi / steps
        choices = rotation_from_axis_angle(angles * snapped) @ correction @ other
        best = choices[(np.abs(choices) - (0, 1e-4, 2e-4)).max(axis=1).argmax()]
        is_upright = np.count_nonzero(snapped) == 1 and other_order == 2
        simplest.append((_snapped(best) if is_upright else best, other_order))
    return simplest


def _snapped(axis: Array) -> Array:
    is_along = np.abs(axis) > np.cos(SNAP_ANGLE)
    return np.sign(axis) * is_along if is_along.any() else axis


def _axis_text(axis: Array) -> str:
    rounded = axis.round(4)
    used = np.flatnonzero(rounded)
    if len(used) == 1:
        return "xyz"[int(used[0])]
    # A word that starts with a minus sign would be taken for an option.
    return _vector_text(rounded * np.sign(rounded[used[0]]), decimals=4)


def _vector_text(vector: Array, *, decimals: int) -> str:
    return "/".join(np.format_float_positional(x, trim="-") for x in vector.round(decimals) + 0.0)


def _parse_vector(text: str) -> Array:
    if text in ("x", "y", "z"):
        return np.asarray(np.eye(3)["xyz".index(text)])
    return np.array(text.split("/"), float)
