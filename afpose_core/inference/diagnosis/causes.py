"""What can keep a frame from giving a pose."""

from dataclasses import dataclass
from enum import StrEnum, auto

CUT_OFF_CURE = "bring all of it into view"
NO_READINGS_CURE = "if it is dark, shiny or very near, change the camera's exposure or distance"


class Cause(StrEnum):
    DEPTH_UNIT = auto()
    MESH_UNIT = auto()
    REGISTRATION = auto()
    FOCAL_LENGTH = auto()
    NO_READINGS = auto()
    TOO_SMALL = auto()
    TOO_LARGE = auto()
    CUT_OFF = auto()
    UNTRAINED_VIEW = auto()
    HIDDEN = auto()
    AMBIGUOUS = auto()
    UNWANTED = auto()
    MISMATCH = auto()
    """Something in view is like the object, but not enough."""
    ABSENT = auto()


@dataclass(frozen=True)
class Diagnosis:
    """The likeliest cause, and one sentence that names it and says what to do."""

    cause: Cause
    sentence: str
