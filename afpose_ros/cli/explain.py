"""`afpose explain`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from afpose_core.drawing.agreement import agreement_sheet
from afpose_core.drawing.sheets import saliency_sheet
from afpose_core.errors import SettingsError
from afpose_core.evaluation.audit.deletion import DeletionTable
from afpose_core.inference.detection import Detection
from afpose_core.inference.estimator import PoseEstimator
from afpose_core.saliency import METHODS
from afpose_core.saliency.explainer import Explainer, require_method
from afpose_ros.bags.paths import is_bag
from afpose_ros.bags.reading import open_bag
from afpose_ros.bags.topics import find_camera
from afpose_ros.cli import bag_options, options
from afpose_ros.cli.image_batches import add_depth_files, each_image, picture_folder
from afpose_ros.jobs.replay import replay
from afpose_ros.streaming import OutputFrame, Result, process_image


def add_arguments(parser: ArgumentParser) -> None:
    options.add_model(parser)
    options.add_images_or_bag(parser)
    add_depth_files(parser)
    options.add_out(parser, "DIR", "a sheet for each image goes here")
    parser.add_argument("--method", choices=(*METHODS, "all"), help="default: grad-cam")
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
    if arguments.object:
        arguments.object = estimator.model.manifest.record(arguments.object).name
    (_agreement if estimator.needs_depth else _saliency)(arguments, estimator)


def _saliency(arguments: Namespace, estimator: PoseEstimator) -> None:
    explainer, arguments.method = Explainer(estimator), arguments.method or "grad-cam"
    methods = [arguments.method]
    if arguments.method == "all":
        methods = [one for one in METHODS if estimator.refiners or one != "detector-grad-cam"]
    for method in methods:
        require_method(method)
    deletion = DeletionTable(estimator)
    with picture_folder(arguments) as save:
        for name, path, result in _frames(arguments, estimator):
            if (chosen := _chosen(arguments, result)) is None:
                print(f"{name}: nothing detected, so there is no map{_why(result)}")
                continue
            seen = result.observation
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


def _agreement(arguments: Namespace, estimator: PoseEstimator) -> None:
    if arguments.method or arguments.deletion:
        raise SettingsError(
            "--method and --deletion are for networks, and a model from import-mesh has none"
        )
    with picture_folder(arguments) as save:
        for name, path, result in _frames(arguments, estimator):
            back = result.frame_from_camera.inverse()
            rejected = [x for x in result.rejected if arguments.object in (None, x.object)]
            poses = [one for one in [_chosen(arguments, result)] if one]
            names = [f"{one.object}_{one.instance}" for one in poses]
            poses += [one.seen_from(back) for one in rejected[:1]]
            names += ["the best rejected candidate"] * bool(rejected)
            if not poses:
                print(f"{name}: no pose and no candidate, so there is no picture{_why(result)}")
                continue
            save(path, agreement_sheet(path.name, estimator, result.observation, poses))
            print(f"{name}: explained {' and '.join(names)}{_why(result)}")


def _chosen(arguments: Namespace, result: Result) -> Detection | None:
    """Return the detection to explain, in the camera's frame."""
    found = sorted(result.in_camera, key=lambda x: result.targets.get(x.object) != x.instance)
    found = [one for one in found if arguments.object in (None, one.object)]
    return next((one for one in found if arguments.instance in (None, one.instance)), None)


def _why(result: Result) -> str:
    return f" ({result.reason})" if result.reason else ""


def _frames(arguments: Namespace, estimator: PoseEstimator) -> Iterator[tuple[str, Path, Result]]:
    """Yield each frame's name, a name for its sheet, and what was found in it."""
    if not any(map(is_bag, arguments.images)):
        for path, seen in each_image(arguments, needs_depth=estimator.needs_depth):
            yield str(path), path, process_image(estimator, seen, OutputFrame())
        return
    if len(arguments.images) > 1 or arguments.depth:
        raise SettingsError("give one bag by itself, and name its depth with --depth-topic")
    sources = bag_options.sources(arguments)
    with open_bag(arguments.images[0]) as bag:
        step = -(
            -bag.count([find_camera(bag, replace(sources, depth=False)).image]) // arguments.frames
        )
        for played, result in replay(bag, [sources], estimator, OutputFrame()):
            if not isinstance(result, Exception) and played.number % step == 0:
                yield played.name, Path(f"{played.number:06}"), result
