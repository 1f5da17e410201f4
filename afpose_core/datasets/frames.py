"""What a dataset holds, whatever its layout on disk."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from afpose_core.arrays import Array, Image, Mask, image_size
from afpose_core.datasets.splits import DERIVED_RULE
from afpose_core.errors import DatasetError
from afpose_core.files.depth_images import read_depth
from afpose_core.files.depth_units import MILLIMETRE
from afpose_core.files.fingerprints import fingerprint
from afpose_core.files.images import read_image, read_mask
from afpose_core.geometry import Camera, Mesh, Pose, Symmetries
from afpose_core.render.rasteriser import rasterise


@dataclass(frozen=True, eq=False)
class KnownObject:
    id: int
    name: str
    mesh: Mesh
    mesh_path: Path
    diameter: float
    symmetries: Symmetries = field(default_factory=Symmetries)

    def fingerprint(self) -> str:
        return fingerprint(self.id, self.name, self.mesh, self.diameter, self.symmetries)


@dataclass(frozen=True, eq=False)
class Instance:
    """One object in one frame. `box_size` is the width and height in pixels, where labelled."""

    object_id: int
    pose: Pose
    mask_path: Path | None = None
    box_size: tuple[float, float] | None = None
    visible_fraction: float = 1.0


@dataclass(frozen=True, eq=False)
class Frame:
    """A labelled image. `scene` is the number of the folder that holds it.

    `is_split_derived` says that afpose chose the frame's split, and `is_background` that its labels
    list no object at all.
    """

    scene: int
    number: int
    image_path: Path
    label_path: Path
    camera: Camera
    instances: tuple[Instance, ...]
    depth_path: Path | None = None
    depth_unit: float = MILLIMETRE
    is_split_derived: bool = False
    is_background: bool = False

    def read_image(self) -> Image:
        return read_image(self.image_path)

    def read_depth(self) -> Array | None:
        """Return the depth in metres, registered to the image, if the frame has any."""
        return read_depth(self.depth_path, unit=self.depth_unit) if self.depth_path else None

    def fingerprint(self) -> str:
        labels = [
            (one.object_id, one.pose.as_matrix().round(6), one.mask_path, one.visible_fraction)
            for one in self.instances
        ]
        pictures = self.image_path, self.depth_path, self.depth_unit
        return fingerprint(self.scene, self.number, self.camera, pictures, labels)


@dataclass(frozen=True, eq=False)
class Dataset:
    """One split of a dataset, narrowed to some of its objects, which are keyed by id."""

    root: Path
    split: str
    objects: dict[int, KnownObject]
    frames: tuple[Frame, ...]

    def mask(self, frame: Frame, instance: Instance) -> Mask:
        """Return an instance's pixels, from its mask file, or else rendered from the mesh."""
        if instance.mask_path is None:
            mesh = self.objects[instance.object_id].mesh
            return rasterise(mesh, instance.pose, frame.camera).mask
        mask = read_mask(instance.mask_path)
        if image_size(mask) != frame.camera.size:
            raise DatasetError(f"{instance.mask_path} is not of the size of {frame.image_path}")
        return mask

    def object_pixels(self, frame: Frame) -> Mask:
        """Return every pixel that a mask file or a rendered mesh gives to a labelled object."""
        covered = np.zeros(frame.camera.known_size[::-1], bool)
        for instance in frame.instances:
            mesh = self.objects[instance.object_id].mesh
            covered |= rasterise(mesh, instance.pose, frame.camera).mask
            if instance.mask_path is not None:
                covered |= self.mask(frame, instance)
        return covered

    def fingerprint(self) -> str:
        """Digest the objects, the labels and the images, to tell when a job's input changed."""
        return fingerprint(
            [known.fingerprint() for known in self.objects.values()],
            [frame.fingerprint() for frame in self.frames],
        )

    @property
    def usual_camera(self) -> Camera:
        return Counter(frame.camera for frame in self.frames).most_common(1)[0][0]

    @property
    def split_rule(self) -> str | None:
        """How the split was made, if afpose had to make it."""
        return DERIVED_RULE if any(frame.is_split_derived for frame in self.frames) else None

    def description(self) -> dict[str, object]:
        return {
            "dataset": self.root.resolve().name,
            "split": self.split,
            "frames": len(self.frames),
            **({"split_rule": self.split_rule} if self.split_rule else {}),
        }
