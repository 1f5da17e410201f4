"""How a setting is declared, and read from a command line or from a node's parameters."""

from argparse import ArgumentTypeError, BooleanOptionalAction, Namespace
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

from afpose_core.errors import SettingsError
from afpose_ros.parameters.values import Choice, Number, Numbers, boolean, words


@dataclass(frozen=True)
class Declaration:
    """One setting.

    `read` turns text into its value. `flag` and `dest` are its option and its name in a command's
    `Namespace`, where those differ from the parameter's name. ROS has no None, so `unset` stands
    for that in a parameter. Only a `live` parameter can be set while a node runs.
    """

    default: Any
    description: str
    read: Callable[[str], Any] = str
    flag: str = ""
    dest: str = ""
    metavar: str | None = None
    unset: str = ""
    live: bool = False

    @property
    def ros_default(self) -> Any:
        return self.unset if self.default in (None, ()) else self.default

    @property
    def constraints(self) -> str:
        return str(self.read) if isinstance(self.read, Number | Numbers | Choice) else ""

    @property
    def explanation(self) -> str:
        return self.description + (f" ({self.constraints})" if self.constraints else "")

    def from_ros(self, value: Any) -> Any:
        """Read a parameter of any type as text, since `object:=6` arrives as a number."""
        is_list = isinstance(value, Iterable) and not isinstance(value, str)
        text = ",".join(map(str, value)) if is_list else "" if value is None else str(value)
        return self.default if text in ("", self.unset) else self.read(text)


def parameter(default: Any, description: str, read: Callable[[str], Any] = str, **more: Any) -> Any:
    """Declare a field of a `Parameters` class. `Declaration` describes the arguments."""
    read = boolean if isinstance(default, bool) else read
    declaration = Declaration(default, description, read, **more)
    return field(default=default, metadata={"declaration": declaration})


@dataclass(frozen=True, kw_only=True)
class Parameters:
    """A group of settings. A node's class inherits from each group that it takes."""

    @classmethod
    def declarations(cls) -> dict[str, Declaration]:
        return {one.name: one.metadata["declaration"] for one in fields(cls)}

    @classmethod
    def add_options(cls, parser: Any, *names: str, **overrides: Any) -> None:
        """Add the named settings, or else all, to a command's parser or argument group."""
        declarations = cls.declarations()
        for name in names or declarations:
            flag, keywords = _as_option(name, declarations[name])
            parser.add_argument(flag, **keywords | overrides)

    @classmethod
    def from_arguments(cls, arguments: Namespace) -> Self:
        """Take a command's options. Those that the command lacks keep their defaults."""
        given = vars(arguments)
        dests = {name: one.dest or name for name, one in cls.declarations().items()}
        return cls(**{name: given[dest] for name, dest in dests.items() if dest in given})

    @classmethod
    def shared_with(cls, other: "Parameters") -> Self:
        """Take the settings that another group has too."""
        return cls(**{k: v for k, v in vars(other).items() if k in cls.declarations()})

    def with_ros_values(self, values: Mapping[str, Any]) -> Self:
        """Apply a node's parameters to a copy. ROS's own, such as `use_sim_time`, are skipped."""
        changes = {}
        for name, declaration in self.declarations().items():
            try:
                if name in values:
                    changes[name] = declaration.from_ros(values[name])
            except ArgumentTypeError as error:
                raise SettingsError(f"bad parameter {name}: {error}") from error
        return replace(self, **changes)


def _as_option(name: str, one: Declaration) -> tuple[str, dict[str, Any]]:
    flag = one.flag or f"--{'no-' * (one.default is True)}{name.replace('_', '-')}"
    text = one.description[0].lower() + one.description[1:]
    keywords = {"dest": one.dest or name, "default": one.default, "help": text}
    if one.default is True:
        return flag, keywords | {"action": "store_false", "help": f"do not {text}"}
    if one.read is boolean:
        action = BooleanOptionalAction if one.default is None else "store_true"
        return flag, keywords | {"action": action}
    if one.default:
        keywords["help"] = f"{text} (default: {one.default})"
    if isinstance(one.read, Choice):
        return flag, keywords | {"choices": one.read.choices}
    if one.read is words:
        keywords |= {"action": "extend", "default": []}
    metavar = one.read.names if isinstance(one.read, Numbers) else one.metavar
    return flag, keywords | {"type": one.read, "metavar": metavar}
