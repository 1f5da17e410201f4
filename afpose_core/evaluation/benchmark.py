"""Timing the paths from an image array to a final pose."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from afpose_core.arrays import Array, Image
from afpose_core.datasets import Dataset, Frame
from afpose_core.geometry import Camera, Pose
from afpose_core.geometry.depth import DepthImage
from afpose_core.geometry.rotations import rotation_from_axis_angle
from afpose_core.geometry.warping import reproject
from afpose_core.inference.estimator import PoseEstimator
from afpose_core.inference.tracker import Tracker
from afpose_core.models.manifest import CameraRecord, Manifest, ObjectRecord
from afpose_core.models.runtimes import Runtime
from afpose_core.models.storage import SavedModel
from afpose_core.networks.efficientpose import EfficientPose
from afpose_core.networks.inputs import network_input
from afpose_core.saliency import POSE_TASKS, Method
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
    meshes = {known.name: known.mesh for known in dataset.objects.values()}
    estimator = PoseEstimator(model, runtime=runtime, meshes=meshes)
    bare = PoseEstimator(model, runtime=runtime, meshes=dict.fromkeys(meshes))
    tracks = {"track": (estimator, False), "track_no_mesh": (bare, False)}
    if all(frame.depth_path for frame in chosen):
        tracks |= {"track_depth": (estimator, True), "track_depth_no_mesh": (bare, True)}
    paths = _authors_paths(dataset.usual_camera, runtime) | {"detect": estimator.estimate}
    paths |= _saliency_paths(estimator, chosen)
    times: dict[str, list[float]] = {name: [] for name in (*paths, *tracks)}
    held = []
    for part in range(min(ROUNDS, len(chosen))):
        inputs = [(frame.read_image(), frame.camera) for frame in chosen[part::ROUNDS]]
        for name, path in paths.items():
            path(*inputs[0])
            times[name] += [_timed(path, *pair) for pair in inputs]
        (image, camera), metres = inputs[0], chosen[part].read_depth()
        trackers = {name: Tracker(one) for name, (one, _) in tracks.items()}
        for index, (moved, turn) in enumerate(swaying_stream(image, camera, STREAM_FRAMES)):
            depth = None if metres is None else DepthImage(metres, camera, turn)
            for name, tracker in trackers.items():
                frame = moved, camera, index / RATE, depth if tracks[name][1] else None
                times[name].append(_timed(tracker.update, *frame))
            held.append(any(track.seen_by for track in trackers["track"].tracks))
    figures: dict[str, Any] = {f"{name}_ms": float(np.median(x)) for name, x in times.items()}
    figures["track_mean_ms"] = float(np.mean(times["track"]))
    for name in ("imported", "detect", "track"):
        figures[f"{name}_speedup"] = figures["baseline_ms"] / figures[f"{name}_ms"]
    return figures | {
        "track_held": float(np.mean(held)),
        "engine": runtime.engine,
        "precision": "bfloat16" if runtime.uses_bfloat16(model) else "float32",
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
