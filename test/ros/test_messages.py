from dataclasses import replace

import numpy as np
import pytest

from afpose_core.errors import BagError
from afpose_core.geometry import Camera
from afpose_core.geometry.lens import Lens
from afpose_ros.bags.writing import header_message, info_message
from afpose_ros.messages import camera_from_info, is_rectified, topic_names
from afpose_ros.transforms import Transforms
from support.poses import assert_near, pose_of

CAMERA = Camera(1000, 1000, 639.5, 479.5, (1280, 960), Lens("plumb_bob", (-0.2, 0, 0, 0, 0)))
INFO = info_message(header_message(0), CAMERA)


def test_camera_info_with_binning_a_region_or_only_k():
    assert camera_from_info(INFO) == CAMERA
    region = replace(INFO.roi, x_offset=100, y_offset=40, width=800, height=600)
    binned = camera_from_info(replace(INFO, binning_x=2, binning_y=2, roi=region))
    assert binned == Camera(500, 500, 269.5, 219.5, (400, 300), CAMERA.lens)
    bare = replace(INFO, width=0, height=0, distortion_model="", d=np.zeros(0), p=np.zeros(12))
    assert camera_from_info(bare) == Camera(1000, 1000, 639.5, 479.5)


def test_rectified_topics_use_the_projection_matrix():
    assert [
        is_rectified(t) for t in ("/c/image_rect_color", "/c/rect/image", "/director/image_raw")
    ] == [True, True, False]
    assert camera_from_info(replace(INFO, p=INFO.p * 0.5), rectified=True) == Camera(
        500, 500, 319.75, 239.75, (1280, 960)
    )


def test_any_names_become_valid_and_distinct():
    names = ["cat", "M8 bolt", "M8-bolt", "6", "猫", "__x__"]
    assert list(topic_names(names).values()) == [
        "cat",
        "M8_bolt",
        "M8_bolt_2",
        "object_6",
        "object",
        "x",
    ]


def test_a_chain_is_interpolated_and_only_within_the_tolerance():
    tree = Transforms(tolerance_ns=60)
    tree.add("base", "camera", pose_of((0, 0, 90), (1, 0, 0)), None)
    tree.add("world", "base", pose_of(position=(0, 0, 0)), None)
    tree.add("world", "part", pose_of((0, 0, 20), (1, 2, 1)), 200)
    tree.add("world", "part", pose_of((0, 0, 0), (1, 1, 1)), 100)
    assert_near(
        tree.lookup("camera", "part", 150), pose_of((0, 0, -80), (1.5, 0, 1)), mm=1e-6, degrees=1e-5
    )
    assert_near(
        tree.lookup("camera", "part", 250), pose_of((0, 0, -70), (2, 0, 1)), mm=1e-6, degrees=1e-5
    )
    assert tree.lookup("camera", "part", 261) is None
    with pytest.raises(BagError, match="world -> part"):
        tree.require_link("camera", "cup")
