"""Cameras from calibration files, and from the command line."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from afpose_core.arrays import Array, Size
from afpose_core.errors import CameraError
from afpose_core.files.calibration_formats import bare_numbers, numbers, read_document
from afpose_core.files.depth_units import MILLIMETRE
from afpose_core.files.documents import reading
from afpose_core.files.extrinsics import parse_pose, read_extrinsics
from afpose_core.files.inputs import named_path
from afpose_core.geometry import Camera, Pose
from afpose_core.geometry.lens import Lens
from afpose_core.geometry.rotations import nearest_rotation

# What programs call each entry, in lower case and without spaces or underscores.
MATRIX = ("cameramatrix", "k", "intrinsics", "intrinsicmatrix", "mtx", "camk")
SCALARS = (("fx",), ("fy",), ("cx", "ppx"), ("cy", "ppy"))
COEFFICIENTS = (
    "distortioncoefficients", "distortioncoeffs", "distcoeffs", "distcoeff", "distortion", "dist",
    "d", "coeffs",
)  # fmt: skip
PROJECTION = ("projectionmatrix", "projection", "p")
RECTIFICATION = ("rectificationmatrix", "rectification", "r")
SIZE = ("resolution", "imagesize", "cameraresolution")
MAX_LISTED = 8


class Calibration(NamedTuple):
    """A camera, and what else its file states.

    `partner_from_camera` is its pose in its stereo partner's frame, from the baseline in P.
    `depth_unit` is the metres in one unit of integer depth.
    """

    camera: Camera
    partner_from_camera: Pose | None = None
    depth_unit: float | None = None
    colour_from_depth: Pose | None = None

    def place(self) -> Pose:
        """Return a depth camera's pose in the colour camera's frame."""
        if (place := self.colour_from_depth or self.partner_from_camera) is None:
            raise CameraError(
                "the depth camera's calibration does not say where it is. Add its position in the "
                "colour camera's optical frame, in metres, as `color_from_depth: [x, y, z]`"
            )
        return place


def parse_camera(text: str, *, rectified: bool = False) -> Camera:
    """Return the intrinsics alone, which give poses in the camera's own optical frame."""
    return parse_calibration(text, rectified=rectified).camera


def parse_calibration(text: str, *, rectified: bool = False) -> Calibration:
    """Read `fx,fy,cx,cy`, the nine numbers of K, or the calibration file at a path.

    A depth camera's `fx,fy,cx,cy` may go on with `x,y,z` and `qx,qy,qz,qw`.
    """
    if source := calibration_file(text):
        return _read(*source, rectified=rectified)
    values = bare_numbers(text)
    if len(values) == 9:
        return Calibration(Camera.from_matrix(values))
    if len(values) not in (4, 7, 11):
        raise CameraError(f"the camera {text!r} is neither a file nor the four numbers fx,fy,cx,cy")
    fx, fy, cx, cy, *place = values
    return Calibration(
        Camera(fx, fy, cx, cy), colour_from_depth=parse_pose(place) if place else None
    )


def calibration_file(text: str) -> tuple[Path, str] | None:
    """Return the file that a text names, and NAME if it is `FILE#NAME`, unless it is numbers."""
    path, (file, _, name) = named_path(text), text.rpartition("#")
    if os.path.exists(path):  # noqa: PTH110
        return path, ""
    if file:
        return named_path(file), name
    return None if "," in text else (path, "")


def uses_projection(matrix: Array, projection: Array, *, rectified: bool) -> bool:
    """Tell whether P holds the intrinsics. Ensenso's rectified images have an identity K."""
    return bool(projection[:1].any() and (rectified or (len(matrix) == 9 and matrix[0] == 1)))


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


def _read(path: Path, name: str, *, rectified: bool) -> Calibration:
    with reading(path):
        try:
            document = read_document(path)
            cameras, whole = _cameras(document), _tidy(document)
            if name in cameras:
                return _calibration(cameras[name], whole, rectified=rectified)
            if not name and len({_identity(one) for one in cameras.values()}) == 1:
                return _calibration(next(iter(cameras.values())), whole, rectified=rectified)
            choices = [f"#{title}" if title else "nothing" for title in cameras]
            listing = " or ".join(choices[:MAX_LISTED]) + " and so on" * (len(choices) > MAX_LISTED)
            raise CameraError(f"choose one of its cameras, by adding {listing} to the file's name")
        except CameraError as error:
            raise type(error)(f"{path}: {error}") from error


