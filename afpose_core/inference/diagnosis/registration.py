"""Whether depth lines up with the image, and if not, the depth camera that would make it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import product

import cv2
import numba
import numpy as np

from afpose_core.arrays import Array
from afpose_core.comparison.frame import DenseFrame, Level
from afpose_core.geometry import Pose
from afpose_core.geometry.depth import DepthImage
from afpose_core.inference.diagnosis.causes import Cause, Diagnosis
from afpose_core.inference.select import Selection
from afpose_core.matching.edges import depth_edges, image_edges
from afpose_core.matching.pyramid import filled_depth, resized_depth
from afpose_core.observation import Observation
from afpose_core.steps import Steps

# All lengths here are in pixels of images that are reduced to this width.
WIDTH = 320
MIN_STEPS, MAX_STEPS, DIRECTIONS = 40, 400, 8
# The colour camera's focal length over the depth camera's, and the parallax at the usual distance.
ZOOMS, PARALLAXES = 1.025 ** np.arange(-18, 29), np.arange(-2, 3) * 10.0
# How far depth is moved sideways and up or down, and how far even registered depth may be off.
REACH, SLACK = (36, 16), 2
# A better alignment is worth a trial if it matches this many times as well as none. It needs no
# trial if it matches the second multiple, and stands this many standard deviations above chance.
LIKELY_GAIN, CLEAR_GAIN, CLEAR_MATCH = 1.5, 2.0, 16.0
# In clutter no alignment stands out that far. One is still probable at this gain and this match.
PROBABLE_GAIN, PROBABLE_MATCH = 2.5, 10.0
# Poses are suspect if the image has under this share of their edges.
FEW_EDGES = 0.45


@dataclass(frozen=True)
class Misalignment:
    """Moving its edges by about `pixels` gives the `corrected` depth, which matches better."""

    corrected: DepthImage
    pixels: float
    is_clear: bool
    is_probable: bool

    @property
    def diagnosis(self) -> Diagnosis:
        return Diagnosis(
            Cause.REGISTRATION,
            f"depth and colour do not line up, by about {self.pixels:.0f} pixels: use the depth "
            "that the driver aligns to colour, or give the depth camera's calibration with "
            "--depth-camera",
        )


def withhold_if_misaligned(observation: Observation, selection: Selection) -> Steps[None]:
    """Take back the poses that depth proposed, if the image clearly shows the scene elsewhere."""
    found = {x: x.agreement for x in selection.accepted if x.agreement and not x.is_expected}
    if not found or max(one.on_image_edges.mean() for one in found.values()) > FEW_EDGES:
        return
    if (apart := (yield from misalignment(observation))) and apart.is_clear:
        for one in found:
            selection.revoke(one, apart.diagnosis.sentence)


def misalignment(observation: Observation) -> Steps[Misalignment | None]:
    """Search for the zoom, parallax and shift that put the most steps in depth on image edges."""
    frame = DenseFrame.from_observation(observation)
    if not frame.has_colour or not frame.finest.depth.any():
        return None
    yield
    edges = _EdgePairs.from_level(frame.finest)
    if len(edges.pixels) < MIN_STEPS:
        return None
    trials = []
    for parallax in PARALLAXES:
        yield
        trials += [edges.matched(zoom, parallax, (0, 0), REACH) for zoom in ZOOMS]
    yield
    rough = max(trials)
    nearby = product(
        rough.zoom * 1.008 ** np.arange(-3, 4), rough.parallax + np.arange(-3, 4) * 2.5
    )
    best = max(edges.matched(*one, rough.shift, (4, 2)) for one in nearby)
    as_given = edges.matched(1.0, 0.0, (0, 0), (SLACK, SLACK)).match
    moves = edges.placed(best.zoom, best.parallax) + best.shift - edges.pixels
    moved = float(np.median(np.linalg.norm(moves, axis=1)))
    if best.match < LIKELY_GAIN * as_given or moved < 2 * SLACK:
        return None
    camera, scale = frame.finest.camera, frame.finest.camera.fx / edges.focal
    right, down = (np.subtract(best.shift, (best.parallax, 0)) * scale / best.zoom).tolist()
    own = replace(
        camera,
        fx=camera.fx / best.zoom,
        fy=camera.fy / best.zoom,
        cx=camera.cx - right,
        cy=camera.cy - down,
    )
    baseline = np.array([best.parallax * edges.distance / edges.focal, 0, 0])
    corrected = DepthImage(frame.finest.depth, own, Pose(np.eye(3), baseline))
    is_clear = best.match > max(CLEAR_GAIN * as_given, CLEAR_MATCH)
    is_probable = is_clear or best.match > max(PROBABLE_GAIN * as_given, PROBABLE_MATCH)
    return Misalignment(corrected, moved * scale, is_clear, is_probable)


@dataclass(frozen=True, order=True)
class _Alignment:
    match: float
    zoom: float
    parallax: float
    shift: tuple[int, int]


@dataclass(frozen=True, eq=False)
class _EdgePairs:
    """Steps in depth, and `maps` of the image's edges for each of the `directions` that they have.

    `nearness` is how much more parallax each step has than one at the usual `distance`.
    """

    pixels: Array
    directions: Array
    nearness: Array
    maps: Array
    principal_point: Array
    focal: float
    distance: float

    @classmethod
    def from_level(cls, level: Level) -> _EdgePairs:
        width, height = level.camera.known_size
        camera = level.camera.resized((WIDTH, min(2 * WIDTH, max(16, WIDTH * height // width))))
        depth, to_reading = filled_depth(resized_depth(level.depth, camera))
        steps = depth_edges(depth, camera.fx)
        # Filling a wide hole makes up steps.
        rows, columns = np.nonzero((steps[..., 1] > 128) & (to_reading < 3))
        rows, columns = (one[:: 1 + len(one) // MAX_STEPS] for one in (rows, columns))
        # A step moves with its nearer side.
        near = cv2.erode(depth, np.ones((5, 5), np.uint8))[rows, columns]
        distance = float(np.median(near)) if len(near) else 1.0
        edges = image_edges(
            cv2.resize(level.image, camera.known_size, interpolation=cv2.INTER_AREA)
        )
        maps = np.array([_along(edges, one * 128 // DIRECTIONS) for one in range(DIRECTIONS)])
        return cls(
            np.column_stack([columns, rows]).astype(float),
            np.round(steps[rows, columns, 0] * (DIRECTIONS / 128)).astype(int) % DIRECTIONS,
            distance / near - 1,
            maps / (maps.std() + 1e-9),
            np.array([camera.cx, camera.cy]),
            camera.fx,
            distance,
        )

    def placed(self, zoom: float, parallax: float) -> Array:
        placed = self.principal_point + zoom * (self.pixels - self.principal_point)
        return np.asarray(placed + np.outer(parallax * self.nearness, (1, 0)))

    def matched(
        self, zoom: float, parallax: float, around: tuple[int, int], reach: tuple[int, int]
    ) -> _Alignment:
        """Return the best shift within `reach`. Its match is in standard deviations of chance."""
        places = np.round(self.placed(zoom, parallax) + around).astype(int)
        votes, count = _votes(self.maps, self.directions, places, *reach)
        row, column = divmod(int(votes.argmax()), votes.shape[1])
        shift = around[0] + column - reach[0], around[1] + row - reach[1]
        match = float(votes[row, column] / np.sqrt(max(count, len(places) / 3)))
        return _Alignment(match, float(zoom), float(parallax), shift)


def _along(edges: Array, direction: int) -> Array:
    """Return where edges of one direction are denser than nearby, so that clutter gains nothing."""
    is_parallel = (edges[..., 0] + np.uint8((140 - direction) % 128)) % 128 < 25
    strength = (edges[..., 1] * is_parallel).astype(np.float32)
    return np.asarray(cv2.GaussianBlur(strength, (0, 0), 1.2) - cv2.blur(strength, (15, 15)))


@numba.njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def _votes(
    maps: Array, directions: Array, places: Array, right: int, down: int
) -> tuple[Array, int]:
    """Sum each place's window of its direction's map, and count the places inside the image."""
    votes = np.zeros((2 * down + 1, 2 * right + 1), np.float32)
    (height, width), count = maps.shape[1:], 0
    for index in range(len(places)):
        left, top = places[index, 0] - right, places[index, 1] - down
        count += 0 <= left + right < width and 0 <= top + down < height
        first, last = max(left, 0), min(left + votes.shape[1], width)
        if first >= last:
            continue
        for row in range(max(top, 0), min(top + len(votes), height)):
            source, target = (
                maps[directions[index], row, first:last],
                votes[row - top, first - left :],
            )
            for column in range(len(source)):
                target[column] += source[column]
    return votes, count
