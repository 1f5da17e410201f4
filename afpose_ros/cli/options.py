"""Options that several commands share."""

import json
import math
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from afpose_core.inference.estimator import PoseEstimator
from afpose_core.models.runtimes import Runtime
from afpose_core.training.settings import FINE_TUNING, Settings
from afpose_ros.jobs import estimators
from afpose_ros.parameters import values
from afpose_ros.parameters.groups import (
    CameraParameters,
    EstimatorParameters,
    JobParameters,
    MeshParameters,
    ModelParameters,
)

number, words = values.Number, values.words


def number_range(low: float, high: float = math.inf) -> Callable[[str], tuple[float, float]]:
    def parse(text: str) -> tuple[float, float]:
        ends = [number(float, low, high)(part) for part in text.split(",")]
        if len(ends) != 2 or ends[0] > ends[1]:
            raise ArgumentTypeError(f"{text!r} is not LOW,HIGH")
        return ends[0], ends[1]

    return parse


def add_model(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL", help="a model's folder")


def add_images_or_bag(parser: ArgumentParser) -> None:
    parser.add_argument(
        "images",
        type=Path,
        nargs="+",
        metavar="IMAGE_OR_BAG",
        help="images, their folder, or a bag",
    )
    add_camera(parser)
    add_rectified(parser)


def add_camera(parser: Any) -> None:
    CameraParameters.add_options(parser, "calibration")


def add_rectified(parser: Any) -> None:
    CameraParameters.add_options(parser, "rectified")


def add_objects(parser: Any) -> None:
    JobParameters.add_options(parser, "object")


def add_dataset(
    parser: ArgumentParser, *, split: str | None = "test", required: bool = True
) -> None:
    parser.add_argument(
        "dataset",
        type=Path,
        nargs=None if required else "?",
        metavar="DATASET",
        help="Linemod_preprocessed or BOP",
    )
    add_objects(parser)
    if split:
        parser.add_argument("--split", default=split, help="default: %(default)s")


def add_out(parser: ArgumentParser, metavar: str, what: str, *, required: bool = True) -> None:
    JobParameters.add_options(parser, "out", required=required, metavar=metavar, help=what)
    JobParameters.add_options(parser, "overwrite")


def add_json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print only JSON")


def print_json(document: object) -> None:
    print(json.dumps(document, allow_nan=False), flush=True)


def add_units(parser: Any) -> None:
    MeshParameters.add_options(parser, "units")


def add_symmetry(parser: Any, default: str) -> None:
    parser.add_argument(
        "--symmetry",
        type=words,
        action="append",
        default=[],
        help="auto, none, z for any angle about z, z:4 for quarter turns, or a list such as "
        "z,x:2; an axis may be a direction, 1/1/0, and @X/Y/Z is a point on it in mm "
        f"(default: {default})",
    )


def add_runtime(parser: ArgumentParser) -> None:
    EstimatorParameters.add_options(parser.add_argument_group("running the model"))


def runtime(arguments: Namespace) -> Runtime:
    return estimators.runtime(EstimatorParameters.from_arguments(arguments))


def estimator(arguments: Namespace, name: str | None = None) -> PoseEstimator:
    """Load the model, with the `--mesh` of a command that has that option."""
    parameters = ModelParameters.from_arguments(arguments)
    return estimators.load_estimator(parameters, name or vars(arguments).get("object"))


def add_mesh(parser: ArgumentParser) -> None:
    MeshParameters.add_options(parser)


def add_frame_choice(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--every", type=number(int, 1), default=1, metavar="N", help="keep every Nth frame"
    )
    parser.add_argument(
        "--test-share", type=number(float, 0, 0.9), default=0.2, help="default: %(default)s"
    )


def add_cluster(parser: ArgumentParser, jobs: str) -> None:
    parser.add_argument(
        "--scheduler", metavar="ADDRESS", help="a Dask cluster that shares these paths"
    )
    parser.add_argument(
        "--workers", type=number(int, 1, 256), default=1, help=f"local {jobs} at once"
    )


def add_budget(parser: ArgumentParser) -> None:
    budget = parser.add_mutually_exclusive_group()
    budget.add_argument(
        "--minutes",
        type=number(float, 0.001),
        help="train this long (default: 60, or 20 to go on from a model with a dataset, or 7 "
        "with recordings)",
    )
    budget.add_argument(
        "--steps",
        type=number(int, 0),
        help="train for this many steps; 0 only measures --start-from's errors anew",
    )
    parser.add_argument("--config", type=Path, metavar="FILE", help="a YAML file of settings")
    parser.add_argument("--seed", type=number(int, 0, 2**31 - 1), default=0)


def settings(arguments: Namespace, defaults: Mapping[str, Any] | None = None) -> Settings:
    given = vars(arguments)
    goes_on = given.get("start_from") and given.get("dataset") and given.get("recipe") == "robust"
    usual = Settings.model_validate(defaults or (FINE_TUNING if goes_on else {}))
    loaded = Settings.from_file(arguments.config) if arguments.config else usual
    if arguments.minutes:
        return loaded.model_copy(update={"minutes": arguments.minutes, "steps": None})
    return loaded.model_copy(
        update={"steps": loaded.steps if arguments.steps is None else arguments.steps}
    )
