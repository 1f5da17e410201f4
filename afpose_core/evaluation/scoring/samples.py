"""A frame to score, with its true poses."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from afpose_core.arrays import Array
from afpose_core.geometry import Camera, Pose
from afpose_core.observation import Observation

# For VSD, a surface this far behind the measured one still counts as visible.
VISIBILITY_TOLERANCE = 0.015


class Truth(NamedTuple):
    """One true instance of the object `name`. `key` tells it from others, from frame to frame.

    An instance that does not count is ignored: neither missing it nor finding it is an error.
    """

    name: str
    pose: Pose
    key: str = ""
    visible: float | None = None
    counts: bool = True


@dataclass(frozen=True, eq=False)
class Sample:
    """A frame to score, with its `stamp` in ns.

    `is_complete` says whether every instance in view has a true pose, and is `None` if the user did
    not say. A pose that matches no truth is false unless it is `False`. The depth of `read_depth`
    serves only the scoring. A dataset has no stamps of its own, so they are made up for it.
    """

    name: str
    scene: int
    number: int
    camera: Camera | None
    truths: tuple[Truth, ...]
    observe: Callable[[], Observation] | None = None
    stamp: int = 0
    is_complete: bool | None = True
    read_depth: Callable[[], Array | None] | None = None
    is_stamp_recorded: bool = True
    visibility_tolerance: float = VISIBILITY_TOLERANCE
