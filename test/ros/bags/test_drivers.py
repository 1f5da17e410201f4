"""Bags laid out as cameras' drivers publish them."""

import json
import struct
from dataclasses import replace

import cv2
import numpy as np
import pytest
from rosbags import rosbag1
from rosbags.typesys import Stores, get_typestore

from afpose_core.geometry import Camera, Pose
from afpose_core.geometry.cloud_images import BODY_FROM_OPTICAL
from afpose_core.observation import NO_COLOUR
from afpose_ros.bags.playback import Playback
from afpose_ros.bags.reading import open_bag
from afpose_ros.bags.topics import Sources
from afpose_ros.bags.writing import BUILDER, TYPES, header_message, info_message, message
from afpose_ros.cameras import read_calibration, read_depth_camera
from afpose_ros.frames import read_frame
from support import DEMO_MODEL
from support.bags import tf_message, write_ros2
from support.clouds import cloud_message, points_of
from support.poses import assert_near, pose_of
from support.scenes import eye, on_table, photograph
from support.synthetic import CAMERA

STAMP, OPTICAL = 10**9, "camera_optical_frame"
IMAGE, METRES = photograph(eye(), [on_table()])
GREY = cv2.cvtColor(IMAGE, cv2.COLOR_RGB2GRAY)
COLOUR_FROM_DEPTH = pose_of((0.5, -1, 0.3), (0.03, 0.002, 0))
DEPTH_CAMERA = Camera(380, 380, 211.5, 119.5, (424, 240))
OWN_METRES = photograph(COLOUR_FROM_DEPTH.inverse() @ eye(), [on_table()], DEPTH_CAMERA)[1]


def at(frame=OPTICAL):
    return header_message(STAMP, frame)


def bag_of(folder, messages):
    return write_ros2(folder / "bag", [(topic, STAMP, one) for topic, one in messages.items()])


def colour(frame=OPTICAL):
    image, info = BUILDER.image(at(frame), IMAGE), info_message(at(frame), CAMERA)
    return {"/c/rgb/image_raw": image, "/c/rgb/camera_info": info}


def compressed(kind, suffix, pixels, start=b""):
    data = np.frombuffer(start + cv2.imencode(suffix, pixels)[1].tobytes(), np.uint8)
    return message("sensor_msgs/CompressedImage", at(), kind, data)


def first_frame(path):
    with open_bag(path) as bag:
        playback = Playback(bag, [Sources(depth=True)])
        return read_frame(next(playback.frames()).require(), playback.transforms)


@pytest.fixture
def check(afpose):
    def check(bag, *options, truth=None, frame=None):
        line = json.loads(afpose("predict", DEMO_MODEL, bag, "--json", *options))
        (found,) = line["detections"]
        pose = Pose.from_quaternion_xyzw(found["quaternion_xyzw"], found["position_m"])
        assert "depth" in found["evidence"]
        assert frame in (None, line["frame_id"])
        assert_near(pose, truth or eye(), mm=1.5, degrees=1.5)

    return check


def test_azure_kinect(check, tmp_path):
    own = at("depth_camera_link")
    messages = colour("rgb_camera_link") | {
        "/c/depth/image_raw": BUILDER.depth(own, OWN_METRES),
        "/c/depth/camera_info": info_message(own, DEPTH_CAMERA),
        "/tf_static": tf_message(0, own.frame_id, "rgb_camera_link", COLOUR_FROM_DEPTH.inverse()),
    }
    check(bag := bag_of(tmp_path, messages), frame="rgb_camera_link")
    assert read_calibration(str(bag)).camera == CAMERA
    assert read_calibration(f"{bag}#/c/depth/camera_info").camera == DEPTH_CAMERA
    assert_near(read_depth_camera(str(bag)).place(), COLOUR_FROM_DEPTH, mm=1e-3, degrees=1e-3)


def test_ensenso(tmp_path):
    header, offset = at("optical_frame_12345"), 40
    info = replace(info_message(header, CAMERA), k=np.eye(3).ravel())
    info.roi = replace(info.roi, x_offset=60, y_offset=30, width=500, height=400, do_rectify=True)
    wider = replace(info, width=640 + offset, k=info.k.copy(), p=info.p.copy())
    wider.k[2], wider.p[2] = offset, CAMERA.cx + offset
    metres = np.pad(METRES, ((0, 0), (offset, 0)), constant_values=np.nan)
    messages = {
        "/rectified/left/image": BUILDER.image(header, GREY),
        "/rectified/left/camera_info": info,
        "/depth/image": BUILDER.raw_image(header, metres, "32FC1"),
        "/depth/camera_info": wider,
        "/disparity_map": BUILDER.raw_image(header, np.ones((480, 640), np.int32), "32SC1"),
    }
    seen = first_frame(bag_of(tmp_path, messages)).observation
    assert seen.camera == CAMERA
    assert np.allclose(seen.depth.measure(points := points_of(METRES, CAMERA)[100]), points)


def test_phoxi(tmp_path):
    header = at("phoxi_camera_sensor")
    floats = {"confidence": np.ones_like(METRES), "depth": METRES * 1000, "intensity": GREY / 2047}
    messages = {
        f"/phoxi/{name}": BUILDER.raw_image(header, values.astype(np.float32), "32FC1")
        for name, values in floats.items()
    }
    messages["/phoxi/normals"] = BUILDER.raw_image(header, IMAGE.astype(np.float32), "32FC3")
    messages["/phoxi/frameInfo/currentCamera"] = info_message(header, CAMERA)
    messages["/phoxi/frameInfo/currentColorCamera"] = info_message(header, DEPTH_CAMERA)
    seen = first_frame(bag_of(tmp_path, messages)).observation
    assert (seen.camera, seen.depth.unit) == (CAMERA, 0.001)
    assert np.allclose(seen.depth.metres, METRES)
    assert seen.image.max() == 255
    assert np.corrcoef(seen.image[..., 0].ravel(), GREY.ravel())[0, 1] > 0.9


