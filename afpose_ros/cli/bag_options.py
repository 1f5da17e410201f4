"""Options that say where things are in a bag."""

from argparse import ArgumentParser, Namespace
from typing import Any

from afpose_ros.bags.topics import Sources
from afpose_ros.parameters.groups import MeshParameters, RecordingParameters, SourceParameters


def add_group(parser: ArgumentParser) -> Any:
    return parser.add_argument_group("bags", "A topic is found by its type if there is only one.")


def add_camera_topics(parser: ArgumentParser) -> Any:
    """Add the options that find a camera, and return their group."""
    group = add_group(parser)
    SourceParameters.add_options(group, "image_topic", "camera_info_topic", "optical_frame")
    return group


def add_depth(parser: Any) -> None:
    """Add the options of a command that uses depth unless it is told not to."""
    choice = parser.add_mutually_exclusive_group()
    SourceParameters.add_options(choice, "depth_topic")
    choice.add_argument("--no-depth", dest="use_depth", action="store_false", help="colour alone")


def add_sources(parser: ArgumentParser, *, needs_mesh: bool = False) -> None:
    group = add_group(parser)
    MeshParameters.add_options(group, "mesh", required=needs_mesh)
    MeshParameters.add_options(group, "units")
    RecordingParameters.add_options(group)


def sources(arguments: Namespace) -> Sources:
    return Sources.from_parameters(SourceParameters.from_arguments(arguments))
