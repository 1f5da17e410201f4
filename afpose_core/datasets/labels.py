"""The records that both layouts share: poses, cameras, objects and numbered image files."""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from afpose_core.datasets.frames import KnownObject
from afpose_core.errors import CameraError, DatasetError, FileFormatError
from afpose_core.files.depth_units import MILLIMETRE
from afpose_core.files.images import IMAGE_SUFFIXES, encoded_size
from afpose_core.files.meshes import read_mesh
from afpose_core.geometry import Camera, Pose, Symmetries
from afpose_core.geometry.rotations import nearest_rotation

ROTATION_TOLERANCE = 0.02
# The sensors that BOP scores in XYZ-IBD, ITODD-MV and IPD. XYZ-IBD has a Photoneo too.
SCORED_SENSORS = ("", "xyz", "3dlong", "photoneo")

# Each LineMod object's name and diameter in mm. Other datasets reuse the ids, so both must match.
LINEMOD_OBJECTS = {
    1: ("ape", 102.1), 2: ("benchvise", 247.5), 3: ("bowl", 167.4), 4: ("camera", 172.5),
    5: ("can", 201.4), 6: ("cat", 154.5), 7: ("cup", 124.3), 8: ("driller", 261.5),
    9: ("duck", 109.0), 10: ("eggbox", 164.6), 11: ("glue", 175.9), 12: ("holepuncher", 145.5),
    13: ("iron", 278.1), 14: ("lamp", 282.6), 15: ("phone", 212.4),
}  # fmt: skip
# Linemod_preprocessed lists no symmetries, but these two are scored with ADD-S by convention.
LINEMOD_HALF_TURN_SYMMETRIC = ("eggbox", "glue")


def parse_pose(record: dict[str, Any], where: str) -> Pose:
    """Read a labelled pose, and orthonormalise a rotation that is only a little off."""
    matrix = np.array(record["cam_R_m2c"], float).reshape(3, 3)
    translation = np.array(record["cam_t_m2c"], float).reshape(3) * MILLIMETRE
    if not (np.isfinite(matrix).all() and np.isfinite(translation).all()):
        raise DatasetError(f"{where}: the pose holds a value that is not finite")
    rotation = nearest_rotation(matrix)
    offset = np.abs(rotation - matrix).max()
    if offset > ROTATION_TOLERANCE:
        fault = (
            "it is a reflection"
            if np.linalg.det(matrix) < 0
            else f"an entry is {offset:.3g} from the nearest one, past {ROTATION_TOLERANCE}"
        )
        raise DatasetError(f"{where}: cam_R_m2c is not a rotation: {fault}")
    return Pose(rotation, translation)


def parse_frame_camera(record: dict[str, Any], image: Path, where: str) -> Camera:
    try:
        camera = Camera.from_matrix(record["cam_K"], size=encoded_size(image, str(image)))
        return replace(camera, is_crop=bool(record.get("is_crop")))
    except CameraError as error:
        raise DatasetError(f"{where}: {error}") from error


def parse_depth_unit(record: dict[str, Any]) -> float:
    """Return the metres that one count of a frame's depth image stands for."""
    return float(record.get("depth_scale", 1.0)) * MILLIMETRE


def parse_box_size(box: list[float] | None) -> tuple[float, float] | None:
    """Read (x, y, width, height), where BOP writes -1 for an object that cannot be seen."""
    return (float(box[2]), float(box[3])) if box and min(box[2:]) > 0 else None


def parse_object(object_id: int, info: dict[str, Any], mesh_path: Path) -> KnownObject:
    mesh = read_mesh(mesh_path, units="mm")
    diameter = float(info["diameter"]) * MILLIMETRE if "diameter" in info else mesh.diameter
    name = object_name(object_id, {**info, "diameter": diameter / MILLIMETRE}, mesh_path)
    symmetries = listed_symmetries(info)
    if not symmetries.discrete and "name" not in info and name in LINEMOD_HALF_TURN_SYMMETRIC:
        half_turn = Pose.from_rotation(np.diag([-1.0, -1.0, 1.0]))
        symmetries = Symmetries((half_turn,), symmetries.continuous)
    return KnownObject(object_id, name, mesh, mesh_path, diameter, symmetries)


