"""Reading a setting's value from text. Each reader raises `ArgumentTypeError` for a bad one."""

import math
from argparse import ArgumentTypeError
from configparser import ConfigParser
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Number:
    kind: type
    low: float = -math.inf
    high: float = math.inf

    def __call__(self, text: str) -> Any:
        try:
            value = self.kind(text)
        except ValueError:
            value = math.nan
        if not (self.low <= value <= self.high and abs(value) < math.inf):
            raise ArgumentTypeError(f"{text!r} is not {self}")
        return value

    def __str__(self) -> str:
        what = "a whole number" if self.kind is int else "a number"
        if self.high < math.inf:
            return f"{what} from {self.low:g} to {self.high:g}"
        return f"{what} of at least {self.low:g}" if self.low > -math.inf else what


@dataclass(frozen=True)
class Numbers:
    """As many numbers, between commas, as `names` has: for example "X,Y,Z"."""

    names: str

    def __call__(self, text: str) -> tuple[float, ...]:
        parts = text.strip().strip("[]").split(",")
        if len(parts) != len(self.names.split(",")):
            raise ArgumentTypeError(f"{text!r} is not {self}")
        return tuple(map(Number(float), parts))

    def __str__(self) -> str:
        return self.names


class Choice:
    def __init__(self, *choices: str) -> None:
        self.choices = choices

    def __call__(self, text: str) -> str:
        if text not in self.choices:
            raise ArgumentTypeError(f"{text!r} is not {self}")
        return text

    def __str__(self) -> str:
        return f"one of: {', '.join(self.choices)}"


class PoseNumbers(Numbers):
    def __init__(self) -> None:
        super().__init__("X,Y,Z,QX,QY,QZ,QW")

    def __call__(self, text: str) -> tuple[float, ...]:
        values = super().__call__(text)
        # This allows for a quaternion that is rounded to two decimals.
        if abs((length := math.hypot(*values[3:])) - 1) > 0.01:
            raise ArgumentTypeError(
                f"{text!r} is not {self}: the quaternion's length is {length:.3g}, and not 1"
            )
        return values


def boolean(text: str) -> bool:
    if text.lower() not in ConfigParser.BOOLEAN_STATES:
        raise ArgumentTypeError(f"{text!r} is not true or false")
    return ConfigParser.BOOLEAN_STATES[text.lower()]


def words(text: str) -> list[str]:
    return [word for part in text.strip().strip("[]").split(",") if (word := part.strip())]
