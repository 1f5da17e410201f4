"""The points and colours of `sensor_msgs/PointCloud2`, from rclpy or from a bag."""

import re
from typing import Any

import numpy as np

from afpose_core.arrays import Array, Image
from afpose_core.errors import ImageError
from afpose_core.files.depth_units import SAMPLED_VALUES, usual_unit
from afpose_core.files.sensors import intensity_image
from afpose_core.geometry.cloud_images import PointCloud

MAX_POINTS = 16_000_000
# PointField's datatypes.
FIELD_TYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 8: "f8"}
PACKED_COLOUR = ("rgb", "rgba")
# Frames whose origin is not a sensor, by their usual names.
ROBOT_FRAME = re.compile(
    r"(^|[_/])(base|base_link|base_footprint|odom|map|world|workspace|tool0|flange|link_?0)$"
)


def is_cloud(message: Any) -> bool:
    return hasattr(message, "point_step")


def has_colour(message: Any) -> bool:
    names = {field.name for field in message.fields}
    return not names.isdisjoint(PACKED_COLOUR) or names >= {"r", "g", "b"}


def decode_cloud(
    message: Any, *, unit: float | None = None, max_points: int = MAX_POINTS
) -> tuple[PointCloud, float]:
    """Return a cloud in metres, and the unit that it was in. Its size is checked first."""
    count, limit = message.width * message.height, min(max_points, MAX_POINTS)
    if not 0 < count <= limit:
        raise ImageError(
            f"the point cloud has {count} points: afpose takes from 1 to {limit / 1e6:g} million"
        )
    fields = {field.name: field for field in message.fields}
    if not fields.keys() >= {"x", "y", "z"}:
        raise ImageError(
            f"the point cloud has no x, y and z, only: {', '.join(fields) or 'nothing'}"
        )
    x, y, z = (_values(message, fields[name]) for name in "xyz")
    with np.errstate(over="ignore", invalid="ignore"):
        points = np.stack([x, y, z], axis=-1, dtype=np.float32, casting="unsafe")
        # Drivers mark a missing point with NaN, with infinity, or with the origin.
        distance = abs(points[..., 0]) + abs(points[..., 1]) + abs(points[..., 2])
        points[~((distance > 0) & (distance < np.inf))] = np.nan
    sample = distance.ravel()[:: count // SAMPLED_VALUES | 1]
    unit = unit or usual_unit(sample if z.dtype.kind == "f" else z)
    if unit != 1:
        points *= unit
    in_sensor_frame = not ROBOT_FRAME.search(message.header.frame_id.lower())
    colours = _colours(message, fields)
    if colours is not None and colours.min() == colours.max():
        colours = None
    return PointCloud(points, colours, in_sensor_frame), unit


def _colours(message: Any, fields: dict[str, Any]) -> Image | None:
    if name := next((name for name in PACKED_COLOUR if name in fields), None):
        # PCL's layout, which is 0xAARRGGBB even where the field is declared a float.
        packed = _values(message, fields[name], "u4").astype("<u4")
        return np.ascontiguousarray(packed[..., None].view(np.uint8)[..., 2::-1])
    if fields.keys() >= {"r", "g", "b"}:
        colours = np.stack([_values(message, fields[name]) for name in "rgb"], axis=-1)
        return colours if colours.dtype == np.uint8 else intensity_image(colours)
    if "intensity" in fields:
        return intensity_image(_values(message, fields["intensity"]))
    return None


def _values(message: Any, field: Any, code: str | None = None) -> Array:
    """Return a view (rows, columns) of one field."""
    if not (code := code or FIELD_TYPES.get(field.datatype)):
        raise ImageError(f"the cloud's field {field.name!r} has the unknown type {field.datatype}")
    kind = np.dtype(f"{'>' if message.is_bigendian else '<'}{code}")
    data, row = np.frombuffer(message.data, np.uint8), message.width * message.point_step
    # Filters that drop points often leave `row_step` as it was, or at zero.
    step = row if len(data) == row * message.height else max(message.row_step, row)
    if field.offset + kind.itemsize > message.point_step:
        raise ImageError(f"the cloud's field {field.name!r} runs past the end of a point")
    if len(data) < step * (message.height - 1) + row:
        raise ImageError(
            f"the point cloud is truncated: {len(data)} bytes do not hold {message.width} x "
            f"{message.height} points of {message.point_step} bytes"
        )
    shape, strides = (message.height, message.width), (step, message.point_step)
    return np.ndarray(shape, kind, data, field.offset, strides)
