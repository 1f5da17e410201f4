"""The robust recipe on recordings that afpose has labelled itself."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from afpose_core.arrays import Image
from afpose_core.datasets import Dataset, Frame, KnownObject, load_dataset
from afpose_core.datasets.splits import split_of
from afpose_core.errors import DatasetError
from afpose_core.geometry.viewpoints import ViewRange
from afpose_core.labelling.deciding import explanation
from afpose_core.labelling.writing import left_out_reasons
from afpose_core.training.recipes.coverage import missing_views, recorded_range
from afpose_core.training.recipes.from_mesh import with_earlier_parts
from afpose_core.training.recipes.robust import dataset_subjects, train_stages
from afpose_core.training.recipes.run import TrainingRun
from afpose_core.training.synthesis.subjects import Subject, empty_scenes
from afpose_core.training.validation.renders import ValidationRenders

logger = logging.getLogger(__name__)

MIN_FRAMES = 20
# Neighbouring frames are nearly the same, so frames are held out in runs of about this many.
HELD_OUT_RUN = 4


@dataclass(frozen=True, eq=False)
class Labels:
    """The dataset that `label` wrote for one part, from the recording of this number."""

    recording: int
    name: str
    folder: Path

    @cached_property
    def frames(self) -> tuple[Frame, ...]:
        return load_dataset(self.folder, split="train").frames


def require_enough(name: str, labelled: Sequence[Labels], failures: Sequence[str]) -> None:
    """Refuse a part with too few labels. `failures` tell why other recordings gave none."""
    if (count := sum(len(one.frames) for one in labelled)) >= MIN_FRAMES:
        return
    reasons = sum((left_out_reasons(one.folder) for one in labelled), Counter[str]())
    causes = [*failures, *([f"Left out: {explanation(reasons)}"] if reasons else [])]
    raise DatasetError(
        f"{name} is labelled in {count} frames, and training needs {MIN_FRAMES}. "
        + ("; ".join(causes) or "Record for longer, or lower --every")
    )


def train_on_labels(
    run: TrainingRun,
    parts: Sequence[KnownObject],
    labelled: Sequence[Labels],
    photographs: Sequence[Image],
) -> ValidationRenders:
    """Train on the parts' labels and renders. Other parts of a model to start from are kept."""
    settings, earlier = run.job.settings, run.start_from
    ranges = [(part, ViewRange((0, 0))) for part in parts]
    if earlier:
        ranges = with_earlier_parts(ranges, earlier, labelled[0].frames[0].camera)
    recorded = {one.name for one in labelled}
    objects = {part.id: part for part, _ in ranges if part.name in recorded}
    dataset = Dataset(run.folder, "train", objects, merged_frames(labelled, objects.values()))
    training, held_out = hold_out_runs(dataset, settings.robust.held_out_share)
    filmed = {one.known.id: one for one in dataset_subjects(training, settings)}
    subjects = [filmed.get(part.id) or Subject(part, views) for part, views in ranges]
    views, missing = {part.name: views for part, views in ranges}, {}
    for key, part in objects.items():
        poses = [x.pose for frame in dataset.frames for x in frame.instances if x.object_id == key]
        views[part.name] = seen = recorded_range(part, poses, filmed[key].up)
        missing[part.name] = missing_views(part, poses, filmed[key].up)
        logger.info(
            "%s has %d labels, from %.2f to %.2f m and from %.0f° to %.0f° above its horizon",
            *(part.name, len(poses), *seen.distance, *np.degrees(seen.elevation)),
        )
    complete = replace(training, frames=fully_labelled(training.frames, dataset))
    scenes = empty_scenes(complete) if complete.frames else []
    about = {
        "recordings": len({one.recording for one in labelled}),
        "frames": len(dataset.frames),
        "held_out": len(held_out.frames),
        "backgrounds": len(photographs),
        "views": {name: asdict(one) for name, one in views.items()},
        "missing_views": missing,
    }
    return train_stages(
        run,
        subjects,
        dataset.usual_camera,
        [*scenes, *photographs],
        about,
        held_out,
        is_model_labelled=True,
    )


def merged_frames(labelled: Sequence[Labels], parts: Iterable[KnownObject]) -> tuple[Frame, ...]:
    """Return each frame once, with every part's labels. Its scene is its recording's number."""
    ids, frames = {part.name: part.id for part in parts}, dict[tuple[int, int], Frame]()
    for labels in labelled:
        for frame in labels.frames:
            key = labels.recording, frame.number
            others = frames[key].instances if key in frames else ()
            own = (replace(one, object_id=ids[labels.name]) for one in frame.instances)
            frames[key] = replace(frame, scene=labels.recording, instances=(*others, *own))
    return tuple(frames[key] for key in sorted(frames))


def hold_out_runs(dataset: Dataset, share: float) -> tuple[Dataset, Dataset]:
    """Set runs of consecutive frames aside, but never most of an object's frames."""
    total = len(dataset.frames)
    runs = max(1, round(share * total / HELD_OUT_RUN))
    aside = [
        frame
        for index, frame in enumerate(dataset.frames)
        if split_of(index, total, share, runs=runs) == "test"
    ]
    everywhere, there = (
        Counter(x for f in frames for x in _ids(f)) for frames in (dataset.frames, aside)
    )
    aside = [frame for frame in aside if all(2 * there[x] <= everywhere[x] for x in _ids(frame))]
    rest = tuple(frame for frame in dataset.frames if frame not in aside)
    return replace(dataset, frames=rest), replace(dataset, frames=tuple(aside))


def fully_labelled(frames: Sequence[Frame], dataset: Dataset) -> tuple[Frame, ...]:
    """Return the frames with labels of all that their recording shows.

    Any other may show a part with no label, which the networks would learn as background.
    """
    shown = defaultdict[int, set[int]](set)
    for frame in dataset.frames:
        shown[frame.scene] |= _ids(frame)
    return tuple(frame for frame in frames if _ids(frame) == shown[frame.scene])


def _ids(frame: Frame) -> set[int]:
    return {one.object_id for one in frame.instances}
