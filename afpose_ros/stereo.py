"""Whether the frame in a stereo camera's headers is its own or its partner's.

By CameraInfo's definition both cameras of a pair use the first one's frame, and the second has the
baseline in P. Many drivers give each camera its own frame and still fill in the baseline, and
depthai-ros puts it in the left camera's P, with the sign of a right camera. The numbers are the
same in all these cases, so only the names of the topic and the frame can tell them apart.
"""

import re
from enum import Enum, auto

# RealSense's infra1 is its left camera.
SIDES = {"left": "left", "infra1": "left", "ir1": "left"}
SIDES |= {"right": "right", "infra2": "right", "ir2": "right"}
GENERIC_WORDS = {"camera", "cam", "stereo", "color", "rgb", "image", "raw", "rect", "compressed"}
# depthai-ros calls a camera `oak` by default, and gives each of its sensors its own frame.
DEPTHAI_NAME = re.compile(r"oak(d|\d*)")


class FrameOwner(Enum):
    THIS_CAMERA = auto()
    PARTNER = auto()
    UNKNOWN = auto()


def frame_owner(topic: str, frame_id: str, offset_x: float) -> FrameOwner:
    """Tell whose frame `frame_id` is. P puts the camera `offset_x` to the right of its partner."""
    camera_side, frame_side = _sides(topic, frame_id)
    if camera_side and camera_side == frame_side:
        return FrameOwner.THIS_CAMERA
    if camera_side:
        agrees_with_p = not offset_x or (offset_x > 0) == (camera_side == "right")
        return FrameOwner.PARTNER if agrees_with_p else FrameOwner.UNKNOWN
    words = set(_words(frame_id))
    if any(map(DEPTHAI_NAME.fullmatch, words)):
        return FrameOwner.THIS_CAMERA
    if frame_side:
        # The partner of a camera that P puts on the right cannot be the right camera.
        is_own = frame_side == "right" and offset_x > 0
        return FrameOwner.THIS_CAMERA if is_own else FrameOwner.UNKNOWN
    namespace = topic.removesuffix("/compressed").rpartition("/")[0].rpartition("/")[2]
    own_words = set(_words(namespace))
    if own_words - GENERIC_WORDS and own_words <= words:
        return FrameOwner.THIS_CAMERA
    # As with the images of `cam1` in the frame of `cam0`.
    is_sibling = _numbered_names(own_words - words) & _numbered_names(words)
    return FrameOwner.PARTNER if is_sibling else FrameOwner.UNKNOWN


def names_opposite_sides(topic: str, frame_id: str) -> bool:
    return set(_sides(topic, frame_id)) == {"left", "right"}


def _sides(topic: str, frame_id: str) -> tuple[str, str]:
    """Return the side that the topic names and the side that the frame names, or else ''.

    The topic's last side is the camera's. An earlier one, as in `/right_arm/stereo/left`, says
    where the pair is mounted, and is ignored in the frame's name too.
    """
    parts = ["_".join(_words(part)) for part in topic.split("/") if _last_side(part)]
    frame = "_".join(_words(frame_id))
    for mount in parts[:-1]:
        frame = frame.replace(mount, "", 1)
    return _last_side(topic), _last_side(frame)


def _last_side(name: str) -> str:
    return next((SIDES[word] for word in reversed(_words(name)) if word in SIDES), "")


def _numbered_names(words: set[str]) -> set[str]:
    return {word.rstrip("0123456789") for word in words if word[-1].isdigit()}


def _words(name: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", name.lower())
