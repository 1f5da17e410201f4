import json
from contextlib import closing

import numpy as np
import pytest
from geometry_msgs.msg import PoseStamped

from afpose_core.geometry import Pose
from afpose_core.markers.detection.squares import find_squares
from afpose_ros.encodings import decode_image
from afpose_ros.harness.peer import Peer, header_message, info_message, node_process
from afpose_ros.messages import SECOND
from afpose_ros.nodes.outputs.messages import pose_message
from support import DEMO_MODEL
from support.bags import contents
from support.synthetic import CAMERA, view_of


@pytest.fixture
def bag(afpose, board_dataset, tmp_path):
    afpose("make-bag", board_dataset, "--out", tmp_path / "bag")
    return tmp_path / "bag"


def finished(executable, namespace, log, **parameters):
    with node_process(
        executable, namespace, {k: str(v) for k, v in parameters.items()}, log
    ) as process:
        return process.wait(120)


def test_the_inpaint_node_cleans_a_bag_and_will_not_overwrite_it(bag, namespace, tmp_path):
    job = {"log": tmp_path / "node.log", "bag": bag, "out": tmp_path / "clean"}
    assert finished("inpaint_node", namespace, **job) == 0
    images = [
        decode_image(one) for row, one in contents(job["out"]) if row[0].endswith("image_raw")
    ]
    assert [len(find_squares(image)) for image in images] == [0] * 6
    assert finished("inpaint_node", namespace, **job) == 2
    assert "exists" in job["log"].read_text()


def test_the_evaluate_node_agrees_with_the_command(afpose, bag, namespace, tmp_path):
    assert (
        finished(
            "evaluate_node",
            namespace,
            tmp_path / "log",
            bag=bag,
            model=DEMO_MODEL,
            out=tmp_path / "out",
        )
        == 0
    )
    expected = json.loads(afpose("evaluate", DEMO_MODEL, bag, "--json"))["objects"]["bracket"]
    summary = json.loads((tmp_path / "out" / "summary.json").read_text())
    assert summary["frames"] == 6
    known = {key: pytest.approx(x, rel=1e-3) for key, x in expected.items() if x is not None}
    assert summary["objects"]["bracket"] == expected | known


def test_the_evaluate_node_scores_a_live_topic(namespace, tmp_path):
    parameters = {
        "model": str(DEMO_MODEL),
        "estimate_topic": "theirs",
        "truth_topic": "truth",
        "out": str(tmp_path / "out"),
    }
    with (
        closing(Peer(namespace)) as peer,
        node_process("evaluate_node", namespace, parameters, tmp_path / "log") as process,
    ):
        truths, estimates = (
            peer.node.create_publisher(PoseStamped, topic, 10) for topic in ("truth", "theirs")
        )
        assert peer.spin_until(
            lambda: all(p.get_subscription_count() for p in (truths, estimates, peer.infos)), 60
        )
        peer.spin_until(lambda: False, 0.5)
        for number in range(5):
            header, pose = header_message(SECOND * (number + 1)), view_of(number)
            peer.infos.publish(info_message(header, CAMERA))
            if number < 4:
                truths.publish(PoseStamped(header=header, pose=pose_message(pose)))
            if number > 0:
                off = Pose(pose.rotation, pose.translation + np.array([0.002, 0, 0]))
                estimates.publish(PoseStamped(header=header, pose=pose_message(off)))
        peer.spin_until(lambda: False, 1.5)
    assert process.returncode == 0
    summary = json.loads((tmp_path / "out" / "summary.json").read_text())
    assert (summary["frames"], summary["missed"], summary["frames_without_truth"]) == (4, 1, 1)
    assert summary["mte_mm"] == pytest.approx(2)
