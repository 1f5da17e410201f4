"""The Linemod_preprocessed layout: a folder for each object, with lists for the splits."""

import logging
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import yaml

from afpose_core.datasets import labels
from afpose_core.datasets.frames import Frame, Instance
from afpose_core.errors import DatasetError
from afpose_core.files.documents import read_yaml, reading

SPLITS = ("test", "train", "val")
EVERY_FRAME = "all"

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class LinemodLayout:
    root: Path

    @property
    def info_path(self) -> Path:
        return self.root / "models" / "models_info.yml"

    def object_infos(self) -> dict[int, dict[str, Any]]:
        """Return the `models_info` entry of each object that has frames, which may be empty."""
        with reading(self.info_path):
            document = read_yaml(self.info_path) if self.info_path.exists() else {}
            infos = {int(key): dict(info) for key, info in document.items()}
        ids = {key for folder in self.scene_folders() for key in _subjects(folder)}
        return {key: infos.get(key, {}) for key in sorted(ids)}

    def mesh_path(self, object_id: int) -> Path:
        return self.root / "models" / f"obj_{object_id:02}.ply"

    def splits(self) -> list[str]:
        listed = {split for folder in self.scene_folders() for split in _lists(folder)}
        return sorted(listed) or [EVERY_FRAME]

    def scene_folders(self) -> list[Path]:
        return list(labels.numbered_folders(self.root / "data").values())

    @staticmethod
    def remove_frames(folder: Path, numbers: Collection[int]) -> None:
        """Take frames out of a scene's labels and splits."""
        for path in (folder / "gt.yml", folder / "info.yml"):
            kept = {key: entry for key, entry in read_yaml(path).items() if int(key) not in numbers}
            path.write_text(yaml.dump(kept, Dumper=yaml.CSafeDumper, default_flow_style=None))
        for path in folder.glob("*.txt"):
            words = path.read_text(encoding="utf-8-sig").split()
            if all(word.isdecimal() for word in words):
                path.write_text("".join(f"{word}\n" for word in words if int(word) not in numbers))

    def frames(self, split: str, object_ids: Collection[int]) -> Iterator[Frame]:
        for scene, folder in labels.numbered_folders(self.root / "data").items():
            if not _subjects(folder).isdisjoint(object_ids):
                yield from _scene_frames(scene, folder, split, object_ids)


def _subjects(folder: Path) -> set[int]:
    """Return the objects that a folder is for: that of its number, or else all that it labels."""
    path, own, found = folder / "gt.yml", int(folder.name), set()
    if not path.is_file():
        return {own}
    # Parsed as a stream, since the first frame nearly always settles it.
    with reading(path), path.open("rb") as file:
        texts = (getattr(event, "value", None) for event in yaml.parse(file, yaml.CSafeLoader))
        for key, value in pairwise(texts):
            if key == "obj_id" and value:
                found.add(int(float(value)))
                if own in found:
                    return {own}
    return found or {own}


def _lists(folder: Path) -> list[str]:
    return [split for split in SPLITS if (folder / f"{split}.txt").is_file()]


def _listed_numbers(folder: Path, split: str) -> list[int] | None:
    """Return a split's frames, or `None` for a folder that is not divided into splits."""
    if (path := folder / f"{split}.txt").is_file():
        with reading(path):
            return list(dict.fromkeys(map(int, path.read_text(encoding="utf-8-sig").split())))
    if _lists(folder):
        splits = ", ".join(sorted(path.stem for path in folder.glob("*.txt")))
        raise DatasetError(f"{folder} has no split {split!r}; its splits are: {splits}")
    if split != EVERY_FRAME:
        logger.warning(
            "%s has no train.txt or test.txt, so every split is every labelled frame: a model that "
            "was trained on it has seen them all",
            folder,
        )
    return None


def _scene_frames(
    scene: int, folder: Path, split: str, object_ids: Collection[int]
) -> Iterator[Frame]:
    label_path, info_path = folder / "gt.yml", folder / "info.yml"
    numbers = _listed_numbers(folder, split)
    source = label_path if numbers is None else folder / f"{split}.txt"
    with reading(label_path):
        records = {int(number): entry for number, entry in read_yaml(label_path).items()}
    with reading(info_path):
        cameras = {int(number): entry for number, entry in read_yaml(info_path).items()}
    pictures = labels.image_folder(folder)
    images, masks, depths = map(
        labels.numbered_images, (pictures, folder / "mask", folder / "depth")
    )
    for number in sorted(key for key in records if records[key]) if numbers is None else numbers:
        image = labels.frame_image(images, number, pictures, f"{source}, frame {number}")
        with reading(where := f"{info_path}, frame {number}"):
            camera = labels.parse_frame_camera(cameras[number], image, where)
            depth = depths.get(number), labels.parse_depth_unit(cameras[number])
        with reading(where := f"{label_path}, frame {number}"):
            instances = tuple(
                Instance(
                    int(record["obj_id"]),
                    labels.parse_pose(record, where),
                    # A folder's masks are of its own object, when it labels others too.
                    masks.get(number) if len(records[number]) == 1 else None,
                    labels.parse_box_size(record.get("obj_bb")),
                )
                for record in records[number]
                if int(record["obj_id"]) in object_ids
            )
        yield Frame(scene, number, image, label_path, camera, instances, *depth)
