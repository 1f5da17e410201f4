"""The robust recipe on renders alone."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path

from afpose_core.datasets import KnownObject
from afpose_core.errors import SettingsError
from afpose_core.evaluation.scoring import Sample, Truth
from afpose_core.geometry import Camera
from afpose_core.geometry.viewpoints import ViewRange
from afpose_core.models.storage import SavedModel
from afpose_core.observation import Observation
from afpose_core.render.scenery import photograph_paths
from afpose_core.training.robust import fresh_renders, read_photographs, train_stages
from afpose_core.training.run import Job, training_run
from afpose_core.training.scenes import DecoupledScenes
from afpose_core.training.subjects import Subject

TEST_RENDERS = 100


def train_from_meshes(
    parts: Sequence[tuple[KnownObject, ViewRange]],
    camera: Camera,
    job: Job,
    *,
    backgrounds: Path | None = None,
) -> tuple[SavedModel, Iterator[Sample]]:
    """Return the model, and fresh renders to test it on."""
    names = [part.name for part, _ in parts]
    if len(set(names)) < len(names):
        raise SettingsError(f"each mesh needs its own --name, not: {', '.join(names)}")
    paths, camera = photograph_paths(backgrounds) if backgrounds else [], camera.as_pinhole()
    about = {"views": {p.name: asdict(views) for p, views in parts}, "backgrounds": len(paths)}
    digests = [
        hashlib.sha256(part.mesh.vertices.tobytes() + part.symmetries.transforms()[0].tobytes())
        for part, _ in parts
    ]
    data = {**about, "meshes": [digest.hexdigest() for digest in digests], "camera": repr(camera)}
    with training_run(job, data, [*(part.mesh_path for part, _ in parts), *paths]) as run:
        subjects = [Subject(part, views) for part, views in parts]
        _, scenes = train_stages(run, subjects, camera, read_photographs(paths), about)
    return SavedModel.load(job.out), _test_samples(scenes, TEST_RENDERS * len(parts))


def _test_samples(scenes: DecoupledScenes, count: int) -> Iterator[Sample]:
    names = {subject.known.id: subject.known.name for subject in scenes.subjects}
    for number, example in enumerate(fresh_renders(scenes, count, stream=2)):
        truths = tuple(Truth(names[one.object_id], one.pose) for one in example.instances)
        observe = partial(Observation, example.image, scenes.camera)
        yield Sample(f"render {number}", 0, number, scenes.camera, truths, observe)
