"""Checks that a dataset's meshes, poses and images describe the same world."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from afpose_core.datasets.frames import Dataset, Frame, Instance, KnownObject
from afpose_core.errors import CameraError, DatasetError

DIAMETER_RANGE = (0.002, 20.0)
MIN_APPARENT_PIXELS = 3.0
# The closest pair of units is the inch and the centimetre, a factor of 2.54 apart.
MAX_SIZE_RATIO = 2.0


def with_checked_cameras(frames: Sequence[Frame]) -> tuple[Frame, ...]:
    """Refuse a dataset in which no camera fits its image.

    If only some seem not to, its frames are crops that follow the object, as T-LESS's are.
    """
    faults, cameras = [], {frame.camera: frame for frame in frames}
    for camera, frame in cameras.items():
        try:
            camera.for_size(camera.known_size)
        except CameraError as error:
            faults.append(f"{frame.image_path}: {error}")
    if faults and len(faults) == len(cameras):
        raise DatasetError(f'{faults[0]}. In a dataset, add "is_crop": true beside a crop\'s cam_K')
    return tuple(
        replace(f, camera=replace(f.camera, is_crop=True)) if faults else f for f in frames
    )


def check_labels(dataset: Dataset) -> None:
    """Refuse the first label that cannot be right, naming its file and frame."""
    for frame in dataset.frames:
        for instance in frame.instances:
            known = dataset.objects[instance.object_id]
            if fault := _label_fault(frame, instance, known):
                raise DatasetError(f"{frame.label_path}, frame {frame.number}: {fault}")
    for known in dataset.objects.values():
        size = known.mesh.diameter
        if not DIAMETER_RANGE[0] <= size <= DIAMETER_RANGE[1]:
            raise DatasetError(
                f"{known.mesh_path} is {size * 1000:.3g} mm across: the units of meshes and "
                "poses must be millimetres"
            )
        if not 1 / MAX_SIZE_RATIO < size / known.diameter < MAX_SIZE_RATIO:
            raise DatasetError(
                f"{known.mesh_path} is {size * 1000:.4g} mm across, but models_info gives a "
                f"diameter of {known.diameter * 1000:.4g}: the units of both must be millimetres"
            )


def _label_fault(frame: Frame, instance: Instance, known: KnownObject) -> str | None:
    points = instance.pose.apply(known.mesh.hull)
    size, distance = known.mesh.diameter, float(np.linalg.norm(points.mean(axis=0)))
    units = (
        f"the mesh {known.mesh_path} and the pose seem to be in different units (both must be "
        f"millimetres): {known.name} is {size * 1000:.4g} across at a distance of "
        f"{np.linalg.norm(instance.pose.translation) * 1000:.4g}, so "
    )
    outside = f"{known.name} lies wholly outside the image {frame.image_path}"
    if points[:, 2].max() <= 0:
        return f"{outside}, behind the camera"
    if points[:, 2].min() <= 0:
        return f"{units}it would reach behind the camera" if distance < size else outside
    if frame.camera.fx * size / distance < MIN_APPARENT_PIXELS:
        return f"{units}it would cover less than {MIN_APPARENT_PIXELS:g} pixels"
    pixels = frame.camera.project(points)
    low, high = pixels.min(axis=0), pixels.max(axis=0)
    if (high < 0).any() or (low > frame.camera.known_size).any():
        return outside
    if instance.box_size is not None:
        # Some datasets clip their boxes to the image and some do not, so allow for either.
        whole, labelled = (high - low).max(), max(instance.box_size)
        clipped = (np.minimum(high, frame.camera.known_size) - np.maximum(low, 0)).max()
        if labelled > MAX_SIZE_RATIO * whole or labelled + 2 < clipped / MAX_SIZE_RATIO:
            return f"{units}it would span {whole:.0f} pixels, but its box spans {labelled:.0f}"
    return None
