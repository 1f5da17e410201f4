"""Frames on which a model should often fail, so that it can learn to tell when it has."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from afpose_core.arrays import Array, Image, image_size
from afpose_core.datasets import Frame
from afpose_core.geometry import Camera, Pose
from afpose_core.geometry.depth import DepthImage
from afpose_core.geometry.rotations import rotation_about_z
from afpose_core.geometry.view import View
from afpose_core.observation import Observation
from afpose_core.render.depth_sensor import as_sensed
from afpose_core.render.layers import Layer
from afpose_core.render.rasteriser import rasterise
from afpose_core.render.shading import random_colours
from afpose_core.training.synthesis.augmentation import vary_colour, vary_sensor
from afpose_core.training.synthesis.subjects import Subject
from afpose_core.training.validation.renders import ValidationRenders

# The share of the cases that gets each degradation.
DEGRADATIONS = {
    "nothing": 0.2,
    "covered": 0.36,
    "blurred": 0.12,
    "cut": 0.1,
    "rolled": 0.1,
    "unseen side": 0.04,
    "absent": 0.08,
}
SPAN_DIAMETERS, MAX_PIXELS = 2.2, 480


@dataclass(frozen=True, eq=False)
class Case:
    """A frame with depth, where a detector might point in it, and the truth unless it is empty.

    `frame` is the number of the photograph that it was made from, if it is not a render.
    """

    observation: Observation
    start: Array
    truth: Pose | None
    degradation: str
    frame: int | None

    @property
    def is_natural(self) -> bool:
        """Tell whether it shows only what a camera saw, with nothing drawn or spoilt."""
        return self.frame is not None and self.degradation in ("nothing", "rolled")


class HardCases:
    """Makes cases of one object from renders, and every other one from `frames`, if any."""

    def __init__(
        self, subject: Subject, validation: ValidationRenders, frames: Sequence[Frame] = ()
    ) -> None:
        self._subject, self._camera, self._scenery = (
            subject,
            validation.camera,
            validation.composer.scenery,
        )
        self._composer = validation.composer.without_occluders()
        self._photographs = [
            (frame, instance.pose)
            for frame in frames
            for instance in frame.instances
            if instance.object_id == subject.known.id
        ]
        self._read = lru_cache(maxsize=64)(Frame.read_image)

    def cases(self, count: int) -> Iterator[Case]:
        """Yield cases from seeds that training never uses."""
        for index in range(count):
            real = index % 2 and self._photographs
            number = index // 2 % len(self._photographs) if real else None
            yield self._case(np.random.default_rng([index, 0, 1]), number)

    def _case(self, rng: np.random.Generator, number: int | None) -> Case:
        known = self._subject.known
        degradation = str(rng.choice(list(DEGRADATIONS), p=list(DEGRADATIONS.values())))
        number = None if degradation in ("unseen side", "absent") else number
        roll = rng.uniform(-np.pi, np.pi) if degradation == "rolled" else rng.normal(0, 0.1)
        if number is None:
            image, camera, pose = self._render(rng, degradation, roll)
        else:
            image, camera, pose = self._photograph(*self._photographs[number], roll)
        centre, span = pose.apply(known.mesh.centre), len(image) / SPAN_DIAMETERS
        depth = rasterise(known.mesh, pose, camera).depth * (degradation != "absent")
        cover = np.zeros(depth.shape, bool)
        if degradation == "covered":
            cover = self._cover(image, depth > 0, span, rng)
        if degradation == "blurred":
            image = _blurred(image, span, rng)
        depth = as_sensed(depth, cover, camera, centre[2], known.diameter, rng)
        if degradation == "cut":
            image, depth, camera = _cut(image, depth, camera, span, rng)
        start = centre * np.exp(rng.normal(0, 0.08)) + rng.normal(0, 0.06 * known.diameter, 3)
        observation = Observation(image, camera, depth=DepthImage(depth, camera))
        return Case(
            observation, start, None if degradation == "absent" else pose, degradation, number
        )

    def _view(self, centre: Array, focal: float, roll: float) -> View:
        """Look at the object with the camera's own resolution, up to a limit."""
        span = SPAN_DIAMETERS * self._subject.known.diameter
        pixels = int(np.clip(focal * span / np.linalg.norm(centre), 32, MAX_PIXELS))
        return View.from_target(centre, span=span, pixels=pixels, roll=roll)

    def _photograph(self, frame: Frame, pose: Pose, roll: float) -> tuple[Image, Camera, Pose]:
        view = self._view(pose.apply(self._subject.known.mesh.centre), frame.camera.fx, roll)
        image = view.from_frame(self._read(frame), frame.camera)
        return image, view.camera, view.pose_in_view(pose)

    def _render(
        self, rng: np.random.Generator, degradation: str, roll: float
    ) -> tuple[Image, Camera, Pose]:
        subject, composer = self._subject, self._composer
        view = subject.sample_view(rng, real_share=0)
        rotation = rotation_about_z(roll) @ view.rotation
        if degradation == "unseen side":
            rotation = Rotation.from_quat(rng.normal(size=4)).as_matrix()
        view, ahead = replace(view, rotation=rotation), np.array([0.0, 0.0, 1.0])
        camera = self._view(np.array([0, 0, view.distance]), self._camera.fx, 0).camera
        side = camera.known_size[0]
        scene = composer.backdrop(camera, span := side / SPAN_DIAMETERS, rng)
        if degradation == "absent":
            composer.distract(scene, rng.normal(0.5, 0.05, 2) * side, span * 0.85, rng)
        else:
            composer.place(scene, subject, view, ahead, rng)
        image = vary_sensor(scene.image, rng, magnification=1)
        image = vary_colour(image, rng, strength=rng.random(), grey_probability=0.05)
        return image, camera, view.pose(ahead)

    def _cover(self, image: Image, mask: Array, span: float, rng: np.random.Generator) -> Array:
        """Hide up to nearly all of the object behind things, or a board. Return what they cover."""
        side, hidden = len(image), rng.uniform(0.2, 0.95)
        cover = np.zeros(mask.shape, bool)
        if rng.random() < 0.5 and mask.any():
            angle = rng.uniform(0, 2 * np.pi)
            reach = np.add.outer(np.arange(side) * np.sin(angle), np.arange(side) * np.cos(angle))
            cover = reach < np.quantile(reach[mask], hidden)
            picture = self._scenery.background(rng, (side, side))
            if rng.random() < 0.5:
                picture[:] = random_colours(rng, 1)[0]
            Layer(picture, cover.astype(np.float32)).lay_over(image)
            return np.asarray(cover)
        for _ in range(8):
            place, colour = (
                rng.normal(side / 2, 0.3 * span, 2),
                self._subject.distractor_colour(rng),
            )
            layer = self._scenery.distractor(rng, place, span * rng.uniform(0.5, 1.2), colour)
            more = cover | (layer.coverage((side, side)) > 0.5)
            if (more & mask).sum() <= hidden * mask.sum():
                layer.lay_over(image)
                cover = more
        return cover


