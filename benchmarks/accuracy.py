"""Print the table in docs/accuracy.md: how models of LineMod's cat fare as their frames change."""

from argparse import ArgumentParser
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from afpose_core.datasets import Dataset, load_dataset
from afpose_core.evaluation.evaluate import evaluate_dataset, evaluate_samples
from afpose_core.evaluation.scene_edits import erased
from afpose_core.evaluation.scoring import Sample, Truth
from afpose_core.evaluation.scoring.results import Evaluation
from afpose_core.files.tables import figure_text, markdown_table
from afpose_core.geometry import Pose
from afpose_core.geometry.rotations import rotation_about_z
from afpose_core.geometry.warping import reproject
from afpose_core.inference.estimator import PoseEstimator
from afpose_core.models.runtimes import Runtime
from afpose_core.observation import Observation

CROP, RESIZED = (544, 408), (800, 600)


def other_camera(image, camera, mask, rng):
    left, top = rng.integers(np.subtract(camera.size, CROP) + 1).tolist()
    part = image[top : top + CROP[1], left : left + CROP[0]]
    return cv2.resize(part, RESIZED), camera.cropped(left, top, CROP).resized(RESIZED), np.eye(3)


def without_cat(image, camera, mask, rng):
    return erased(image, mask), camera, np.eye(3)


def covered(image, camera, mask, rng):
    """Hide 50 to 90% of the cat from one side, with a plain colour or another part of the frame."""
    angle = rng.uniform(0, 2 * np.pi)
    reach = camera.pixel_grid() @ (np.cos(angle), np.sin(angle))
    near = cv2.dilate(mask.view(np.uint8), np.ones((41, 41), np.uint8)) > 0
    cover = near & (reach < np.quantile(reach[mask], rng.uniform(0.5, 0.9)))
    paint = np.roll(image, (160, 210), (0, 1)) if rng.random() < 0.5 else rng.integers(256, size=3)
    return np.where(cover[..., None], paint, image).astype(np.uint8), camera, np.eye(3)


def blurred(image, camera, mask, rng):
    if rng.random() < 0.5:
        return cv2.GaussianBlur(image, (0, 0), rng.uniform(2, 8)), camera, np.eye(3)
    return cv2.blur(image, rng.permutation([1, rng.integers(11, 36)]).tolist()), camera, np.eye(3)


def cut(image, camera, mask, rng):
    """End the frame so that 30 to 70% of the cat is left."""
    edge, (width, height) = (
        int(np.quantile(np.nonzero(mask)[1], rng.uniform(0.3, 0.7))),
        camera.size,
    )
    left, right = (0, edge) if rng.random() < 0.5 else (edge, width)
    return image[:, left:right].copy(), camera.cropped(left, 0, (right - left, height)), np.eye(3)


def rolled(image, camera, mask, rng):
    rotation = rotation_about_z(rng.choice([-1, 1]) * np.radians(rng.uniform(70, 180)))
    return reproject(image, camera, camera, rotation.T), camera, rotation


def changed(dataset: Dataset, change: Callable, step: int) -> Iterator[Sample]:
    rng = np.random.default_rng(0)
    for frame in dataset.frames[::step]:
        image, camera, rotation = change(
            frame.read_image(), frame.camera, dataset.object_pixels(frame), rng
        )
        truths = (Truth("cat", Pose.from_rotation(rotation) @ frame.instances[0].pose),)
        observe = partial(Observation.from_image, image, camera)
        yield Sample(str(frame.number), frame.scene, frame.number, camera, truths, observe)


def column(
    load: Callable, cat: Dataset, clean: Dataset | None, occluded: Dataset, step: int
) -> dict[str, str]:
    (known,) = cat.objects.values()
    bare, meshed = (load(meshes={"cat": m}) for m in (None, known.mesh))

    def on_changed(change: Callable, estimator: PoseEstimator = meshed) -> Evaluation:
        samples, total = changed(cat, change, step), len(cat.frames[::step])
        return evaluate_samples(estimator.detect, samples, {"cat": known}, total=total)

    def add(evaluation: Evaluation) -> str:
        fine = np.mean([row.distance < 0.05 for row in evaluation.rows])
        return f"{evaluation.summary()['add']:.3f}, {fine:.2f}"

    def wrong(*evaluations: Evaluation) -> str:
        counts = np.sum(
            [[e.summary()[key] for key in ("wrong", "published")] for e in evaluations], axis=0
        )
        return f"{counts[0]} of {counts[1]}"

    def inside(*evaluations: Evaluation) -> str:
        return ", ".join(figure_text(e.summary()["inside_95_ellipsoid"], 3) for e in evaluations)

    plain = [
        evaluate_dataset(estimator.detect, cat, depth=depth)
        for depth in (False, True)
        for estimator in (bare, meshed)
    ]
    names = "colour, no mesh", "colour and mesh", "depth, no mesh", "depth and mesh"
    figures = {}
    for name, evaluation in zip(names, plain, strict=True):
        summary = evaluation.summary()
        errors = (
            f"{summary['mte_mm']:.1f} mm, {summary['mre_deg']:.2f}°, {summary['missed']} missed"
        )
        figures[f"Test frames, {name}"] = f"{add(evaluation)}; {errors}"
    figures["Inside the ellipsoid, in that order"] = inside(*plain)
    if clean is not None:
        figures["Markers removed"] = add(evaluate_dataset(meshed.detect, clean))
    figures["Another camera"] = add(on_changed(other_camera))
    figures["Cat erased: poses"] = str(on_changed(without_cat).summary()["published"])
    for name, estimator in (("mesh", meshed), ("no mesh", bare)):
        scene = evaluate_dataset(estimator.detect, occluded)
        shown = [bool(row.detection) for row in scene.rows if row.truth.visible >= 0.6]
        figures[f"Linemod-Occluded, {name}"] = (
            f"{add(scene)}; {wrong(scene)} wrong; {sum(shown)} of {len(shown)} published; "
            f"{inside(scene)} inside"
        )
        hard = [on_changed(change, estimator) for change in (covered, blurred, cut, rolled)]
        figures[f"Covered, blurred, cut, rolled; {name}: wrong"] = ", ".join(map(wrong, hard))
    return figures


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("linemod", type=Path)
    parser.add_argument("occluded", type=Path, help="Linemod-Occluded")
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--clean", type=Path, help="the output of afpose inpaint")
    parser.add_argument("--step", type=int, default=4, help="change every Nth frame")
    parser.add_argument("--precision", choices=("float32", "auto"), default="float32")
    arguments = parser.parse_args()
    for path in arguments.models:
        if not (path / "model.json").is_file():
            parser.error(f"{path} is not a model; a marker-free dataset goes after --clean")
    load = partial(PoseEstimator.load, runtime=Runtime(precision=arguments.precision))
    cat, clean = (
        root and load_dataset(root, split="test", objects=["cat"])
        for root in (arguments.linemod, arguments.clean)
    )
    val, test = (
        load_dataset(arguments.occluded, split=s, objects=["cat"]) for s in ("val", "test")
    )
    occluded = replace(val, frames=val.frames + test.frames)
    columns = [
        column(partial(load, path), cat, clean, occluded, arguments.step)
        for path in arguments.models
    ]
    rows = ([name, *(one[name] for one in columns)] for name in columns[0])
    print(markdown_table(["Test", *(path.name for path in arguments.models)], rows), end="")


if __name__ == "__main__":
    main()
