"""Cameras from the calibration files of ROS, OpenCV and Kalibr, and from the command line."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from afpose_core.arrays import Array, Size
from afpose_core.errors import CameraError
from afpose_core.files.calibration_formats import read_document
from afpose_core.files.documents import reading
from afpose_core.files.inputs import named_path
from afpose_core.geometry import Camera, Pose
from afpose_core.geometry.lens import Lens
from afpose_core.geometry.rotations import nearest_rotation

# What programs call each entry, in lower case and without spaces or underscores.
MATRIX = ("cameramatrix", "k", "intrinsics", "intrinsicmatrix", "mtx")
COEFFICIENTS = (
    "distortioncoefficients", "distortioncoeffs", "distcoeffs", "distcoeff", "distortion", "dist",
    "d",
)  # fmt: skip
PROJECTION = ("projectionmatrix", "projection", "p")
RECTIFICATION = ("rectificationmatrix", "rectification", "r")
SIZE = ("resolution", "imagesize", "cameraresolution")


class Calibration(NamedTuple):
    """A camera, and its pose in its stereo partner's frame if its projection has a baseline."""

    camera: Camera
    partner_from_camera: Pose | None = None


def parse_camera(text: str, *, rectified: bool = False) -> Camera:
    """Return the intrinsics alone, which give poses in the camera's own optical frame."""
    return parse_calibration(text, rectified=rectified).camera


def parse_calibration(text: str, *, rectified: bool = False) -> Calibration:
    """Read `fx,fy,cx,cy`, or the calibration file at a path.

    `FILE#NAME` chooses among a file's cameras.
    """
    path, (file, _, name) = named_path(text), text.rpartition("#")
    if file and not os.path.isfile(path):  # noqa: PTH113
        return _read(named_path(file), rectified=rectified, name=name)
    if "," not in text or os.path.isfile(path):  # noqa: PTH113
        return _read(path, rectified=rectified)
    try:
        fx, fy, cx, cy = (float(value) for value in text.split(","))
    except ValueError as error:
        raise CameraError(
            f"the camera {text!r} is neither a file nor the four numbers fx,fy,cx,cy"
        ) from error
    return Calibration(Camera(fx, fy, cx, cy))


def stereo_pose(projection: Array, rectification: Array, *, rectified: bool) -> Pose | None:
    """Return `partner_from_camera` from CameraInfo's flattened P and R, if P has a baseline."""
    if projection.size != 12 or not np.isfinite(projection).all():
        return None
    focal_lengths, offsets = projection[[0, 5]], projection[[3, 7]]
    if not offsets.any() or not focal_lengths.all():
        return None
    has_rotation = rectification.size == 9 and np.isfinite(rectification).all()
    rotation = np.eye(3)
    if has_rotation and rectification.any() and not rectified:
        rotation = nearest_rotation(rectification.reshape(3, 3))
    return Pose(rotation, np.append(-offsets / focal_lengths, 0))


def _read(path: Path, *, rectified: bool, name: str = "") -> Calibration:
    with reading(path):
        try:
            entries = _chosen(read_document(path), name)
            matrices = (_numbers(_entry(entries, keys)) for keys in (PROJECTION, RECTIFICATION))
            return Calibration(
                _camera(entries, rectified=rectified), stereo_pose(*matrices, rectified=rectified)
            )
        except CameraError as error:
            raise type(error)(f"{path}: {error}") from error


def _chosen(document: Mapping[Any, Any], name: str) -> dict[str, Any]:
    """Return one camera's entries, which are the whole file or a section of it."""
    sections = {"": document} | {str(k): v for k, v in document.items() if isinstance(v, dict)}
    tidy = {
        title: {re.sub("[ _]", "", str(key).lower()): value for key, value in section.items()}
        for title, section in sections.items()
    }
    cameras = {title: one for title, one in tidy.items() if _entry(one, MATRIX) is not None}
    if not cameras:
        raise CameraError("it has no camera_matrix, k or intrinsics")
    if name in cameras or (len(cameras) == 1 and not name):
        return cameras.get(name) or next(iter(cameras.values()))
    choices = " or ".join(f"#{title}" if title else "nothing" for title in cameras)
    raise CameraError(f"choose one of its cameras, by adding {choices} to the file's name")


def _camera(entries: Mapping[str, Any], *, rectified: bool) -> Camera:
    if (model := str(entries.get("cameramodel") or "pinhole")).lower() != "pinhole":
        raise CameraError(f"the camera model {model!r} is not read: calibrate it as a pinhole")
    matrix, size = _numbers(_entry(entries, MATRIX)), _size(entries)
    projection = _numbers(_entry(entries, PROJECTION))
    if rectified and projection.any():
        camera = Camera.from_matrix(projection.reshape(3, 4)[:, :3], size=size)
    elif len(matrix) == 4:
        fx, fy, cx, cy = matrix.tolist()
        camera = Camera(fx, fy, cx, cy, size, _lens(entries))
    elif len(matrix) == 9:
        camera = Camera.from_matrix(matrix, size=size, lens=_lens(entries))
    else:
        raise CameraError(f"its camera matrix has {len(matrix)} numbers, not 9")
    if rectified and not camera.lens.is_pinhole:
        raise CameraError(
            "it has no projection matrix, so the rectified images' intrinsics are unknown: give "
            "them as fx,fy,cx,cy"
        )
    roi = entries.get("roi") or {}
    if roi.get("width") and roi.get("height"):
        corner = int(roi.get("x_offset", 0)), int(roi.get("y_offset", 0))
        camera = camera.cropped(*corner, (int(roi["width"]), int(roi["height"])))
    camera = camera.binned(int(entries.get("binningx", 1)), int(entries.get("binningy", 1)))
    return camera.for_size(camera.size) if camera.size else camera


def _lens(entries: Mapping[str, Any]) -> Lens:
    given = _entry(entries, COEFFICIENTS)
    if given is None:
        for key, value in entries.items():
            if re.match(r"dist(?!ortionmodel)|[kp]\d$", key) and value:
                raise CameraError(f"its {key!r} is not read: give distortion_coefficients")
    coefficients = _numbers(given).tolist()
    model = entries.get("distortionmodel") or ("equidistant" if entries.get("fisheyemodel") else "")
    if not model and len(coefficients) == 4 and any(coefficients) and "fisheyemodel" not in entries:
        raise CameraError(
            "four distortion coefficients may be a fisheye's or not: say which in a YAML file, "
            "with `distortion_model: equidistant` or `distortion_model: plumb_bob`"
        )
    return Lens.from_ros(str(model or "plumb_bob"), coefficients)


def _size(entries: Mapping[str, Any]) -> Size | None:
    sides = [_entry(entries, (f"image{side}", side)) for side in ("width", "height")]
    size = _numbers(_entry(entries, SIZE) if sides == [None, None] else sides)
    if not size.any():
        return None
    if len(size) != 2 or not np.isfinite(size).all():
        raise CameraError("its image size needs both a width and a height")
    return int(size[0]), int(size[1])


def _entry(entries: Mapping[str, Any], keys: tuple[str, ...]) -> Any:
    return next((entries[key] for key in keys if entries.get(key) is not None), None)


def _numbers(value: Any) -> Array:
    """Flatten a list, rows of lists, or a matrix with its `data`."""
    value = value["data"] if isinstance(value, dict) else value
    return np.array([] if value is None else value, float).ravel()
