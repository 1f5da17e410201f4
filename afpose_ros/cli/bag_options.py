"""Options that say where things are in a bag."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from afpose_core.files.calibration import parse_camera
from afpose_ros.bags.recording import TOLERANCE_SECONDS, Sources
from afpose_ros.cli import options


def add_sources(parser: ArgumentParser, *, needs_mesh: bool = False) -> None:
    group = parser.add_argument_group("bags", "A topic is found by its type if there is only one.")
    group.add_argument(
        "--mesh", type=Path, required=needs_mesh, metavar="FILE", help="the object's mesh"
    )
    options.add_units(group)
    group.add_argument("--image-topic", metavar="TOPIC")
    group.add_argument("--camera-info-topic", metavar="TOPIC")
    options.add_camera(group)
    truth = group.add_mutually_exclusive_group()
    truth.add_argument("--truth-topic", metavar="TOPIC", help="true poses, as PoseStamped")
    truth.add_argument("--truth-frame", metavar="FRAME", help="the object's true frame in TF")
    group.add_argument(
        "--tolerance",
        type=options.number(float, 0),
        default=TOLERANCE_SECONDS,
        metavar="SECONDS",
        help="how far a pose's stamp may be from a frame's (default: %(default)s)",
    )


def sources(arguments: Namespace) -> Sources:
    return Sources(
        image_topic=arguments.image_topic,
        camera_info_topic=arguments.camera_info_topic,
        camera=parse_camera(arguments.camera) if arguments.camera else None,
        truth_topic=arguments.truth_topic,
        truth_frame=arguments.truth_frame,
        estimate_topic=getattr(arguments, "estimate_topic", None),
        tolerance=arguments.tolerance,
    )
