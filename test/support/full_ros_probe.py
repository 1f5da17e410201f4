"""Prints, as JSON, what the node publishes on the topics that need a full ROS installation."""

import json
import sys
from contextlib import closing
from pathlib import Path

import yaml
from geometry_msgs.msg import PoseStamped
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import Detection3DArray

from afpose_core.files.images import read_image
from afpose_core.render.demo_scene import DEMO_CAMERA
from afpose_ros.harness.peer import Peer, node_process
from afpose_ros.messages import pose_from_parts, stamp_ns
from support import DEMO_MODEL, REPOSITORY


def matrix(position, orientation):
    return pose_from_parts(position, orientation).as_matrix().tolist()


def main(log, *images):
    shipped = yaml.safe_load((REPOSITORY / "config" / "pose_node.yaml").read_text())
    parameters = shipped["/**/afpose"]["ros__parameters"] | {"model": str(DEMO_MODEL)}
    with (
        node_process("pose_node", "/left", parameters, log) as process,
        closing(Peer("/left")) as peer,
    ):
        links, arrays = (
            peer.listen(TFMessage, "/tf"),
            peer.listen(Detection3DArray, "afpose/detections"),
        )
        peer.listen(PoseStamped, "afpose/pose")
        peer.wait_for_node(process, log)
        peer.spin_until(lambda: False, 0.5)
        for stamp, path in enumerate(images, start=1):
            peer.send(read_image(path), DEMO_CAMERA, stamp)
            assert peer.spin_until(lambda stamp=stamp: len(arrays) == stamp, 20)
        peer.spin_until(lambda: False, 0.3)
    transforms = [
        [
            stamp_ns(t),
            t.header.frame_id,
            t.child_frame_id,
            matrix(t.transform.translation, t.transform.rotation),
        ]
        for message in links
        for t in message.transforms
    ]
    detections = [
        [
            {
                "stamp": stamp_ns(one),
                "id": one.id,
                "class": one.results[0].hypothesis.class_id,
                "score": one.results[0].hypothesis.score,
                "pose": matrix(
                    one.results[0].pose.pose.position, one.results[0].pose.pose.orientation
                ),
                "centre": matrix(one.bbox.center.position, one.bbox.center.orientation),
                "size": [one.bbox.size.x, one.bbox.size.y, one.bbox.size.z],
            }
            for one in array.detections
        ]
        for array in arrays
    ]
    print(json.dumps({"transforms": transforms, "detections": detections}))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