def _tidy(section: Mapping[Any, Any]) -> dict[str, Any]:
    return {re.sub("[ _]", "", str(key).lower()): value for key, value in section.items()}


def _cameras(document: Mapping[Any, Any]) -> dict[str, dict[str, Any]]:
    """Return each camera's entries, which are the whole file or a section of it."""
    sections = {"": document} | {str(k): v for k, v in document.items() if isinstance(v, dict)}
    tidy = {title: _tidy(section) for title, section in sections.items()}
    cameras = {title: one for title, one in tidy.items() if _matrix(one) is not None}
    if not cameras:
        raise CameraError("it has no camera_matrix, K, cam_K or intrinsics, nor fx, fy, cx and cy")
    return cameras


def _identity(entries: Mapping[str, Any]) -> str:
    """BOP lists a camera for each image, and they are often the same but for where they are."""
    return repr([entries["camk"], entries.get("depthscale")] if "camk" in entries else id(entries))


def _matrix(entries: Mapping[str, Any]) -> Any:
    """Return K in any form, or fx, fy, cx and cy."""
    given = _entry(entries, MATRIX)
    if given is not None and (not isinstance(given, dict) or "data" in given):
        return given
    scalars = [_entry(entries, keys) for keys in SCALARS]
    return None if None in scalars else scalars


def _calibration(
    entries: Mapping[str, Any], whole_file: Mapping[str, Any], *, rectified: bool
) -> Calibration:
    matrices = (numbers(_entry(entries, keys)) for keys in (PROJECTION, RECTIFICATION))
    shared = {**whole_file, **entries}
    return Calibration(
        _camera(entries, rectified=rectified),
        stereo_pose(*matrices, rectified=rectified),
        _depth_unit(shared),
        read_extrinsics(shared),
    )


def _depth_unit(entries: Mapping[str, Any]) -> float | None:
    """Read `depth_scale`, which has three meanings. Their likely values are far apart."""
    scale = float(_entry(entries, ("depthscale",)) or 0)
    if scale >= 100:
        return 1 / scale  # Open3D's and TUM's units in a metre.
    if scale > 0.02 or (scale > 0 and "camk" in entries):
        return scale * MILLIMETRE  # BOP's millimetres in a unit.
    return scale if 0 < scale <= 0.005 else None  # RealSense's metres in a unit.


def _camera(entries: Mapping[str, Any], *, rectified: bool) -> Camera:
    if (model := str(entries.get("cameramodel") or "pinhole")).lower() != "pinhole":
        raise CameraError(f"the camera model {model!r} is not read: calibrate it as a pinhole")
    matrix, size = numbers(_matrix(entries)), _size(entries)
    projection = numbers(_entry(entries, PROJECTION))
    if len(matrix) == 12 or (len(matrix) == 16 and matrix[15] == 1):
        if matrix[3:12:4].any():
            raise CameraError("its matrix has a translation: give the 3 x 3 camera matrix")
        matrix = matrix.reshape(-1, 4)[:3, :3].ravel()
    if len(matrix) == 9 and "intrinsicmatrix" in entries and not matrix[[2, 5]].any():
        matrix = matrix.reshape(3, 3).T.ravel()  # Open3D and MATLAB write it by columns.
    if uses_projection(matrix, projection, rectified=rectified):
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
    coefficients = numbers(given).tolist()
    model = entries.get("distortionmodel") or ("equidistant" if entries.get("fisheyemodel") else "")
    if not model and "coeffs" in entries:
        # RealSense's Python names its models as `distortion.brown_conrady`.
        model = str(entries.get("model") or "").removeprefix("distortion.")
    if not model and len(coefficients) == 4 and any(coefficients) and "fisheyemodel" not in entries:
        raise CameraError(
            "four distortion coefficients may be a fisheye's or not: say which in a YAML file, "
            "with `distortion_model: equidistant` or `distortion_model: plumb_bob`"
        )
    return Lens.from_ros(str(model or "plumb_bob"), coefficients)


def _size(entries: Mapping[str, Any]) -> Size | None:
    sides = [_entry(entries, (f"image{side}", side)) for side in ("width", "height")]
    size = numbers(_entry(entries, SIZE) if sides == [None, None] else sides)
    if not size.any():
        return None
    if len(size) != 2 or not np.isfinite(size).all():
        raise CameraError("its image size needs both a width and a height")
    return int(size[0]), int(size[1])


def _entry(entries: Mapping[str, Any], keys: tuple[str, ...]) -> Any:
    return next((entries[key] for key in keys if entries.get(key) is not None), None)
