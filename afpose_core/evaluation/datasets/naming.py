"""Which of a dataset's objects a model knows, and under which names."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from afpose_core.datasets import Dataset, KnownObject, load_dataset
from afpose_core.datasets.loading import find_layout, object_names
from afpose_core.errors import SettingsError
from afpose_core.models.manifest import Manifest

DIAMETER_TOLERANCE = 0.005


def dataset_for_model(
    root: Path,
    manifest: Manifest,
    *,
    split: str,
    objects: Sequence[str] = (),
    with_empty_frames: bool = False,
) -> Dataset:
    """Load the objects that a model knows, under the model's names for them.

    An object is recognised by its name, by the name of its mesh file, or else by its diameter.
    """
    layout, by_name = find_layout(root), {}
    for key, name in object_names(root).items():
        if own := next((x for x in (name, layout.mesh_path(key).stem) if x in manifest.names), ""):
            by_name[key] = own
    ids = {name: key for key, name in by_name.items()}
    wanted = [ids.get(name, name) for name in objects] or list(by_name)
    dataset = load_dataset(root, split=split, objects=wanted, with_empty_frames=with_empty_frames)
    renamed = {}
    for key, known in dataset.objects.items():
        name = by_name.get(key) or _name_by_size(known, manifest, len(dataset.objects))
        if name != known.name and key in by_name:
            # Every BOP dataset has an obj_000001.ply, so the name alone proves nothing.
            _require_same_mesh(known, manifest, name)
        renamed[key] = replace(known, name=name)
    if len({known.name for known in renamed.values()}) < len(renamed):
        raise SettingsError(
            f"several objects of {root} have the size of one of the model's: choose with --object"
        )
    return replace(dataset, objects=renamed)


def _require_same_mesh(known: KnownObject, manifest: Manifest, name: str) -> None:
    try:
        manifest.record(name).check_mesh(known.mesh)
    except SettingsError as error:
        raise SettingsError(
            f"the model's {name} has another size or origin than {known.mesh_path}: make the "
            "model from this dataset's meshes, with --units mm"
        ) from error


def _name_by_size(known: KnownObject, manifest: Manifest, object_count: int) -> str:
    """Imported weights do not tell their object's size, and match a dataset's only object."""
    names = [
        record.name
        for record in manifest.objects
        if (len(manifest.objects) == object_count == 1 and record.diameter_m is None)
        or abs((record.diameter_m or 0) / known.diameter - 1) < DIAMETER_TOLERANCE
    ]
    if len(names) != 1:
        raise SettingsError(
            f"the model knows {', '.join(manifest.names)}, and not the dataset's {known.name}: "
            "choose one of its objects with --object"
        )
    return names[0]
