"""How a dataset or a bag hands its frames to a conversion."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from afpose_core.markers.removal.cleaning import CleaningResult, MarkedFrame


@dataclass(frozen=True)
class FrameTask:
    """One frame of a `stream`, such as a topic or a scene.

    `store` is given the output's path and the result. It either writes the frame there, or returns
    bytes to be kept in the journal until the output is assembled.
    """

    key: str
    name: str
    stream: str
    load: Callable[[], MarkedFrame]
    store: Callable[[Path, CleaningResult], bytes | None]


FrameTasks = Callable[[], Iterable[FrameTask]]
"""Lists a job's frames from the start, one stream after another."""
