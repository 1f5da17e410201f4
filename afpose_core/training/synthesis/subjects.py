"""An object on its own, free of any scene: cut out of a real frame, or rendered."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import cv2
import numpy as np

from afpose_core.arrays import Array, Image, image_size
from afpose_core.datasets import Dataset, Frame, Instance, KnownObject
from afpose_core.errors import DatasetError
from afpose_core.geometry import Camera, Pose
from afpose_core.geometry.rotations import (
    rotation_about_z,
    rotation_from_axis_angle,
    rotation_towards,
)
from afpose_core.geometry.symmetry_search import find_symmetries
from afpose_core.geometry.warping import reproject
from afpose_core.render.layers import Layer, smooth_noise
from afpose_core.render.lighting import ShadowCaster
from afpose_core.render.scenery import shrunk_photograph
from afpose_core.render.simplify import simplified

MIN_VISIBLE_FRACTION = 0.7
MAX_CUTOUTS = 3000
MAX_HALO_DIAMETERS = 0.14
VIEW_SIGMA = np.radians(11)
UPRIGHT_SIGMA = np.radians(5)
SAME_ROTATION = np.radians(6)

logger = logging.getLogger(__name__)


class Viewpoints(Protocol):
    def draw(self, rng: np.random.Generator) -> tuple[Array, float]:
        """Return the object's rotation as seen along the ray to it, and its centre's distance."""


@dataclass(frozen=True, eq=False)
class Cutout:
    """The part of a real frame around one instance. `mask` is 255 where the instance shows."""

    image: Image
    mask: Array
    camera: Camera
    pose: Pose

    @classmethod
    def from_instance(
        cls, dataset: Dataset, frame: Frame, instance: Instance, image: Image
    ) -> Cutout | None:
        mask = dataset.mask(frame, instance).astype(np.uint8) * 255
        left, top, width, height = cv2.boundingRect(mask)
        if min(width, height) < 4 or instance.visible_fraction < MIN_VISIBLE_FRACTION:
            return None
        margin = max(width, height) // 3
        rows = slice(max(top - margin, 0), top + height + margin)
        columns = slice(max(left - margin, 0), left + width + margin)
        part = image[rows, columns].copy()
        camera = frame.camera.cropped(columns.start, rows.start, image_size(part))
        return cls(part, mask[rows, columns].copy(), camera, instance.pose)


@dataclass(frozen=True, eq=False)
class TrainingView:
    """A way to see an object: its rotation along the ray to it, its distance, and its picture."""

    known: KnownObject
    rotation: Array
    distance: float
    cutout: Cutout | None

    def pose(self, direction: Array) -> Pose:
        """Return the pose that puts the object's centre in a direction from the camera."""
        aim = rotation_towards(direction)
        rotation = aim @ self.rotation
        return Pose(rotation, aim[:, 2] * self.distance - rotation @ self.known.mesh.centre)

    def pasted(
        self, cutout: Cutout, pose: Pose, camera: Camera, rng: np.random.Generator
    ) -> tuple[Layer, Array]:
        """Warp a cutout, with a ragged halo of its surroundings, and tell where the object shows.

        Cutting along the mask would draw the label's outline into the picture, and the network
        would learn to read that instead of the object's own edge. Most halos are thin, though, or
        it would only ever see that edge against the surroundings of its frames.
        """
        centre = self.known.mesh.centre
        old, new = cutout.pose.apply(centre), pose.apply(centre)
        aim, zoom = rotation_towards(new), np.linalg.norm(new) / np.linalg.norm(old)
        unzoom = aim @ np.diag([zoom, zoom, 1]) @ aim.T
        old_from_new = cutout.pose.rotation @ pose.rotation.T @ unzoom
        image = reproject(cutout.image, cutout.camera, camera, old_from_new)
        mask = reproject(cutout.mask, cutout.camera, camera, old_from_new)
        outside = cv2.distanceTransform((mask < 128).view(np.uint8), cv2.DIST_L2, 3)
        span = camera.fx * self.known.diameter / self.distance
        reach = 0.3 + 0.7 * (smooth_noise(rng, camera.known_size, 9) + 0.7).clip(0)
        halo = span * (0.008 + MAX_HALO_DIAMETERS * rng.random() ** 3 * reach)
        alpha = (1 + (halo - outside) / (span * rng.uniform(0.008, 0.04))).clip(0, 1)
        return Layer(image, alpha.astype(np.float32)), outside < 0.02 * span


@dataclass(frozen=True, eq=False)
class NearbyViewpoints:
    """The viewpoints of real frames, and those between them."""

    rotations: Sequence[Array]
    distances: Sequence[float]
    roll: float

    def draw(self, rng: np.random.Generator) -> tuple[Array, float]:
        index = int(rng.integers(len(self.rotations)))
        tilt = rotation_from_axis_angle(rng.normal(0, VIEW_SIGMA, 3) * (1, 1, 0))
        roll = rotation_about_z(rng.uniform(-1, 1) * self.roll)
        distance = self.distances[index] * float(np.exp(rng.uniform(-0.25, 0.25)))
        return roll @ tilt @ self.rotations[index], distance


