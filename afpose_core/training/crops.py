"""Labelled crops for the refiner."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from afpose_core.arrays import Array, Image
from afpose_core.geometry import Camera, Pose
from afpose_core.geometry.view import View
from afpose_core.networks.inputs import standardise
from afpose_core.networks.refiner import STRIDE, Refiner
from afpose_core.render.rasteriser import Raster
from afpose_core.render.scenery import Scenery, cast_shadow
from afpose_core.training.colour import vary_colour, vary_sensor
from afpose_core.training.scenes import occluders
from afpose_core.training.settings import Settings
from afpose_core.training.subjects import Sighting, Subject

EMPTY_SHARE = 0.06
NEIGHBOUR_SHARE = 0.05
TRUNCATED_SHARE = 0.06
ROUGH_SHARE = 0.22
# How far off the crop is, sideways in diameters and in log distance: when it comes from an earlier
# refinement, and when it comes from the detector.
FINE_JITTER, ROUGH_JITTER = (0.025, 0.04), (0.09, 0.14)


@dataclass(frozen=True, eq=False)
class Crops:
    """Draws crops around one object each, aimed as imperfectly as they will be in use."""

    subjects: Sequence[Subject]
    scenery: Scenery
    camera: Camera
    refiner: Refiner
    settings: Settings

    def batch(self, rng: np.random.Generator) -> dict[str, Array]:
        rows = [self.draw(rng) for _ in range(self.settings.refiner.optimisation.batch_size)]
        images = [standardise(image) for image, _ in rows]
        labels = {key: np.array([row[key] for _, row in rows], np.float32) for key in rows[0][1]}
        return {"image": np.stack(images), **labels}

    def draw(self, rng: np.random.Generator) -> tuple[Image, dict[str, Array]]:
        kind = int(rng.integers(len(self.subjects)))
        subject = self.subjects[kind]
        sighting = subject.sighting(rng, real_share=self.settings.robust.real_share)
        diameter, pixels = subject.known.diameter, self.refiner.crop_pixels
        is_rough = rng.random() < ROUGH_SHARE
        sideways, along = ROUGH_JITTER if is_rough else FINE_JITTER
        # Upright crops leave the network two angles to learn precisely, instead of three.
        if not is_rough and rng.random() < self.settings.robust.upright_share:
            sighting = subject.upright(sighting, rng)
        believed = np.array([0, 0, sighting.distance * np.exp(rng.normal(0, along))])
        span = self.refiner.crop_diameters * diameter
        camera = View.from_target(believed, span=span, pixels=pixels).camera
        pose = sighting.pose(np.append(rng.normal(0, sideways * diameter, 2), sighting.distance))
        image, shown, raster = self._picture(subject, sighting, pose, camera, rng)
        if sighting.cutout is None:
            image = vary_sensor(image, rng, magnification=camera.fx / self.camera.fx)
        augmentation = self.settings.detector.augmentation
        image = vary_colour(
            image,
            rng,
            strength=augmentation.colour_strength,
            grey_probability=augmentation.grey_probability,
        )
        if rng.random() < TRUNCATED_SHARE:
            beyond = _beyond_an_edge(camera, rng)
            image[beyond], shown[beyond] = 0, 0
        labels = self._labels(sighting, pose, camera, shown, raster)
        return image, {"class": np.array(kind), **labels}

    def _picture(
        self,
        subject: Subject,
        sighting: Sighting,
        pose: Pose,
        camera: Camera,
        rng: np.random.Generator,
    ) -> tuple[Image, Array, Raster]:
        pixels = self.refiner.crop_pixels
        span = pixels / self.refiner.crop_diameters
        image = self.scenery.background(rng, camera.known_size)
        layer, shown, raster = sighting.draw(pose, camera, rng)
        empty = rng.random() < EMPTY_SHARE
        for _ in range(rng.integers(3)):
            place = rng.normal(0.5, 0.1 if empty else 0.4, 2) * pixels
            colour = subject.look_alike_colour(rng)
            self.scenery.distractor(rng, place, span * rng.uniform(0.5, 1.1), colour).lay_over(
                image
            )
        if empty:
            return image, shown * 0, raster
        if rng.random() < NEIGHBOUR_SHARE:
            other = self.subjects[rng.integers(len(self.subjects))].sighting(rng, real_share=0)
            other, angle = replace(other, distance=sighting.distance), rng.uniform(0, 2 * np.pi)
            offset = rng.uniform(0.55, 0.8) * subject.known.diameter
            direction = np.array([offset * np.cos(angle), offset * np.sin(angle), other.distance])
            other.draw(other.pose(direction), camera, rng)[0].lay_over(image)
        cast_shadow(image, layer, rng)
        layer.lay_over(image)
        if rng.random() < self.settings.robust.occlusion_probability:
            layers, shown = occluders(self.scenery, shown, span, rng)
            for occluder in layers:
                occluder.lay_over(image)
        return image, shown, raster

    def _labels(
        self, sighting: Sighting, pose: Pose, camera: Camera, shown: Array, raster: Raster
    ) -> dict[str, Array]:
        """Label each cell with the point on its own ray, at the mean depth of the surface in it.

        So the coordinates go on smoothly across the outline, and every one projects exactly.
        """

        def by_cell(values: Array) -> Array:
            factor = 1 / STRIDE
            return cv2.resize(values, None, None, factor, factor, cv2.INTER_AREA).ravel()

        known, cells = sighting.known, camera.resized(self.refiner.grid_size)
        rays = ((cells.pixel_grid() - (cells.cx, cells.cy)) / cells.fx).reshape(-1, 2)
        depth = by_cell(raster.depth) / np.maximum(by_cell(raster.mask.astype(np.float32)), 1e-6)
        centre, visible = pose.apply(known.mesh.centre), by_cell(shown)
        points = np.column_stack([rays * depth[:, None], depth]) - centre
        return {
            "coordinates": (visible > 0.05)[:, None] * points @ pose.rotation / known.diameter,
            "visible": visible,
            "rays": rays,
            "rotation": pose.rotation,
            "centre": centre / known.diameter,
        }


def _beyond_an_edge(camera: Camera, rng: np.random.Generator) -> Array:
    """Return the pixels past a random line, where the camera's frame might end."""
    angle = rng.uniform(0, 2 * np.pi)
    reach = (camera.pixel_grid() - camera.cx) @ (np.cos(angle), np.sin(angle))
    return np.asarray(reach > camera.cx * rng.uniform(0.1, 0.9))
