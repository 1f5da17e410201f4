"""Labelled crops for the refiner."""

from dataclasses import dataclass

import cv2
import numpy as np

from afpose_core.arrays import Array, Image
from afpose_core.datasets import KnownObject
from afpose_core.geometry import Camera, Pose
from afpose_core.geometry.view import View
from afpose_core.networks.refiner import STRIDE, Refiner
from afpose_core.training.optimisation.batches import stacked
from afpose_core.training.settings import Settings
from afpose_core.training.synthesis.augmentation import beyond_an_edge, vary_colour, vary_sensor
from afpose_core.training.synthesis.scenes import NOBODY, Composer, Composite

EMPTY_SHARE = 0.06
TRUNCATED_SHARE = 0.06
ROUGH_SHARE = 0.22
# This share of the cut-outs is blurred as renders are, so that blur does not tell the two apart.
OTHER_SENSOR_SHARE = 0.5
# How far off the crop is, sideways in diameters and in log distance: when it comes from an earlier
# refinement, and when it comes from the detector.
FINE_JITTER, ROUGH_JITTER = (0.025, 0.04), (0.09, 0.14)


@dataclass(frozen=True, eq=False)
class Crops:
    """Draws crops around one object each, aimed as imperfectly as they will be in use."""

    composer: Composer
    camera: Camera
    refiner: Refiner
    settings: Settings

    def batch(self, rng: np.random.Generator) -> dict[str, Array]:
        drawn = (self.draw(rng) for _ in range(self.settings.refiner.optimisation.fresh_size))
        return stacked([(image, labels) for image, _, labels in drawn])

    def draw(self, rng: np.random.Generator) -> tuple[Image, Composite, dict[str, Array]]:
        composer = self.composer
        kind = int(rng.integers(len(composer.subjects)))
        subject = composer.subjects[kind]
        view = subject.sample_view(rng, real_share=self.settings.robust.real_share)
        diameter, pixels = subject.known.diameter, self.refiner.crop_pixels
        is_rough = rng.random() < ROUGH_SHARE
        sideways, along = ROUGH_JITTER if is_rough else FINE_JITTER
        # Upright crops leave the network two angles to learn precisely, instead of three.
        if not is_rough and rng.random() < self.settings.robust.upright_share:
            view = subject.upright(view, rng)
        believed = np.array([0, 0, view.distance * np.exp(rng.normal(0, along))])
        span = self.refiner.crop_diameters * diameter
        camera = View.from_target(believed, span=span, pixels=pixels).camera
        direction = np.append(rng.normal(0, sideways * diameter, 2), view.distance)
        across, index = pixels / self.refiner.crop_diameters, None
        scene = composer.backdrop(camera, across, rng)
        if rng.random() >= EMPTY_SHARE:
            index = composer.place(scene, subject, view, direction, rng)
        elif rng.random() < 0.7:
            composer.distract(scene, rng.normal(0.5, 0.1, 2) * pixels, across * 0.8, rng)
        image = scene.image
        if view.cutout is None or rng.random() < OTHER_SENSOR_SHARE:
            image = vary_sensor(image, rng, magnification=camera.fx / self.camera.fx)
        augmentation = self.settings.detector.augmentation
        image = vary_colour(
            image,
            rng,
            strength=augmentation.colour_strength,
            grey_probability=augmentation.grey_probability,
        )
        if rng.random() < TRUNCATED_SHARE:
            beyond = beyond_an_edge(pixels, rng)
            image[beyond], scene.owners[beyond] = 0, NOBODY
        shown = (scene.owners == index).astype(np.float32)
        labels = self._labels(subject.known, view.pose(direction), scene, shown)
        return image, scene, {"class": np.array(kind), **labels}

    def _labels(
        self, known: KnownObject, pose: Pose, scene: Composite, shown: Array
    ) -> dict[str, Array]:
        """Label each cell with the point on its own ray, at the mean depth of the surface in it.

        So the coordinates go on smoothly across the outline, and every one projects exactly.
        """

        def by_cell(values: Array) -> Array:
            factor = 1 / STRIDE
            return cv2.resize(values, None, None, factor, factor, cv2.INTER_AREA).ravel()

        cells = scene.camera.resized(self.refiner.grid_size)
        rays = ((cells.pixel_grid() - (cells.cx, cells.cy)) / cells.fx).reshape(-1, 2)
        centre, visible = pose.apply(known.mesh.centre), by_cell(shown)
        depth = by_cell(scene.depth * shown) / np.maximum(visible, 1e-6)
        points = np.column_stack([rays * depth[:, None], depth]) - centre
        return {
            "coordinates": (visible > 0.05)[:, None] * points @ pose.rotation / known.diameter,
            "visible": visible,
            "rays": rays,
            "rotation": pose.rotation,
            "centre": centre / known.diameter,
        }
