"""An RGB-D frame, made ready for comparing many poses with it."""

from __future__ import annotations

import math
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from weakref import WeakKeyDictionary

import cv2
import numpy as np

from afpose_core.arrays import Array, Image
from afpose_core.comparison.planes import Planes
from afpose_core.errors import NoDepthError
from afpose_core.geometry import Camera
from afpose_core.matching.edges import depth_edges, image_edges
from afpose_core.matching.pyramid import filled_depth, resized_depth
from afpose_core.matching.registration import image_offset
from afpose_core.observation import Observation

# An object is compared at the finest level at which its diameter spans at most this many pixels.
MAX_SPAN = 200
# Noise is measured between pixels this far apart, in radians, since neighbours share most of it.
NOISE_LAG = 0.013
# The least noise, as a share of the distance.
MIN_NOISE = 0.0003
# A focus reaches this many radians further than asked, and needs this many pixels each way.
FOCUS_MARGIN, MIN_FOCUS = 0.035, 16
# More focuses than this cost more than the whole frame's edges.
MAX_FOCUSES = 4

_FRAMES: WeakKeyDictionary[Observation, DenseFrame] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Level:
    """The frame at one resolution. `depth` is zero where there is no reading.

    With a `focus` (2, 2), edges are found only between those two rays, given as x / z and y / z.
    """

    camera: Camera
    image: Image
    depth: Array
    focus: Array | None = None

    @cached_property
    def image_edges(self) -> Array:
        return self._in_focus(image_edges, self.image)

    @cached_property
    def depth_edges(self) -> Array:
        if self.focus is None:
            return depth_edges(self.filled_depth, self.camera.fx)
        return self._in_focus(lambda x: depth_edges(filled_depth(x)[0], self.camera.fx), self.depth)

    @cached_property
    def filled_depth(self) -> Array:
        return filled_depth(self.depth)[0]

    @cached_property
    def intrinsics(self) -> Array:
        return np.array([self.camera.fx, self.camera.fy, self.camera.cx, self.camera.cy])

    def _in_focus(self, find: Callable[[Array], Array], source: Array) -> Array:
        if self.focus is None:
            return find(source)
        corners = (self.focus * self.intrinsics[:2] + self.intrinsics[2:]).clip(0, 1e6).astype(int)
        (left, top), (right, bottom) = corners
        window, edges = np.s_[top:bottom, left:right], np.zeros((*self.depth.shape, 2), np.uint8)
        if min(source[window].shape[:2]) > MIN_FOCUS:
            edges[window] = find(np.ascontiguousarray(source[window]))
        return edges


class DenseFrame:
    """The image and its depth as one pinhole camera would see them, and the depth's noise."""

    def __init__(self, image: Image, camera: Camera, depth: Array) -> None:
        self.finest = Level(camera, image, depth.astype(np.float32, copy=False))
        self._levels = {1: self.finest}
        self._whole: DenseFrame | None = None
        self._focuses = 0

    @classmethod
    def from_observation(cls, observation: Observation) -> DenseFrame:
        """The result is kept for as long as the observation is."""
        if observation not in _FRAMES:
            image, camera, depth = observation.undistorted()
            if depth is None:
                raise NoDepthError("comparing a mesh with a frame needs depth")
            _FRAMES[observation] = cls(image, camera, depth)
        return _FRAMES[observation]

    def focused(self, centre: Array, radius: float) -> DenseFrame:
        """Return the frame with edges only around a point, which are much quicker to find."""
        self._focuses += 1
        if self._focuses > MAX_FOCUSES:
            return self
        _ = self.planes, self.has_colour
        frame, reach = copy(self), radius / max(centre[2] - radius / 2, 1e-3) + FOCUS_MARGIN
        focus = centre[:2] / centre[2] + reach * np.array([[-1], [1]])
        frame.finest, frame._whole = replace(self.finest, focus=focus), self
        frame._levels = {1: frame.finest}
        return frame

    def prepare(self) -> None:
        """Work out now what every fit needs, so that an idle thread can do it."""
        _ = self.planes, self.image_offset, self.finest.depth_edges, self.finest.image_edges

    def level_for(self, distance: float, diameter: float, span: float = MAX_SPAN) -> Level:
        pixels = diameter * self.finest.camera.fx / max(distance, diameter / 2)
        return self.level(math.ceil(pixels / span))

    def level(self, stride: int) -> Level:
        camera = self.finest.camera
        if stride not in self._levels and self._whole:
            self._levels[stride] = replace(self._whole.level(stride), focus=self.finest.focus)
        elif stride not in self._levels:
            width, height = camera.known_size
            small = camera.resized((max(1, width // stride), max(1, height // stride)))
            image = cv2.resize(self.finest.image, small.known_size, interpolation=cv2.INTER_AREA)
            self._levels[stride] = Level(small, image, resized_depth(self.finest.depth, small))
        return self._levels[stride]

    @cached_property
    def has_colour(self) -> bool:
        """A sensor with no colour gives a constant image."""
        return bool(np.ptp(self.finest.image[::4, ::4]))

    def noise(self, distance: float) -> float:
        """Return the standard deviation of readings at a distance."""
        return max(self._noise_at_one_metre * distance**2, MIN_NOISE * distance)

    @cached_property
    def image_offset(self) -> Array:
        """How far right and down of its depth the whole image lies, in radians."""
        level = self.finest
        return image_offset(level.image, level.filled_depth, level.camera.fx) / level.camera.fx

    @cached_property
    def planes(self) -> Planes:
        return Planes.from_depth(self.finest.depth, self.finest.camera, self._noise_at_one_metre)

    @cached_property
    def _noise_at_one_metre(self) -> float:
        """Inverse depth is linear across a plane, so its second differences there are noise."""
        lag = max(2, round(NOISE_LAG * self.finest.camera.fx))
        readings = self.finest.depth[::lag, ::lag]
        inverse = 1 / np.where(readings > 0, readings, np.nan)
        bends = np.concatenate([np.diff(inverse, 2, axis).ravel() for axis in (0, 1)])
        bends = np.sort(np.abs(bends[np.isfinite(bends)]))
        # The largest are of edges. A mean of the rest, unlike a median, survives coarse steps.
        usual = bends[: int(0.6 * len(bends))]
        return float(usual.mean() / (0.4 * math.sqrt(6))) if len(usual) else 0.0
