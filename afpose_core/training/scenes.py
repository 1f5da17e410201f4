"""Whole images for the detector, in which nothing but an object itself tells its pose."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from afpose_core.arrays import Array, Image
from afpose_core.datasets import Instance
from afpose_core.geometry import Camera
from afpose_core.render.layers import Layer
from afpose_core.render.scenery import Scenery, cast_shadow
from afpose_core.training.examples import Example, narrow_view
from afpose_core.training.settings import Settings
from afpose_core.training.subjects import Sighting, Subject

MAX_OBJECTS = 5
EMPTY_SHARE = 0.08
MIN_VISIBLE = 0.25


@dataclass(frozen=True, eq=False)
class DecoupledScenes:
    """Draws objects anywhere, over any background, among distractors and behind occluders."""

    subjects: Sequence[Subject]
    scenery: Scenery
    camera: Camera
    settings: Settings

    def __call__(self, rng: np.random.Generator) -> Example:
        count = 0 if rng.random() < EMPTY_SHARE else int(rng.integers(1, MAX_OBJECTS + 1))
        example = self.compose(rng, count)
        return narrow_view(example, rng, self.settings.detector.augmentation.crop_probability)

    def compose(self, rng: np.random.Generator, count: int, *, margin: float = 0.02) -> Example:
        """Draw up to `count` objects. One that would mostly cover another is left out."""
        size = self.camera.known_size
        image = self.scenery.background(rng, size)
        for _ in range(rng.integers(2, 9)):
            subject = self.subjects[rng.integers(len(self.subjects))]
            span = self._span(subject.sighting(rng, real_share=0)) * rng.uniform(0.5, 1.3)
            place, colour = rng.uniform(0, 1, 2) * size, subject.look_alike_colour(rng)
            self.scenery.distractor(rng, place, min(span, max(size)), colour).lay_over(image)
        instances: list[Instance] = []
        taken: list[tuple[Array, float]] = []
        for _ in range(count):
            sighting = self._sighting(rng)
            pixel, span = rng.uniform(margin, 1 - margin, 2) * size, self._span(sighting)
            if all(np.linalg.norm(pixel - other) > 0.4 * (span + room) for other, room in taken):
                taken.append((pixel, span))
                instances.append(self._place(image, sighting, pixel, rng))
        return Example(image, tuple(instances))

    def _sighting(self, rng: np.random.Generator) -> Sighting:
        subject = self.subjects[rng.integers(len(self.subjects))]
        sighting = subject.sighting(rng, real_share=self.settings.robust.real_share)
        if sighting.cutout is None:
            return sighting
        scale = np.exp(rng.uniform(*np.log(sorted(self.settings.detector.augmentation.scale))))
        return replace(sighting, distance=sighting.distance / scale)

    def _span(self, sighting: Sighting) -> float:
        return self.camera.fx * sighting.known.diameter / sighting.distance

    def _place(
        self, image: Image, sighting: Sighting, pixel: Array, rng: np.random.Generator
    ) -> Instance:
        direction, span = self.camera.unproject(pixel), self._span(sighting)
        pose = sighting.pose(direction)
        side = int(min(1.4 * span / direction[2] ** 2, 2 * max(self.camera.known_size))) + 4
        left, top = (pixel - side / 2).astype(int).tolist()
        layer, shown, _ = sighting.draw(pose, self.camera.cropped(left, top, (side, side)), rng)
        layer = replace(layer, left=left, top=top)
        cast_shadow(image, layer, rng)
        layer.lay_over(image)
        if rng.random() < self.settings.robust.occlusion_probability:
            for occluder in occluders(self.scenery, shown, span, rng)[0]:
                replace(occluder, left=occluder.left + left, top=occluder.top + top).lay_over(image)
        return Instance(sighting.known.id, pose)


def occluders(
    scenery: Scenery, shown: Array, span: float, rng: np.random.Generator
) -> tuple[list[Layer], Array]:
    """Return things that hide a part of the object in the middle of `shown`, and what is left."""
    side, whole, layers = len(shown), shown.sum(), []
    for _ in range(rng.integers(1, 4)):
        angle = rng.uniform(0, 2 * np.pi)
        offset = span * rng.uniform(0.15, 0.55) * np.array([np.cos(angle), np.sin(angle)])
        layer = scenery.distractor(rng, side / 2 + offset, span * rng.uniform(0.4, 1.2))
        left = shown * (1 - layer.coverage((side, side)))
        if left.sum() >= MIN_VISIBLE * whole:
            layers.append(layer)
            shown = left
    return layers, shown
