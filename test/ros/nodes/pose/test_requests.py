"""A robot cell asks the real node for poses, over DDS."""

import json
import time
from importlib import import_module

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticStatus
from geometry_msgs.msg import PoseWithCovarianceStamped
from rclpy.action import ActionClient
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CompressedImage, Image
from std_srvs.srv import Trigger
from visualization_msgs.msg import MarkerArray

from afpose_core.geometry import Pose
from afpose_core.models.conversions import import_meshes
from afpose_ros.harness.cell import Cell
from afpose_ros.harness.peer import depth_message, header_message, info_message
from afpose_ros.message_builder import CAMERA_FRAME
from afpose_ros.messages import SECOND, pose_from_parts, stamp_ns
from afpose_ros.nodes.outputs.messages import image_message, transform_message
from support import DEMO_MODEL
from support.encodings import compressed
from support.poses import assert_near, pose_of
from support.scenes import eye, on_table, photograph
from support.synthetic import CAMERA, PART

VIEW = eye(0, distance=0.6)
TABLE_FROM_CAMERA = [*VIEW.inverse().translation.tolist(), *VIEW.inverse().as_quaternion_xyzw()]
ON_THE_TABLE = {"camera_pose": list(map(float, TABLE_FROM_CAMERA)), "fixed_frame": "table"}


@pytest.fixture
def cell(start):
    """Start a node, and return a cell whose `rig` is the rest of the node's topics."""

    def cell(**parameters):
        rig = start(**{"continuous": False, "locate_timeout": 30.0} | parameters)
        made = Cell(rig)
        made.rig = rig
        made.wait_until_ready()
        return made

    return cell


def row(*places):
    """A picture of brackets in a row, at these x in cm."""
    return photograph(VIEW, [on_table(x / 100, turn=0.6) for x in places])


def locate(cell, scene, **options):
    return cell.locate(lambda: cell.capture(*scene, CAMERA, next(cell.rig.stamps), **options))


def pose_in(detection):
    return Pose.from_quaternion_xyzw(detection["quaternion_xyzw"], detection["position_m"])


def places(line):
    return [round(100 * one["position_m"][0]) for one in line["detections"]]


def fresh_status(rig):
    rig.reports.clear()
    assert rig.spin_until(lambda: len(rig.reports) > 1 and rig.status(""), 20)
    return rig.status("")


@pytest.mark.parametrize("kind", ["trained", "import-mesh"])
def test_every_trigger_is_answered_with_its_own_depth_from_the_first(cell, tmp_path, kind):
    model = DEMO_MODEL if kind == "trained" else import_meshes([PART], tmp_path / "model").folder
    cell = cell(model=str(model))
    for number, lag in enumerate((0.5, -0.5, 0.08, 0.3, -0.1, 0)):
        view = eye(0.6 + 0.2 * number, distance=0.5 + 0.08 * (number % 2))
        success, line = locate(cell, photograph(view, [on_table()]), depth_lag=lag)
        assert success, line
        (found,) = line["detections"]
        assert "depth" in found["evidence"]
        assert_near(pose_in(found), view, mm=3, degrees=2)
        assert (line["frame"], line["frame_id"]) == (number, CAMERA_FRAME)
        stamp = round(line["stamp"] * SECOND)
        assert cell.rig.spin_until(lambda s=stamp: cell.rig.pose_at(s), 5)


def test_a_continuous_node_pairs_a_triggered_cameras_depth_too(cell):
    cell = cell(continuous=True, track=False)
    poses = cell.rig.listen(PoseWithCovarianceStamped, "afpose/pose_with_covariance")
    for lag in (0.3, -0.3, 0.08):
        cell.capture(*row(0), CAMERA, stamp := next(cell.rig.stamps), depth_lag=lag)
        assert cell.rig.spin_until(lambda s=stamp: cell.rig.pose_at(s), 20)
    # Depth makes the distance surer than colour does.
    cell.rig.node.destroy_publisher(cell.depths)
    cell.rig.spin_until(lambda: False, 0.5)
    cell.rig.send(row(0)[0], CAMERA, next(cell.rig.stamps))
    assert cell.rig.spin_until(lambda: len(poses) == 4, 20)
    *with_depth, without = (one.pose.covariance[14] for one in poses)
    assert max(with_depth) < without / 2