@dataclass(frozen=True, eq=False)
class Subject:
    """Every way that training can show one object. It is rendered only if `renders` is set."""

    original: KnownObject
    viewpoints: Viewpoints
    cutouts: Sequence[Cutout] = ()
    roll: float = 0.0
    renders: bool = True

    @cached_property
    def known(self) -> KnownObject:
        """The object with a mesh that is light enough to render."""
        return replace(self.original, mesh=simplified(self.original.mesh))

    @cached_property
    def shadows(self) -> ShadowCaster:
        return ShadowCaster(self.known.mesh)

    @cached_property
    def up(self) -> Array:
        """The axis of a continuous symmetry, or else the one that most often points up."""
        for axis, _ in self.original.symmetries.continuous:
            return np.asarray(axis / np.linalg.norm(axis))
        rng, axes = np.random.default_rng(0), np.vstack([np.eye(3), -np.eye(3)]) + 0.0
        usual = -np.mean([self.viewpoints.draw(rng)[0][1] for _ in range(500)], axis=0)
        return np.asarray(axes[np.argmax(axes @ usual)] if np.abs(usual).max() > 0.15 else axes[2])

    def upright(self, view: TrainingView, rng: np.random.Generator) -> TrainingView:
        """Roll a view upright, as imperfectly as inference does from an estimated pose."""
        roll_in_image = self.original.symmetries.roll(view.rotation, self.up)
        up = view.rotation @ self.up
        # The more nearly the axis points at the camera, the less certain its roll is.
        error = rng.normal(0, UPRIGHT_SIGMA / max(float(np.hypot(up[0], up[1])), 0.2))
        return replace(view, rotation=rotation_about_z(error - roll_in_image) @ view.rotation)

    def sample_view(self, rng: np.random.Generator, *, real_share: float) -> TrainingView:
        if self.renders and (not self.cutouts or rng.random() >= real_share):
            return TrainingView(self.known, *self.viewpoints.draw(rng), None)
        cutout = self.cutouts[int(rng.integers(len(self.cutouts)))]
        rotation, distance = allocentric(cutout.pose, self.known)
        roll = rotation_about_z(rng.uniform(-1, 1) * self.roll)
        return TrainingView(self.known, roll @ rotation, distance, cutout)

    def distractor_colour(self, rng: np.random.Generator) -> Array | None:
        """Sometimes return one of the object's colours, so that colour alone cannot find it."""
        colours = self.known.mesh.colours
        if colours is None or rng.random() > 0.25:
            return None
        return np.asarray(colours[rng.integers(len(colours))] * rng.uniform(0.6, 1.1))


def allocentric(pose: Pose, known: KnownObject) -> tuple[Array, float]:
    centre = pose.apply(known.mesh.centre)
    return rotation_towards(centre).T @ pose.rotation, float(np.linalg.norm(centre))


def subjects_from_dataset(dataset: Dataset, *, roll: float) -> list[Subject]:
    cutouts: dict[int, list[Cutout]] = {key: [] for key in dataset.objects}
    total = sum(len(frame.instances) for frame in dataset.frames)
    for frame in dataset.frames[:: -(-total // MAX_CUTOUTS)]:
        image = frame.read_image()
        for instance in frame.instances:
            if cutout := Cutout.from_instance(dataset, frame, instance, image):
                cutouts[instance.object_id].append(cutout)
    subjects = []
    for key, known in dataset.objects.items():
        poses = [i.pose for frame in dataset.frames for i in frame.instances if i.object_id == key]
        rotations, distances = zip(*(allocentric(pose, known) for pose in poses), strict=True)
        viewpoints = NearbyViewpoints(rotations, distances, roll)
        renders = not needs_texture(known)
        if not renders:
            why = (
                f"{known.mesh_path} has no colours, and its shape looks the same in poses that the "
                "labels tell apart"
            )
            fix = "Give the mesh its texture, or list the symmetries in models_info if it is plain"
            if not cutouts[key]:
                raise DatasetError(f"{why}, and no frame shows enough of it. {fix}")
            logger.warning("%s, so %s is learnt from its frames alone. %s", why, known.name, fix)
        subjects.append(Subject(known, viewpoints, cutouts[key], roll, renders))
    return subjects


def needs_texture(known: KnownObject) -> bool:
    """Tell whether renders would look the same in poses that are not listed as symmetric."""
    if known.mesh.colours is not None:
        return False
    rotations = find_symmetries(known.mesh).transforms(7)[0]
    traces = np.einsum("aij,bij->ab", rotations, known.symmetries.transforms(90)[0])
    return bool((traces.max(axis=1) < 1 + 2 * np.cos(SAME_ROTATION)).any())


def empty_scenes(dataset: Dataset, *, limit: int = 200) -> list[Image]:
    """Return frames with their objects patched over, as backgrounds that resemble the real ones."""
    scenes = []
    for frame in dataset.frames[:: -(-len(dataset.frames) // limit)]:
        image = frame.read_image()
        covered = dataset.object_pixels(frame).view(np.uint8)
        hole = cv2.dilate(covered, np.ones((max(image.shape) // 40,) * 2, np.uint8)) > 0
        image[hole] = 128
        image[hole] = np.roll(image, (image.shape[0] // 3, image.shape[1] // 3), (0, 1))[hole]
        scenes.append(shrunk_photograph(image))
    return scenes
