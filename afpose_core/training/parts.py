"""A user's mesh, checked and described for training."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from afpose_core.datasets import KnownObject
from afpose_core.errors import SettingsError
from afpose_core.files.meshes import METRES_PER_UNIT, read_mesh
from afpose_core.geometry import Camera, Symmetries
from afpose_core.geometry.symmetry_search import find_symmetries, parse_symmetries

PLAUSIBLE_DIAMETERS = (0.005, 5.0)
# By default the object spans this much of the image's longer side.
DEFAULT_SPANS = (0.45, 0.12)
MIN_SPAN = 0.04


def load_part(
    path: Path,
    *,
    units: str | None,
    name: str | None = None,
    symmetry: Sequence[str] = ("none",),
    object_id: int = 1,
) -> KnownObject:
    """Read a mesh as an object. `auto` symmetry is searched for only when it has no colours."""
    if units is None:
        raise SettingsError(f"{path} needs --units, one of: {', '.join(METRES_PER_UNIT)}")
    mesh = read_mesh(path, units=units)
    low, high = PLAUSIBLE_DIAMETERS
    if not low <= mesh.diameter <= high:
        across = mesh.diameter / METRES_PER_UNIT[units]
        likely = [unit for unit, size in METRES_PER_UNIT.items() if low <= across * size <= high]
        raise SettingsError(
            f"with --units {units}, {path} is {mesh.diameter:.3g} m across, and afpose takes "
            f"objects from {low} to {high:g} m. Plausible units: {', '.join(likely) or 'none'}"
        )
    if list(symmetry) == ["auto"] and mesh.colours is None:
        symmetries = find_symmetries(mesh)
    elif list(symmetry) in (["auto"], ["none"]):
        symmetries = Symmetries()
    else:
        symmetries = parse_symmetries(symmetry, mesh)
    return KnownObject(object_id, name or path.stem, mesh, path, mesh.diameter, symmetries)


def distance_range(
    part: KnownObject, camera: Camera, wanted: tuple[float, float] | None
) -> tuple[float, float]:
    """Check the distances that a user wants, or choose them from the object's size."""
    filling = camera.fx * part.diameter / max(camera.known_size)
    if wanted is None:
        near, far = (max(filling / span, part.diameter) for span in DEFAULT_SPANS)
        return near, max(far, 2 * near)
    if wanted[0] < 0.8 * part.diameter or wanted[1] > filling / MIN_SPAN:
        raise SettingsError(
            f"this camera can see {part.name} whole and large enough "
            f"from {0.8 * part.diameter:.2f} "
            f"to {filling / MIN_SPAN:.2f} m, not from {wanted[0]:g} to {wanted[1]:g} m: "
            "check --distance, which is in metres, and --units"
        )
    return wanted


def describe_part(part: KnownObject, distance: tuple[float, float]) -> str:
    sides = " x ".join(f"{side * 1000:.1f}" for side in np.ptp(part.mesh.bounds, axis=0))
    kinds = [f"any turn about {axis.round(2).tolist()}" for axis, _ in part.symmetries.continuous]
    if part.symmetries.discrete:
        kinds.append(f"{len(part.symmetries.discrete) + 1} poses look alike")
    return (
        f"{part.name}: {sides} mm, {part.diameter * 1000:.1f} mm across, "
        f"{len(part.mesh.faces)} triangles, "
        f"{'any colour' if part.mesh.colours is None else 'in its own colours'}, "
        f"symmetry: {', '.join(kinds) or 'none'}, "
        f"seen from {distance[0]:.2f} to {distance[1]:.2f} m"
    )