def listed_symmetries(info: dict[str, Any]) -> Symmetries:
    """Read the symmetries of an entry of `models_info`."""
    matrices = [np.array(row, float).reshape(4, 4) for row in info.get("symmetries_discrete", [])]
    discrete = [Pose(nearest_rotation(m[:3, :3]), m[:3, 3] * MILLIMETRE) for m in matrices]
    continuous = [
        (np.array(entry["axis"], float), np.array(entry["offset"], float) * MILLIMETRE)
        for entry in info.get("symmetries_continuous", [])
    ]
    return Symmetries(tuple(discrete), tuple(continuous))


def object_name(object_id: int, info: dict[str, Any], mesh_path: Path) -> str:
    """Return the name in an object's `models_info` entry, or LineMod's, or one from its id."""
    if "name" in info:
        return str(info["name"])
    if object_id in LINEMOD_OBJECTS and ("diameter" in info or mesh_path.is_file()):
        name, diameter_mm = LINEMOD_OBJECTS[object_id]
        size = info.get("diameter") or _millimetres_across(mesh_path, mesh_path.stat().st_mtime_ns)
        if abs(float(size) - diameter_mm) < 1:
            return name
    return f"object_{object_id}"


@lru_cache(maxsize=64)
def _millimetres_across(mesh_path: Path, _version: int) -> float:
    """Give 0 for a broken mesh, which is an error only if its object is used."""
    try:
        return read_mesh(mesh_path, units="mm").diameter / MILLIMETRE
    except FileFormatError:
        return 0.0


def scene_sensors(scene: Path) -> list[str]:
    """Return the sensors that a BOP scene has labels for, the default first.

    A scene of one sensor names none, which is `""` here. One of several has `scene_gt_NAME.json`.
    """
    names = (path.stem.removeprefix("scene_gt") for path in scene.glob("scene_gt*.json"))
    sensors = [name[1:] for name in names if (scene / f"scene_camera{name}.json").is_file()]

    def preference(sensor: str) -> tuple[int, bool, str]:
        has_depth = sensor_path(scene, "depth", sensor).is_dir()
        return (*SCORED_SENSORS, sensor).index(sensor), not has_depth, sensor

    return sorted(sensors, key=preference) or [""]


def sensor_path(scene: Path, name: str, sensor: str) -> Path:
    """Return a scene's file or folder for a sensor, as `rgb_photoneo` is for `rgb`."""
    path = scene / name
    return path.with_stem(f"{path.stem}_{sensor}") if sensor else path


def image_folder(scene: Path, sensor: str | None = None) -> Path:
    """Return the folder of a scene's frames, which is `gray` for a monochrome camera."""
    sensor = scene_sensors(scene)[0] if sensor is None else sensor
    folders = [sensor_path(scene, name, sensor) for name in ("rgb", "gray")]
    return next((folder for folder in folders if folder.is_dir()), folders[0])


def numbered_images(folder: Path) -> dict[int, Path]:
    """Index a folder's images by the number in their names. PNG wins over a JPEG copy."""
    paths = sorted(folder.glob("*"), key=lambda path: path.suffix.lower() == ".png")
    return {
        int(path.stem): path
        for path in paths
        if path.stem.isdecimal() and path.suffix.lower() in IMAGE_SUFFIXES
    }


def frame_image(images: dict[int, Path], number: int, folder: Path, where: str) -> Path:
    if number not in images:
        raise DatasetError(f"{where}: {folder} has no PNG, JPEG or TIFF image with this number")
    return images[number]


def numbered_folders(folder: Path) -> dict[int, Path]:
    paths = sorted(path for path in folder.glob("*") if path.name.isdecimal() and path.is_dir())
    return {int(path.name): path for path in paths}
