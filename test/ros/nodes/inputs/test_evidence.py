"""Depth, a fixed frame, several cameras and several instances, through the real node."""

import time

import cv2
import pytest
from geometry_msgs.msg import PoseArray
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from std_srvs.srv import Trigger

from afpose_core.files.images import as_millimetres
from afpose_core.geometry import Camera
from afpose_core.models.conversions import import_meshes
from afpose_ros.harness.peer import depth_message, header_message, info_message
from afpose_ros.messages import SECOND, pose_from_parts, stamp_ns
from afpose_ros.nodes.outputs.messages import image_message, transform_message
from support import CAT_MODEL
from support.poses import assert_near, pose_of
from support.scenes import eye, on_table, photograph
from support.synthetic import CAMERA, PART

IMAGE, DEPTH = photograph(eye(), [on_table()])
STEP, BASE_FROM_TABLE = SECOND // 10, pose_of((0, 0, 40), (0.5, 0.2, 0))
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


def header(stamp, frame):
    message = header_message(stamp)
    message.frame_id = frame
    return message


def stream(rig, send, **values):
    """Send a frame every tenth of a second, until diagnostics start with some values."""
    rig.reports.clear()
    for _ in range(300):
        send(next(rig.stamps))
        rig.spin_until(lambda: False, 0.1)
        if all(rig.values().get(key, "").startswith(text) for key, text in values.items()):
            return
    pytest.fail(f"diagnostics never said {values}, but {rig.values()}:\n{rig.log.read_text()}")


def test_depth_is_used_while_it_comes_late_and_never_holds_a_pose_back(start):
    rig = start("-r", "depth:=aligned/image_raw")
    raw = rig.node.create_publisher(Image, "aligned/image_raw", 5)

    def late(stamp, factor=1):
        rig.send(IMAGE, CAMERA, stamp)
        time.sleep(0.03)
        raw.publish(depth_message(header_message(stamp), DEPTH[::2, ::2] * factor))

    stream(rig, late, depth="used", evidence="points depth")
    stream(rig, lambda stamp: late(stamp, 0.1), depth="not used: depth is 0.1 times")
    rig.node.destroy_publisher(raw)
    stream(
        rig, lambda stamp: rig.send(IMAGE, CAMERA, stamp), depth="none", evidence="points contours"
    )
    packed = rig.node.create_publisher(CompressedImage, "aligned/image_raw/compressedDepth", 5)
    data = bytes(12) + cv2.imencode(".png", as_millimetres(DEPTH))[1].tobytes()

    def compressed(stamp):
        packed.publish(
            CompressedImage(
                header=header_message(stamp), format="16UC1; compressedDepth", data=data
            )
        )
        rig.send(IMAGE, CAMERA, stamp)

    stream(rig, compressed, depth="used")
    for stamp in map(stamp_ns, rig.poses):
        assert_near(rig.pose_at(stamp), eye(), mm=3, degrees=1.5)


def test_a_mesh_parameter_gives_contours_to_a_model_without_one(start, data, cat_frames):
    rig = start(model=str(CAT_MODEL), mesh=str(data / "linemod/models/obj_06.ply"), units="mm")
    frame = cat_frames.frames[0]
    stream(rig, lambda s: rig.send(frame.read_image(), frame.camera, s), evidence="points contours")


def test_unregistered_depth_waits_for_its_tf(start, full_ros):
    rig, camera = start(), Camera(380, 380, 211.5, 119.5, (424, 240))
    place = pose_of((0, 2, 0), (0.05, 0, 0))
    metres = photograph(place.inverse() @ eye(), [on_table()], camera)[1]
    images, infos = (
        rig.node.create_publisher(Image, "depth", 5),
        rig.node.create_publisher(CameraInfo, "depth/camera_info", 5),
    )
    own = f"{rig.namespace[1:]}_depth"

    def send(stamp):
        infos.publish(info_message(header(stamp, own), camera))
        images.publish(depth_message(header(stamp, own), metres))
        rig.send(IMAGE, CAMERA, stamp)

    stream(rig, send, depth="not used: TF has no transform", tracking_state="tracking")
    link = transform_message(header_message(0), own, place)
    rig.node.create_publisher(full_ros.TFMessage, "/tf_static", LATCHED).publish(
        full_ros.TFMessage(transforms=[link])
    )
    stream(rig, send, depth="used")
    assert_near(rig.pose_at(stamp_ns(rig.poses[-1])), eye(), mm=3, degrees=1.5)


