"""Reading markers with OpenCV's decoders, in every dictionary that it has."""

import math
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from afpose_core.arrays import Array
from afpose_core.markers.detection.patterns import cell_fit, cells, toned

DICTIONARIES: dict[str, int] = {
    name.removeprefix("DICT_").upper(): getattr(cv2.aruco, name)
    for name in dir(cv2.aruco)
    if name.startswith("DICT_")
}
# Cells across the code, and across its black frame. Kalibr doubles the frame.
LAYOUTS = ((4, 1), (5, 1), (6, 1), (7, 1), (6, 2))
CORRECTION_RATE = 0.6
# Cells that describe a patch worse than this are not worth decoding.
MIN_FIT = 0.8


@dataclass(frozen=True)
class DecodedMarker:
    """`chance` is the probability that random cells would decode as well as this patch does.

    `fit` is the correlation between the code and the patch.
    """

    dictionary: str
    id: int
    chance: float
    corrected: bool
    fit: float

    @property
    def is_unreliable(self) -> bool:
        """One dictionary corrects so many cells that a letter or a stain often reads in it."""
        return self.corrected and self.chance > 0.002


@cache
def dictionary(name: str) -> cv2.aruco.Dictionary:
    return cv2.aruco.getPredefinedDictionary(DICTIONARIES[name])


def read_codes(patches: Array) -> list[DecodedMarker | None]:
    """Return the reading of each patch that is least likely to be an accident."""
    tones = toned(patches)
    found: list[list[DecodedMarker]] = [[] for _ in patches]
    for size, frame in LAYOUTS:
        white = cells(tones, size + 2 * frame)
        codes = white[:, frame:-frame, frame:-frame]
        framed = np.pad(codes, ((0, 0), (frame, frame), (frame, frame)))
        frame_errors = (white != framed).sum(axis=(1, 2))
        chosen = np.flatnonzero((frame_errors <= 0.35 * size**2) & codes.any(axis=(1, 2)))
        for index, fit in zip(chosen, cell_fit(tones[chosen], framed[chosen]), strict=True):
            if fit > MIN_FIT:
                matches = _matches(np.ascontiguousarray(codes[index], np.uint8))
                found[index] += [DecodedMarker(*match, float(fit)) for match in matches]
    return [
        min(some, key=lambda one: (one.is_unreliable, one.chance), default=None) for some in found
    ]


def _matches(bits: Array) -> list[tuple[str, int, float, bool]]:
    matches = []
    for name, length in _of_size(len(bits)):
        known, number, _ = dictionary(name).identify(bits, CORRECTION_RATE)
        if known:
            errors = dictionary(name).getDistanceToId(bits, number)
            near = sum(math.comb(bits.size, count) for count in range(errors + 1))
            matches.append((name, number, 4 * length * near / 2**bits.size, errors > 0))
    return matches


@cache
def _of_size(size: int) -> list[tuple[str, int]]:
    sized = (name for name in DICTIONARIES if dictionary(name).markerSize == size)
    return [(name, len(dictionary(name).bytesList)) for name in sized]
