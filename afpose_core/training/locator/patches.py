"""The locator's resolution, and labelled patches at it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from afpose_core.arrays import Array, Image, image_size
from afpose_core.geometry import Camera
from afpose_core.networks.inputs import fitted_size, shrink
from afpose_core.networks.locator import MAX_SIDE, SIDE_STEP, STRIDE, USUAL_SPAN, Locator
from afpose_core.training.optimisation.batches import stacked
from afpose_core.training.settings import Settings
from afpose_core.training.synthesis.augmentation import beyond_an_edge, vary_colour
from afpose_core.training.synthesis.scenes import NOBODY, Composer, Composite
from afpose_core.training.synthesis.subjects import Subject

# The locator's receptive field is about MAX_SPAN pixels. To fit the nearest object into it, the
# farthest may shrink to MIN_SHRINK of the span that the settings ask for.
MAX_SPAN, MIN_SHRINK = 200, 0.6
PATCH_SPANS, PATCH_SIDES = 1.1, (112, 224)
MAX_OBJECTS = 3
EMPTY_SHARE, TRUNCATED_SHARE = 0.15, 0.1
# The loss ignores an instance that is less visible than this.
MIN_VISIBLE, MIN_SQUARE_SPANS = 0.15, 0.03
HEAT_SPANS = 0.14
# This share of the patches has a part of the user's own scene behind it, as the locator will see
# it. Without these, it proposes the similar things there, and each costs a pass of the refiner.
OWN_SCENE_SHARE = 0.35


def sized_locators(
    subjects: Sequence[Subject], camera: Camera, settings: Settings
) -> tuple[Locator, Locator]:
    """Return the locator for a frame, reduced as far as the objects allow, and for a patch."""
    rng, wanted = np.random.default_rng(0), settings.locator.min_span
    spans = [
        camera.fx * subject.known.diameter / subject.viewpoints.draw(rng)[1]
        for subject in subjects
        for _ in range(300)
    ]
    small, large = np.quantile(spans, (0.02, 0.98))
    scale = min(wanted / small, max(MAX_SPAN / large, MIN_SHRINK * wanted / small))
    scale = min(scale, 1, MAX_SIDE / max(camera.known_size))
    width, height, side = (
        int(np.ceil(round(length) / SIDE_STEP)) * SIDE_STEP
        for length in (
            *np.multiply(camera.known_size, scale),
            np.clip(PATCH_SPANS * scale * large, *PATCH_SIDES),
        )
    )
    whole = Locator(len(subjects), (width, height), settings.locator.width)
    return whole, replace(whole, input_size=(side, side))


@dataclass(frozen=True, eq=False)
class Patches:
    """Squares of `locator`'s size, from anywhere in `camera`'s frames, reduced to `scale`.

    `scenes` are the user's photographs without the objects, reduced alike.
    """

    composer: Composer
    locator: Locator
    camera: Camera
    scale: float
    settings: Settings
    scenes: Sequence[Image]

    @classmethod
    def from_locators(
        cls,
        composer: Composer,
        whole: Locator,
        patch: Locator,
        camera: Camera,
        settings: Settings,
        photographs: Sequence[Image] = (),
    ) -> Patches:
        reduced = camera.resized(fitted_size(camera.known_size, whole.input_size))
        scenes = [
            _reduced(one, max(reduced.known_size), max(patch.input_size)) for one in photographs
        ]
        return cls(composer, patch, reduced, reduced.fx / camera.fx, settings, scenes)

    def batch(self, rng: np.random.Generator) -> dict[str, Array]:
        drawn = (self.draw(rng) for _ in range(self.settings.locator.optimisation.fresh_size))
        return stacked([(image, self.labels(scene)) for image, scene in drawn])

    def draw(self, rng: np.random.Generator) -> tuple[Image, Composite]:
        scene, augmentation = self._scene(rng), self.settings.detector.augmentation
        image = vary_colour(
            cv2.GaussianBlur(scene.image, (3, 3), rng.uniform(0.25, 0.6)),
            rng,
            strength=augmentation.colour_strength,
            grey_probability=augmentation.grey_probability,
            shrink=self.scale,
        )
        if rng.random() < TRUNCATED_SHARE:
            beyond = beyond_an_edge(len(image), rng)
            image[beyond], scene.owners[beyond] = 0, NOBODY
        return image, scene

    def labels(self, scene: Composite) -> dict[str, Array]:
        """Label each cell with its nearness to a centre, what it shows, and the way there."""
        cells, side = self.locator.cell_centres(), len(scene.image) // STRIDE
        ids = [subject.known.id for subject in self.composer.subjects]
        heat, mask, ignored = np.zeros((3, len(cells), len(ids)))
        places, weights = np.zeros((len(cells), 3)), np.zeros(len(cells))
        for index, (known, pose, area) in enumerate(scene.instances):
            centre, kind = pose.apply(known.mesh.centre), ids.index(known.id)
            span, pixels = scene.camera.fx * known.diameter / centre[2], scene.owners == index
            offsets = scene.camera.project(centre) - cells
            sigma = max(HEAT_SPANS * span, 0.7 * STRIDE)
            near = np.exp(-0.5 * (offsets**2).sum(axis=1) / sigma**2)
            shown = cv2.resize(pixels.astype("f"), (side, side), interpolation=cv2.INTER_AREA)
            mask[:, kind] += shown.ravel()
            if pixels.sum() < max(MIN_VISIBLE * area, MIN_SQUARE_SPANS * span**2):
                ignored[near > 0.1, kind] = 1
                continue
            heat[:, kind], claim = (
                np.maximum(heat[:, kind], near),
                np.maximum(near, shown.ravel() / 2),
            )
            own = claim > np.maximum(weights, 0.15)
            weights[own], places[own, :2] = claim[own], offsets[own] / span
            places[own, 2] = np.log(span / USUAL_SPAN)
        return {
            "heat": heat,
            "counted": 1 - ignored,
            "mask": mask,
            "places": places,
            "weights": weights,
        }

    def _scene(self, rng: np.random.Generator) -> Composite:
        composer, size = self.composer, self.locator.input_size
        left, top = (rng.random(2) * np.subtract(self.camera.known_size, size)).astype(int).tolist()
        camera, views = self.camera.cropped(left, top, size), []
        for _ in range(rng.integers(1, MAX_OBJECTS + 1)):
            subject = composer.any_subject(rng)
            view = subject.sample_view(rng, real_share=self.settings.robust.real_share)
            if view.cutout is not None:
                zoom = np.exp(
                    rng.uniform(*np.log(sorted(self.settings.detector.augmentation.scale)))
                )
                view = replace(view, distance=view.distance / zoom)
            views.append((subject, view))
        spans = [camera.fx * one.known.diameter / one.distance for _, one in views]
        scene, taken = self._backdrop(camera, spans[0], rng), list[tuple[Array, float]]()
        if rng.random() < EMPTY_SHARE:
            return scene
        for (subject, view), span in zip(views, spans, strict=True):
            pixel = rng.uniform(0.08, 0.92, 2) * size
            if all(np.linalg.norm(pixel - other) > 0.35 * (span + room) for other, room in taken):
                taken.append((pixel, span))
                composer.place(scene, subject, view, camera.unproject(pixel), rng)
        return scene

    def _backdrop(self, camera: Camera, span: float, rng: np.random.Generator) -> Composite:
        if not self.scenes or rng.random() >= OWN_SCENE_SHARE:
            return self.composer.backdrop(camera, span, rng)
        image, (width, height) = self.scenes[int(rng.integers(len(self.scenes)))], camera.known_size
        left, top = rng.integers(np.subtract(image_size(image), (width, height)) + 1)
        return Composite(camera, image[top : top + height, left : left + width].copy())


def _reduced(image: Image, longer_side: int, min_side: int) -> Image:
    factor = longer_side / max(image_size(image))
    width, height = (max(min_side, round(factor * side)) for side in image_size(image))
    return shrink(image, (width, height))