def test_two_cameras_are_fused_in_a_fixed_frame_from_late_tf_and_one_may_fail(start, full_ros):
    rig = start(wait=False, fixed_frame="base", cameras=["wrist", "side"])
    tf = rig.node.create_publisher(full_ros.TFMessage, "/tf", 50)
    views = {"wrist": eye(0.3), "side": eye(1.8)}
    pictures = {name: photograph(view, [on_table()])[0] for name, view in views.items()}
    topics = {
        name: [
            rig.node.create_publisher(k, f"{name}/{t}", 5)
            for k, t in ((CameraInfo, "camera_info"), (Image, "image"))
        ]
        for name in views
    }

    def send(stamp, names=views, placed=True):
        for name in names:
            infos, images = topics[name]
            infos.publish(info_message(header(stamp, name), CAMERA))
            images.publish(image_message(header(stamp, name), pictures[name]))
        time.sleep(0.04)
        links = [
            transform_message(
                header(stamp + STEP // 2, "base"), name, BASE_FROM_TABLE @ view.inverse()
            )
            for name, view in views.items()
        ]
        if placed:
            tf.publish(full_ros.TFMessage(transforms=links))

    rig.repeat(
        lambda: send(next(rig.stamps), placed=False),
        lambda: rig.status("TF has no transform from base"),
    )
    assert rig.poses == []
    stream(rig, send, evidence="points contours views", instances="bracket_0")
    stream(
        rig,
        lambda s: send(s, ["side"]),
        waiting_for=f"images on {rig.namespace}/wrist",
        tracking_state="tracking",
    )
    assert {one.header.frame_id for one in rig.poses} == {"base"}
    for stamp in map(stamp_ns, rig.poses):
        assert_near(rig.pose_at(stamp), BASE_FROM_TABLE, mm=3, degrees=1.5)


def test_diagnostics_give_the_reason_for_a_pose_that_depth_disproves(start):
    rig = start()
    depths = rig.node.create_publisher(Image, "depth", 5)

    def send(stamp):
        depths.publish(depth_message(header_message(stamp), DEPTH * 1.5))
        rig.send(IMAGE, CAMERA, stamp)

    stream(rig, send, reason="bracket was withheld: depth puts it 1.5", tracking_state="searching")


def test_the_pose_keeps_to_one_part_until_another_is_chosen_or_all_are_forgotten(start):
    rig, view = start(), eye(0, distance=0.6)
    arrays, parts = (
        rig.listen(PoseArray, "afpose/poses"),
        [on_table(x, turn=0.6) for x in (-0.15, 0, 0.15)],
    )

    def show(shown):
        """Return `~/pose`'s x in cm, if there is one, and each of `~/poses`."""
        stamp, image = next(rig.stamps), photograph(view, shown)[0]
        rig.repeat(lambda: rig.send(image, CAMERA, stamp), lambda: stamp in map(stamp_ns, arrays))
        rig.spin_until(lambda: rig.pose_at(stamp), 0.3)
        pose = rig.pose_at(stamp)
        return pose and round(pose.translation[0] * 100), [
            round(one.position.x * 100) for one in arrays[-1].poses
        ]

    target, order = show(parts)
    assert (target, sorted(order)) == (order[0], [-15, 0, 15])
    others = [part for part in parts if round(part.translation[0] * 100) != target]
    assert [show([]), show(parts), show(others), show(parts)] == [
        (None, []),
        (target, order),
        (None, order[1:]),
        (target, order),
    ]
    assert rig.set("instance", 2).successful
    assert show(parts) == (order[2], order)
    assert rig.set("instance", -1).successful
    assert rig.call(Trigger, "reset", Trigger.Request()).success
    assert show(others)[0] in order[1:]


def test_an_imported_mesh_says_that_it_needs_depth_and_gives_poses_once_it_has_it(start, tmp_path):
    rig = start(model=str(import_meshes([PART], tmp_path / "shape").folder))
    maps = rig.listen(Image, "afpose/saliency/rotation")
    rig.repeat(
        lambda: rig.send(IMAGE, CAMERA, next(rig.stamps)),
        lambda: "needs depth" in rig.log.read_text(),
    )
    assert not rig.poses
    depths = rig.node.create_publisher(Image, "depth", 5)

    def send(stamp):
        depths.publish(depth_message(header_message(stamp), DEPTH))
        rig.send(IMAGE, CAMERA, stamp)

    stream(rig, send, depth="used", evidence="depth contours")
    pose = rig.poses[-1].pose
    assert_near(pose_from_parts(pose.position, pose.orientation), eye(), mm=3, degrees=2)
    assert not maps
