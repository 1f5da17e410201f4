"""`afpose predict`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from afpose_core.arrays import Image
from afpose_core.errors import SettingsError
from afpose_core.inference.detection import Detection
from afpose_core.inference.estimator import PoseEstimator
from afpose_core.inference.picking import Picking
from afpose_core.tracking.tracker import Tracker
from afpose_ros.bags.paths import is_bag
from afpose_ros.bags.reading import open_bag
from afpose_ros.cli import bag_options, options
from afpose_ros.cli.image_batches import add_depth_files, each_image, picture_folder
from afpose_ros.jobs.estimators import picking_for
from afpose_ros.jobs.replay import replay
from afpose_ros.messages import SECOND, stamp_ns
from afpose_ros.parameters.groups import OutputFrameParameters, PickingParameters
from afpose_ros.streaming import OutputFrame, draw_result, fault_as_json, process_image, track_image

BAG_OPTIONS = ("image_topic", "camera_info_topic", "optical_frame", "depth_topic")

Save = Callable[[Path, Image], None]


def add_arguments(parser: ArgumentParser) -> None:
    options.add_model(parser)
    options.add_images_or_bag(parser)
    add_depth_files(parser)
    parser.add_argument("--track", action="store_true", help="treat the images as a 30 Hz stream")
    options.add_mesh(parser)
    parser.add_argument("--object", help="the object of --mesh, in a model of several")
    options.add_json(parser)
    options.add_out(parser, "DIR", "write each image with its boxes and axes", required=False)
    group = bag_options.add_camera_topics(parser)
    bag_options.add_depth(group)
    OutputFrameParameters.add_options(parser.add_argument_group("the frame of the poses"))
    group = parser.add_argument_group("which part")
    PickingParameters.add_options(group, "only", nargs="+", type=str)
    PickingParameters.add_options(group, "region", "order")
    options.add_runtime(parser)


def run(arguments: Namespace) -> None:
    bags = [path for path in arguments.images if is_bag(path)]
    if bags and (len(arguments.images) > 1 or arguments.depth):
        raise SettingsError("give one bag by itself, and name its depth with --depth-topic")
    if not bags and (given := [name for name in BAG_OPTIONS if getattr(arguments, name)]):
        raise SettingsError(
            f"--{given[0].replace('_', '-')} is for a bag, and {arguments.images[0]} is none"
        )
    if not bags and arguments.fixed_frame and not arguments.camera_pose:
        raise SettingsError("image files have no TF, so --fixed-frame needs --camera-pose")
    estimator = options.estimator(arguments)
    arguments.only = options.words(",".join(arguments.only))
    picking = picking_for(estimator, PickingParameters.from_arguments(arguments))
    with picture_folder(arguments) as save:
        (_on_bag if bags else _on_images)(arguments, estimator, picking, save)


def _on_images(
    arguments: Namespace, estimator: PoseEstimator, picking: Picking, save: Save
) -> None:
    tracker, output = Tracker(estimator), _output_frame(arguments)
    for path, seen in each_image(arguments, needs_depth=estimator.needs_depth):
        if arguments.track:
            result = track_image(tracker, seen, output, picking)
        else:
            result = process_image(estimator, seen, output, picking)
        _print(arguments, str(path), {"image": path.name} | result.as_json(), result.detections)
        if arguments.out:
            save(path, draw_result(result, estimator.model.manifest))


def _on_bag(arguments: Namespace, estimator: PoseEstimator, picking: Picking, save: Save) -> None:
    sources = bag_options.sources(arguments)
    topics: Sequence[str | None] = (
        options.words(sources.image_topic) if sources.image_topic else [None]
    )
    cameras = [replace(sources, image_topic=topic) for topic in topics]
    output = _output_frame(arguments)
    with open_bag(arguments.images[0]) as bag:
        results = replay(bag, cameras, estimator, output, picking)
        for number, (played, result) in enumerate(results):
            about: dict[str, Any] = {"topic": played.topic, "frame": played.number}
            about["stamp"] = played.messages and stamp_ns(played.messages.image) / SECOND
            if isinstance(result, Exception):
                _print(arguments, played.name, about | fault_as_json(str(result), output), [])
                continue
            about["frame_id"] = result.frame_id
            _print(arguments, played.name, about | result.as_json(), result.detections)
            if arguments.out:
                save(Path(f"{number:06}"), draw_result(result, estimator.model.manifest))


def _output_frame(arguments: Namespace) -> OutputFrame:
    return OutputFrame.from_parameters(OutputFrameParameters.from_arguments(arguments))


def _print(arguments: Namespace, name: str, about: dict[str, Any], found: list[Detection]) -> None:
    if arguments.json:
        options.print_json(about)
        return
    texts = (
        f"{one.label} at {one.pose.translation.round(4).tolist()} m, "
        f"xyzw {one.pose.as_quaternion_xyzw().round(4).tolist()}, from {' and '.join(one.evidence)}"
        + (f", {one.visible:.0%} visible" if one.free is False else "")
        + (f" (depth not used: {one.depth_fault})" if one.depth_fault else "")
        for one in found
    )
    notes = dict.fromkeys(filter(None, [about.get("reason"), *about.get("warnings", ())]))
    line = "; ".join(texts) or about.get("error", "nothing detected")
    print(f"{name}: {line}" + "".join(f" ({note})" for note in notes if note != line))
