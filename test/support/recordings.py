"""Bags with no true poses, as a user records them."""

import cv2
import numpy as np

from afpose_core.render.rasteriser import rasterise
from afpose_core.render.shading import shade
from afpose_ros.bags import writing
from afpose_ros.messages import SECOND
from support import boards
from support.bags import tf_message, write_ros2
from support.synthetic import CAMERA, PART

BOARD_FILE = "{kind: grid, dictionary: 4X4_50, columns: 4, rows: 3, marker_mm: 48, gap_mm: 12}"


def record(path, frames, *, depth, views=None, camera=CAMERA):
    entries = []
    for number, (image, metres) in enumerate(frames):
        stamp = SECOND + number * SECOND // 10
        header = writing.header_message(stamp)
        messages = {"/camera/camera_info": writing.info_message(header, camera)}
        messages["/camera/image_raw"] = writing.image_message(header, image)
        if depth:
            messages["/camera/depth/image_raw"] = writing.depth_message(header, metres)
        if views:
            messages["/tf"] = tf_message(stamp, "table", header.frame_id, views[number].inverse())
        entries += [(topic, stamp, one) for topic, one in messages.items()]
    return write_ros2(path, entries)


def on_board(view, place, *, slid=0.0):
    """Photograph a part beside a printed board, which has `slid` along the table's x."""
    picture = cv2.GaussianBlur(np.dstack([boards.grid()] * 3), (0, 0), 0.9)
    table_from_picture = [[0.0005, 0, slid - 0.134], [0, -0.0005, 0.2], [0, 0, 0], [0, 0, 1]]
    homography = CAMERA.as_matrix() @ view.as_matrix()[:3] @ table_from_picture
    image = cv2.warpPerspective(picture, homography, CAMERA.size, borderValue=(90,) * 3)
    raster = rasterise(PART.mesh, view @ place, CAMERA)
    shade(PART.mesh, view @ place, raster, np.random.default_rng(5)).lay_over(image)
    return image, None
