import csv
import json

import numpy as np
import pytest

from afpose_core.datasets import load_dataset
from afpose_core.geometry import Pose
from afpose_ros.bags.writing import header_message, info_message, pose_message
from support import CAT_MODEL, DEMO_MODEL
from support.bags import raw_image, tf_message, write_ros2
from support.poses import assert_near, pose_of
from support.synthetic import CAMERA, board_frame, view_of

MS = 10**6
WORLD_FROM_CAMERA = pose_of((10, 20, 30), (1, 2, 3))


@pytest.fixture(scope="module")
def mesh(board_dataset):
    return "--mesh", board_dataset / "models" / "obj_000001.ply", "--units", "mm"


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    """Four frames. Truth in TF, 5 ms late, none for the last; estimates 3 mm off but for one."""

    def entries():
        yield "/tf_static", 1, tf_message(0, "world", "camera_optical_frame", WORLD_FROM_CAMERA)
        for number in range(4):
            pose, stamp = view_of(number), (1000 + 100 * number) * MS
            yield "/cam/camera_info", stamp, info_message(header_message(stamp), CAMERA)
            yield "/=cam/image", stamp, raw_image(stamp, board_frame(pose))
            if number < 3:
                yield (
                    "/tf",
                    stamp,
                    tf_message(stamp + 5 * MS, "/world", "part", WORLD_FROM_CAMERA @ pose),
                )
            if number != 1:
                off = Pose(pose.rotation, pose.translation + np.array([0, 0, 0.003]))
                yield (
                    "/theirs",
                    stamp,
                    pose_message(header_message(stamp, "world"), WORLD_FROM_CAMERA @ off),
                )

    return write_ros2(tmp_path_factory.mktemp("recording") / "bag", entries(), storage="SQLITE3")


@pytest.mark.parametrize("depth", [(), ("--depth",)])
def test_a_bag_scores_the_same_as_its_folder(afpose, small_cat, tmp_path, depth):
    afpose("make-bag", small_cat, "--object", 6, "--out", bag := tmp_path / "bag")
    assert "give --mesh and --units" in afpose("evaluate", CAT_MODEL, bag, status=2)
    mesh = "--mesh", small_cat / "models" / "obj_06.ply", "--units", "mm"
    from_bag = json.loads(
        afpose("evaluate", CAT_MODEL, bag, "--object", 6, *mesh, *depth, "--json")
    )
    from_folder = json.loads(
        afpose("evaluate", CAT_MODEL, small_cat, "--object", 6, *depth, "--json")
    )
    assert from_folder["frames"] == from_folder["evidence"]["depth" if depth else "contours"] == 10
    unread = {} if depth else {"vsd_recall": None, "average_recall": None}
    assert from_bag["objects"]["cat"] == pytest.approx(from_folder["objects"]["cat"] | unread)


def test_a_model_is_scored_against_a_tf_chain(afpose, recording):
    summary = json.loads(
        afpose("evaluate", DEMO_MODEL, recording, "--truth-frame", "part", "--json")
    )
    assert (summary["frames"], summary["frames_without_truth"], summary["missed"]) == (3, 1, 0)
    assert summary["mre_deg"] < 6


def test_recorded_poses_are_scored_and_reported(afpose, recording, mesh, tmp_path):
    words = "evaluate", recording, "--estimate-topic", "/theirs", "--truth-frame", "part", *mesh
    summary = json.loads(
        afpose(*words, "--object", "=2+2", "--json", "--out", out := tmp_path / "report")
    )
    assert (summary["frames"], summary["missed"]) == (3, 1)
    assert (summary["add"], summary["mte_mm"]) == pytest.approx((2 / 3, 3))
    rows = list(csv.DictReader((out / "frames.csv").read_text().splitlines()))
    assert [(row["object"], row["found"]) for row in rows] == [
        ("'=2+2", x) for x in ("True", "False", "True")
    ]
    result = next(csv.DictReader((out / "bop_results.csv").read_text().splitlines()))
    assert np.allclose(np.array(result["R"].split(), float), view_of(0).rotation.ravel())
    assert np.allclose(
        np.array(result["t"].split(), float), view_of(0).translation * 1000 + (0, 0, 3), atol=1e-3
    )
    assert (out / "worst_frames.png").exists()


@pytest.mark.parametrize(
    ("options", "fault"),
    [
        (("--truth-frame", "part", "--tolerance", 0.001), "4 have no true pose within --tolerance"),
        (("--truth-frame", "cup"), "world -> part"),
        (("--truth-topic", "/tf"), "not geometry_msgs/msg/PoseStamped"),
        (("--truth-frame", "part", "--camera", "0,0,0,0"), "uncalibrated"),
    ],
)
def test_unusable_truth_or_camera_is_named(afpose, recording, options, fault):
    assert fault in afpose("evaluate", DEMO_MODEL, recording, *options, status=2)


def test_a_bag_becomes_a_training_set(afpose, recording, mesh, tmp_path):
    options = "--truth-frame", "part", "--name", "my part", "--symmetry", "z:2", "--test-share", 0
    assert "without truth: 1" in afpose(
        "make-dataset", recording, *mesh, *options, "--out", tmp_path / "set"
    )
    dataset = load_dataset(tmp_path / "set", split="train")
    assert (dataset.objects[1].name, len(dataset.objects[1].symmetries.discrete)) == ("my part", 1)
    assert len(dataset.frames) == 3
    for frame in dataset.frames:
        assert_near(frame.instances[0].pose, view_of(frame.number), mm=1e-6, degrees=1e-4)
        assert np.array_equal(frame.read_image(), board_frame(view_of(frame.number)))
