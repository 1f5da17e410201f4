"""A depth camera's place beside its colour camera, from the entries of a calibration file."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from afpose_core.arrays import Array
from afpose_core.errors import CameraError
from afpose_core.files.calibration_formats import numbers
from afpose_core.geometry import Pose
from afpose_core.geometry.rotations import nearest_rotation

# In lower case and without underscores. Only names that tell the direction are read.
TO_COLOUR = ("colorfromdepth", "colourfromdepth", "depthtocolor", "depthtocolour")
FROM_COLOUR = ("depthfromcolor", "depthfromcolour", "colortodepth", "colourtodepth")
MAX_BASELINE = 3.0
ROTATION_TOLERANCE = 0.02


def read_extrinsics(entries: Mapping[str, Any]) -> Pose | None:
    """Return `colour_from_depth`, if the entries hold it or its inverse."""
    for key in (*TO_COLOUR, *FROM_COLOUR):
        if entries.get(key) is not None:
            pose = parse_pose(entries[key])
            return pose if key in TO_COLOUR else pose.inverse()
    return None


def parse_pose(value: Any) -> Pose:
    """Read x,y,z with or without a quaternion, a matrix, or a `translation` and a `rotation`."""
    if isinstance(value, dict) and "translation" in value:
        translation, rotation = _vector(value["translation"]), _rotation(value.get("rotation"))
    elif len(flat := numbers(value)) in (3, 7):
        translation, rotation = flat[:3], _rotation(flat[3:].tolist() or None)
    elif len(flat) == 12 or (len(flat) == 16 and np.allclose(flat[12:], (0, 0, 0, 1))):
        matrix = flat[:12].reshape(3, 4)
        translation, rotation = matrix[:, 3], _rotation(matrix[:, :3].tolist())
    else:
        raise CameraError(
            "the depth camera's place must be x,y,z or x,y,z,qx,qy,qz,qw or a 4 x 4 matrix by rows"
        )
    if len(translation) != 3 or not np.linalg.norm(translation) <= MAX_BASELINE:
        raise CameraError(
            f"the depth camera is at {translation.tolist()} from the colour camera: give x, y and "
            f"z in metres, up to {MAX_BASELINE:g}"
        )
    return Pose(rotation, translation)


def _vector(value: Any) -> Array:
    is_message = isinstance(value, dict) and "x" in value
    return numbers([value[key] for key in "xyzw" if key in value] if is_message else value)


def _rotation(value: Any) -> Array:
    if value is None:
        return np.eye(3)
    flat = _vector(value)
    if len(flat) == 4 and abs(np.linalg.norm(flat) - 1) < ROTATION_TOLERANCE:
        return Pose.from_quaternion_xyzw(flat, np.zeros(3)).rotation
    if len(flat) == 9 and np.isfinite(flat).all():
        matrix = flat.reshape(3, 3)
        if np.ndim(value) == 1 and not np.allclose(matrix, matrix.T, atol=1e-4):
            raise CameraError(
                "a rotation of nine numbers in a line may be by rows or, as RealSense's is, by "
                "columns: write it as three rows"
            )
        if abs((rotation := nearest_rotation(matrix)) - matrix).max() < ROTATION_TOLERANCE:
            return rotation
    raise CameraError(
        f"the depth camera's rotation, {flat.tolist()}, is neither a unit quaternion nor a "
        "rotation matrix"
    )
