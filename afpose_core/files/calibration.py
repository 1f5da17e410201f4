"""Cameras from ROS calibration files and from the command line."""

from pathlib import Path

import numpy as np

from afpose_core.errors import CameraError
from afpose_core.files.documents import read_yaml, reading
from afpose_core.geometry import Camera
from afpose_core.geometry.lens import Lens


def read_calibration(path: Path, *, rectified: bool = False) -> Camera:
    """Read the camera of the raw or the rectified images from ROS's `camera_calibration` file."""
    document = read_yaml(path)
    with reading(path):
        coefficients = (document.get("distortion_coefficients") or {"data": []})["data"]
        size = int(document["image_width"]), int(document["image_height"])
        try:
            if rectified:
                projection = np.array(document["projection_matrix"]["data"], float).reshape(3, 4)
                return Camera.from_matrix(projection[:, :3], size=size)
            return Camera.from_matrix(
                np.array(document["camera_matrix"]["data"], float),
                size=size,
                lens=Lens.from_ros(
                    document.get("distortion_model") or "plumb_bob",
                    [float(value) for value in coefficients],
                ),
            )
        except CameraError as error:
            raise type(error)(f"{path}: {error}") from error


def parse_camera(text: str, *, rectified: bool = False) -> Camera:
    """Return the camera that `fx,fy,cx,cy` or the path of a calibration file describes."""
    path = Path(text.removeprefix("file://")).expanduser()
    if "," not in text or path.is_file():
        return read_calibration(path, rectified=rectified)
    try:
        fx, fy, cx, cy = (float(value) for value in text.split(","))
    except ValueError as error:
        raise CameraError(
            f"the camera {text!r} is neither a file nor the four numbers fx,fy,cx,cy"
        ) from error
    return Camera(fx, fy, cx, cy)