def test_only_a_frame_after_the_call_counts_and_a_quiet_camera_is_no_fault(cell):
    cell = cell(**ON_THE_TABLE)
    rig, before, after = cell.rig, row(-15, 0), row(-15)
    markers = rig.listen(MarkerArray, "afpose/markers")
    assert fresh_status(rig).level == DiagnosticStatus.OK
    answers = []
    for _ in range(3):
        cell.capture(*before, CAMERA, next(rig.stamps))
        answers.append(locate(cell, after)[1])
    assert [places(line) for line in answers] == [[-15]] * 3
    assert answers[0]["detections"] == answers[1]["detections"] == answers[2]["detections"]
    rig.spin_until(lambda: False, 2)
    assert [one.header.frame_id for one in rig.poses] == ["table"] * 3
    assert markers[-1].markers[-1].lifetime.sec == 0
    assert fresh_status(rig).level == DiagnosticStatus.OK
    assert (rig.values()["instances"], rig.values()["depth"]) == ("bracket_0", "used")
    success, line = locate(cell, row())
    assert (success, line["detections"], bool(line["reason"])) == (False, [], True)


def test_a_call_with_no_frame_times_out_and_the_node_answers_others_meanwhile(cell):
    cell = cell(locate_timeout=4.0)
    rig, started = cell.rig, time.monotonic()
    waiting = rig.node.create_client(Trigger, "afpose/locate").call_async(Trigger.Request())
    assert rig.call(Trigger, "reset", Trigger.Request()).success
    assert not waiting.done()
    assert rig.spin_until(waiting.done, 20)
    assert time.monotonic() - started > 4
    line = json.loads(waiting.result().message)
    assert (waiting.result().success, line["detections"]) == (False, [])
    assert f"4 s. It is waiting for images on {rig.namespace}/image" in line["reason"]
    assert fresh_status(rig).level == DiagnosticStatus.WARN
    assert rig.set("locate_timeout", 30).successful
    assert locate(cell, row(0))[0]
    assert fresh_status(rig).level == DiagnosticStatus.OK


def test_the_first_image_is_kept_until_its_camera_info_comes(cell):
    cell, (image, depth), header = cell(), row(0), header_message(SECOND)

    def trigger():
        cell.rig.images.publish(image_message(header, image))
        cell.depths.publish(depth_message(header, depth))
        assert cell.rig.spin_until(lambda: cell.rig.status("Waiting for CameraInfo"), 10)
        cell.rig.spin_until(lambda: False, 2.2)
        cell.rig.infos.publish(info_message(header, CAMERA))

    success, line = cell.locate(trigger)
    assert success
    assert "depth" in line["detections"][0]["evidence"]


def test_a_best_effort_camera_that_starts_after_the_node_loses_no_trigger(cell):
    cell = cell()
    rig = cell.rig
    for publisher in (rig.images, cell.depths):
        rig.node.destroy_publisher(publisher)
    rig.spin_until(lambda: False, 1.5)
    images = rig.node.create_publisher(CompressedImage, "image/compressed", qos_profile_sensor_data)
    assert rig.spin_until(images.get_subscription_count, 10)
    rig.spin_until(lambda: False, 0.3)

    def trigger():
        rig.infos.publish(info_message(header := header_message(SECOND), CAMERA))
        images.publish(CompressedImage(header=header, **vars(compressed(row(0)[0]))))

    success, line = cell.locate(trigger)
    assert (success, line["topic"]) == (True, f"{rig.namespace}/image/compressed")


def test_the_first_trigger_of_a_wrist_camera_finds_its_tf(full_ros, cell):
    cell = cell(fixed_frame="base")
    rig, base_from_table = cell.rig, pose_of((0, 0, 40), (0.5, 0.2, 0))
    tf = rig.node.create_publisher(full_ros.TFMessage, "/tf", 50)
    assert rig.spin_until(tf.get_subscription_count, 10)
    rig.spin_until(lambda: False, 0.5)

    def trigger():
        for stamp in (SECOND - 10**7, SECOND + 10**7):
            header, pose = header_message(stamp, "base"), base_from_table @ VIEW.inverse()
            link = transform_message(header, CAMERA_FRAME, pose)
            tf.publish(full_ros.TFMessage(transforms=[link]))
        time.sleep(0.3)
        cell.capture(*photograph(VIEW, [on_table()]), CAMERA, SECOND)

    success, line = cell.locate(trigger)
    assert (success, line["frame_id"]) == (True, "base")
    assert_near(pose_in(line["detections"][0]), base_from_table, mm=3, degrees=1.5)


def test_skip_passes_over_a_part_until_nothing_else_is_left(cell):
    cell = cell(**ON_THE_TABLE)
    rig, chosen = cell.rig, []
    assert not rig.call(Trigger, "skip", Trigger.Request()).success
    for _ in range(3):
        line = locate(cell, row(-12, 12))[1]
        assert rig.spin_until(lambda: len(rig.poses) > len(chosen), 5)
        chosen.append(round(100 * rig.poses[-1].pose.position.x))
        assert places(line) == [chosen[-1], -chosen[-1]]
        assert rig.call(Trigger, "skip", Trigger.Request()).success
    assert chosen == [chosen[0], -chosen[0], chosen[0]]


