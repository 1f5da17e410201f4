"""Print where robust models lose their poses: on a dataset's frames, and in rendered heaps."""

from argparse import ArgumentParser
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from afpose_core.datasets import KnownObject
from afpose_core.evaluation.breakdown import STAGES, breakdown
from afpose_core.evaluation.datasets.naming import dataset_for_model
from afpose_core.evaluation.datasets.samples import dataset_samples
from afpose_core.evaluation.evaluate import evaluate_samples
from afpose_core.evaluation.scoring import Sample
from afpose_core.files.tables import markdown_table
from afpose_core.geometry.viewpoints import ViewRange
from afpose_core.inference.estimator import PoseEstimator
from afpose_core.models.storage import SavedModel
from afpose_core.training.synthesis.subjects import Subject
from afpose_core.training.validation.renders import ValidationRenders, as_sample

PARTS = 10
# In diameters: the heap's radius, and how near two centres may lie as the camera sees them.
RADIUS, MIN_SEPARATION = 1.15, 0.45


def heaps(model: SavedModel, known: KnownObject, count: int) -> Iterator[Sample]:
    """Yield heaps of ten, each part in one of the trained views, and later ones on top."""
    views = ViewRange(**model.manifest.training["views"][known.name])
    subject, camera = Subject(known, views), model.manifest.camera.as_camera()
    composer = ValidationRenders.from_subjects([subject], camera).composer.without_occluders()
    distance = float(np.mean(views.distance))
    for number in range(count):
        rng, places = np.random.default_rng([number, 0, 5]), []
        while len(places) < PARTS:
            place = rng.uniform(-RADIUS, RADIUS, 2)
            if np.hypot(*place) < RADIUS and all(
                np.hypot(*(place - x)) > MIN_SEPARATION for x in places
            ):
                places.append(place)
        scene = composer.backdrop(camera, camera.fx * known.diameter / distance, rng)
        for layer, place in enumerate(places):
            centre = np.append(place * known.diameter, distance - 0.05 * layer * known.diameter)
            view = replace(subject.sample_view(rng, real_share=0), distance=np.linalg.norm(centre))
            composer.place(scene, subject, view, centre, rng)
        yield as_sample(scene, number, rng)


def row(name: str, estimator: PoseEstimator, samples: list[Sample], objects: dict) -> list[str]:
    shares = breakdown(estimator, samples, objects)
    summary = evaluate_samples(estimator.detect, samples, objects, total=len(samples)).summary()
    counts = str(summary["instances"]), f"{summary['wrong']} of {summary['published']}"
    return [name, counts[0], *(f"{share:.2f}" for share in shares.values()), counts[1]]


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--dataset", type=Path, help="its meshes serve models that hold none")
    parser.add_argument("--splits", default="val,test")
    parser.add_argument("--heaps", type=int, default=10, help="for a model from a mesh")
    arguments, rows = parser.parse_args(), []
    for path in arguments.models:
        model = SavedModel.load(path)
        record, samples = model.manifest.objects[0], []
        if (mesh := model.mesh(record.name)) is not None:
            facts = record.diameter_m, record.symmetries.as_symmetries()
            known = KnownObject(1, record.name, mesh, model.mesh_path(record.name), *facts)
        for split in arguments.splits.split(",") if arguments.dataset else ():
            dataset = dataset_for_model(arguments.dataset, model.manifest, split=split)
            (known,) = dataset.objects.values()
            samples += dataset_samples(dataset, vsd=False)
        estimator, objects = (
            PoseEstimator(model, meshes={known.name: known.mesh}),
            {known.name: known},
        )
        if samples:
            rows.append(row(f"{path.name}, {arguments.dataset.name}", estimator, samples, objects))
        if arguments.heaps and "views" in model.manifest.training:
            piles = list(heaps(model, known, arguments.heaps))
            rows.append(row(f"{path.name}, heaps of ten", estimator, piles, objects))
    titles = ["Test", "Instances", *map(str.capitalize, STAGES), "Wrong"]
    print(markdown_table(titles, rows), end="")


if __name__ == "__main__":
    main()
