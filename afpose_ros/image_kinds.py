"""Telling pictures from depth. Scanners use depth's encodings for intensity and much else too."""

import re
from enum import Enum, auto
from typing import Any

from afpose_ros.encodings import is_compressed, is_depth

INTENSITY_NAME = re.compile(
    r"intensity|texture|amplitude|reflect|infra|gr[ae]y|mono|(^|_)n?ir\d?($|_)"
)
OTHER_NAME = re.compile(r"confidence|disparity|normal|snr|event|noise")


class ImageKind(Enum):
    PICTURE = auto()
    DEPTH = auto()
    # Confidence, normals and the like, and depth that JPEG has cut to 8 bits.
    OTHER = auto()


def image_kind(topic: str, message: Any) -> ImageKind:
    """Judge an `Image` or `CompressedImage` by its encoding, and then by its topic's name."""
    encoding = (message.format if is_compressed(message) else message.encoding).lower()
    named = _named_kind(topic)
    if re.match(r"(32|64)[fs]c[234]", encoding):
        return ImageKind.OTHER
    if is_depth(message) or (encoding.startswith("mono16") and named is ImageKind.DEPTH):
        return ImageKind.OTHER if re.search("jpe?g", encoding) else named or ImageKind.DEPTH
    return ImageKind.PICTURE


def _named_kind(topic: str) -> ImageKind | None:
    """The last part of the name that says anything decides."""
    for part in reversed(topic.lower().removesuffix("/compresseddepth").split("/")):
        if OTHER_NAME.search(part):
            return ImageKind.OTHER
        if "depth" in part:
            return ImageKind.DEPTH
        if INTENSITY_NAME.search(part):
            return ImageKind.PICTURE
    return None
