"""A user's mesh, checked and given its symmetries."""

import math
import re
from collections.abc import Sequence
from pathlib import Path

from afpose_core.datasets.frames import KnownObject
from afpose_core.datasets.labels import listed_symmetries
from afpose_core.errors import SettingsError
from afpose_core.files.documents import read_json, reading
from afpose_core.files.meshes import METRES_PER_UNIT, metres_per_unit, read_mesh
from afpose_core.geometry import Mesh, Symmetries
from afpose_core.geometry.symmetry_search import find_symmetries
from afpose_core.geometry.symmetry_text import parse_symmetries

PLAUSIBLE_DIAMETERS = (0.005, 5.0)


def load_part(
    path: Path,
    *,
    units: str | None,
    name: str | None = None,
    symmetry: Sequence[str] = ("none",),
    object_id: int = 1,
) -> KnownObject:
    """Read a mesh as an object.

    `auto` takes the symmetries that a BOP dataset lists for it, or else finds those that its shape
    and print share.
    """
    mesh = read_mesh(path, units=units)
    low, high = PLAUSIBLE_DIAMETERS
    if not low <= mesh.diameter <= high:
        across = mesh.diameter / metres_per_unit(units or "m")
        likely = [unit for unit, size in METRES_PER_UNIT.items() if low <= across * size <= high]
        raise SettingsError(
            f"{f'with --units {units}' if units else 'in its own units'}, {path} is "
            f"{mesh.diameter:.3g} m across, and afpose takes "
            f"objects from {low} to {high:g} m. Plausible units: {', '.join(likely) or 'none'}"
        )
    if list(symmetry) == ["auto"]:
        symmetries = _listed_symmetries(path, mesh) or find_symmetries(mesh, with_colours=True)
    elif list(symmetry) == ["none"]:
        symmetries = Symmetries()
    else:
        symmetries = parse_symmetries(symmetry, mesh)
    # A name goes into messages and pictures, which cannot hold bytes that are not UTF-8.
    name = (name or path.stem).encode(errors="replace").decode()
    return KnownObject(object_id, name, mesh, path, mesh.diameter, symmetries)


def _listed_symmetries(path: Path, mesh: Mesh) -> Symmetries:
    """Return those in the `models_info.json` beside a BOP dataset's mesh, if it is of this size."""
    match, listing = re.fullmatch(r"obj_(\d+)", path.stem), path.with_name("models_info.json")
    if not match or not listing.is_file():
        return Symmetries()
    with reading(listing):
        info = read_json(listing).get(str(int(match[1])), {})
        is_same = math.isclose(float(info.get("diameter", 0)) / 1000, mesh.diameter, rel_tol=0.02)
        return listed_symmetries(info) if is_same else Symmetries()
