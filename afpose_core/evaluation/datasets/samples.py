"""Which of a dataset's instances count, and the meshes that they are scored with."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

from pydantic import BaseModel, NonNegativeInt, TypeAdapter

from afpose_core.arrays import Array
from afpose_core.datasets import Dataset, Frame, KnownObject
from afpose_core.errors import DatasetError
from afpose_core.evaluation.scoring import Sample, Truth
from afpose_core.evaluation.scoring.samples import VISIBILITY_TOLERANCE
from afpose_core.files.documents import reading
from afpose_core.files.meshes import read_mesh
from afpose_core.observation import Observation

DEFAULT_TARGETS = ("test_targets_bop19.json", "test_targets_bop24.json")
MIN_VISIBLE = 0.1
# BOP gives ITODD a smaller visibility tolerance, and knows that dataset by its folder's name.
ITODD_TOLERANCE = 0.005
FRAME_NANOSECONDS = 10**9 // 30

Targets = dict[tuple[int, int], dict[int, int] | None]
"""For a scene and a frame, how many instances of each object are to be found, if that is said."""


class _Target(BaseModel):
    """Since 2024, BOP's targets list only images. Multi-view ones list each sensor's."""

    scene_id: int
    im_id: int | list[tuple[str, int]]
    obj_id: int | None = None
    inst_count: NonNegativeInt | None = None


def read_targets(dataset: Dataset, path: Path | None = None) -> Targets | None:
    """Read a targets file, or else the one that a BOP dataset has for its test split."""
    if path is None:
        paths = (dataset.root / name for name in DEFAULT_TARGETS)
        path = next(filter(Path.is_file, paths), None)
        if path is None or not dataset.split.startswith("test"):
            return None
    targets: Targets = {}
    with reading(path):
        for one in TypeAdapter(list[_Target]).validate_json(path.read_text(encoding="utf-8-sig")):
            if (one.obj_id is None) != (one.inst_count is None):
                raise ValueError("a target needs both obj_id and inst_count, or neither")
            for number in _image_numbers(one, dataset):
                key = one.scene_id, number
                if one.obj_id is None or one.inst_count is None:
                    targets[key] = None
                elif one.obj_id in dataset.objects:
                    targets[key] = (targets.get(key) or {}) | {one.obj_id: one.inst_count}
    if not any((frame.scene, frame.number) in targets for frame in dataset.frames):
        raise DatasetError(
            f"{path} lists no frame of the split {dataset.split!r} with these objects"
        )
    return targets


def _image_numbers(target: _Target, dataset: Dataset) -> list[int]:
    if isinstance(target.im_id, int):
        return [target.im_id]
    folder = dataset.frames[0].image_path.parent.name
    own = folder.partition("_")[2]
    return [number for sensor, number in target.im_id if own in ("", sensor)]


def scored_objects(dataset: Dataset) -> dict[str, KnownObject]:
    """Return the objects by name, with BOP's evenly sampled meshes where the dataset has them."""
    objects = {}
    for known in dataset.objects.values():
        path = dataset.root / "models_eval" / known.mesh_path.name
        if path.is_file() and path != known.mesh_path:
            known = replace(known, mesh=read_mesh(path, units="mm"), mesh_path=path)
        objects[known.name] = known
    return objects


def dataset_samples(
    dataset: Dataset,
    *,
    depth: bool = False,
    targets: Targets | None = None,
    complete_truth: bool = True,
    vsd: bool = True,
) -> Iterator[Sample]:
    """Yield the frames that count. Each scene's are stamped as a 30 Hz stream.

    Depth is read only for the estimator, if `depth`, and to score `vsd`.
    """
    if depth and not any(frame.depth_path for frame in dataset.frames):
        raise DatasetError(f"the split {dataset.split!r} of {dataset.root} has no depth images")
    numbers: dict[int, int] = defaultdict(int)
    with ThreadPoolExecutor(1) as aside:
        for frame in dataset.frames:
            if targets is None or (frame.scene, frame.number) in targets:
                numbers[frame.scene] += 1
                wanted = None if targets is None else targets[frame.scene, frame.number]
                stamp = (numbers[frame.scene] - 1) * FRAME_NANOSECONDS
                # Depth is decoded once, while the image is.
                read_depth = aside.submit(frame.read_depth).result if depth or vsd else _no_depth
                sample = frame_sample(dataset, frame, depth, wanted, stamp, read_depth)
                # Labels that leave some instances out can still say that a frame holds nothing.
                yield replace(sample, is_complete=complete_truth or frame.is_background)


def frame_sample(
    dataset: Dataset,
    frame: Frame,
    depth: bool = False,
    wanted: dict[int, int] | None = None,
    stamp: int = 0,
    read_depth: Callable[[], Array | None] | None = None,
) -> Sample:
    """An instance counts if it is among the `wanted` most visible, or else a tenth visible."""
    truths = []
    for index, one in enumerate(frame.instances):
        same_object = [other for other in frame.instances if other.object_id == one.object_id]
        rank = sorted(same_object, key=lambda other: -other.visible_fraction).index(one)
        counts = (
            one.visible_fraction >= MIN_VISIBLE
            if wanted is None
            else rank < wanted.get(one.object_id, 0)
        )
        name = dataset.objects[one.object_id].name
        truths.append(Truth(name, one.pose, f"{frame.scene} {index}", one.visible_fraction, counts))
    name = frame.image_path.relative_to(dataset.root).as_posix()
    read_depth = read_depth or frame.read_depth
    observe = partial(_observe, frame, read_depth if depth else _no_depth, stamp)
    is_itodd = "itodd" in (dataset.root.name.lower(), dataset.root.resolve().name.lower())
    return Sample(
        name,
        frame.scene,
        frame.number,
        frame.camera,
        tuple(truths),
        observe,
        stamp,
        read_depth=read_depth,
        is_stamp_recorded=False,
        visibility_tolerance=ITODD_TOLERANCE if is_itodd else VISIBILITY_TOLERANCE,
    )


def _no_depth() -> None:
    return None


def _observe(frame: Frame, read_depth: Callable[[], Array | None], stamp: int) -> Observation:
    image = frame.read_image()
    return Observation.from_image(image, frame.camera, stamp=stamp / 1e9, depth=read_depth())
