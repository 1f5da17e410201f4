"""Pictures in which nothing but an object itself tells its pose."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np

from afpose_core.arrays import Array
from afpose_core.datasets import KnownObject
from afpose_core.geometry import Camera, Pose
from afpose_core.render.finishes import Finish
from afpose_core.render.layers import Layer
from afpose_core.render.lighting import Light
from afpose_core.render.rasteriser import rasterise
from afpose_core.render.scenery import Scenery, cast_shadow
from afpose_core.render.shading import shade
from afpose_core.training.settings import RobustSettings
from afpose_core.training.synthesis.subjects import Subject, TrainingView

NOBODY = -1
MIN_VISIBLE = 0.25
MAX_NEIGHBOURS = 4
# How far a neighbour in a heap lies to the side, in diameters.
HEAP_OFFSETS = (0.38, 0.85)
FLOOR_SHARE = 0.75
# Backgrounds have their usual scale behind an object that spans this many pixels.
USUAL_SPAN = 90


class Drawn(NamedTuple):
    """An instance, and how many of the picture's pixels it would cover if nothing hid it."""

    known: KnownObject
    pose: Pose
    area: int


class Composite:
    """A picture in the making. `owners` has each pixel's place in `instances`, or `NOBODY`."""

    def __init__(self, camera: Camera, image: Array) -> None:
        self.camera, self.image = camera, image
        self.owners = np.full(image.shape[:2], NOBODY, np.int8)
        self.depth = np.zeros(image.shape[:2], np.float32)
        self.instances: list[Drawn] = []

    def visible(self, index: int) -> float:
        return np.count_nonzero(self.owners == index) / max(self.instances[index].area, 1)

    def cover(self, layer: Layer) -> None:
        layer.lay_over(self.image)
        if overlap := layer.overlap(self.camera.known_size):
            self.owners[overlap[1]][layer.alpha[overlap[0]] > 0.5] = NOBODY

    def window(self, centre: Array, diameter: float) -> tuple[Camera, tuple[slice, slice]] | None:
        """Return the part of the picture that holds an object and its shadow, if any."""
        reach = 0.9 * self.camera.fx * diameter * np.linalg.norm(centre) / centre[2] ** 2
        corners = self.camera.project(centre) + np.array([[-reach], [reach]])
        (left, top), (right, bottom) = corners.clip(0, self.camera.known_size).astype(int).tolist()
        if min(right - left, bottom - top) < 2:
            return None
        size = right - left, bottom - top
        return self.camera.cropped(left, top, size), np.s_[top:bottom, left:right]


