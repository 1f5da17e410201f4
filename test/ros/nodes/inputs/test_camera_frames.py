"""The frame that the node gives poses in, with TF and stereo cameras as robots publish them."""

import pytest
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CameraInfo, Image

from afpose_ros.harness.peer import header_message, info_message
from afpose_ros.message_builder import CAMERA_FRAME
from afpose_ros.messages import SECOND
from afpose_ros.nodes.outputs.messages import image_message, transform_message
from support.poses import assert_near, pose_of
from support.scenes import eye, on_table, photograph
from support.synthetic import CAMERA

IMAGE = photograph(eye(), [on_table()])[0]
BASE_FROM_TABLE = pose_of((0, 0, 40), (0.5, 0.2, 0))


def test_a_looped_bag_with_no_clock_and_a_best_effort_tf_gives_poses(start, full_ros):
    rig = start(fixed_frame="base")
    tf = rig.node.create_publisher(full_ros.TFMessage, "/tf", qos_profile_sensor_data)

    def send(stamp):
        header, pose = header_message(stamp, "base"), BASE_FROM_TABLE @ eye().inverse()
        tf.publish(full_ros.TFMessage(transforms=[transform_message(header, CAMERA_FRAME, pose)]))
        rig.send(IMAGE, CAMERA, stamp)

    for seconds in (100, 115, 130) * 2:
        rig.poses.clear()
        stamp = seconds * SECOND
        pose = rig.repeat(lambda s=stamp: send(s), lambda s=stamp: rig.pose_at(s))
        assert_near(pose, BASE_FROM_TABLE, mm=3, degrees=1.5)


@pytest.mark.parametrize(("side", "x"), [("left", 0), ("right", 0.075)])
def test_a_baseline_moves_the_pose_only_for_the_camera_whose_frame_it_is_not(start, side, x):
    rig = start("-r", f"image:={side}/image_raw", "-r", f"camera_info:={side}/info", wait=False)
    images = rig.node.create_publisher(Image, f"{side}/image_raw", 5)
    infos = rig.node.create_publisher(CameraInfo, f"{side}/info", 5)
    header = header_message(SECOND, "head_left_camera_optical_frame")
    info = info_message(header, CAMERA)
    info.p[3] = -0.075 * CAMERA.fx

    def send():
        infos.publish(info)
        images.publish(image_message(header, IMAGE))

    pose = rig.repeat(send, lambda: rig.pose_at(SECOND), seconds=60)
    assert_near(pose, pose_of(position=(x, 0, 0)) @ eye(), mm=3, degrees=1.5)