def test_order_region_and_only_are_live_and_the_region_is_drawn(cell):
    cell = cell(**ON_THE_TABLE)
    rig, markers = cell.rig, cell.rig.listen(MarkerArray, "afpose/markers")
    heights = {-0.16: 0.02, 0.0: 0.0, 0.16: 0.04}
    scene = photograph(VIEW, [pose_of((0, 0, 35), (x, 0, z)) for x, z in heights.items()])
    assert rig.set("order", "top").successful
    assert places(locate(cell, scene)[1]) == [16, -16, 0]
    assert rig.set("region", [-0.3, -0.1, 0.0, 0.08, 0.1, 0.2]).successful
    assert places(locate(cell, scene)[1]) == [-16, 0]
    assert rig.spin_until(lambda: len(markers) == len(rig.poses) == 2, 5)
    assert [round(100 * one.pose.position.x) for one in rig.poses] == [16, -16]
    (box,) = (one for one in markers[-1].markers if one.ns == "region")
    assert (box.header.frame_id, max(one.x for one in box.points)) == ("table", 0.08)
    assert "the model knows: bracket" in rig.set("only", "nut").reason
    assert "the same x" in rig.set("region", "0,0,0,0,1,1").reason
    assert rig.set("region", "").successful
    assert rig.set("only", "bracket").successful
    assert places(locate(cell, scene)[1]) == [16, -16, 0]


def test_a_request_in_a_stream_holds_no_part_that_was_just_picked(cell):
    cell = cell(continuous=True, **ON_THE_TABLE)
    rig, both = cell.rig, row(-12, 12)
    rig.repeat(lambda: cell.capture(*both, CAMERA, next(rig.stamps)), lambda: len(rig.poses) > 2)
    left = -round(100 * rig.poses[-1].pose.position.x)
    line = locate(cell, row(left))[1]
    assert places(line) == [left]
    assert rig.spin_until(lambda: round(100 * rig.poses[-1].pose.position.x) == left, 5)


def test_an_idle_node_publishes_nothing_for_a_stream_and_answers_from_a_new_frame(cell):
    cell = cell(**ON_THE_TABLE)
    rig, before = cell.rig, row(-12)
    overlays = rig.listen(Image, "afpose/overlay")
    for _ in range(60):
        cell.capture(*before, CAMERA, next(rig.stamps))
        rig.spin_until(lambda: False, 0.02)
    assert (overlays, rig.poses) == ([], [])
    rig.spin_until(lambda: False, 0.5)
    assert places(locate(cell, row(12))[1]) == [12]


def test_the_action_gives_the_same_answer_within_its_limits(full_ros, cell):
    action = pytest.importorskip("object_recognition_msgs.action").ObjectRecognition
    cell, statuses = cell(**ON_THE_TABLE), import_module("action_msgs.msg").GoalStatus
    rig, client = cell.rig, ActionClient(cell.rig.node, action, "recognize_objects")
    assert client.wait_for_server(30)
    rig.spin_until(lambda: False, 0.5)

    def recognize(scene, **goal):
        sent = client.send_goal_async(action.Goal(**goal))
        assert rig.spin_until(sent.done, 30)
        if not sent.result().accepted:
            return None
        result = sent.result().get_result_async()
        if scene:
            cell.capture(*scene, CAMERA, next(rig.stamps))
        assert rig.spin_until(result.done, 30)
        return result.result()

    outcome = recognize(row(-12, 12))
    array = outcome.result.recognized_objects
    assert (outcome.status, array.header.frame_id) == (statuses.STATUS_SUCCEEDED, "table")
    assert (stamp_ns(array), [one.type.key for one in array.objects]) == (SECOND, ["bracket"] * 2)
    limited = recognize(row(-12, 12), use_roi=True, filter_limits=[0.0, 1.0, -1.0, 1.0, -1.0, 1.0])
    (found,) = limited.result.recognized_objects.objects
    pose = pose_from_parts(found.pose.pose.pose.position, found.pose.pose.pose.orientation)
    assert_near(pose, on_table(0.12, turn=0.6), mm=3, degrees=1.5)
    assert found.confidence > 0.9
    assert np.trace(np.reshape(found.pose.pose.covariance, (6, 6))) > 0
    assert recognize(None, use_roi=True, filter_limits=[0.0, 1.0]) is None
    assert rig.set("locate_timeout", 0.2).successful
    assert recognize(None).status == statuses.STATUS_ABORTED
    client.destroy()
