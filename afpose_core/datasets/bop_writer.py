"""Writing labelled frames in the BOP layout."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from afpose_core.arrays import Array, Image
from afpose_core.datasets.frames import Instance, KnownObject
from afpose_core.files.depth_units import MILLIMETRE
from afpose_core.files.documents import write_json
from afpose_core.files.images import as_millimetres, write_image
from afpose_core.files.meshes import write_mesh
from afpose_core.geometry import Camera, Pose


class BopWriter:
    """Frames go to disk as they come, and `finish` writes the labels. Cameras must be pinholes."""

    def __init__(self, root: Path, *known: KnownObject, depth_unit: float = MILLIMETRE) -> None:
        self.root, self._known, self._depth_scale = root, known, depth_unit / MILLIMETRE
        self._visible: dict[str, dict[int, Any]] = defaultdict(dict)
        self._poses: dict[str, dict[int, Any]] = defaultdict(dict)
        self._cameras: dict[str, dict[int, Any]] = defaultdict(dict)

    def add(
        self,
        split: str,
        number: int,
        image: Image,
        camera: Camera,
        poses: Sequence[Pose],
        depth: Array | None = None,
        *,
        stamp: float | None = None,
    ) -> tuple[Any, Any]:
        """Add a frame with poses of the first object. Return the records, for `note`.

        `depth` is in metres, and registered to the image.
        """
        record: dict[str, Any] = {"cam_K": camera.as_matrix().ravel().tolist()}
        if stamp is not None:
            record["stamp"] = stamp
        if camera.is_crop:
            record["is_crop"] = True
        pictures = {"rgb": image}
        if depth is not None:
            pictures["depth"] = as_millimetres(depth / self._depth_scale)
            record["depth_scale"] = self._depth_scale
        for kind, pixels in pictures.items():
            (folder := self._scene(split) / kind).mkdir(parents=True, exist_ok=True)
            write_image(folder / f"{number:06}.png", pixels)
        labels = [
            {
                "cam_R_m2c": pose.rotation.ravel().tolist(),
                "cam_t_m2c": (pose.translation / MILLIMETRE).tolist(),
                "obj_id": self._known[0].id,
            }
            for pose in poses
        ]
        self.note(split, number, record, labels)
        return record, labels

    def add_instances(
        self,
        split: str,
        number: int,
        image: Image,
        camera: Camera,
        instances: Sequence[Instance],
        depth: Array | None = None,
    ) -> None:
        """Add a frame with instances of any of the objects, and their visible shares."""
        _, labels = self.add(split, number, image, camera, [one.pose for one in instances], depth)
        for label, instance in zip(labels, instances, strict=True):
            label["obj_id"] = instance.object_id
        self._visible[split][number] = [{"visib_fract": one.visible_fraction} for one in instances]

    def note(self, split: str, number: int, camera: Any, labels: Any) -> None:
        """Take the records of a frame whose pictures are written already."""
        self._cameras[split][number], self._poses[split][number] = camera, labels

    def image_path(self, split: str, number: int) -> Path:
        return self._scene(split) / "rgb" / f"{number:06}.png"

    def finish(self) -> dict[str, int]:
        """Return the number of frames in each split."""
        models = self.root / "models"
        models.mkdir(parents=True, exist_ok=True)
        for known in self._known:
            write_mesh(models / f"obj_{known.id:06}.ply", known.mesh, units="mm", with_texture=True)
        write_json(models / "models_info.json", {known.id: _info(known) for known in self._known})
        for split, shares in self._visible.items():
            write_json(self._scene(split) / "scene_gt_info.json", shares)
        for split, poses in self._poses.items():
            write_json(self._scene(split) / "scene_gt.json", poses)
            write_json(self._scene(split) / "scene_camera.json", self._cameras[split])
        return {split: len(poses) for split, poses in self._poses.items()}

    def _scene(self, split: str) -> Path:
        return self.root / split / "000001"


def _info(known: KnownObject) -> dict[str, Any]:
    info: dict[str, Any] = {"name": known.name, "diameter": known.diameter / MILLIMETRE}
    low, size = known.mesh.bounds[0] / MILLIMETRE, np.ptp(known.mesh.bounds, axis=0) / MILLIMETRE
    for index, axis in enumerate("xyz"):
        info |= {f"min_{axis}": float(low[index]), f"size_{axis}": float(size[index])}
    if known.symmetries.discrete:
        info["symmetries_discrete"] = [
            Pose(pose.rotation, pose.translation / MILLIMETRE).as_matrix().ravel().tolist()
            for pose in known.symmetries.discrete
        ]
    if known.symmetries.continuous:
        info["symmetries_continuous"] = [
            {"axis": axis.tolist(), "offset": (offset / MILLIMETRE).tolist()}
            for axis, offset in known.symmetries.continuous
        ]
    return info
