"""Timing the paths from an image array to a final pose."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from afpose_core.datasets import Dataset, Frame
from afpose_core.evaluation.timing.staging import RATE, StagedFrame
from afpose_core.geometry import Camera
from afpose_core.inference.estimator import PoseEstimator
from afpose_core.models.manifest import CameraRecord, Manifest, ObjectRecord
from afpose_core.models.runtimes import Runtime
from afpose_core.models.storage import SavedModel
from afpose_core.networks.efficientpose import EfficientPose
from afpose_core.networks.inputs import network_input
from afpose_core.saliency import POSE_TASKS, Method
from afpose_core.saliency.explainer import Explainer
from afpose_core.tracking.tracker import Tracker

ROUNDS = 4
WIDE_SIZE, MANY = (1280, 720), 10
# The refiner runs on a new track in each of its first frames, so timing starts after these.
SETTLING_FRAMES = 10


def benchmark(
    model: SavedModel, dataset: Dataset, runtime: Runtime, *, frames: int
) -> dict[str, Any]:
    """Time every path in turn, several times over, so that a noisy moment hits them all alike.

    Single frames give medians. A track gives its mean, since only some frames run a network.
    """
    chosen = spread_frames(dataset, frames)
    meshes = {known.name: known.mesh for known in dataset.objects.values()}
    estimator = PoseEstimator(model, runtime=runtime, meshes=meshes)
    bare = PoseEstimator(model, runtime=runtime, meshes=dict.fromkeys(meshes))
    tracks = {"track": (estimator, False), "track_no_mesh": (bare, False)}
    tracks |= {"track_ten": (estimator, False)}
    if all(frame.depth_path for frame in chosen):
        tracks |= {"track_depth": (estimator, True), "track_depth_no_mesh": (bare, True)}
    paths = _authors_paths(dataset.usual_camera, runtime) | {"detect": estimator.estimate}
    paths |= _saliency_paths(estimator, chosen)
    times: dict[str, list[float]] = {name: [] for name in (*paths, "detect_720p", *tracks)}
    held: dict[str, list[int]] = {name: [] for name in tracks}
    for part in range(min(ROUNDS, len(chosen))):
        stills = [StagedFrame.from_frame(dataset, frame) for frame in chosen[part::ROUNDS]]
        inputs = [(still.image, still.camera) for still in stills]
        for name, path in paths.items():
            path(*inputs[0])
            times[name] += [_timed(path, *pair) for pair in inputs]
        wide = [still.widened(WIDE_SIZE) for still in stills]
        times["detect_720p"] += [_timed(estimator.estimate, x.image, x.camera) for x in wide]
        one, many = stills[0].swaying(), stills[0].with_copies(MANY).swaying()
        for name, (own, with_depth) in tracks.items():
            stream = many if name == "track_ten" else one
            for milliseconds, count in timed_tracking(own, stream, with_depth=with_depth):
                times[name].append(milliseconds)
                held[name].append(count)
    figures: dict[str, Any] = {
        f"{name}_ms": float(np.mean(x) if name in tracks else np.median(x))
        for name, x in times.items()
    }
    figures["track_p99_ms"] = float(np.quantile(times["track"], 0.99))
    for name in ("imported", "detect", "track"):
        figures[f"{name}_speedup"] = figures["baseline_ms"] / figures[f"{name}_ms"]
    return figures | {
        "track_held": float(np.mean(np.array(held["track"]) > 0)),
        "track_ten_held": float(np.mean(held["track_ten"])),
        "engine": runtime.engine,
        "precision": "bfloat16" if runtime.uses_bfloat16(model) else "float32",
        "frames": len(chosen),
    }


def spread_frames(dataset: Dataset, count: int) -> list[Frame]:
    labelled = [frame for frame in dataset.frames if frame.instances]
    return labelled[:: max(1, len(labelled) // count)][:count]


def timed_tracking(
    estimator: PoseEstimator, loop: Sequence[StagedFrame], *, with_depth: bool
) -> Iterator[tuple[float, int]]:
    """Yield the milliseconds that each frame of a loop takes, and how many instances it holds."""
    tracker = Tracker(estimator)
    for index, still in enumerate([*loop[-SETTLING_FRAMES:], *loop]):
        frame = still.image, still.camera, index / RATE, still.depth if with_depth else None
        milliseconds = _timed(tracker.update, *frame)
        if index >= SETTLING_FRAMES:
            yield milliseconds, sum(bool(track.seen_by) for track in tracker.tracks)


def _timed(work: Callable[..., object], *arguments: object) -> float:
    started = time.perf_counter()
    work(*arguments)
    return 1000 * (time.perf_counter() - started)


def _authors_paths(camera: Camera, runtime: Runtime) -> dict[str, Callable[..., object]]:
    """The authors' phi = 0 with random weights: as a plain `tf.function`, and as afpose runs it."""
    from afpose_core.networks.keras_graph import build_keras, get_weights

    architecture = EfficientPose.from_authors(0, 1)
    manifest = Manifest(
        objects=(ObjectRecord(name="object"),),
        camera=CameraRecord.from_camera(camera),
        detector=architecture,
        training={},
    )
    with TemporaryDirectory() as folder:
        weights = {"detector": get_weights(build_keras(architecture))}
        saved = SavedModel.write(Path(folder) / "model", manifest, weights)
        plain = Runtime("tensorflow", threads=runtime.threads).load(saved, "detector")
        imported = PoseEstimator(saved, runtime=runtime)
    return {
        "baseline": lambda image, _: plain(network_input(image, architecture.input_size)),
        "imported": imported.estimate,
    }


def _saliency_paths(
    estimator: PoseEstimator, frames: Sequence[Frame]
) -> dict[str, Callable[..., object]]:
    """This model's detector as a plain `tf.function`, and the pose's and the detector's maps."""
    pairs = ((frame.read_image(), frame.camera) for frame in frames)
    found = ((pair, one) for pair in pairs for one in estimator.estimate(*pair))
    if (best := next(found, None)) is None:
        return {}
    first, detection = best
    plain, size = (
        Runtime("tensorflow").load(estimator.model, "detector"),
        estimator.detector.decoder.architecture.input_size,
    )
    explainer = Explainer(estimator)

    def maps(method: Method, *_: object) -> object:
        return explainer.explain(*first, detection, method=method, tasks=POSE_TASKS)

    return {
        "forward": lambda image, _: plain(network_input(image, size)),
        "grad_cam": partial(maps, "grad-cam"),
        "detector_grad_cam": partial(maps, "detector-grad-cam"),
    }
