"""Timing a model from `import-mesh`, with OpenCV's point pairs beside it."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from afpose_core.datasets import Dataset, KnownObject
from afpose_core.evaluation.timing.benchmark import spread_frames, timed_tracking
from afpose_core.evaluation.timing.point_pairs import NO_POINT_PAIRS, PointPairs, has_point_pairs
from afpose_core.evaluation.timing.scenes import Shot, bin_shot, table_shot, with_generated_parts
from afpose_core.evaluation.timing.staging import LOOP_FRAMES, StagedFrame
from afpose_core.inference.detection import Detection
from afpose_core.inference.estimator import PoseEstimator
from afpose_core.models.conversions import import_meshes
from afpose_core.models.runtimes import Runtime
from afpose_core.models.storage import SavedModel

# Of many meshes, only this many lie on the table.
PRESENT = 3

logger = logging.getLogger(__name__)


class SearchCase(NamedTuple):
    """The parts that are sought, and the frames that they are sought in."""

    parts: Sequence[KnownObject]
    shots: Sequence[Shot]


def _known_parts(model: SavedModel) -> list[KnownObject]:
    return [
        KnownObject(number, name, body.mesh, model.mesh_path(name), body.diameter, body.symmetries)
        for number, (name, body) in enumerate(model.bodies({}).items(), 1)
        if body.mesh is not None
    ]


def rendered_cases(model: SavedModel, *, frames: int, meshes: int) -> dict[str, SearchCase]:
    """Render the model's first mesh on a table, in a bin, and among `meshes` that are sought."""
    many, seeds = with_generated_parts(_known_parts(model), meshes), range(frames)
    return {
        "table": SearchCase(many[:1], [table_shot(many[:1], seed) for seed in seeds]),
        "bin": SearchCase(many[:1], [bin_shot(many[0], seed) for seed in seeds]),
        "many_meshes": SearchCase(many, [table_shot(many[:PRESENT], seed) for seed in seeds]),
    }


def dataset_case(dataset: Dataset, *, frames: int) -> SearchCase:
    shots = [Shot.from_frame(frame) for frame in spread_frames(dataset, frames)]
    return SearchCase(list(dataset.objects.values()), shots)


def benchmark_meshes(
    model: SavedModel, runtime: Runtime, cases: Mapping[str, SearchCase]
) -> dict[str, Any]:
    """Time a search in each case, and then tracking in the first case's first frame."""
    if not has_point_pairs():
        logger.warning(NO_POINT_PAIRS)
    figures: dict[str, Any] = {}
    for name, case in cases.items():
        logger.info("Timing the case %s", name)
        estimator = _estimator(model, runtime, case.parts)
        figures |= {f"{name}_{key}": value for key, value in _compared(estimator, *case)}
    first = next(iter(cases.values()))
    figures |= _tracking(_estimator(model, runtime, first.parts), first.shots[0])
    return figures | {"point_pairs": "timed" if has_point_pairs() else "absent from this OpenCV"}


def _estimator(model: SavedModel, runtime: Runtime, parts: Sequence[KnownObject]) -> PoseEstimator:
    """Return an estimator that seeks just these parts."""
    if {part.name for part in parts} == set(model.manifest.names):
        return PoseEstimator(model, runtime=runtime)
    with TemporaryDirectory() as folder:
        return PoseEstimator(import_meshes(parts, Path(folder, "model")), runtime=runtime)


def _compared(
    estimator: PoseEstimator, parts: Sequence[KnownObject], shots: Sequence[Shot]
) -> Iterator[tuple[str, float]]:
    """Both take each frame in turn, and neither's preparation of the meshes is timed."""
    objects = {part.id: part for part in parts}

    def ours(shot: Shot) -> list[Detection]:
        return estimator.estimate(shot.image, shot.camera, shot.depth)

    ours(shots[0])
    methods: dict[str, Callable[[Shot], list[Detection]]] = {"": ours}
    if has_point_pairs():
        peer = PointPairs(parts)
        methods["point_pairs_"] = lambda shot: peer.estimate(
            shot.depth, shot.camera, Counter(one.object_id for one in shot.findable)
        )
    rows: dict[str, list[tuple[float, ...]]] = {name: [] for name in methods}
    for shot in shots:
        for name, method in methods.items():
            started, cpu = time.perf_counter(), time.process_time()
            found = method(shot)
            seconds = time.perf_counter() - started, time.process_time() - cpu
            rows[name].append((*seconds, *shot.judge(found, objects)))
    yield "meshes", len(parts)
    yield "parts", sum(len(shot.findable) for shot in shots)
    for name, own in rows.items():
        walls, cpus, right, wrong = np.transpose(own)
        yield f"{name}ms", 1000 * float(np.median(walls))
        yield f"{name}cpu_ms", 1000 * float(np.median(cpus))
        yield f"{name}right", int(right.sum())
        yield f"{name}wrong", int(wrong.sum())


def _tracking(estimator: PoseEstimator, shot: Shot) -> dict[str, float]:
    nothing, ray = np.zeros(shot.depth.shape, bool), shot.instances[0].pose.translation
    first = StagedFrame(shot.image, shot.depth, shot.camera, nothing, ray)
    (times, held), (still_times, _) = (
        np.transpose(list(timed_tracking(estimator, loop, with_depth=True)))
        for loop in (first.swaying(), [first] * LOOP_FRAMES)
    )
    return {
        "track_ms": float(times.mean()),
        "track_p99_ms": float(np.quantile(times, 0.99)),
        "track_still_ms": float(still_times.mean()),
        "track_held": float(np.mean(held > 0)),
    }
