"""Point clouds, depth with no image, and depth in other units, through the real node."""

from array import array

import numpy as np
import pytest
from sensor_msgs.msg import CameraInfo, Image, PointCloud2, PointField
from visualization_msgs.msg import MarkerArray

from afpose_core.geometry import Pose
from afpose_core.models.conversions import import_meshes
from afpose_ros.harness.cell import Cell
from afpose_ros.harness.peer import depth_message, header_message, info_message
from afpose_ros.messages import SECOND, pose_from_parts
from support.clouds import cloud_fields, points_of
from support.poses import assert_near
from support.scenes import eye, on_table, photograph
from support.synthetic import CAMERA, PART

IMAGE, DEPTH = photograph(eye(), [on_table()])
POINTS, HEADER = points_of(DEPTH, CAMERA), header_message(SECOND)
ON_REQUEST = {"continuous": False, "locate_timeout": 30.0}


def cloud(points, colours=None):
    fields, others = cloud_fields(points, colours)
    names = "name", "offset", "datatype", "count"
    fields = [PointField(**dict(zip(names, field, strict=True))) for field in fields]
    others["data"] = array("B", others["data"].tobytes())
    return PointCloud2(header=HEADER, fields=fields, **others)


def ready(rig, *publishers):
    cell = Cell(rig, depth=False)
    cell.wait_until_ready()
    assert rig.spin_until(lambda: all(one.get_subscription_count() for one in publishers), 20)
    rig.spin_until(lambda: False, 0.5)
    return cell


def assert_found(answer):
    success, line = answer
    assert success, line
    assert_true_pose(*line["detections"])


def assert_true_pose(found):
    assert "depth" in found["evidence"]
    pose = Pose.from_quaternion_xyzw(found["quaternion_xyzw"], found["position_m"])
    assert_near(pose, eye(), mm=3, degrees=2)


def test_a_cloud_is_depth_beside_an_image_and_a_whole_frame_if_it_has_colour(start):
    rig = start("-r", "points:=camera/cloud", **ON_REQUEST)
    clouds = rig.node.create_publisher(PointCloud2, "camera/cloud", 2)
    cell = ready(rig, clouds)

    def both():
        rig.send(IMAGE, CAMERA, SECOND)
        clouds.publish(cloud(np.random.default_rng(0).permutation(POINTS.reshape(-1, 3))))

    assert_found(cell.locate(both))
    rig.node.destroy_publisher(rig.images)
    assert rig.spin_until(lambda: rig.status("gone quiet"), 10)
    answer = cell.locate(lambda: clouds.publish(cloud(POINTS, IMAGE)))
    assert_found(answer)
    assert answer[1]["topic"] == f"{rig.namespace}/camera/cloud"


@pytest.mark.parametrize("topic", ["points", "depth"])
def test_an_imported_mesh_is_fitted_with_no_image(start, tmp_path, topic):
    rig = start(model=str(import_meshes([PART], tmp_path / "model").folder), **ON_REQUEST)
    if topic == "points":
        rig.node.destroy_publisher(rig.images)
        sent = [(PointCloud2, topic, cloud(POINTS))]
    else:
        # The image topic is offered but silent, and the CameraInfo comes last.
        sent = [(Image, topic, depth_message(HEADER, DEPTH))]
        sent += [(CameraInfo, "depth/camera_info", info_message(HEADER, CAMERA))]
    pairs = [(rig.node.create_publisher(kind, name, 2), message) for kind, name, message in sent]
    cell = ready(rig, *(publisher for publisher, _ in pairs))
    _, line = cell.locate(lambda: [publisher.publish(message) for publisher, message in pairs])
    assert line["topic"] == f"{rig.namespace}/{topic}"
    assert_true_pose([*line["detections"], *line["rejected"]][0])


def test_depth_unit(start):
    cell = Cell(start(depth_unit=0.0001, **ON_REQUEST))
    cell.wait_until_ready()
    assert_found(cell.locate(lambda: cell.capture(IMAGE, DEPTH * 10, CAMERA, SECOND)))


def test_a_rejected_candidate_is_drawn_in_a_namespace_of_its_own_and_has_no_pose(start):
    cell = Cell(rig := start(**ON_REQUEST))
    arrays = rig.listen(MarkerArray, "afpose/markers")
    cell.wait_until_ready()
    success, line = cell.locate(lambda: cell.capture(IMAGE, DEPTH * 1.5, CAMERA, SECOND))
    assert (success, line["detections"]) == (False, [])
    assert line["rejected"][0]["reason"]
    assert rig.spin_until(lambda: arrays, 10)
    _, box, label, *others = arrays[0].markers
    assert {one.ns for one in (box, label, *others)} == {"rejected"}
    assert label.text.startswith("bracket?")
    drawn = pose_from_parts(box.pose.position, box.pose.orientation).translation
    assert np.allclose(drawn, line["rejected"][0]["position_m"])
    assert rig.poses == []
