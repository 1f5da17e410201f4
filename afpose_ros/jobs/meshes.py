"""Giving a model a mesh that a user named."""

from pathlib import Path

from afpose_core.datasets.parts import load_part
from afpose_core.errors import SettingsError
from afpose_core.geometry import Mesh
from afpose_core.models.storage import SavedModel


def given_mesh(
    model: SavedModel, path: Path | None, units: str | None, name: str | None = None
) -> dict[str, Mesh | None]:
    """Return the estimator's `meshes`: this one for the object `name`, or the model's only one."""
    if path is None:
        return {}
    names = model.manifest.names
    if name is None and len(names) > 1:
        raise SettingsError(f"say with --object which of {', '.join(names)} the mesh is of")
    return {name or names[0]: load_part(path, units=units).mesh}
