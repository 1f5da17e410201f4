"""Declaring a node's parameters to ROS."""

import json
import textwrap
from difflib import get_close_matches
from typing import Any

from rcl_interfaces.msg import ParameterDescriptor

from afpose_core.errors import SettingsError
from afpose_ros.parameters.declaration import Parameters


def usage(executable: str, kind: type[Parameters]) -> str:
    lines = [
        f"usage: {executable} --ros-args [-p NAME:=VALUE] [-r TOPIC:=TOPIC] [--params-file FILE]",
        "\nparameters, with their defaults:",
    ]
    for name, declaration in kind.declarations().items():
        lines += [
            f"  {name}:={json.dumps(declaration.ros_default)}",
            textwrap.indent(textwrap.fill(declaration.explanation, 90), " " * 6),
        ]
    return "\n".join(lines)


def declare_parameters[ParametersT: Parameters](node: Any, kind: type[ParametersT]) -> ParametersT:
    values = {}
    for name, declaration in kind.declarations().items():
        descriptor = ParameterDescriptor(
            description=declaration.description,
            additional_constraints=declaration.constraints,
            read_only=not declaration.live,
            dynamic_typing=True,
        )
        values[name] = node.declare_parameter(name, declaration.ros_default, descriptor).value
    _check_names(node, list(values))
    return kind().with_ros_values(values)


def _check_names(node: Any, known: list[str]) -> None:
    """Refuse a misspelt parameter. One like none may be another node's, in a shared file."""
    # rclpy has no public way to list what it was given and nobody declared.
    for name in node._parameter_overrides:
        if node.has_parameter(name) or name.startswith("qos_overrides."):
            continue
        if alike := get_close_matches(name.lower(), known, 1, cutoff=0.75):
            raise SettingsError(f"there is no parameter `{name}`: did you mean `{alike[0]}`?")
        node.get_logger().warning(f"Ignoring `{name}`, which is not one of this node's parameters")
