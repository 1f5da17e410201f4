"""Labelled images for the detector, made from a dataset's frames by 6D augmentation."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from afpose_core.arrays import Array, Image
from afpose_core.datasets import Dataset, Frame, Instance
from afpose_core.geometry import Camera, Pose
from afpose_core.geometry.rotations import rotation_from_axis_angle, rotation_towards
from afpose_core.geometry.warping import reproject
from afpose_core.markers.removal.fills import Refiller
from afpose_core.training.settings import Augmentation

CACHE_BYTES = 2**30
MIN_VISIBLE_FRACTION = 0.15


@dataclass(frozen=True, eq=False)
class Example:
    """An image in the training camera, perhaps resized.

    `window` is the box that is not blanked, as fractions of the image.
    """

    image: Image
    instances: tuple[Instance, ...]
    window: Array | None = None


ExampleSource = Callable[[np.random.Generator], Example]


@dataclass(frozen=True, eq=False)
class ViewChange:
    """A rotation of the camera, and a zoom that stands for moving every object nearer."""

    new_from_old: Array
    scale: float

    @classmethod
    def random(cls, rng: np.random.Generator, settings: Augmentation) -> "ViewChange":
        roll = np.radians(rng.uniform(-1, 1) * settings.roll_deg) * np.array([0, 0, 1])
        pan = np.radians(rng.uniform(-1, 1, 3) * settings.pan_deg) * np.array([1, 1, 0])
        scale = float(np.exp(rng.uniform(*np.log(sorted(settings.scale)))))
        return cls(rotation_from_axis_angle(pan) @ rotation_from_axis_angle(roll), scale)

    def apply_to_image(self, image: Array, source: Camera, target: Camera) -> Array:
        zoomed = replace(target, fx=target.fx * self.scale, fy=target.fy * self.scale)
        return reproject(image, source, zoomed, self.new_from_old.T)

    def apply_to_pose(self, pose: Pose, centre: Array) -> Pose:
        """Move the object's centre as the zoom does, and keep the side that it shows."""
        rotated = Pose.from_rotation(self.new_from_old) @ pose
        before = rotated.apply(centre)
        after = before / (1, 1, self.scale)
        rotation = rotation_towards(after) @ rotation_towards(before).T @ rotated.rotation
        return Pose(rotation, after - rotation @ centre)


def cached_image_reader(dataset: Dataset) -> Callable[[Frame], Image]:
    width, height = dataset.frames[0].camera.known_size
    return lru_cache(maxsize=CACHE_BYTES // (width * height * 3))(Frame.read_image)


class WholeFrames:
    """Draws a dataset's frames, scene and all, as the training camera would see them."""

    def __init__(self, dataset: Dataset, camera: Camera, settings: Augmentation) -> None:
        self._dataset, self._camera, self._settings = dataset, camera, settings
        self._read, self._refill = cached_image_reader(dataset), Refiller()

    def __call__(self, rng: np.random.Generator) -> Example:
        frame = self._dataset.frames[rng.integers(len(self._dataset.frames))]
        image = self._refill(self._read(frame), frame.image_path, rng)
        example = varied_frame(self._dataset, frame, image, self._camera, self._settings, rng)
        return narrow_view(example, rng, self._settings.crop_probability)


def varied_frame(
    dataset: Dataset,
    frame: Frame,
    image: Image,
    camera: Camera,
    settings: Augmentation,
    rng: np.random.Generator,
) -> Example:
    change = ViewChange.random(rng, settings)
    instances = tuple(
        Instance(
            one.object_id,
            change.apply_to_pose(one.pose, dataset.objects[one.object_id].mesh.centre),
        )
        for one in frame.instances
        if one.visible_fraction >= MIN_VISIBLE_FRACTION
    )
    return Example(change.apply_to_image(image, frame.camera, camera), instances)


def narrow_view(example: Example, rng: np.random.Generator, probability: float) -> Example:
    """Sometimes blank the borders, as they are when a camera has a narrower field of view."""
    if rng.random() >= probability:
        return example
    window = np.concatenate([rng.uniform(0, 0.25, 2), rng.uniform(0.75, 1, 2)])
    left, top, right, bottom = (window * np.tile(example.image.shape[1::-1], 2)).astype(int)
    image = np.zeros_like(example.image)
    image[top:bottom, left:right] = example.image[top:bottom, left:right]
    return Example(image, example.instances, window)
