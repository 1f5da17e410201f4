"""A model folder: `model.json`, weights as safetensors, and meshes if there are any."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.numpy

from afpose_core.arrays import Array
from afpose_core.errors import ModelError, SettingsError
from afpose_core.files.cached_results import cached_result
from afpose_core.files.documents import read_json, reading, write_json
from afpose_core.files.inputs import note_input
from afpose_core.files.meshes import read_mesh, write_mesh
from afpose_core.geometry import Mesh
from afpose_core.geometry.body import Body
from afpose_core.models.manifest import FORMAT_VERSION, Manifest
from afpose_core.models.migrations import migrated

MANIFEST_NAME = "model.json"


@dataclass(frozen=True)
class SavedModel:
    folder: Path
    manifest: Manifest

    @classmethod
    def load(cls, folder: Path | str) -> SavedModel:
        folder = Path(folder).expanduser()
        path = folder / MANIFEST_NAME
        if not path.is_file():
            hint = "; convert it with `afpose import-weights`" if folder.suffix == ".h5" else ""
            raise ModelError(f"{folder} is not a model folder: it has no {MANIFEST_NAME}{hint}")
        document = read_json(path)
        version = document.get("format_version")
        if version not in range(1, FORMAT_VERSION + 1):
            raise ModelError(
                f"{path} has format version {version}, and this afpose reads up to "
                f"{FORMAT_VERSION}: upgrade afpose"
            )
        try:
            with reading(path):
                return cls(folder, Manifest.model_validate(migrated(document)))
        except SettingsError as error:
            raise ModelError(f"{path}: {error}") from error

    @classmethod
    def write(
        cls,
        folder: Path,
        manifest: Manifest,
        weights: Mapping[str, Mapping[str, Array]],
        meshes: Sequence[Mesh] = (),
    ) -> SavedModel:
        """Create a folder, from each network's weights by its name and a mesh for each object.

        A model with no networks keeps its meshes' textures, which it compares with the image.
        """
        model = cls(folder, manifest)
        folder.mkdir()
        for network, arrays in weights.items():
            contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
            model.weights_path(network).write_bytes(safetensors.numpy.save(contiguous))
        for name, mesh in zip(manifest.names, meshes, strict=False):
            write_mesh(model.mesh_path(name), mesh, units="m", with_texture=not weights)
        write_json(folder / MANIFEST_NAME, manifest.model_dump(mode="json"))
        return model

    def weights_path(self, network: str) -> Path:
        return self.folder / f"{network}.safetensors"

    def weight_bytes(self, network: str) -> bytes:
        with reading(self.weights_path(network)):
            return self.weights_path(network).read_bytes()

    def weights(self, network: str) -> dict[str, Array]:
        path = self.weights_path(network)
        try:
            arrays = safetensors.numpy.load(self.weight_bytes(network))
        except safetensors.SafetensorError as error:
            raise ModelError(f"the weights {path} are damaged: {error}") from error
        if not all(np.isfinite(array).all() for array in arrays.values()):
            raise ModelError(f"the weights {path} are damaged: some are not finite")
        return arrays

    def mesh_path(self, name: str) -> Path:
        return self.folder / f"mesh_{self.manifest.names.index(name)}.ply"

    def mesh(self, name: str) -> Mesh | None:
        """The mesh is cached, since importing the library that reads it slows every start."""
        if not (path := self.mesh_path(name)).is_file():
            return None
        files = [one for one in (path, path.with_suffix(".png")) if one.is_file()]
        for file in files:
            note_input(file)
        return cached_result("meshes", files, lambda: read_mesh(path, units="m"))

    def bodies(self, meshes: Mapping[str, Mesh | None]) -> dict[str, Body]:
        """Return the objects whose size is known. `meshes`, by name, replace the folder's own."""
        given = {self.manifest.record(name).name: mesh for name, mesh in meshes.items()}
        bodies = (
            record.as_body(given[record.name] if record.name in given else self.mesh(record.name))
            for record in self.manifest.objects
        )
        return {body.name: body for body in bodies if body}


def half_precision(weights: Mapping[str, Array]) -> dict[str, Array]:
    """Halve the size of trained weights. Vectors are small, and variances can overflow."""
    return {name: w.astype(np.float16) if w.ndim > 1 else w for name, w in weights.items()}
