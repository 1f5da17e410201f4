"""`afpose explain`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from afpose_core.drawing.sheets import saliency_sheet
from afpose_core.errors import SettingsError
from afpose_core.evaluation.audit.deletion import DeletionTable
from afpose_core.inference.detection import Detection
from afpose_core.inference.estimator import PoseEstimator
from afpose_core.observation import Observation
from afpose_core.saliency import METHODS
from afpose_core.saliency.explainer import Explainer, require_method
from afpose_ros.bags.paths import is_bag
from afpose_ros.bags.reading import open_bag
from afpose_ros.bags.topics import find_camera
from afpose_ros.cli import bag_options, options
from afpose_ros.cli.image_batches import each_image, picture_folder
from afpose_ros.jobs.replay import replay
from afpose_ros.streaming import OutputFrame


def add_arguments(parser: ArgumentParser) -> None:
    options.add_model(parser)
    options.add_images_or_bag(parser)
    options.add_out(parser, "DIR", "a sheet for each image goes here")
    parser.add_argument("--method", choices=(*METHODS, "all"), default="grad-cam")
    parser.add_argument("--object", help="default: the best detection of any object")
    parser.add_argument(
        "--instance",
        type=options.number(int, 0),
        help="default: the best, or in a bag the one of ~/pose",
    )
    parser.add_argument("--deletion", action="store_true", help="also test the maps' faithfulness")
    options.add_mesh(parser)
    group = bag_options.add_camera_topics(parser)
    bag_options.add_depth(group)
    group.add_argument(
        "--frames",
        type=options.number(int, 1),
        default=20,
        help="how many, evenly spaced (default: %(default)s)",
    )
    options.add_runtime(parser)


def run(arguments: Namespace) -> None:
    estimator = options.estimator(arguments)
    explainer, methods = Explainer(estimator), [arguments.method]
    if arguments.method == "all":
        methods = [one for one in METHODS if estimator.refiners or one != "detector-grad-cam"]
    for method in methods:
        require_method(method)
    wanted = estimator.model.manifest.record(arguments.object).name if arguments.object else None
    deletion = DeletionTable(estimator)
    with picture_folder(arguments) as save:
        for name, path, seen, found in _frames(arguments, estimator):
            fitting = (
                x
                for x in found
                if wanted in (None, x.object) and arguments.instance in (None, x.instance)
            )
            if (chosen := next(fitting, None)) is None:
                print(f"{name}: nothing detected, so there is no map")
                continue
            maps = {
                one: explainer.explain(seen.image, seen.camera, chosen, method=one)
                for one in methods
            }
            save(path, saliency_sheet(path.name, estimator, seen, chosen, maps))
            print(f"{name}: explained {chosen.object}_{chosen.instance}")
            if arguments.deletion:
                deletion.add(seen, chosen, maps)
    if table := deletion.as_markdown():
        print(f"\n{table}", end="")


def _frames(
    arguments: Namespace, estimator: PoseEstimator
) -> Iterator[tuple[str, Path, Observation, list[Detection]]]:
    """Yield each frame's name, a name for its sheet, and its detections, the chosen one first."""
    if not any(map(is_bag, arguments.images)):
        for path, seen in each_image(arguments):
            yield str(path), path, seen, estimator.detect(seen)
        return
    if len(arguments.images) > 1:
        raise SettingsError("give one bag by itself")
    sources = bag_options.sources(arguments)
    with open_bag(arguments.images[0]) as bag:
        step = -(
            -bag.count([find_camera(bag, replace(sources, depth=False)).image]) // arguments.frames
        )
        for played, result in replay(bag, [sources], estimator, OutputFrame()):
            if not isinstance(result, Exception) and played.number % step == 0:
                found = sorted(
                    result.in_camera, key=lambda x: result.targets.get(x.object) != x.instance
                )
                yield played.name, Path(f"{played.number:06}"), result.observation, found
