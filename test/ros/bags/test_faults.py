"""Bags as drivers, simulators and mishaps leave them."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest
from rosbags import rosbag2

from afpose_core.datasets import load_dataset
from afpose_core.files.images import write_image
from afpose_core.geometry import Camera, Pose
from afpose_ros.bags.writing import (
    TYPES,
    depth_message,
    header_message,
    info_message,
    message,
    pose_message,
)
from support import DEMO_MODEL
from support.bags import SENSOR_QOS, raw_image, tf_message, write_ros1, write_ros2
from support.poses import assert_near, pose_of
from support.scenes import eye, on_table, photograph
from support.synthetic import CAMERA

MS, OPTICAL = 10**6, "camera_optical_frame"
VIEWS = [eye(0.9 * number) for number in range(4)]
FRAMES = [photograph(view, [on_table()]) for view in VIEWS]
MESH = "--mesh", DEMO_MODEL / "mesh_0.ply", "--units", "m"


def entries(stamps=(1000, 1100, 1200, 1300), frame=OPTICAL):
    for number, stamp in enumerate(stamps):
        header, time = header_message(stamp * MS, frame), (50_000 + 100 * number) * MS
        yield "/cam/camera_info", time, info_message(header, CAMERA)
        yield "/truth/bracket", time, pose_message(header, VIEWS[number])
        yield "/cam/image_raw", time, replace(raw_image(0, FRAMES[number][0]), header=header)


def changed(topic, change, only=None):
    for index, (name, time, one) in enumerate(entries()):
        yield name, time, change(one) if name == topic and only in (None, index // 3) else one


def scores(afpose, bag, *options):
    return json.loads(afpose("evaluate", DEMO_MODEL, bag, "--json", *options))


def lines(afpose, bag, *options):
    return list(
        map(json.loads, afpose("predict", DEMO_MODEL, bag, "--json", *options).splitlines())
    )


def pose_in(line):
    (found,) = line["detections"]
    return Pose.from_quaternion_xyzw(found["quaternion_xyzw"], found["position_m"])


@pytest.mark.parametrize(
    "stamps", [(1000, 1100, 1000, 1100), (0, 0, 0, 0), (1000, 1000, 2000, 2000)]
)
def test_frames_keep_their_own_labels_whatever_their_stamps(afpose, tmp_path, stamps):
    bag = write_ros2(tmp_path / "bag", entries(stamps))
    summary = scores(afpose, bag)
    assert (summary["frames"], summary["add"], summary["truth"]) == (4, 1, "/truth/bracket")
    afpose("make-dataset", bag, *MESH, "--test-share", 0, "--out", tmp_path / "set")
    for frame, view in zip(
        load_dataset(tmp_path / "set", split="train").frames, VIEWS, strict=True
    ):
        assert_near(frame.instances[0].pose, view, mm=1e-3, degrees=1e-3)


def no_pose(one):
    return replace(one, pose=replace(one.pose, position=replace(one.pose.position, x=np.nan)))


@pytest.mark.parametrize(
    ("topic", "change", "count"),
    [
        ("/cam/camera_info", lambda info: replace(info, k=info.k * 0), "frames_unreadable"),
        ("/cam/image_raw", lambda image: replace(image, data=image.data[:99]), "frames_unreadable"),
        ("/truth/bracket", no_pose, "frames_without_truth"),
    ],
)
def test_one_bad_message_costs_one_frame(afpose, tmp_path, topic, change, count):
    summary = scores(afpose, write_ros2(tmp_path / "bag", changed(topic, change, only=0)))
    assert (summary["frames"], summary[count], summary["add"]) == (3, 1, 1)


def test_undecodable_messages_odd_types_and_a_reindexed_qos_cost_no_more(afpose, tmp_path):
    with rosbag2.Writer(
        bag := tmp_path / "bag", version=8, storage_plugin=rosbag2.StoragePlugin.MCAP
    ) as writer:
        odd = writer.add_connection("/odd", "my/msg/Odd", msgdef="what is this", rihs01="RIHS01_0")
        writer.write(odd, 1, b"\0\1\0\0")
        made = {}
        for index, (topic, time, one) in enumerate(
            [*entries(), ("/tf", 1, tf_message(0, "a", "b", eye()))]
        ):
            kind, data = one.__msgtype__, TYPES.serialize_cdr(one, one.__msgtype__)
            if topic not in made:
                made[topic] = writer.add_connection(
                    topic, kind, typestore=TYPES, offered_qos_profiles=[SENSOR_QOS]
                )
            writer.write(made[topic], time, data[:30] if index in (2, 12) else data)
    metadata = bag / "metadata.yaml"
    assert "depth: 7" in metadata.read_text()
    metadata.write_text(re.sub(r"depth:\s+7", "depth: 9", metadata.read_text()))
    summary = scores(afpose, bag)
    assert (summary["frames"], summary["frames_unreadable"], summary["add"]) == (3, 1, 1)
    assert ["error" in line for line in lines(afpose, bag)] == [True, False, False, False]


def test_a_camera_that_cannot_be_right_is_named_and_gives_no_pose(afpose, tmp_path):
    half = CAMERA.resized((320, 240)).as_matrix().ravel()
    for name, (bag, fault) in enumerate(
        [
            (changed("/cam/camera_info", lambda info: replace(info, k=half)), "another size"),
            (entries(frame="camera_link"), "not an optical frame"),
        ]
    ):
        path = write_ros2(tmp_path / str(name), bag)
        for command in ("evaluate", "predict"):
            assert fault in afpose(command, DEMO_MODEL, path, status=2)
    assert lines(afpose, path, "--optical-frame", "eye")[0]["frame_id"] == "eye"


def test_a_stereo_baseline_puts_the_pose_in_the_frame_that_the_header_names(afpose, tmp_path):
    def second(entry):
        topic, time, one = entry
        if topic == "/truth/bracket":
            one.pose.position.x += 0.05
        if topic == "/cam/camera_info":
            one.p[3] = -0.05 * CAMERA.fx
        return topic.replace("/cam/", "/cam/right/"), time, one

    bag = write_ros2(tmp_path / "bag", map(second, entries(frame="left_optical")))
    assert scores(afpose, bag)["mte_mm"] < 3
    shifted = pose_of(position=(0.05, 0, 0)) @ VIEWS[0]
    assert_near(pose_in(lines(afpose, bag)[0]), shifted, mm=3, degrees=1.5)


def test_rectified_images_are_not_undistorted_again(afpose, tmp_path):
    matrix = [600.0, 0, 319.5, 0, 600, 239.5, 0, 0, 1]
    calibration = {
        "image_width": 640,
        "image_height": 480,
        "camera_matrix": {"data": [700.0, *matrix[1:4], 700.0, *matrix[5:]]},
        "distortion_coefficients": {"data": [-0.3, 0.1, 0, 0, 0]},
        "projection_matrix": {"data": [600.0, 0, 319.5, 0, 0, 600, 239.5, 0, 0, 0, 1, 0]},
    }
    (path := tmp_path / "camera.yaml").write_text(json.dumps(calibration))
    write_image(image := tmp_path / "frame.png", FRAMES[0][0])
    named = write_ros2(
        tmp_path / "named", ((t.replace("_raw", "_rect"), *rest) for t, *rest in entries())
    )
    plain = write_ros2(tmp_path / "plain", entries())
    for source, *options in ((image, "--rectified"), (named,), (plain, "--rectified")):
        assert_near(
            pose_in(lines(afpose, source, "--camera", path, *options)[0]),
            VIEWS[0],
            mm=3,
            degrees=1.5,
        )


@pytest.mark.parametrize(
    ("topic", "pose", "fault"),
    [
        ("/goal_pose", VIEWS[0], "is a goal"),
        ("/robot_pose", pose_of(position=(2, 3, 0)), "in view in only 0"),
    ],
)
def test_a_pose_topic_that_cannot_be_the_truth_is_not_taken_for_it(
    afpose, tmp_path, topic, pose, fault
):
    other = changed("/truth/bracket", lambda one: pose_message(one.header, pose))
    bag = write_ros2(
        tmp_path / "bag", ((topic if "truth" in t else t, *rest) for t, *rest in other)
    )
    assert fault in afpose("evaluate", DEMO_MODEL, bag, status=2)
    assert scores(afpose, bag, "--truth-topic", topic)["frames"] == 4


def test_video_is_refused_by_name(afpose, tmp_path):
    packet = message(
        "sensor_msgs/CompressedImage", header_message(1), "h264", np.zeros(9, np.uint8)
    )
    bag = write_ros2(tmp_path / "bag", [("/cam/video", 1, packet)])
    assert "video, such as H.264, on /cam/video" in afpose("predict", DEMO_MODEL, bag, status=2)


def test_make_bag_refuses_a_name_that_would_not_open(afpose, board_dataset, tmp_path):
    assert "MCAP" in afpose("make-bag", board_dataset, "--out", tmp_path / "x.bag", status=2)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("write", [write_ros1, write_ros2])
def test_late_unregistered_depth_that_stops_is_used_while_it_lasts(afpose, tmp_path, write):
    camera, place = Camera(380, 380, 211.5, 119.5, (424, 240)), pose_of((1, 2, 0), (0.04, 0, 0))
    extra = [("/tf_static", 1, tf_message(0, OPTICAL, "depth_optical", place))]
    for number in range(3):
        header, time = (
            header_message((1004 + 100 * number) * MS, "depth_optical"),
            (50_150 + 100 * number) * MS,
        )
        metres = photograph(place.inverse() @ VIEWS[number], [on_table()], camera)[1]
        extra += [
            ("/depth/camera_info", time, info_message(header, camera)),
            ("/depth/image", time, depth_message(header, metres)),
        ]
    bag = write(
        tmp_path / f"b{'.bag' * (write is write_ros1)}",
        sorted([*entries(), *extra], key=lambda e: e[1]),
    )
    printed = lines(afpose, bag)
    assert [line["stamp"] for line in printed] == [1, 1.1, 1.2, 1.3]
    assert [line["detections"][0]["evidence"][-1] for line in printed] == ["depth"] * 3 + [
        "contours"
    ]
    for line, view in zip(printed, VIEWS, strict=True):
        assert_near(pose_in(line), view, mm=3, degrees=1.5)
    assert "depth" not in str(lines(afpose, bag, "--no-depth"))
    assert "depth" not in scores(afpose, bag)["evidence"]
    assert scores(afpose, bag, "--depth")["evidence"]["depth"] == 3
    afpose("make-dataset", bag, *MESH, "--test-share", 0, "--out", tmp_path / "set")
    first, *_, last = load_dataset(tmp_path / "set", split="train").frames
    assert np.median(np.abs(first.read_depth() - FRAMES[0][1])[180:300, 260:380]) < 0.001
    assert last.read_depth() is None


def test_a_fixed_frame_fuses_a_moving_camera_and_a_frame_without_tf_gets_no_pose(afpose, tmp_path):
    base_from_table = pose_of((0, 0, 30), (1, 2, 0))
    motion = [
        (
            "/tf",
            (50_050 + 100 * n) * MS,
            tf_message(
                (1000 + 100 * n) * MS, "base", OPTICAL, base_from_table @ VIEWS[n].inverse()
            ),
        )
        for n in range(3)
    ]
    bag = write_ros2(tmp_path / "bag", sorted([*entries(), *motion], key=lambda entry: entry[1]))
    *placed, lost = lines(afpose, bag, "--fixed-frame", "base")
    assert {line["frame_id"] for line in placed} == {"base"}
    assert "views" in placed[-1]["detections"][0]["evidence"]
    assert_near(pose_in(placed[-1]), base_from_table, mm=2, degrees=1)
    assert (lost["detections"], "TF has no transform" in lost["error"]) == ([], True)
    assert "base -> camera_optical_frame" in afpose(
        "predict", DEMO_MODEL, bag, "--fixed-frame", "map", status=2
    )
