from dataclasses import replace

import cv2
import numpy as np
import pytest

from afpose_core.errors import CameraError, ImageError
from afpose_core.geometry import Camera
from afpose_core.geometry.lens import Lens
from afpose_ros.bags.writing import header_message, info_message, message
from afpose_ros.cameras import CameraReader, camera_from_info, is_rectified
from afpose_ros.depth_encodings import HEADER, decode_depth
from afpose_ros.parameters.groups import CameraParameters

CAMERA = Camera(1000, 1000, 639.5, 479.5, (1280, 960), Lens("plumb_bob", (-0.2, 0, 0, 0, 0)))
INFO = info_message(header_message(0), CAMERA)
METRES = np.array([[0, 0.5, 1.25], [4.0, 0.75, 2.0]], np.float32)
COUNTS = (METRES * 1000).astype(np.uint16)


def optics(topic, frame, info_frame=None, *, baseline=0.0, **options):
    info = replace(INFO, header=header_message(0, info_frame or frame), p=INFO.p.copy())
    info.p[3] = -1000 * baseline
    image = replace(INFO, header=header_message(0, frame))
    return CameraReader(topic, CameraParameters(**options)).optics(image, info)


def test_camera_info_with_binning_a_region_or_only_k():
    assert camera_from_info(INFO) == CAMERA
    region = replace(INFO.roi, x_offset=100, y_offset=40, width=800, height=600)
    binned = camera_from_info(replace(INFO, binning_x=2, binning_y=2, roi=region))
    assert binned == Camera(500, 500, 269.5, 219.5, (400, 300), CAMERA.lens)
    bare = replace(INFO, width=0, height=0, distortion_model="", d=np.zeros(0), p=np.zeros(12))
    assert camera_from_info(bare) == Camera(1000, 1000, 639.5, 479.5)


def test_rectified_topics_use_the_projection_matrix_unless_the_user_says_otherwise():
    rectified = (
        "/c/image_rect_color",
        "/c/rect/image",
        "/c/image_rect_raw/compressed",
        "/undistorted",
    )
    assert all(map(is_rectified, rectified))
    assert not any(map(is_rectified, ("/director/image_raw", "/rect_cam/image_raw", "/c/image")))
    assert camera_from_info(replace(INFO, p=INFO.p * 0.5), rectified=True) == Camera(
        500, 500, 319.75, 239.75, (1280, 960)
    )
    assert optics("/c/image", "optical", rectified=True).camera.lens.is_pinhole
    assert not optics("/c/image_rect", "optical", rectified=False).camera.lens.is_pinhole


@pytest.mark.parametrize(
    ("topic", "frame", "info_frame", "shift"),
    [
        ("/d435/infra2/image_rect_raw", "d435_infra1_optical_frame", None, 0.05),
        ("/stereo/right/image_rect", "stereo_optical_frame", None, 0.05),
        ("/zed/right/image_rect_color", "zed_right_camera_optical_frame", None, 0),
        ("/cam1/image_raw", "cam1_optical", None, 0),
        ("/stereo/right/image_rect", "right_optical", "left_optical", 0),
        ("/cam1/image_raw", "cam0_optical", None, 0.05),
        ("/oak/left/image_rect/compressed", "oak_left_camera_optical_frame", None, 0),
        ("/image", "oak_left_camera_optical_frame", None, 0),
        ("/image", "right_optical", None, 0),
        ("/right_arm/left/image_raw", "right_arm_left_camera_optical_frame", None, 0),
        ("/right_arm/right/image_raw", "right_arm_stereo_optical_frame", None, 0.05),
        ("/left_arm/right/image_raw", "left_arm_right_optical_frame", None, 0),
    ],
)
def test_a_baseline_counts_unless_the_frame_is_the_second_cameras_own(
    topic, frame, info_frame, shift
):
    found = optics(topic, frame, info_frame, baseline=0.05)
    assert found.frame_from_camera.translation == pytest.approx((shift, 0, 0))


@pytest.mark.parametrize(
    ("topic", "frame"),
    [("/image", "left_optical"), ("/image", "camera"), ("/left/image_raw", "stereo_optical")],
)
def test_a_baseline_is_refused_where_the_names_cannot_tell_whose_the_frame_is(topic, frame):
    with pytest.raises(CameraError, match="75 mm in P"):
        optics(topic, frame, baseline=0.075)
    settled = optics(topic, frame, baseline=0.075, optical_frame=frame)
    assert not settled.frame_from_camera.translation.any()


def test_intrinsics_alone_cannot_place_a_right_camera_in_the_left_ones_frame():
    with pytest.raises(CameraError, match="no baseline"):
        optics("/right/image_raw", "left_optical", calibration="1000,1000,639.5,479.5")


def test_another_cameras_info_is_refused():
    with pytest.raises(CameraError, match="another camera's"):
        optics("/front/image", "front_optical", "rear_optical")


@pytest.mark.parametrize(
    "frame",
    [
        "camera_link",
        "/base_link",
        "arm/link6/camera",
        "camera_color_frame",
        "zed_left_camera_frame",
    ],
)
def test_a_body_frame_is_refused_unless_the_optical_one_is_named(frame):
    with pytest.raises(CameraError, match="not an optical frame"):
        optics("/image", frame)
    assert optics("/image", frame, optical_frame="eye").frame_id == "eye"


@pytest.mark.parametrize(
    "frame", ["", "camera", "camera_link_optical", "kinect_blinker", "usb_cam"]
)
def test_other_frames_pass(frame):
    assert optics("/image", frame).frame_id == frame


def raw_depth(values, encoding, *, big=False):
    rows = np.pad(
        values.astype(values.dtype.newbyteorder(">" if big else "<")).view(np.uint8),
        ((0, 0), (0, 8)),
    )
    return message("sensor_msgs/Image", None, 2, 3, encoding, big, rows.shape[1], rows.ravel())


def packed_depth(counts, kind, header=b""):
    data = header + cv2.imencode(".png", counts)[1].tobytes()
    return message("sensor_msgs/CompressedImage", None, kind, np.frombuffer(data, np.uint8))


def test_depth_reads_the_same_in_every_encoding():
    inverse = (
        np.where(METRES > 0, 10100 / np.maximum(METRES, 0.1) - 1009, 0).round().astype(np.uint16)
    )
    for one in (
        raw_depth(COUNTS, "16UC1"),
        raw_depth(COUNTS, "mono16", big=True),
        raw_depth(METRES, "32FC1", big=True),
        packed_depth(COUNTS, "16UC1; png compressed "),
        packed_depth(COUNTS, "16UC1; compressedDepth png", bytes(12)),
        packed_depth(inverse, "32FC1; compressedDepth", HEADER.pack(0, 10100, -1009)),
    ):
        assert decode_depth(one)[0] == pytest.approx(METRES, abs=1e-3)


def test_depth_that_cannot_be_read_is_named():
    for fault, one in {
        "16UC1 or 32FC1": raw_depth(COUNTS, "rgb8"),
        "truncated": replace(raw_depth(COUNTS, "16UC1"), height=3),
        "is 0 x 0": packed_depth(COUNTS, "16UC1; compressedDepth rvl", bytes(20)),
    }.items():
        with pytest.raises(ImageError, match=fault):
            decode_depth(one)
