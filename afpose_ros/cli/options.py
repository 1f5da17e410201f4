"""Options that several commands share."""

import json
import math
from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args

from afpose_core.files.meshes import METRES_PER_UNIT
from afpose_core.inference.estimator import MIN_CLASS_SCORE, MIN_PROBABILITY, PoseEstimator
from afpose_core.models.runtimes import Engine, Precision, Runtime
from afpose_core.models.storage import SavedModel
from afpose_core.training.settings import GOING_ON, Settings
from afpose_ros.jobs.meshes import given_mesh


def number(kind: type, low: float, high: float = math.inf) -> Callable[[str], Any]:
    def parse(text: str) -> Any:
        try:
            value = kind(text)
        except ValueError:
            value = math.nan
        if not (low <= value <= high and math.isfinite(value)):
            what = "a whole number" if kind is int else "a number"
            limits = f"from {low:g} to {high:g}" if high < math.inf else f"of at least {low:g}"
            raise ArgumentTypeError(f"{text!r} is not {what} {limits}")
        return value

    return parse


def number_range(low: float, high: float = math.inf) -> Callable[[str], tuple[float, float]]:
    def parse(text: str) -> tuple[float, float]:
        values = [number(float, low, high)(part) for part in text.split(",")]
        if len(values) != 2 or values[0] > values[1]:
            raise ArgumentTypeError(f"{text!r} is not LOW,HIGH")
        return values[0], values[1]

    return parse


def words(text: str) -> list[str]:
    return [word.strip() for word in text.split(",")]


def add_model(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL", help="a model's folder")


def add_images_or_bag(parser: ArgumentParser) -> None:
    parser.add_argument("images", type=Path, nargs="+", metavar="IMAGE_OR_BAG")
    add_camera(parser)
    add_rectified(parser)


def add_camera(parser: Any) -> None:
    parser.add_argument("--camera", help="a calibration file, or fx,fy,cx,cy")


def add_rectified(parser: Any) -> None:
    parser.add_argument(
        "--rectified",
        action=BooleanOptionalAction,
        help="whether the images are undistorted already (default: as a topic's name says, or no)",
    )


def add_objects(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--object",
        dest="objects",
        type=words,
        action="extend",
        default=[],
        metavar="OBJECT",
        help="an object's id or name, or several between commas",
    )


def add_dataset(parser: ArgumentParser, *, split: str | None = "test") -> None:
    parser.add_argument("dataset", type=Path, metavar="DATASET", help="Linemod_preprocessed or BOP")
    add_objects(parser)
    if split:
        parser.add_argument("--split", default=split, help="default: %(default)s")


def add_out(parser: ArgumentParser, metavar: str, what: str, *, required: bool = True) -> None:
    parser.add_argument("--out", type=Path, required=required, metavar=metavar, help=what)
    parser.add_argument("--overwrite", action="store_true", help="replace the output if it exists")


def add_json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print only JSON")


def print_json(document: object) -> None:
    print(json.dumps(document, allow_nan=False), flush=True)


def add_units(parser: Any) -> None:
    parser.add_argument("--units", choices=METRES_PER_UNIT, help="the mesh's units")


def add_symmetry(parser: Any, default: str) -> None:
    parser.add_argument(
        "--symmetry",
        type=words,
        action="append",
        default=[],
        help=f"auto, none, z for any turn about z, z:4 for quarter turns, or a list such as "
        f"z,x:2 (default: {default})",
    )


def add_runtime(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("running the model")
    group.add_argument(
        "--min-score",
        type=number(float, 0.001, 1),
        help=f"default: {MIN_PROBABILITY}, or {MIN_CLASS_SCORE} for a model without a refiner",
    )
    group.add_argument(
        "--no-contours", dest="contours", action="store_false", help="do not fit the mesh's outline"
    )
    group.add_argument("--engine", choices=get_args(Engine), default=Runtime.engine)
    group.add_argument("--precision", choices=get_args(Precision), default=Runtime.precision)
    group.add_argument("--threads", type=number(int, 0, 1024), default=0, help="default: all cores")


def runtime(arguments: Namespace) -> Runtime:
    return Runtime(arguments.engine, arguments.precision, arguments.threads)


def estimator(arguments: Namespace, name: str | None = None) -> PoseEstimator:
    """Load the model, with the `--mesh` of a command that has that option."""
    model, given = SavedModel.load(arguments.model), vars(arguments)
    return PoseEstimator(
        model,
        runtime=runtime(arguments),
        min_score=arguments.min_score,
        meshes=given_mesh(
            model, given.get("mesh"), given.get("units"), name or given.get("object")
        ),
        contours=arguments.contours,
    )


def add_mesh(parser: ArgumentParser) -> None:
    parser.add_argument("--mesh", type=Path, metavar="FILE", help="for a model that holds none")
    add_units(parser)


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
        help="train this long (default: 60, or 20 to go on from a model with a dataset)",
    )
    budget.add_argument(
        "--steps",
        type=number(int, 0),
        help="train for this many steps; 0 only measures --start-from's errors anew",
    )
    parser.add_argument("--config", type=Path, metavar="FILE", help="a YAML file of settings")
    parser.add_argument("--seed", type=number(int, 0, 2**31 - 1), default=0)


def settings(arguments: Namespace) -> Settings:
    given = vars(arguments)
    goes_on = given.get("start_from") and given.get("dataset") and given.get("recipe") == "robust"
    usual = Settings.model_validate(GOING_ON if goes_on else {})
    loaded = Settings.from_file(arguments.config) if arguments.config else usual
    if arguments.minutes:
        return loaded.model_copy(update={"minutes": arguments.minutes, "steps": None})
    return loaded.model_copy(
        update={"steps": loaded.steps if arguments.steps is None else arguments.steps}
    )
