"""Declaring a node's parameters from a pydantic model, which gives their types and ranges."""

import json
import textwrap
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Any, TypeVar

import pydantic
from rcl_interfaces.msg import ParameterDescriptor

from afpose_core.errors import SettingsError
from afpose_core.files.documents import Record, describe_faults

RecordT = TypeVar("RecordT", bound=Record)


def parameter(default: Any, description: str, *, live: bool = False, **limits: Any) -> Any:
    """Describe a parameter. Only a `live` one can be set while the node runs."""
    return pydantic.Field(default, description=description, frozen=not live, **limits)


class Parameters(Record):
    # On a command line, `object:=6` is a number and `rate:=5` an integer.
    model_config = pydantic.ConfigDict(coerce_numbers_to_str=True)


def usage(executable: str, kind: type[Record]) -> str:
    lines = [
        f"usage: {executable} --ros-args [-p NAME:=VALUE] [-r TOPIC:=TOPIC] [--params-file FILE]",
        "\nparameters, with their defaults:",
    ]
    for name, field in kind.model_fields.items():
        default = json.dumps(field.get_default(call_default_factory=True))
        lines += [
            f"  {name}:={default}",
            textwrap.indent(textwrap.fill(field.description or "", 90), " " * 6),
        ]
    return "\n".join(lines)


def declare_parameters(node: Any, kind: type[RecordT]) -> RecordT:
    schemas, values = kind.model_json_schema()["properties"], {}
    for name, field in kind.model_fields.items():
        limits = {
            k: v for k, v in schemas[name].items() if k not in ("title", "description", "default")
        }
        descriptor = ParameterDescriptor(
            description=field.description,
            additional_constraints=", ".join(f"{key}: {value}" for key, value in limits.items()),
            read_only=bool(field.frozen),
            dynamic_typing=True,
        )
        values[name] = node.declare_parameter(name, field.default, descriptor).value
    _check_names(node, list(values))
    return _validated(kind, values)


def _check_names(node: Any, known: list[str]) -> None:
    """Refuse a misspelt parameter. One like none may be another node's, in a shared file."""
    # rclpy has no public way to list what it was given and nobody declared.
    for name in node._parameter_overrides:
        if node.has_parameter(name) or name.startswith("qos_overrides."):
            continue
        if alike := get_close_matches(name.lower(), known, 1, cutoff=0.75):
            raise SettingsError(f"there is no parameter `{name}`: did you mean `{alike[0]}`?")
        node.get_logger().warning(f"Ignoring `{name}`, which is not one of this node's parameters")


def with_changes(current: RecordT, changes: Iterable[Any]) -> RecordT:
    """Apply rclpy parameters to a copy. Those of ROS itself, such as `use_sim_time`, pass by."""
    values = current.model_dump()
    return _validated(
        type(current), values | {p.name: p.value for p in changes if p.name in values}
    )


def _validated(kind: type[RecordT], values: Mapping[str, Any]) -> RecordT:
    try:
        return kind.model_validate(values)
    except pydantic.ValidationError as error:
        raise SettingsError(f"bad parameter {describe_faults(error)}") from error
