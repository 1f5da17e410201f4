"""Timing the paths from an image array to a final pose."""

import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from afpose_core.arrays import Array, Image
from afpose_core.datasets import Dataset, Frame
from afpose_core.geometry import Camera, Pose
from afpose_core.geometry.rotations import rotation_from_axis_angle
from afpose_core.geometry.warping import reproject
from afpose_core.hardware import has_fast_bfloat16
from afpose_core.inference.estimator import PoseEstimator
from afpose_core.inference.tracker import Tracker
from afpose_core.models.manifest import CameraRecord, Manifest, ObjectRecord
from afpose_core.models.runtimes import Runtime
from afpose_core.models.storage import SavedModel
from afpose_core.networks.efficientpose import EfficientPose
from afpose_core.networks.inputs import network_input
from afpose_core.saliency import DETECTOR_TASKS
from afpose_core.saliency.explainer import Explainer

RATE = 30
STREAM_FRAMES = 60
ROUNDS = 4


def sway(seconds: float) -> Array:
    """Return a hand-held camera's turn, `new_from_old`, at a time. It starts from none."""
    degrees = np.array([2.5, 4.0, 6.0]) * np.sin(np.pi * seconds * np.array([1.0, 1.0, 2.0]))
    return rotation_from_axis_angle(np.radians(degrees))


def swaying_stream(image: Image, camera: Camera, count: int) -> Iterator[tuple[Image, Pose]]:
    """Yield a smooth stream made from one frame, and the turn that its poses undergo."""
    for index in range(count):
        turn = sway(index / RATE)
        yield reproject(image, camera, camera, turn.T), Pose.from_rotation(turn)


def benchmark(
    model: SavedModel, dataset: Dataset, runtime: Runtime, *, frames: int
) -> dict[str, Any]:
    """Time every path in turn, several times over, so that a noisy moment hits them all alike."""
    chosen = dataset.frames[:: max(1, len(dataset.frames) // frames)][:frames]
    estimator = PoseEstimator(model, runtime=runtime)
    paths = _authors_paths(dataset.usual_camera, runtime) | {"detect": estimator.estimate}
    paths |= _saliency_paths(estimator, chosen)
    times: dict[str, list[float]] = {name: [] for name in (*paths, "track")}
    held = []
    for part in range(min(ROUNDS, len(chosen))):
        inputs = [(frame.read_image(), frame.camera) for frame in chosen[part::ROUNDS]]
        for name, path in paths.items():
            path(*inputs[0])
            times[name] += [_timed(path, *pair) for pair in inputs]
        tracker, (image, camera) = Tracker(estimator), inputs[0]
        for index, (moved, _) in enumerate(list(swaying_stream(image, camera, STREAM_FRAMES))):
            times["track"].append(_timed(tracker.update, moved, camera, index / RATE))
            held.append(bool(tracker.tracks))
    figures: dict[str, Any] = {f"{name}_ms": float(np.median(x)) for name, x in times.items()}
    figures["track_mean_ms"] = float(np.mean(times["track"]))
    for name in ("imported", "detect", "track"):
        figures[f"{name}_speedup"] = figures["baseline_ms"] / figures[f"{name}_ms"]
    halved = runtime.engine == "openvino" and runtime.precision == "auto" and has_fast_bfloat16()
    return figures | {
        "track_held": float(np.mean(held)),
        "engine": runtime.engine,
        "precision": "bfloat16" if halved else "float32",
        "frames": len(chosen),
    }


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
    """This model's detector as a plain `tf.function`, and both of its Grad-CAM maps."""
    found = (one for f in frames for one in estimator.estimate(f.read_image(), f.camera))
    if (detection := next(found, None)) is None:
        return {}
    plain, size = (
        Runtime("tensorflow").load(estimator.model, "detector"),
        estimator.model.manifest.detector.input_size,
    )
    explainer = Explainer(estimator)

    def grad_cam(image: Image, camera: Camera) -> object:
        return explainer.explain(image, camera, detection, tasks=DETECTOR_TASKS)

    return {
        "forward": lambda image, _: plain(network_input(image, size)),
        "grad_cam": grad_cam,
    }
