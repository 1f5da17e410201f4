"""Where a frame agrees with a mesh at a pose, pixel by pixel and along its edges."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from afpose_core.arrays import Array, Mask
from afpose_core.comparison.edges import across, support
from afpose_core.comparison.frame import DenseFrame
from afpose_core.comparison.pixels import CONFIRMED, PixelAgreement
from afpose_core.comparison.projection import Edges, Projection
from afpose_core.comparison.surroundings import DepthBeside
from afpose_core.geometry import Pose

# A reading is on the surface within these many standard deviations, diameters and pixels, summed
# as squares. The last two allow for the mesh's error and the pose's.
NOISES, MESH_ERROR, PIXELS = 2.5, 0.008, 0.7
# A plane is scenery, and no part of the object, if it is this many diameters long.
SCENERY = 1.6
# Blurred steps are sought where the diameter spans this many pixels.
COARSE_SPAN = 70
# Depth cameras make near things fatter, typically by this many pixels.
FATTENING = 1.2
# How far a frame's edge may be from the mesh's, in pixels or, if that is more, in diameters.
DEPTH_REACH, IMAGE_REACH = (4.0, 0.03), (1.6, 0.016)
# The same for a soft edge, in pixels of half the resolution.
SOFT_REACH = 1.3


@dataclass(frozen=True, eq=False)
class DepthAgreement:
    """A comparison with the frame's depth. Each part is worked out when it is first asked for."""

    frame: DenseFrame
    projection: Projection
    diameter: float

    @cached_property
    def noise(self) -> float:
        return self.frame.noise(float(self.projection.pose.translation[2]))

    @cached_property
    def pixel_size(self) -> float:
        return float(self.projection.pose.translation[2]) / self.projection.level.camera.fx

    @cached_property
    def tolerance(self) -> float:
        return math.hypot(NOISES * self.noise, MESH_ERROR * self.diameter, PIXELS * self.pixel_size)

    @cached_property
    def scenery(self) -> Array:
        return self.frame.planes.longer_than(SCENERY * self.diameter)

    @cached_property
    def pixels(self) -> PixelAgreement:
        return PixelAgreement.from_projection(
            self.projection, self.scenery, tolerance=self.tolerance, diameter=self.diameter
        )

    @cached_property
    def confirmed(self) -> Mask:
        return np.asarray(self.pixels.states == CONFIRMED)

    @cached_property
    def beside(self) -> DepthBeside:
        return DepthBeside.from_projection(
            self.projection, self.pixels.nearest, tolerance=self.tolerance, diameter=self.diameter
        )

    @cached_property
    def lines(self) -> tuple[Array, Array]:
        """The steps in depth across each of the edges that show: their places and strengths."""
        return across(self.beside.edges, self.projection.level, in_depth=True)

    @cached_property
    def on_depth_edges(self) -> Array:
        """Whether each of the edges that show lies on a step in depth, from 0 to 1."""
        edges = self.beside.edges
        places, strengths = self.lines
        found = support(places - FATTENING, strengths, self.in_pixels(*DEPTH_REACH))
        if self.pixels.is_sharp:
            return found
        # A blurred step is an edge only at a lower resolution.
        distance = float(self.projection.pose.translation[2])
        coarse = self.frame.level_for(distance, self.diameter, COARSE_SPAN)
        return np.asarray(np.maximum(found, support(*across(edges, coarse, in_depth=True), 2)))

    def in_pixels(self, pixels: float, diameters: float) -> float:
        return max(pixels, diameters * self.diameter / self.pixel_size)

    def readings(self, count: int) -> Array:
        """Return up to about `count` of the readings (n, 3) that confirm the surface."""
        level, (left, top) = self.projection.level, self.projection.corner
        flat = np.flatnonzero(self.confirmed)
        rows, columns = np.divmod(flat[:: 1 + len(flat) // count], self.confirmed.shape[1])
        rows, columns, (fx, fy, cx, cy) = rows + top, columns + left, level.intrinsics
        z = level.depth[rows, columns]
        return np.column_stack([(columns - cx) / fx * z, (rows - cy) / fy * z, z])


@dataclass(frozen=True, eq=False)
class Agreement:
    """The comparison with `depth`, and with the image, which shows the body at `pose`.

    That may be a few pixels from where the depth shows it.
    """

    depth: DepthAgreement
    pose: Pose

    @cached_property
    def edges(self) -> Edges:
        """The edges that nothing hides, where the image should have them."""
        edges, motion = self.depth.beside.edges, self.pose @ self.depth.projection.pose.inverse()
        return replace(edges, points=motion.apply(edges.points))

    @cached_property
    def lines(self) -> tuple[Array, Array]:
        """The image's edges across each of `edges`: their places and strengths."""
        return across(self.edges, self.depth.projection.level, in_depth=False)

    @cached_property
    def on_image_edges(self) -> Array:
        return support(*self.lines, self.depth.in_pixels(*IMAGE_REACH))

    @cached_property
    def on_soft_image_edges(self) -> Array:
        """The same at half the resolution, where a blurred edge or a noisy one stands out."""
        frame, level = self.depth.frame, self.depth.projection.level
        coarse = frame.level(2 * round(frame.finest.camera.fx / level.camera.fx))
        return support(*across(self.edges, coarse, in_depth=False), SOFT_REACH)

    @property
    def offset(self) -> Array:
        """How many pixels right and down of the depth the image shows the body."""
        level = self.depth.projection.level
        centres = np.array([self.depth.projection.pose.translation, self.pose.translation])
        return np.asarray(np.diff(centres[:, :2] / centres[:, 2:], axis=0)[0] * level.camera.fx)
