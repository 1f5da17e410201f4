"""Print the table in docs/accuracy.md: how models of LineMod's cat fare as their frames change."""

from argparse import ArgumentParser
from pathlib import Path

import cv2
import numpy as np

from afpose_core.datasets import Dataset, load_dataset
from afpose_core.evaluation.evaluate import Estimate, evaluate_dataset
from afpose_core.evaluation.scene_edits import erased
from afpose_core.files.tables import figure_text, markdown_table
from afpose_core.inference.estimator import PoseEstimator

CROP, RESIZED = (544, 408), (800, 600)


def from_another_camera(estimate: Estimate) -> Estimate:
    """Crop each frame at a random place, and enlarge it."""
    rng = np.random.default_rng(0)

    def cropping(image, camera):
        left, top = rng.integers(np.subtract(camera.size, CROP) + 1).tolist()
        part = image[top : top + CROP[1], left : left + CROP[0]]
        return estimate(cv2.resize(part, RESIZED), camera.cropped(left, top, CROP).resized(RESIZED))

    return cropping


def column(estimate: Estimate, cat: Dataset, clean: Dataset, occluded: Dataset) -> dict[str, str]:
    def add(estimate: Estimate, dataset: Dataset) -> str:
        summary = evaluate_dataset(estimate, dataset).summary()
        return f"{summary['add']:.3f} ({summary['missed']})"

    plain = evaluate_dataset(estimate, cat).summary()
    ghosts = [estimate(erased(f.read_image(), cat.object_pixels(f)), f.camera) for f in cat.frames]
    return {
        "Test frames: ADD (missed)": f"{plain['add']:.3f} ({plain['missed']})",
        "Test frames: MTE, mm": figure_text(plain["mte_mm"], 1),
        "Test frames: MRE, degrees": figure_text(plain["mre_deg"], 2),
        "Markers removed: ADD (missed)": add(estimate, clean),
        "Another camera: ADD (missed)": add(from_another_camera(estimate), cat),
        "Linemod-Occluded: ADD (missed)": add(estimate, occluded),
        "Cat erased: share with a pose": f"{np.mean([bool(found) for found in ghosts]):.3f}",
        "Errors inside the 95% ellipsoid": figure_text(plain["inside_95_ellipsoid"], 3),
    }


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("linemod", type=Path)
    parser.add_argument("clean", type=Path, help="the output of afpose inpaint")
    parser.add_argument("occluded", type=Path, help="Linemod-Occluded")
    parser.add_argument("models", type=Path, nargs="+")
    arguments = parser.parse_args()
    roots = arguments.linemod, arguments.clean, arguments.occluded
    datasets = [load_dataset(root, split="test", objects=["cat"]) for root in roots]
    columns = [column(PoseEstimator.load(path).estimate, *datasets) for path in arguments.models]
    rows = ([test, *(one[test] for one in columns)] for test in columns[0])
    print(markdown_table(["Test", *(path.name for path in arguments.models)], rows), end="")


if __name__ == "__main__":
    main()
