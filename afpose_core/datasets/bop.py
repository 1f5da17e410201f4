"""The BOP layout: a folder for each split, and in it one for each scene."""

import filecmp
import logging
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from afpose_core.datasets import labels
from afpose_core.datasets.frames import Frame, Instance
from afpose_core.datasets.splits import DERIVED_SPLITS, EVERY_FRAME, derived_split
from afpose_core.errors import DatasetError
from afpose_core.files.documents import read_json, reading, write_json

LABEL_FILES = ("scene_gt.json", "scene_gt_info.json", "scene_camera.json")

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class BopLayout:
    root: Path

    @property
    def info_path(self) -> Path:
        return self._model_file("models_info.json")

    def object_infos(self) -> dict[int, dict[str, Any]]:
        """Return each object's `models_info` entry. One with only a mesh has an empty one."""
        with reading(self.info_path):
            document = read_json(self.info_path) if self.info_path.exists() else {}
            infos = {int(key): dict(info) for key, info in document.items()}
        numbers = (path.stem.removeprefix("obj_") for path in self.root.glob("models*/obj_*.ply"))
        ids = {*infos, *(int(number) for number in numbers if number.isdecimal())}
        if not ids:
            raise DatasetError(f"{self.root} has no meshes, such as {self.mesh_path(1)}")
        return {key: infos.get(key, {}) for key in sorted(ids)}

    def mesh_path(self, object_id: int) -> Path:
        return self._model_file(f"obj_{object_id:06}.ply")

    def splits(self) -> list[str]:
        return sorted({path.parents[1].name for path in self.root.glob("*/*/scene_gt*.json")})

    def scene_folders(self) -> list[Path]:
        return sorted(path for path in self.root.glob("*/*") if labels.image_folder(path).is_dir())

    @staticmethod
    def remove_frames(folder: Path, numbers: Collection[int]) -> None:
        """Take frames out of a scene's labels."""
        sensor = labels.scene_sensors(folder)[0]
        for name in LABEL_FILES:
            if (path := labels.sensor_path(folder, name, sensor)).is_file():
                write_json(
                    path, {k: v for k, v in read_json(path).items() if int(k) not in numbers}
                )

    def frames(
        self, split: str, object_ids: Collection[int], *, with_empty_frames: bool = False
    ) -> Iterator[Frame]:
        """`SPLIT#SENSOR` chooses among the sensors of a dataset that has several."""
        split, _, named = split.partition("#")
        if split not in (*self.splits(), EVERY_FRAME):
            splits = ", ".join(self.splits()) or "none"
            raise DatasetError(f"{self.root} has no split {split!r}; its splits are: {splits}")
        announced = set()
        for name in self.splits() if split == EVERY_FRAME else [split]:
            for scene, folder in labels.numbered_folders(self.root / name).items():
                sensors = labels.scene_sensors(folder)
                if (sensor := named or sensors[0]) not in sensors:
                    raise DatasetError(
                        f"{folder} has no sensor {sensor!r}; its sensors are: "
                        f"{', '.join(filter(None, sensors)) or 'one, without a name'}"
                    )
                if sensors[1:] and not named and sensor not in announced:
                    announced.add(sensor)
                    logger.info(
                        "Reading the sensor %r. For another, give --split '%s#%s'",
                        sensor,
                        name,
                        sensors[1],
                    )
                is_shared = split in DERIVED_SPLITS and self._is_in_both_splits(folder.name)
                yield from _scene_frames(
                    scene,
                    folder,
                    sensor,
                    object_ids,
                    name if is_shared else None,
                    with_empty_frames,
                )

    def _is_in_both_splits(self, scene: str) -> bool:
        """Tell whether a test scene is a copy of the training scene of that name, or a link."""
        files = []
        for folder in (self.root / split / scene for split in DERIVED_SPLITS):
            path = labels.sensor_path(folder, "scene_gt.json", labels.scene_sensors(folder)[0])
            if not path.is_file():
                return False
            files.append((path, labels.image_folder(folder)))
        (test_labels, test_images), (train_labels, train_images) = files
        if not filecmp.cmp(test_labels, train_labels, shallow=False):
            return False
        names = [path.name for path in labels.numbered_images(test_images).values()]
        return filecmp.cmpfiles(test_images, train_images, names, shallow=False)[0] == names

    def _model_file(self, name: str) -> Path:
        """Prefer the coloured meshes to the plain ones."""
        paths = [self.root / folder / name for folder in ("models", "models_cad", "models_eval")]
        return next((path for path in paths if path.is_file()), paths[0])


def _scene_frames(
    scene: int,
    folder: Path,
    sensor: str,
    object_ids: Collection[int],
    derive: str | None,
    with_empty: bool,
) -> Iterator[Frame]:
    """`derive` is the split to take from a scene that serves for both training and testing."""
    label_path, info_path, camera_path, depth_folder, *mask_folders = (
        labels.sensor_path(folder, name, sensor)
        for name in (*LABEL_FILES, "depth", "mask_visib", "mask")
    )
    records, cameras = read_json(label_path), read_json(camera_path)
    infos = read_json(info_path) if info_path.is_file() else {}
    pictures = labels.image_folder(folder, sensor)
    images, depths = map(labels.numbered_images, (pictures, depth_folder))
    with reading(label_path):
        keys = {int(key): key for key in records}
    for number in derived_split(keys, derive) if derive else sorted(keys):
        key, instances = keys[number], []
        with reading(where := f"{label_path}, frame {number}"):
            for index, record in enumerate(records[key]):
                if int(record["obj_id"]) not in object_ids:
                    continue
                with reading(f"{info_path}, frame {number}"):
                    info = infos[key][index] if key in infos else {}
                    box_size = labels.parse_box_size(info.get("bbox_obj"))
                    visible = float(info.get("visib_fract", 1.0))
                # Renderers label all that is in their scene, in view or not.
                if visible == 0 or info.get("px_count_visib") == 0:
                    continue
                name = f"{number:06}_{index:06}.png"
                masks = [one / name for one in mask_folders]
                mask = next((path for path in masks if path.is_file()), None)
                pose = labels.parse_pose(record, where)
                instances.append(Instance(int(record["obj_id"]), pose, mask, box_size, visible))
        if instances or (with_empty and number in images):
            image = labels.frame_image(images, number, pictures, where)
            with reading(where := f"{camera_path}, frame {number}"):
                camera = labels.parse_frame_camera(cameras[key], image, where)
                depth = depths.get(number), labels.parse_depth_unit(cameras[key])
            yield Frame(
                scene,
                number,
                image,
                label_path,
                camera,
                tuple(instances),
                *depth,
                is_split_derived=bool(derive),
                is_background=not records[key],
            )