def _blurred(image: Image, span: float, rng: np.random.Generator) -> Image:
    """Put the image out of focus, or smear it along a line."""
    if rng.random() < 0.5:
        return cv2.GaussianBlur(image, (0, 0), span * rng.uniform(0.01, 0.09))
    half, angle = max(1, round(span * rng.uniform(0.04, 0.25))), rng.uniform(0, np.pi)
    x, y = round(half * np.cos(angle)), round(half * np.sin(angle))
    streak = np.zeros((2 * half + 1,) * 2, np.float32)
    cv2.line(streak, (half - x, half - y), (half + x, half + y), (1.0,))
    return cv2.filter2D(image, -1, streak / streak.sum())


def _cut(
    image: Image, depth: Array, camera: Camera, span: float, rng: np.random.Generator
) -> tuple[Image, Array, Camera]:
    """End the frame somewhere across the object."""
    side = len(image)
    kept, window = int(side / 2 + span * rng.uniform(-0.25, 0.25)), [slice(0, side)] * 2
    window[rng.integers(2)] = slice(0, kept) if rng.random() < 0.5 else slice(side - kept, side)
    rows, columns = window
    image, depth = image[rows, columns].copy(), depth[rows, columns]
    return image, depth, camera.cropped(columns.start, rows.start, image_size(image))
