"""What a dataset holds, whatever its layout on disk."""

import hashlib
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from afpose_core.arrays import Array, Image, Mask, image_size
from afpose_core.errors import DatasetError
from afpose_core.files.images import MILLIMETRE, read_depth, read_image, read_mask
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
    """A labelled image. `scene` is the number of the folder that holds it."""

    scene: int
    number: int
    image_path: Path
    label_path: Path
    camera: Camera
    instances: tuple[Instance, ...]
    depth_path: Path | None = None
    depth_unit: float = MILLIMETRE

    def read_image(self) -> Image:
        return read_image(self.image_path)

    def read_depth(self) -> Array | None:
        """Return the depth in metres, registered to the image, if the frame has any."""
        return read_depth(self.depth_path, unit=self.depth_unit) if self.depth_path else None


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
        """Digest the labels and the images' sizes on disk, to tell when a job's input changed."""
        digest = hashlib.sha256()
        for known in self.objects.values():
            digest.update(known.mesh.vertices.tobytes())
        for frame in self.frames:
            poses = [instance.pose.as_matrix().round(6).tolist() for instance in frame.instances]
            facts = frame.scene, frame.number, frame.image_path.stat().st_size, frame.camera, poses
            digest.update(repr(facts).encode())
        return digest.hexdigest()

    @property
    def usual_camera(self) -> Camera:
        return Counter(frame.camera for frame in self.frames).most_common(1)[0][0]

    def description(self) -> dict[str, object]:
        return {
            "dataset": self.root.resolve().name,
            "split": self.split,
            "frames": len(self.frames),
        }