@pytest.mark.parametrize(
    ("folder", "frame", "x"),
    [
        ("/oak/left", "oak_left_camera_optical_frame", 0),
        ("/stereo/right", "left_camera_optical_frame", 0.075),
    ],
)
def test_depth_from_the_camera_whose_p_has_the_baseline(check, tmp_path, folder, frame, x):
    info = info_message(at(frame), CAMERA)
    info.p[3] = -0.075 * CAMERA.fx
    messages = {
        f"{folder}/image_rect": BUILDER.image(at(frame), IMAGE),
        f"{folder}/camera_info": info,
        "/oak/stereo/image_raw": BUILDER.depth(at(frame), METRES),
        "/oak/stereo/camera_info": info,
    }
    check(bag_of(tmp_path, messages), truth=pose_of(position=(x, 0, 0)) @ eye(), frame=frame)


def test_streams_under_several_transports(check, tmp_path):
    counts = (METRES * 1000).round().astype(np.uint16)
    messages = colour() | {
        "/c/rgb/image_raw/compressed": compressed("rgb8; jpeg compressed bgr8", ".jpg", IMAGE),
        "/c/ir/image": BUILDER.raw_image(at(), GREY.astype(np.uint16), "16UC1"),
        "/c/z/image/compressed": compressed("16UC1; jpeg compressed mono8", ".jpg", GREY),
        "/c/z/image/compressedDepth": compressed(
            "16UC1; compressedDepth", ".png", counts, bytes(12)
        ),
    }
    check(bag_of(tmp_path, messages))


@pytest.mark.parametrize(("version", "option"), [("0", "Depth Units"), ("1", "Depth_Units")])
def test_realsenses_viewer(check, tmp_path, version, option):
    def placed(pose):
        return BUILDER.transform_stamped(at(), "", pose).transform

    def info(camera):
        bare = {"r": np.zeros(9), "p": np.zeros(12), "distortion_model": "Brown Conrady"}
        return replace(info_message(header_message(0, ""), camera), **bare)

    depth, rgb = "/device_0/sensor_0/Depth_0", "/device_0/sensor_1/Color_0"
    counts = (OWN_METRES * 10_000).round().astype(np.uint16)
    messages = {
        f"/device_0/sensor_0/option/{option}/value": message("std_msgs/Float32", 1e-4),
        f"{depth}/info/camera_info": info(DEPTH_CAMERA),
        f"{rgb}/info/camera_info": info(CAMERA),
        f"{depth}/tf/0": placed(Pose.identity()),
        f"{rgb}/tf/0": placed(COLOUR_FROM_DEPTH),
        f"{depth}/image/data": BUILDER.raw_image(at(version), counts, "mono16"),
        f"{rgb}/image/data": BUILDER.image(at(version), IMAGE),
        "/device_0/sensor_0/Infrared_1/image/data": BUILDER.raw_image(at(version), GREY, "8UC1"),
    }
    store, written = get_typestore(Stores.ROS1_NOETIC), {}
    with rosbag1.Writer(path := tmp_path / "viewer.bag") as writer:
        for time, (topic, one) in enumerate(messages.items(), 1):
            kind = one.__msgtype__
            data = bytes(TYPES.cdr_to_ros1(TYPES.serialize_cdr(one, kind), kind))
            if version == "1" and topic.endswith("/image/data"):
                data += struct.pack("<f", 1e-4 * topic.startswith(depth))
            writer.write(writer.add_connection(topic, kind, typestore=store), time, data)
            written[topic] = data
    check(path)
    assert read_calibration(str(path)).camera == CAMERA
    with open_bag(path) as bag:
        data = written[topic := f"{rgb}/image/data"]
        assert bag.encode(topic, bag.decode(topic, data)) == data


def test_a_cloud_beside_the_images_is_their_depth_but_a_lidars_is_not(check, tmp_path):
    messages = colour() | {
        "/c/depth/points": cloud_message(at("own"), points_of(OWN_METRES, DEPTH_CAMERA)),
        "/c/rgb/lidar": cloud_message(at(), points_of(METRES * 2, CAMERA)),
        "/tf_static": tf_message(0, OPTICAL, "own", COLOUR_FROM_DEPTH),
    }
    check(bag_of(tmp_path, messages))


def test_a_coloured_cloud_alone_is_predicted_on_and_scored_in_its_own_frame(
    afpose, check, tmp_path
):
    header, truth = at("zed_left_camera_frame"), BODY_FROM_OPTICAL @ eye()
    messages = {
        "/points": cloud_message(header, BODY_FROM_OPTICAL.apply(points_of(METRES, CAMERA)), IMAGE),
        "/truth/bracket": BUILDER.pose_stamped(header, truth),
    }
    check(bag := bag_of(tmp_path, messages), truth=truth, frame=header.frame_id)
    assert json.loads(afpose("evaluate", DEMO_MODEL, bag, "--json"))["add"] == 1


def test_depth_alone_has_a_mid_grey_picture(tmp_path):
    messages = {
        "/depth/image": BUILDER.depth(at(), OWN_METRES),
        "/depth/camera_info": info_message(at(), DEPTH_CAMERA),
    }
    seen = first_frame(bag_of(tmp_path, messages)).observation
    assert seen.camera == seen.depth.camera == DEPTH_CAMERA
    assert (seen.image == NO_COLOUR).all()
    assert np.allclose(seen.depth.metres, OWN_METRES, atol=0.00051)
