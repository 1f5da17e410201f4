"""What happens on a robot over a day. The node must recover, and never give a wrong pose."""

import time

import cv2
import pytest
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CameraInfo, Image

from afpose_core.render.demo_scene import DEMO_CAMERA
from afpose_ros.harness.peer import header_message, info_message
from afpose_ros.messages import SECOND, stamp_ns
from afpose_ros.nodes.outputs.messages import image_message
from support import CAT_MODEL, DEMO_MODEL
from support.encodings import raw_fields
from support.poses import assert_near
from support.scenes import circling

IMAGES, TRUTHS = zip(*circling(12), strict=True)
STEP = SECOND // 30


def assert_only(rig, truths):
    """Check that each pose is for one of these stamps, and right for it."""
    rig.spin_until(lambda: False, 0.3)
    assert rig.poses
    for stamp in {stamp_ns(one) for one in rig.poses}:
        assert_near(rig.pose_at(stamp), truths[stamp], mm=25, degrees=7)


def test_the_camera_restarts_with_other_qos(start):
    rig = start()
    rig.ask(IMAGES[0], DEMO_CAMERA, STEP)
    for publisher in (rig.images, rig.infos):
        rig.node.destroy_publisher(publisher)
    assert rig.spin_until(lambda: rig.status("gone quiet"), 10)
    rig.images = rig.node.create_publisher(Image, "image", qos_profile_sensor_data)
    rig.infos = rig.node.create_publisher(CameraInfo, "camera_info", qos_profile_sensor_data)
    rig.ask(cv2.resize(IMAGES[5], (320, 240)), DEMO_CAMERA.resized((320, 240)), 2 * STEP)
    assert_only(rig, {STEP: TRUTHS[0], 2 * STEP: TRUTHS[5]})


def test_the_resolution_changes_before_the_camera_info_does(start):
    rig, large = start(), cv2.resize(IMAGES[0], (1280, 960))
    rig.ask(IMAGES[0], DEMO_CAMERA, STEP)
    rig.repeat(
        lambda: rig.send(large, DEMO_CAMERA, 2 * STEP),
        lambda: rig.status("calibrated at 640 x 480"),
    )
    rig.ask(large, DEMO_CAMERA.resized((1280, 960)), 3 * STEP)
    assert_only(rig, {STEP: TRUTHS[0], 3 * STEP: TRUTHS[0]})


def test_an_image_waits_for_its_own_camera_info_when_the_lens_zooms(start):
    rig, camera = start(), DEMO_CAMERA.cropped(80, 60, (480, 360)).resized((640, 480))
    rig.ask(IMAGES[0], DEMO_CAMERA, STEP)
    rig.images.publish(
        image_message(header_message(2 * STEP), cv2.resize(IMAGES[0][60:420, 80:560], (640, 480)))
    )
    time.sleep(0.01)
    rig.infos.publish(info_message(header_message(2 * STEP), camera))
    assert rig.spin_until(lambda: rig.pose_at(2 * STEP), 10)
    assert_only(rig, {STEP: TRUTHS[0], 2 * STEP: TRUTHS[0]})


def test_corrupt_depth_and_huge_images_are_refused_one_by_one(start):
    rig, good = start(), raw_fields(IMAGES[0], "rgb8")
    rig.ask(IMAGES[0], DEMO_CAMERA, STEP)
    faults = {"truncated": {"data": good["data"][:999]}, "depth": {"encoding": "16UC1"}}
    faults["36 megapixels"] = {"width": 7000, "height": 7000}
    for fault, fields in faults.items():
        message = Image(header=header_message(2 * STEP), **good | fields)
        rig.repeat(
            lambda m=message: rig.images.publish(m), lambda f=fault: f in rig.log.read_text()
        )
    rig.ask(IMAGES[1], DEMO_CAMERA, 3 * STEP)
    assert_only(rig, {STEP: TRUTHS[0], 3 * STEP: TRUTHS[1]})


