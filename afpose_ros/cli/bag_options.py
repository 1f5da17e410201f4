"""Options that say where things are in a bag."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from afpose_ros.bags.topics import TOLERANCE_SECONDS, Sources
from afpose_ros.cameras import CameraOptions
from afpose_ros.cli import options


def add_camera_topics(parser: ArgumentParser) -> Any:
    """Add the options that find a camera, and return their group."""
    group = parser.add_argument_group("bags", "A topic is found by its type if there is only one.")
    group.add_argument("--image-topic", metavar="TOPIC")
    group.add_argument("--camera-info-topic", metavar="TOPIC")
    group.add_argument(
        "--optical-frame", metavar="FRAME", help="the optical frame, if the headers name another"
    )
    return group


def add_depth(parser: Any, *, by_default: bool) -> None:
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--depth-topic", metavar="TOPIC", help="default: found by its encoding")
    if by_default:
        choice.add_argument(
            "--no-depth", dest="use_depth", action="store_false", help="colour alone"
        )
    else:
        parser.add_argument("--depth", dest="use_depth", action="store_true", help="use depth too")


def add_sources(parser: ArgumentParser, *, needs_mesh: bool = False) -> None:
    group = add_camera_topics(parser)
    group.add_argument(
        "--mesh", type=Path, required=needs_mesh, metavar="FILE", help="the object's mesh"
    )
    options.add_units(group)
    options.add_camera(group)
    options.add_rectified(group)
    for name, kind, what in (
        ("topic", "TOPIC", "poses, as PoseStamped"),
        ("frame", "FRAME", "frame in TF"),
    ):
        group.add_argument(
            f"--truth-{name}",
            action="append",
            default=[],
            metavar=kind,
            help=f"one instance's true {what}",
        )
    group.add_argument(
        "--tolerance",
        type=options.number(float, 0),
        default=TOLERANCE_SECONDS,
        metavar="SECONDS",
        help="how far a pose's stamp may be from a frame's (default: %(default)s)",
    )


def sources(arguments: Namespace) -> Sources:
    given = vars(arguments)
    return Sources(
        image_topic=arguments.image_topic,
        camera_info_topic=arguments.camera_info_topic,
        camera=CameraOptions(arguments.camera, arguments.rectified, arguments.optical_frame),
        depth=given.get("use_depth", False),
        depth_topic=given.get("depth_topic"),
        truth_topics=given.get("truth_topic", ()),
        truth_frames=given.get("truth_frame", ()),
        complete_truth=given.get("complete_truth"),
        fixed_frame=given.get("fixed_frame") or "",
        estimate_topic=given.get("estimate_topic"),
        tolerance=given.get("tolerance", TOLERANCE_SECONDS),
    )