@dataclass(frozen=True, eq=False)
class Composer:
    """Draws objects over any background, among distractors, in heaps and behind occluders.

    If `plain`, it lights them with the simple shader, which training never uses.
    """

    subjects: Sequence[Subject]
    scenery: Scenery
    settings: RobustSettings
    plain: bool = False

    def without_occluders(self) -> Composer:
        return replace(self, settings=self.settings.model_copy(update={"occlusion_probability": 0}))

    def backdrop(self, camera: Camera, span: float, rng: np.random.Generator) -> Composite:
        """Return a scene with no object, for objects that span about `span` pixels."""
        size = camera.known_size
        scene = Composite(camera, self.scenery.background(rng, size, (span / USUAL_SPAN) ** 0.5))
        for _ in range(rng.poisson(min(8, 0.7 + 0.4 * size[0] * size[1] / span**2))):
            self.distract(scene, rng.uniform(0, size), span * rng.uniform(0.5, 1.2), rng)
        return scene

    def distract(
        self, scene: Composite, pixel: Array, span: float, rng: np.random.Generator
    ) -> None:
        layer = self._distractor(pixel, span, rng)
        cast_shadow(scene.image, layer, rng)
        scene.cover(layer)

    def place(
        self,
        scene: Composite,
        subject: Subject,
        view: TrainingView,
        direction: Array,
        rng: np.random.Generator,
    ) -> int | None:
        """Add an object and what lies around it. Return its index, unless it is out of view."""
        pose, known = view.pose(direction), subject.known
        centre = pose.apply(known.mesh.centre)
        light = _light(pose.rotation @ subject.up, centre, rng)
        finish = Finish.random(rng, known.mesh)
        is_heap = rng.random() < self.settings.heap_probability
        count = int(rng.integers(1, MAX_NEIGHBOURS + 1)) * is_heap
        in_front = rng.binomial(min(count, 2), 0.4)

        def neighbour() -> None:
            other = subject if rng.random() < 0.7 else self.any_subject(rng)
            angle, offset = rng.uniform(0, 2 * np.pi), rng.uniform(*HEAP_OFFSETS) * known.diameter
            seen = other.sample_view(rng, real_share=0)
            if seen.cutout is None:
                seen = replace(seen, distance=view.distance * rng.uniform(0.95, 1.05))
                own = finish if other is subject else Finish.random(rng, other.known.mesh)
                aside = centre + offset * np.array([np.cos(angle), np.sin(angle), 0])
                self._draw(scene, other, seen, seen.pose(aside), light, own, rng)

        for _ in range(count - in_front):
            neighbour()
        index = self._draw(scene, subject, view, pose, light, finish, rng)
        for _ in range(in_front):
            neighbour()
        if index is not None and rng.random() < self.settings.occlusion_probability:
            span = scene.camera.fx * known.diameter / centre[2]
            self._occlude(scene, index, scene.camera.project(centre), span, rng)
        return index

    def _draw(
        self,
        scene: Composite,
        subject: Subject,
        view: TrainingView,
        pose: Pose,
        light: Light,
        finish: Finish,
        rng: np.random.Generator,
    ) -> int | None:
        known, mesh = subject.known, subject.known.mesh
        if (window := scene.window(pose.apply(mesh.centre), known.diameter)) is None:
            return None
        camera, place = window
        raster, image = rasterise(mesh, pose, camera), scene.image[place]
        shown, stands = raster.mask, rng.random() < FLOOR_SHARE
        if view.cutout is None and self.plain:
            layer = shade(mesh, pose, raster, rng)
        elif view.cutout is None:
            reach = subject.shadows.reach(light, pose, raster.points(camera))
            detail = self.scenery.background(rng, camera.known_size)
            layer = finish.apply(mesh, pose, raster, light, reach, detail, rng)
        else:
            layer, photographed = view.pasted(view.cutout, pose, camera, rng)
            shown = shown & photographed
        if stands:
            shadow = subject.shadows.floor_shadow(light, pose, camera)
            image[:] = cv2.blendLinear(image, np.zeros_like(image), shadow, 1 - shadow)
        else:
            cast_shadow(image, layer, rng)
        scene.cover(replace(layer, left=place[1].start, top=place[0].start))
        scene.owners[place][shown] = len(scene.instances)
        scene.depth[place][shown] = raster.depth[shown]
        scene.instances.append(Drawn(known, pose, len(raster.faces)))
        return len(scene.instances) - 1

    def _occlude(
        self, scene: Composite, index: int, pixel: Array, span: float, rng: np.random.Generator
    ) -> None:
        for _ in range(rng.integers(1, 4)):
            angle = rng.uniform(0, 2 * np.pi)
            offset = span * rng.uniform(0.15, 0.55) * np.array([np.cos(angle), np.sin(angle)])
            layer = self._distractor(pixel + offset, span * rng.uniform(0.35, 1.2), rng)
            left = (scene.owners == index) & (layer.coverage(scene.camera.known_size) <= 0.5)
            if np.count_nonzero(left) >= MIN_VISIBLE * scene.instances[index].area:
                if rng.random() < 0.5:
                    cast_shadow(scene.image, layer, rng)
                scene.cover(layer)

    def any_subject(self, rng: np.random.Generator) -> Subject:
        return self.subjects[int(rng.integers(len(self.subjects)))]

    def _distractor(self, pixel: Array, span: float, rng: np.random.Generator) -> Layer:
        colour = self.any_subject(rng).distractor_colour(rng)
        return self.scenery.distractor(rng, pixel, span, colour)


def _light(up: Array, centre: Array, rng: np.random.Generator) -> Light:
    """Light an object from above: along its axis `up` if it could stand so, or else any way."""
    towards_camera = -centre / np.linalg.norm(centre)
    if up @ towards_camera < 0 or rng.random() < 0.25:
        up = rng.normal(size=3)
        up = up * np.sign(up @ towards_camera) / np.linalg.norm(up)
    return Light.random(rng, up, towards_camera)
