"""Opening a dataset of either layout."""

import logging
from collections.abc import Sequence
from pathlib import Path

from afpose_core.datasets.bop import BopLayout
from afpose_core.datasets.checks import check_labels, with_checked_cameras
from afpose_core.datasets.frames import Dataset
from afpose_core.datasets.labels import object_name, parse_object
from afpose_core.datasets.linemod import LinemodLayout
from afpose_core.datasets.splits import EVERY_FRAME
from afpose_core.errors import DatasetError
from afpose_core.files.documents import reading

logger = logging.getLogger(__name__)


def find_layout(root: Path) -> LinemodLayout | BopLayout:
    if not root.is_dir():
        raise DatasetError(f"the dataset {root} is not a folder")
    if any(root.glob("data/*/gt.yml")):
        return LinemodLayout(root)
    if BopLayout(root).splits():
        return BopLayout(root)
    raise DatasetError(
        f"{root} is not a dataset: it has neither data/NN/gt.yml (Linemod_preprocessed) nor "
        "SPLIT/NNNNNN/scene_gt.json (BOP). A folder of images goes to `predict` or `make-bag`, "
        "with --camera"
    )


def object_names(root: Path) -> dict[int, str]:
    """Return the name of each object in a dataset, by id."""
    layout = find_layout(root)
    with reading(layout.info_path):
        infos = layout.object_infos()
        return {key: object_name(key, info, layout.mesh_path(key)) for key, info in infos.items()}


def object_ids(root: Path, objects: Sequence[str | int]) -> list[int]:
    """Return the ids of objects given by id or name, or else of all."""
    names = object_names(root)
    return list(dict.fromkeys(_object_id(str(wanted), names, root) for wanted in objects or names))


def load_every_split(root: Path, *, objects: Sequence[str | int] = ()) -> Dataset:
    """Read all labelled frames, each once."""
    return load_dataset(root, split=EVERY_FRAME, objects=objects)


def load_dataset(
    root: Path, *, split: str, objects: Sequence[str | int] = (), with_empty_frames: bool = False
) -> Dataset:
    """Read and check one split's labels, for objects given by id or name, or else for all.

    `with_empty_frames` keeps the frames that show none of the objects, and the named objects that
    are in no frame. Any pose of an absent object is false, which an evaluation must count.
    """
    layout, names, ids = find_layout(root), object_names(root), object_ids(root, objects)
    frames = tuple(layout.frames(split, ids, with_empty_frames=with_empty_frames))
    labelled = {instance.object_id for frame in frames for instance in frame.instances}
    if with_empty_frames and frames and objects:
        labelled = set(ids)
    absent = [names[key] for key in ids if key not in labelled]
    if absent and (objects or not labelled):
        raise DatasetError(f"the split {split!r} of {root} has no frame of {', '.join(absent)}")
    infos = layout.object_infos()
    with reading(layout.info_path):
        known = {k: parse_object(k, infos[k], layout.mesh_path(k)) for k in ids if k in labelled}
    dataset = Dataset(root, split, known, with_checked_cameras(frames))
    check_labels(dataset)
    if dataset.split_rule and split != EVERY_FRAME:
        logger.info("%s. The split %r has %d frames", dataset.split_rule, split, len(frames))
    return dataset


def _object_id(wanted: str, names: dict[int, str], root: Path) -> int:
    for key, name in names.items():
        if wanted == name or (wanted.isdecimal() and int(wanted) == key):
            return key
    listing = ", ".join(f"{key} ({name})" for key, name in names.items())
    raise DatasetError(f"{root} has no object {wanted!r}; its objects are: {listing}")
