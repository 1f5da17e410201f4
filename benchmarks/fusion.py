"""Print the fixed frame's table in docs/accuracy.md, on runs of consecutive frames of a dataset."""

from argparse import ArgumentParser
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from afpose_core.datasets import load_dataset
from afpose_core.evaluation.metrics import add
from afpose_core.files.tables import markdown_table
from afpose_core.geometry import Pose
from afpose_core.inference.estimator import PoseEstimator
from afpose_core.observation import Observation
from afpose_core.solving.covariances import ELLIPSOID_95, mahalanobis_squared
from afpose_core.tracking.tracker import Tracker

TF_ERROR = [0.001] * 3 + [np.radians(0.1)] * 3
RUN, STILL_FRAMES, SENSOR_NOISE = 5, 12, 3


def observe(frame, stamp, rng, noise=0):
    """The object's frame is the fixed one, so its true pose is the identity."""
    image = frame.read_image()
    if noise:
        image = rng.normal(image, noise).clip(0, 255)
    place = frame.instances[0].pose.inverse().retract(rng.normal(0, TF_ERROR))
    return replace(
        Observation.from_image(image.astype(np.uint8), frame.camera, stamp=stamp),
        fixed_from_camera=place,
    )


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--split", default="test")
    arguments = parser.parse_args()
    dataset, rng = load_dataset(arguments.dataset, split=arguments.split), np.random.default_rng(0)
    (known,) = dataset.objects.values()
    runs = [dataset.frames[i : i + RUN] for i in range(0, len(dataset.frames) - RUN + 1, RUN)]
    results = defaultdict(list)
    for label, mesh in (("no mesh", None), ("mesh", known.mesh)):
        estimator = PoseEstimator.load(arguments.model, meshes={known.name: mesh})
        for number, run in enumerate(runs):
            tracker = Tracker(estimator)
            found = [tracker.observe(observe(f, i / 10, rng)) for i, f in enumerate(run)]
            results[f"One frame, {label}"].append(found[0])
            results[f"{RUN} frames, {label}"].append(found[-1])
            if number % 3 == 0 and mesh is None:
                tracker = Tracker(estimator)
                still = (observe(run[0], i / 30, rng, SENSOR_NOISE) for i in range(STILL_FRAMES))
                results[f"A still camera, {label}"].append([*map(tracker.observe, still)][-1])
    rows, truth = [], Pose.identity()
    for name, answers in results.items():
        best = [found[0] for found in answers if found]
        errors = (
            np.array([add(one.pose, truth, known.mesh.vertices) for one in best]) / known.diameter
        )
        squares = [mahalanobis_squared(one.pose.log_from(truth), one.covariance) for one in best]
        shares = [(errors < limit).sum() / len(answers) for limit in (0.1, 0.05)]
        shares.append(np.mean(np.less(squares, ELLIPSOID_95)))
        rows.append([name, len(answers), *(f"{share:.3f}" for share in shares)])
    print(
        markdown_table(["After", "Runs", "ADD", "Within 5%", "Inside the ellipsoid"], rows), end=""
    )


if __name__ == "__main__":
    main()
