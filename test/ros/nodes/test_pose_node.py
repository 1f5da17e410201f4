"""The real node, in its own process, over DDS."""

import signal
from dataclasses import replace

import cv2
import numpy as np
import psutil
import pytest
import yaml
from geometry_msgs.msg import PoseStamped, PoseWithCovarianceStamped
from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from visualization_msgs.msg import Marker, MarkerArray

from afpose_core.evaluation.metrics import add
from afpose_core.render.demo_scene import DEMO_CAMERA
from afpose_core.render.rasteriser import rasterise
from afpose_ros.encodings import decode_image
from afpose_ros.harness.peer import header_message, info_message
from afpose_ros.message_builder import CAMERA_FRAME
from afpose_ros.messages import SECOND, pose_from_parts, stamp_ns
from afpose_ros.nodes.outputs.messages import image_message
from support import CAT_MODEL, DEMO_MODEL, PAPER_MODEL, REPOSITORY
from support.encodings import compressed, raw_fields
from support.poses import assert_near
from support.scenes import circling
from support.synthetic import PART

IMAGE, TRUTH = next(circling(1))


@pytest.mark.parametrize(("model", "share"), [(PAPER_MODEL, 0.8), (CAT_MODEL, 0.9)])
def test_real_frames_give_their_labelled_poses(start, cat_frames, model, share):
    rig, cat, errors = start(model=str(model)), cat_frames.objects[6], []
    for number, frame in enumerate(cat_frames.frames[::25], start=1):
        pose = rig.ask(frame.read_image(), frame.camera, number * SECOND // 10)
        errors.append(add(pose, frame.instances[0].pose, cat.mesh.vertices) / cat.diameter)
    assert np.mean(np.array(errors) < 0.1) >= share
    assert max(errors) < 0.3


def test_every_topic_carries_the_frames_header_and_no_tensorflow_is_loaded(start):
    rig = start()
    kinds = {"objects/bracket/pose": PoseStamped, "pose_with_covariance": PoseWithCovarianceStamped}
    kinds |= {"markers": MarkerArray, "overlay": Image}
    lists = [rig.listen(kind, f"afpose/{topic}") for topic, kind in kinds.items()]
    rig.repeat(lambda: rig.send(IMAGE, DEMO_CAMERA, 77), lambda: all(lists))
    own, uncertain, markers, overlay = (messages[0] for messages in lists)
    for message in (own, uncertain, overlay, *markers.markers):
        assert (stamp_ns(message), message.header.frame_id) == (77, CAMERA_FRAME)
    assert_near(rig.pose_at(77), TRUTH, mm=15, degrees=5)
    assert np.linalg.eigvalsh(np.reshape(uncertain.pose.covariance, (6, 6))).min() > 0
    _, box, label, mesh = markers.markers
    assert (box.type, mesh.type) == (Marker.LINE_LIST, Marker.MESH_RESOURCE)
    assert label.text.split() == ["bracket_0", "1.00"]
    assert 0.002 < (decode_image(overlay) != IMAGE).any(axis=2).mean() < 0.1
    node = psutil.Process(rig.process.pid)
    assert not node.children()
    assert not any("libtensorflow" in area.path for area in node.memory_maps())


def test_tf_and_detections_under_the_shipped_parameters(start, full_ros):
    from vision_msgs.msg import Detection3DArray

    shipped = yaml.safe_load((REPOSITORY / "config" / "pose_node.yaml").read_text())
    rig = start(**shipped["/**/afpose"]["ros__parameters"] | {"model": str(DEMO_MODEL)})
    links, arrays = (
        rig.listen(full_ros.TFMessage, "/tf"),
        rig.listen(Detection3DArray, "afpose/detections"),
    )

    def own():
        return [t for one in links for t in one.transforms if rig.namespace[1:] in t.child_frame_id]

    rig.repeat(lambda: rig.send(IMAGE, DEMO_CAMERA, 1), lambda: own() and arrays)
    link, (detection,) = own()[0], arrays[0].detections
    assert (stamp_ns(link), link.header.frame_id) == (1, CAMERA_FRAME)
    assert link.child_frame_id == f"{rig.namespace[1:]}/afpose/bracket_0"
    (result,), box = detection.results, detection.bbox
    assert (stamp_ns(detection), result.hypothesis.class_id, detection.id) == (
        1,
        "bracket",
        "bracket_0",
    )
    for parts in (
        (link.transform.translation, link.transform.rotation),
        (result.pose.pose.position, result.pose.pose.orientation),
    ):
        assert_near(pose_from_parts(*parts), TRUTH, mm=3, degrees=1.5)
    centre = pose_from_parts(box.center.position, box.center.orientation).translation
    assert np.allclose(centre, TRUTH.apply(PART.mesh.centre), atol=0.003)
    assert np.allclose(
        [box.size.x, box.size.y, box.size.z], np.ptp(PART.mesh.bounds, axis=0), atol=1e-4
    )
    rig.repeat(lambda: rig.send(IMAGE * 0, DEMO_CAMERA, 2), lambda: stamp_ns(arrays[-1]) == 2)
    assert arrays[-1].detections == []


def test_a_best_effort_camera_with_a_latched_info_and_odd_encodings(start):
    rig = start(image_qos=qos_profile_sensor_data)
    rig.node.destroy_publisher(rig.infos)
    rig.infos = rig.node.create_publisher(
        CameraInfo, "camera_info", QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    )
    small, camera = IMAGE[140:360, 200:440].copy(), DEMO_CAMERA.cropped(200, 140, (240, 220))
    rig.infos.publish(info_message(header_message(0), camera))
    for stamp, encoding in enumerate(("nv12", "bayer_rggb8", "yuv422", "bgra8"), start=1):
        message = Image(header=header_message(stamp), **raw_fields(small, encoding, padding=6))
        pose = rig.repeat(lambda m=message: rig.images.publish(m), lambda s=stamp: rig.pose_at(s))
        assert_near(pose, TRUTH, mm=15, degrees=5)


def test_a_remapped_compressed_topic_with_a_calibration_parameter(start):
    rig = start("-r", "image:=cam/image_raw", wait=False, calibration="600,600,319.5,239.5")
    publisher = rig.node.create_publisher(CompressedImage, "cam/image_raw/compressed", 1)
    message = CompressedImage(header=header_message(5), **vars(compressed(IMAGE)))
    assert_near(
        rig.repeat(lambda: publisher.publish(message), lambda: rig.pose_at(5)),
        TRUTH,
        mm=15,
        degrees=5,
    )


def test_it_says_what_it_waits_for_and_an_uncalibrated_camera_gets_no_pose(start):
    rig, header = start(), header_message(1)
    assert rig.spin_until(lambda: rig.status(f"Waiting for images on {rig.namespace}/image"), 10)
    rig.repeat(
        lambda: rig.images.publish(image_message(header, IMAGE)),
        lambda: rig.status("Waiting for CameraInfo"),
    )
    rig.infos.publish(CameraInfo(header=header, width=640, height=480))
    rig.repeat(
        lambda: rig.images.publish(image_message(header, IMAGE)),
        lambda: rig.status("UncalibratedCameraError"),
    )
    assert rig.spin_until(lambda: rig.status("gone quiet"), 10)
    assert rig.poses == []
    assert "UncalibratedCameraError" in rig.log.read_text()


def test_without_its_extra_saliency_says_so_once_and_poses_go_on(start, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['tensorflow'] = None")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    rig = start(saliency_rate=1000.0)
    maps, hint = rig.listen(Image, "afpose/saliency/rotation"), "pip install 'afpose_ros[saliency]'"
    rig.repeat(
        lambda: rig.send(IMAGE, DEMO_CAMERA, next(rig.stamps)), lambda: hint in rig.log.read_text()
    )
    assert all(rig.ask(IMAGE, DEMO_CAMERA, next(rig.stamps)) for _ in range(3))
    assert (rig.log.read_text().count(hint), maps) == (1, [])


def test_saliency_arrives_on_the_topics_and_qos_that_rviz_asks_for(start):
    rig = start()
    displays = yaml.safe_load((REPOSITORY / "config" / "afpose.rviz").read_text())[
        "Visualization Manager"
    ]["Displays"]
    types = {
        "Image": "Image",
        "MarkerArray": "MarkerArray",
        "Pose": "PoseStamped",
        "PoseWithCovariance": "PoseWithCovarianceStamped",
    }
    for display in (one for one in displays if "Topic" in one):
        topic = f"{rig.namespace}/{display['Topic']['Value']}"
        assert rig.spin_until(lambda topic=topic: rig.node.get_publishers_info_by_topic(topic), 10)
        (offer,) = rig.node.get_publishers_info_by_topic(topic)
        assert offer.topic_type.endswith(f"/{types[display['Class'].partition('/')[2]]}")
        assert offer.qos_profile.reliability.name == display["Topic"]["Reliability Policy"].upper()
        assert offer.qos_profile.durability.name == display["Topic"]["Durability Policy"].upper()
    topics = [
        f"afpose/saliency/{task}{end}"
        for task in ("rotation", "translation", "refiner")
        for end in ("", "/raw")
    ]
    lists, stamps = [rig.listen(Image, topic) for topic in topics], iter(range(1, 999))
    rig.repeat(lambda: rig.send(IMAGE, DEMO_CAMERA, next(stamps)), lambda: all(lists), seconds=120)
    assert [messages[0].encoding for messages in lists] == ["rgb8", "mono8"] * 3
    for first, *_ in lists:
        assert rig.pose_at(stamp_ns(first))
        assert (first.width, first.height, first.header.frame_id) == (640, 480, CAMERA_FRAME)
    # Poses went on while TensorFlow was loading.
    assert len(rig.poses) > 2
    near = cv2.dilate(
        rasterise(PART.mesh, TRUTH, DEMO_CAMERA).mask.view(np.uint8), np.ones((17, 17))
    )
    for raw in lists[1::2]:
        heat = decode_image(raw[0])[..., 0].astype(float)
        assert near.ravel()[heat.argmax()]
        assert heat[near > 0].sum() > 0.9 * heat.sum()
    children = psutil.Process(rig.process.pid).children()
    rig.process.send_signal(signal.SIGINT)
    assert rig.process.wait(20) == 0
    assert all(
        child.status() == psutil.STATUS_ZOMBIE for child in psutil.wait_procs(children, 5)[1]
    )


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_it_exits_cleanly_in_mid_stream(start, number):
    rig = start()
    rig.ask(IMAGE, replace(DEMO_CAMERA), 1)
    rig.send(IMAGE, DEMO_CAMERA, 2)
    rig.process.send_signal(number)
    assert rig.process.wait(20) == 0
    assert "Traceback" not in rig.log.read_text()


@pytest.mark.parametrize(
    ("parameters", "fault"),
    [
        ({"model": "nowhere"}, "nowhere is not a model folder"),
        ({"object": "cup"}, "its objects are: bracket"),
        ({"min_score": 7}, "min_score"),
        ({"min_scor": 0.7}, "did you mean `min_score`"),
        ({"cameras": "left,right"}, "need fixed_frame"),
        ({"calibration": "missing.yaml"}, "missing.yaml"),
    ],
)
def test_a_bad_parameter_ends_it_with_one_line(start, parameters, fault):
    rig = start(wait=False, **parameters)
    assert rig.process.wait(60) == 2
    assert fault in rig.log.read_text().splitlines()[-1]
