"""The robust recipe on renders alone."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

from afpose_core.datasets import KnownObject
from afpose_core.errors import SettingsError
from afpose_core.files.fingerprints import fingerprint
from afpose_core.geometry import Camera
from afpose_core.geometry.viewpoints import ViewRange
from afpose_core.models.storage import SavedModel
from afpose_core.render.scenery import photograph_paths
from afpose_core.training.recipes.distances import distance_range
from afpose_core.training.recipes.robust import read_photographs, train_stages
from afpose_core.training.recipes.run import TrainingJob, training_run
from afpose_core.training.synthesis.subjects import Subject
from afpose_core.training.validation.renders import ValidationRenders

logger = logging.getLogger(__name__)

Part = tuple[KnownObject, ViewRange]


def train_from_meshes(
    parts: Sequence[Part],
    camera: Camera,
    job: TrainingJob,
    *,
    backgrounds: Path | None = None,
) -> tuple[SavedModel, ValidationRenders]:
    """Return the model, and renders to test it on. Parts of a model to start from are kept."""
    check_names([part for part, _ in parts])
    if job.start_from:
        parts = with_earlier_parts(parts, job.start_from, camera.as_pinhole())
    paths, camera = photograph_paths(backgrounds) if backgrounds else [], camera.as_pinhole()
    about = {"views": {p.name: asdict(views) for p, views in parts}, "backgrounds": len(paths)}
    data = {
        "views": about["views"],
        "meshes": [part.fingerprint() for part, _ in parts],
        "camera": fingerprint(camera),
        "backgrounds": fingerprint(paths),
    }
    with training_run(job, data, [*(part.mesh_path for part, _ in parts), *paths]) as run:
        subjects = [Subject(part, views) for part, views in parts]
        validation = train_stages(run, subjects, camera, read_photographs(paths), about)
    return SavedModel.load(job.out), validation


def check_names(parts: Sequence[KnownObject]) -> None:
    names = [part.name for part in parts]
    if len(set(names)) < len(names):
        raise SettingsError(f"each mesh needs its own --name, not: {', '.join(names)}")


def with_earlier_parts(parts: Sequence[Part], earlier: SavedModel, camera: Camera) -> list[Part]:
    """Return a model's parts and then the new ones. One that is given again replaces its own."""
    given, kept = {part.name: (part, views) for part, views in parts}, {}
    for record in earlier.manifest.objects:
        if (name := record.name) in given:
            kept[name] = given[name]
        elif (mesh := earlier.mesh(name)) is None:
            logger.warning(
                "%s holds no mesh of %s, so the new model will not know it. To keep it, give its "
                "mesh too, under that --name",
                earlier.folder,
                name,
            )
        else:
            facts = record.diameter_m or mesh.diameter, record.symmetries.as_symmetries()
            known = KnownObject(0, name, mesh, earlier.mesh_path(name), *facts)
            views = earlier.manifest.training.get("views", {}).get(name)
            kept[name] = (
                known,
                ViewRange(**views or {"distance": distance_range(known, camera, None)}),
            )
            logger.info("Keeping %s, from %s", name, earlier.folder)
    return [
        (replace(part, id=number), views)
        for number, (part, views) in enumerate((kept | given).values(), 1)
    ]