def test_a_flood_drops_frames_and_ends_on_the_newest(start):
    rig, count = start(), 600
    rig.ask(IMAGES[0], DEMO_CAMERA, 0)
    for number in range(1, count + 1):
        rig.send(IMAGES[number % 12], DEMO_CAMERA, number * STEP // 10)
        rig.spin_until(lambda: False, 1 / 300)
    answered = len(rig.poses)
    assert rig.spin_until(lambda: rig.pose_at(count * STEP // 10), 10)
    assert len(rig.poses) - answered < 30
    assert len(rig.poses) < count
    assert_only(rig, {number * STEP // 10: TRUTHS[number % 12] for number in range(count + 1)})


def test_the_clock_jumps_back_and_the_object_leaves_and_returns(start):
    rig = start(use_sim_time=True)
    overlays, truths = rig.listen(Image, "afpose/overlay"), {}
    for stamp, index in (
        (90 * STEP, 0),
        (91 * STEP, 1),
        (STEP, 6),
        (2 * STEP, None),
        (3 * STEP, 9),
    ):
        image = IMAGES[0][:120, :160].repeat(4, 0).repeat(4, 1) if index is None else IMAGES[index]
        rig.repeat(
            lambda s=stamp, x=image: rig.send(x, DEMO_CAMERA, s),
            lambda s=stamp: s in map(stamp_ns, overlays),
        )
        if index is not None:
            truths[stamp] = TRUTHS[index]
    assert_only(rig, truths)
    assert {stamp_ns(one) for one in rig.poses} == set(truths)


def test_the_model_is_swapped_live_and_a_bad_one_is_turned_down(start, tmp_path):
    rig = start(model=str(CAT_MODEL))
    assert rig.set("model", str(DEMO_MODEL)).successful
    rig.ask(IMAGES[0], DEMO_CAMERA, STEP)
    refused = rig.set("model", str(tmp_path))
    assert not refused.successful
    assert "not a model folder" in refused.reason
    rig.ask(IMAGES[1], DEMO_CAMERA, 2 * STEP)
    assert_only(rig, {STEP: TRUTHS[0], 2 * STEP: TRUTHS[1]})
    assert not rig.set("saliency_method", "guess").successful
    assert not rig.set("threads", 1).successful


def test_the_saliency_method_and_rate_change_live(start):
    rig = start(saliency_rate=0)
    maps = rig.listen(Image, "afpose/saliency/refiner/raw")
    rig.ask(IMAGES[0], DEMO_CAMERA, STEP)
    assert rig.set("saliency_method", "occlusion").successful
    assert maps == []
    assert rig.set("saliency_rate", 5).successful
    rig.repeat(lambda: rig.send(IMAGES[0], DEMO_CAMERA, 2 * STEP), lambda: maps, seconds=120)
    assert stamp_ns(maps[0]) == 2 * STEP


def test_a_lifecycle_manager_can_drive_it(start):
    rig = start(wait=False, autostart=False, threads=1)

    def go(name):
        request = ChangeState.Request(
            transition=Transition(id=getattr(Transition, f"TRANSITION_{name}"))
        )
        assert rig.call(ChangeState, "change_state", request).success

    for stamp in (STEP, 2 * STEP):
        go("CONFIGURE")
        go("ACTIVATE")
        rig.ask(IMAGES[0], DEMO_CAMERA, stamp)
        go("DEACTIVATE")
        rig.send(IMAGES[0], DEMO_CAMERA, 9 * STEP)
        go("CLEANUP")
    assert_only(rig, {STEP: TRUTHS[0], 2 * STEP: TRUTHS[0]})


def test_diagnostics_give_the_rate_latency_and_tracking_state(start):
    rig = start()
    status = rig.repeat(
        lambda: rig.send(IMAGES[0], DEMO_CAMERA, STEP), lambda: rig.status("Tracking bracket_0")
    )
    values = {pair.key: pair.value for pair in status.values}
    assert float(values["rate_hz"]) == pytest.approx(2, abs=1.6)
    assert float(values["latency_ms"]) > 0
    assert (values["tracking_state"], values["refused_frames"]) == ("tracking", "0")


def test_pictures_do_not_crowd_out_poses_or_a_best_effort_cameras_frames(start):
    rig = start(image_qos=qos_profile_sensor_data)
    overlays = rig.listen(Image, "afpose/overlay")
    rig.repeat(lambda: rig.send(IMAGES[0], DEMO_CAMERA, 0), lambda: overlays)
    for stamp in range(STEP, 11 * STEP, STEP):
        rig.send(IMAGES[0], DEMO_CAMERA, stamp)
        assert rig.spin_until(lambda s=stamp: stamp_ns(overlays[-1]) == s and rig.pose_at(s), 2)
