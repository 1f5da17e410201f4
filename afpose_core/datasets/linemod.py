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
from afpose_core.datasets.splits import DERIVED_SPLITS, EVERY_FRAME, derived_split
from afpose_core.errors import DatasetError
from afpose_core.files.documents import read_yaml, reading

SPLITS = ("test", "train", "val")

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

    def scene_folders(self) -> list[Path]:
        return list(labels.numbered_folders(self.root / "data").values())

    @staticmethod
    def remove_frames(folder: Path, numbers: Collection[int]) -> None:
        """Take frames out of a scene's labels and splits. The others stay in their splits."""
        if not _lists(folder):
            labelled = _labelled(_read_records(folder))
            for split in DERIVED_SPLITS:
                lines = (f"{number:04}\n" for number in derived_split(labelled, split))
                (folder / f"{split}.txt").write_text("".join(lines))
        for path in (folder / "gt.yml", folder / "info.yml"):
            kept = {key: entry for key, entry in read_yaml(path).items() if int(key) not in numbers}
            path.write_text(yaml.dump(kept, Dumper=yaml.CSafeDumper, default_flow_style=None))
        for path in folder.glob("*.txt"):
            words = path.read_text(encoding="utf-8-sig").split()
            if all(word.isdecimal() for word in words):
                path.write_text("".join(f"{word}\n" for word in words if int(word) not in numbers))

    def frames(
        self, split: str, object_ids: Collection[int], *, with_empty_frames: bool = False
    ) -> Iterator[Frame]:
        """A listed frame is read even if it is empty, and another object's folder never is."""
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


def _read_records(folder: Path) -> dict[int, Any]:
    with reading(path := folder / "gt.yml"):
        return {int(number): entry for number, entry in read_yaml(path).items()}


def _labelled(records: dict[int, Any]) -> list[int]:
    return sorted(number for number, entry in records.items() if entry)


def _read_list(folder: Path, split: str) -> list[int]:
    with reading(path := folder / f"{split}.txt"):
        return list(dict.fromkeys(map(int, path.read_text(encoding="utf-8-sig").split())))


def _split_numbers(folder: Path, split: str, labelled: list[int]) -> tuple[list[int], bool]:
    """Return a split's frames, and whether afpose had to choose them."""
    lists = _lists(folder)
    if (folder / f"{split}.txt").is_file():
        numbers = _read_list(folder, split)
        if split in ("test", "val") and "train" in lists:
            if trained_on := set(_read_list(folder, "train")).intersection(numbers):
                logger.warning(
                    "Leaving %d frames out of %s, since train.txt lists them too",
                    len(trained_on),
                    folder / f"{split}.txt",
                )
            numbers = [number for number in numbers if number not in trained_on]
        return numbers, False
    if split == EVERY_FRAME:
        listed = dict.fromkeys(number for name in lists for number in _read_list(folder, name))
        return (list(listed) if lists else labelled), False
    if split in DERIVED_SPLITS and not lists:
        return derived_split(labelled, split), True
    splits = {path.stem for path in folder.glob("*.txt")}.union(() if lists else DERIVED_SPLITS)
    raise DatasetError(
        f"{folder} has no split {split!r}; its splits are: {', '.join(sorted(splits))}"
    )


def _scene_frames(
    scene: int, folder: Path, split: str, object_ids: Collection[int]
) -> Iterator[Frame]:
    label_path, info_path = folder / "gt.yml", folder / "info.yml"
    records = _read_records(folder)
    numbers, is_derived = _split_numbers(folder, split, _labelled(records))
    source = path if (path := folder / f"{split}.txt").is_file() else label_path
    with reading(info_path):
        cameras = {int(number): entry for number, entry in read_yaml(info_path).items()}
    pictures = labels.image_folder(folder)
    images, masks, depths = map(
        labels.numbered_images, (pictures, folder / "mask", folder / "depth")
    )
    for number in numbers:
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
        yield Frame(
            scene, number, image, label_path, camera, instances, *depth, is_split_derived=is_derived
        )
