"""Renders that stand in for photographs: of a thing that differs a little from its mesh."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from afpose_core.arrays import Array, Image, image_size
from afpose_core.geometry import Mesh, Pose
from afpose_core.geometry.rotations import rotation_from_axis_angle
from afpose_core.render.layers import Layer, smooth_noise
from afpose_core.render.lighting import KEY_LAMPS, Light
from afpose_core.render.rasteriser import Raster
from afpose_core.render.shading import random_colours, soft_edged, surface_colours

MARKED_SHARE, GRAINY_SHARE = 0.4, 0.5
# A scan's colours hold the scanner's light and exposure, so they are trusted only this far: in
# radians of hue, and in the logs of saturation and brightness.
HUE_STD, SATURATION_STD, BRIGHTNESS_STD = 0.15, 0.25, 0.25
GREY_AXIS = np.ones(3) / 3**0.5


@dataclass(frozen=True, eq=False)
class Finish:
    """A surface's mean `colour`, the matrix that scales its `pattern` about that, and its gloss."""

    colour: Array
    pattern: Array
    gloss: float
    sharpness: float

    @classmethod
    def random(cls, rng: np.random.Generator, mesh: Mesh) -> Finish:
        """A mesh with no colour gets a different one each time."""
        hue_rotation = rotation_from_axis_angle(GREY_AXIS * rng.normal(0, HUE_STD))
        saturation = np.exp(rng.normal(0, SATURATION_STD))
        mix = hue_rotation @ (saturation * np.eye(3) + (1 - saturation) / 3)
        mix *= np.exp(rng.normal(0, 0.05, (3, 1)) + rng.normal(-0.08, BRIGHTNESS_STD))
        own = mesh.mean_colour
        colour = random_colours(rng, 1)[0].clip(20) if own is None else mix @ own
        gloss, sharpness = rng.random() ** 3 * 130, 2 ** rng.uniform(2.5, 6.5)
        return cls(colour, mix * rng.uniform(0.6, 1.4), gloss, sharpness)

    def apply(
        self,
        mesh: Mesh,
        pose: Pose,
        raster: Raster,
        light: Light,
        reach: Array,
        detail: Image,
        rng: np.random.Generator,
    ) -> Layer:
        """Colour a raster. `reach` is a `ShadowCaster`'s, and `detail` any picture of its size."""
        centre = pose.apply(mesh.centre)
        eye = -centre / np.linalg.norm(centre)
        normals = raster.interpolate(mesh.corner_normals) @ pose.rotation.T.astype("f")
        # Meshes come with their triangles wound either way.
        normals *= np.where(normals @ eye < -0.1, -1, 1).astype("f")[:, None]
        facing = np.maximum(normals @ light.directions.T.astype("f"), 0) * reach
        lit = facing @ light.colours.astype("f") + np.float32(light.ambient)
        lit = (lit / np.float32(0.7 * lit.sum() / max(lit.size, 1) + 0.15)) ** light.contrast
        halfway = light.directions[:KEY_LAMPS] + eye
        halfway /= np.linalg.norm(halfway, axis=1, keepdims=True)
        glints = np.maximum(normals @ halfway.T.astype("f"), 0.3) ** np.float32(self.sharpness)
        shine = (
            glints
            * reach[:, :KEY_LAMPS]
            @ (self.gloss * light.colours[:KEY_LAMPS] ** 0.5).astype("f")
        )
        colours = self._albedo(mesh, raster, detail, rng) * lit + shine
        return soft_edged(colours, raster)

    def _albedo(self, mesh: Mesh, raster: Raster, detail: Image, rng: np.random.Generator) -> Array:
        """Add what a mesh lacks: stains, grain, and marks such as labels, screws and scratches."""
        size, mask = image_size(raster.mask), raster.mask
        own = surface_colours(mesh, raster)
        albedo = self.colour.astype("f")
        if own is not None:
            albedo = own @ self.pattern.T.astype("f") + (
                albedo - self.pattern @ mesh.mean_colour
            ).astype("f")
        stains = 1 + rng.uniform(0, 0.25) * smooth_noise(rng, size, int(rng.integers(3, 10)))
        if rng.random() < GRAINY_SHARE:
            grey = detail[..., 1].astype("f")
            stains += (grey - cv2.blur(grey, (5, 5))).clip(-50, 50) * (rng.random() ** 2 / 130)
        albedo = albedo * stains[mask][:, None]
        if rng.random() < MARKED_SHARE:
            spots = smooth_noise(rng, size, int(2 ** rng.uniform(3, 5.5)))[mask]
            cover = ((spots - rng.uniform(0.55, 0.95)) * 6).clip(0, 1) * rng.uniform(0.3, 0.9)
            albedo += cover[:, None] * (detail[mask] - albedo)
        return np.asarray(albedo)
