"""`sensor_msgs/PointCloud2` messages, built from the message's definition."""

import numpy as np

from afpose_ros.bags.writing import message


def points_of(metres, camera):
    """Return the points (rows, columns, 3) of a depth image, with NaN for no reading."""
    rays = camera.unproject(camera.pixel_grid())
    return rays * (np.where(metres > 0, metres, np.nan) / rays[..., 2])[..., None]


def cloud_fields(points, colours=None, *, order="<", kind="f4", padding=0):
    """Return a cloud's PointFields as tuples, and its other fields but the header.

    Points are laid out as PCL's are, with a gap before the colour.
    """
    points = points.reshape(-1, *points.shape[-2:])
    size, datatype = np.dtype(kind).itemsize, {"f4": 7, "f8": 8, "i2": 3}[kind]
    layout = {"names": ["xyz", "rgb"], "formats": [(order + kind, 3), order + "u4"]}
    records = np.zeros(points.shape[:2], np.dtype(layout | {"offsets": [0, 4 * size]}))
    records["xyz"] = points
    fields = [(name, index * size, datatype, 1) for index, name in enumerate("xyz")]
    if colours is not None:
        records["rgb"] = colours.reshape(points.shape) @ (65536, 256, 1) + 0xFF000000
        fields.append(("rgb", 4 * size, 7, 1))
    rows = np.pad(records.view(np.uint8), ((0, 0), (0, padding)))
    return fields, {
        "height": len(points),
        "width": points.shape[1],
        "is_bigendian": order == ">",
        "point_step": records.itemsize,
        "row_step": rows.shape[1],
        "data": rows.ravel(),
        "is_dense": False,
    }


def cloud_message(header, points, colours=None, **layout):
    fields, others = cloud_fields(points, colours, **layout)
    fields = [message("sensor_msgs/PointField", *field) for field in fields]
    return message("sensor_msgs/PointCloud2", header=header, fields=fields, **others)
