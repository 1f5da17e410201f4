"""Models to and from other programs' files."""

from collections.abc import Sequence
from pathlib import Path

from afpose_core.datasets import KnownObject
from afpose_core.errors import SettingsError
from afpose_core.extras import require_extra
from afpose_core.files.documents import write_json
from afpose_core.geometry import Camera, Mesh
from afpose_core.models.manifest import Ambiguities, CameraRecord, Manifest, ObjectRecord
from afpose_core.models.storage import MANIFEST_NAME, SavedModel
from afpose_core.render.simplify import simplified, with_small_texture

LINEMOD_CAMERA = Camera(572.4114, 573.57043, 325.2611, 242.04899, (640, 480))
# Each start simplifies a model's mesh again, which takes half a minute for a million triangles.
MAX_STORED_TRIANGLES = 100_000


def import_weights(
    path: Path, folder: Path, *, camera: Camera, names: Sequence[str] = ()
) -> SavedModel:
    """Make a model folder from one of the authors' `.h5` files, at the same precision."""
    require_extra("train", "importing weights")
    from afpose_core.networks.authors_weights import read_authors_weights

    architecture, weights = read_authors_weights(path)
    names = names or [f"object_{number + 1}" for number in range(architecture.classes)]
    if not all(names) or not len(set(names)) == len(names) == architecture.classes:
        raise SettingsError(
            f"{path} has {architecture.classes} classes, so --names needs that many different "
            f"names, not: {','.join(names)}"
        )
    manifest = Manifest(
        objects=tuple(ObjectRecord(name=name) for name in names),
        camera=CameraRecord.from_camera(camera.as_pinhole()),
        detector=architecture,
        training={"recipe": "imported", "file": path.name},
    )
    return SavedModel.write(folder, manifest, {"detector": weights})


def import_meshes(parts: Sequence[KnownObject], folder: Path) -> SavedModel:
    """Make a model with no networks."""
    names = [part.name for part in parts]
    if not all(names) or len(set(names)) < len(names):
        raise SettingsError(f"each mesh needs a --name of its own, not: {','.join(names)}")
    records = []
    for part in parts:
        ambiguities = Ambiguities.from_mesh(part.mesh, part.symmetries)
        records.append(
            ObjectRecord.from_known(part).model_copy(update={"ambiguities": ambiguities})
        )
    manifest = Manifest(objects=tuple(records), training={"recipe": "none"})
    return SavedModel.write(folder, manifest, {}, [_stored(part.mesh) for part in parts])


def _stored(mesh: Mesh) -> Mesh:
    """A textured mesh keeps its triangles, since simplifying it would blur its print."""
    if mesh.texture is None:
        return simplified(mesh, triangles=MAX_STORED_TRIANGLES)
    return with_small_texture(mesh)


def export_onnx(model: SavedModel, folder: Path) -> None:
    """Write each network as an ONNX file, beside the manifest that tells how to decode it."""
    from afpose_core.networks.onnx_graph import build_onnx

    model.manifest.require_detector("ONNX files")
    folder.mkdir()
    for name, network in model.manifest.networks.items():
        graph = build_onnx(network, model.weights(name))
        (folder / f"{name}.onnx").write_bytes(graph.SerializeToString())
    write_json(folder / MANIFEST_NAME, model.manifest.model_dump(mode="json"))
