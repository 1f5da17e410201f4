"""Depth images as files: PNG, TIFF and NumPy's `.npy`."""

from pathlib import Path

import cv2
import numpy as np

from afpose_core.arrays import Array, Size, image_size
from afpose_core.errors import FileFormatError, ImageError
from afpose_core.files.depth_units import in_metres
from afpose_core.files.documents import map_array, reading
from afpose_core.files.images import check_size, encoded_size, read_pixels
from afpose_core.files.sensors import is_grey

# In order of preference, where a frame's depth was saved in several forms.
DEPTH_SUFFIXES = (".png", ".tif", ".tiff", ".npy")


def read_depth(path: Path, *, unit: float | None = None) -> Array:
    """Return depth in metres. Without a `unit`, integers are millimetres and floats metres."""
    return in_metres(read_depth_values(path), unit)[0]


def read_depth_values(path: Path) -> Array:
    """Return a depth image's values (height, width) as they are stored."""
    values = _mapped(path) if _is_array(path) else read_pixels(path, cv2.IMREAD_UNCHANGED)
    if values.shape[2:] == (3,) and is_grey(values):
        values = values[..., 0]
    if values.ndim != 2 or values.dtype.kind not in "uif" or values.dtype.itemsize == 1:
        channels = "one channel" if values.ndim == 2 else f"{values.shape[2]} channels"
        raise ImageError(
            f"{path} is not a depth image: it has {channels} of {values.dtype}, and depth is one "
            "channel of 16-bit integers or floats. Save the raw depth, not a picture of it"
        )
    return np.array(values)


def depth_size(path: Path) -> Size:
    """Return a depth image's size from its header alone."""
    return image_size(_mapped(path)) if _is_array(path) else encoded_size(path, str(path))


def holds_depth(path: Path) -> bool:
    """Tell whether a file could be depth. A 16-bit monochrome picture could."""
    try:
        return path.suffix.lower() in DEPTH_SUFFIXES and bool(read_depth_values(path).size)
    except (ImageError, FileFormatError):
        return False


def _is_array(path: Path) -> bool:
    return path.suffix.lower() == ".npy"


def _mapped(path: Path) -> Array:
    """Map an array without reading it, and drop a batch or channel axis of length one."""
    with reading(path):
        stored = map_array(path)
    values = stored.squeeze() if stored.ndim > 2 else stored
    if values.ndim not in (2, 3):
        raise ImageError(f"{path} is not a depth image: its shape is {stored.shape}")
    check_size(image_size(values), str(path))
    return np.asarray(values)
