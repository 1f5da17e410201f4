"""The Linemod_preprocessed layout: a folder for each object, with lists for the splits."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from afpose_core.datasets import labels
from afpose_core.datasets.frames import Frame, Instance
from afpose_core.errors import DatasetError
from afpose_core.files.documents import read_yaml, reading


@dataclass(frozen=True)
class LinemodLayout:
    root: Path

    @property
    def info_path(self) -> Path:
        return self.root / "models" / "models_info.yml"

    def object_infos(self) -> dict[int, dict[str, Any]]:
        """Return the `models_info` entry of each object that has frames."""
        with reading(self.info_path):
            infos = {int(key): dict(info) for key, info in read_yaml(self.info_path).items()}
        return {key: infos.get(key, {}) for key in labels.numbered_folders(self.root / "data")}

    def mesh_path(self, object_id: int) -> Path:
        return self.root / "models" / f"obj_{object_id:02}.ply"

    def splits(self) -> list[str]:
        return sorted(
            {path.stem for path in self.root.glob("data/*/*.txt")} & {"train", "val", "test"}
        )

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
            if scene in object_ids:
                yield from _scene_frames(scene, folder, split, object_ids)


def _scene_frames(
    scene: int, folder: Path, split: str, object_ids: Collection[int]
) -> Iterator[Frame]:
    list_path, label_path, info_path = (folder / n for n in (f"{split}.txt", "gt.yml", "info.yml"))
    if not list_path.is_file():
        splits = ", ".join(sorted(path.stem for path in folder.glob("*.txt"))) or "none"
        raise DatasetError(f"{folder} has no split {split!r}; its splits are: {splits}")
    with reading(list_path):
        numbers = dict.fromkeys(map(int, list_path.read_text(encoding="utf-8-sig").split()))
    with reading(label_path):
        records = {int(number): entry for number, entry in read_yaml(label_path).items()}
    with reading(info_path):
        cameras = {int(number): entry for number, entry in read_yaml(info_path).items()}
    images, masks, depths = (labels.numbered_images(folder / k) for k in ("rgb", "mask", "depth"))
    for number in numbers:
        image = labels.frame_image(images, number, folder / "rgb", f"{list_path}, frame {number}")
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
