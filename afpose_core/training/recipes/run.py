"""One training run: its stages, their checkpoints, and the model folder that it ends in."""

from __future__ import annotations

import logging
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from afpose_core.arrays import Array
from afpose_core.errors import SettingsError
from afpose_core.files.fingerprints import fingerprint
from afpose_core.files.outputs import move_into_place, resumable_work
from afpose_core.geometry import Mesh
from afpose_core.models.manifest import Manifest
from afpose_core.models.storage import SavedModel, half_precision
from afpose_core.networks.backend import keras
from afpose_core.networks.keras_graph import get_weights
from afpose_core.render.simplify import simplified
from afpose_core.training.optimisation.checkpoint import Progress
from afpose_core.training.optimisation.logs import LOG_FILES
from afpose_core.training.optimisation.loop import Budget, Stage, train_stage, training_device
from afpose_core.training.optimisation.warm_start import start_from, start_from_other_object
from afpose_core.training.settings import Settings

logger = logging.getLogger(__name__)

MAX_SAVED_TRIANGLES = 200_000
# These may change when a run resumes, which is the way on after a divergence.
RATES = {"optimisation": {"learning_rate", "backbone_learning_rate"}}
ADJUSTABLE: dict[str, Any] = {
    "minutes": True,
    "steps": True,
    **dict.fromkeys(("detector", "locator", "refiner"), RATES),
}
CHECKPOINTS = [f"{name}.{kind}" for name in ("detector", "refiner") for kind in ("npz", "tmp")]
WORK_FILES = (*CHECKPOINTS, LOG_FILES, "training_images.png", "model")


@dataclass(frozen=True)
class TrainingJob:
    """What every recipe is told, apart from its data.

    With no model to `start_from`, the networks start from those of `pretrained`, a model of some
    other object, wherever they have the same sizes.
    """

    out: Path
    settings: Settings = field(default_factory=Settings)
    seed: int = 0
    include_meshes: bool = True
    overwrite: bool = False
    start_from: SavedModel | None = None
    pretrained: SavedModel | None = None


class TrainingRun:
    def __init__(self, job: TrainingJob, folder: Path) -> None:
        self.job, self.folder, self.start_from = job, folder, job.start_from
        self._progress: dict[str, Progress] = {}
        self._weights: dict[str, dict[str, Array]] = {}

    def train(self, objects: Sequence[str], *plan: tuple[Stage, float]) -> None:
        """Spend a share of the budget on each stage in turn, once all of them can start."""
        if self.job.settings.steps == 0:
            raise SettingsError("--steps 0 only measures a model's errors, in the robust recipe")
        for stage, _ in plan:
            if self.start_from:
                start_from(self.start_from, stage.name, stage.network, objects)
            elif self.job.pretrained:
                start_from_other_object(self.job.pretrained, stage.name, stage.network)
        minutes, steps = self.job.settings.minutes, self.job.settings.steps
        for stage, share in plan:
            budget = Budget(minutes * share, steps and max(1, round(steps * share)))
            progress = train_stage(stage, budget, seed=self.job.seed, folder=self.folder)
            self._progress[stage.name] = progress
            self._weights[stage.name] = half_precision(get_weights(stage.network))

    def adopt(self, names: Sequence[str]) -> Manifest:
        """Take the networks to start from as they are, and return their manifest."""
        earlier = self.job.start_from
        if earlier is None or earlier.manifest.refiner is None:
            raise SettingsError("--steps 0 trains nothing, so it needs --start-from a robust model")
        if earlier.manifest.names != list(names):
            known = ", ".join(earlier.manifest.names)
            raise SettingsError(f"{earlier.folder} knows {known}, and not {', '.join(names)}")
        self._weights = {name: earlier.weights(name) for name in earlier.manifest.networks}
        return earlier.manifest

    def summary(self) -> dict[str, Any]:
        earlier = self.start_from or self.job.pretrained
        return {
            **({"started_from": earlier.manifest.training} if earlier else {}),
            "seed": self.job.seed,
            "device": training_device(),
            "minutes": round(sum(one.seconds for one in self._progress.values()) / 60, 1),
            "steps": {name: one.steps for name, one in self._progress.items()},
            "settings": self.job.settings.model_dump(mode="json"),
        }

    def save(self, manifest: Manifest, meshes: Sequence[Mesh]) -> SavedModel:
        """Write the model, or write it again. It gets its real name when the run ends."""
        shutil.rmtree(self.folder / "model", ignore_errors=True)
        included = meshes if self.job.include_meshes else ()
        included = [simplified(mesh, triangles=MAX_SAVED_TRIANGLES) for mesh in included]
        return SavedModel.write(self.folder / "model", manifest, self._weights, included)


@contextmanager
def training_run(
    job: TrainingJob,
    data: Mapping[str, object],
    inputs: Sequence[Path],
    *,
    writes: Sequence[str] = (),
) -> Iterator[TrainingRun]:
    """Start a run, or resume an unfinished one that had the same settings and `data`.

    With `overwrite`, it always starts again. `writes` is what the caller adds to the run's folder.
    """
    settings = job.settings.model_dump(mode="json", exclude=ADJUSTABLE)
    earlier = job.start_from and fingerprint(job.start_from.folder)
    identity = {**data, "seed": job.seed, "settings": settings, "start_from": earlier}
    inputs = [*inputs, job.start_from.folder] if job.start_from else inputs
    with resumable_work(
        job.out,
        identity,
        overwrite=job.overwrite,
        inputs=inputs,
        writes=(*WORK_FILES, *writes),
        restart=job.overwrite,
    ) as folder:
        keras.utils.set_random_seed(job.seed)
        logger.info("Training on the %s. Watch it with:", training_device())
        logger.info("  tensorboard --logdir %s", folder / "logs")
        yield TrainingRun(job, folder)
        # Only the losses go with the model. Pictures would give away the user's photographs.
        for log in folder.glob(LOG_FILES):
            (copy := folder / "model" / log.relative_to(folder)).parent.mkdir(
                parents=True, exist_ok=True
            )
            shutil.copyfile(log, copy)
        move_into_place(folder / "model", job.out, overwrite=job.overwrite)
