"""What a team runs every night."""

import json
import shutil
from dataclasses import replace

import pytest

from afpose_core.datasets.bop_writer import BopWriter
from afpose_ros.bags.writing import header_message, info_message, pose_message
from afpose_ros.cli.main import main
from support import DEMO_MODEL
from support.bags import raw_image, tf_message, write_ros2
from support.pages import Page
from support.scenes import eye, on_table, photograph
from support.synthetic import CAMERA, PART

MS = 10**6
PARTS = [on_table(x, y, 4 * x + y) for x in (-0.08, 0.08) for y in (-0.08, 0.08)]
VIEWS = [eye(0.3 + 0.03 * number, 1.0, 0.68) for number in range(6)]
IMAGES = [photograph(view, PARTS)[0] for view in VIEWS]
EVERY_TRUTH = [word for number in range(4) for word in ("--truth-topic", f"/mocap/{number}")]


def tray(path, blank=(), truths=True):
    def entries():
        for number, (view, image) in enumerate(zip(VIEWS, IMAGES, strict=True)):
            header = header_message(stamp := (1000 + 100 * number) * MS)
            yield "/cam/camera_info", stamp, info_message(header, CAMERA)
            yield "/tf", stamp, tf_message(stamp, "base", header.frame_id, view.inverse())
            for index, part in enumerate(PARTS if truths else ()):
                yield f"/mocap/{index}", stamp, pose_message(header, view @ part)
            yield "/cam/image", stamp, raw_image(stamp, image * (number not in blank))

    return write_ros2(path, entries())


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return tray(tmp_path_factory.mktemp("night") / "whole")


def scores(afpose, *words):
    return json.loads(afpose("evaluate", DEMO_MODEL, *words, "--json"))


@pytest.mark.parametrize("number", [0, 3])
def test_one_truth_among_four_parts_is_matched_and_the_others_are_not_false(afpose, whole, number):
    summary = scores(afpose, whole, "--truth-topic", f"/mocap/{number}", "--no-complete-truth")
    assert (summary["add"], summary["wrong"], summary["unjudged"]) == (1, 0, 18)
    assert summary["false_positives"] is None


def test_false_positives_are_counted_where_every_instance_has_a_truth(afpose, whole):
    summary = scores(afpose, whole, *EVERY_TRUTH[:6], "--complete-truth")
    assert (summary["instances"], summary["false_positives"], summary["wrong"]) == (18, 6, 6)


def test_the_nodes_own_path_is_scored_and_a_drop_fails_the_gate(afpose, whole, tmp_path, capsys):
    words = *EVERY_TRUTH, "--fixed-frame", "base"
    good = scores(afpose, whole, *words, "--require", "add>=0.99", "--out", tmp_path / "good")
    assert (good["instances"], good["false_positives"], good["gate"]["passed"]) == (24, 0, True)
    assert good["evidence"]["views"] >= 12
    worse = tray(tmp_path / "<b>worse", blank=(0, 2, 3))
    command = ["evaluate", DEMO_MODEL, worse, *words, "--json", "--out", tmp_path / "bad"]
    assert main([*map(str, command), "--baseline", str(tmp_path / "good" / "summary.json")]) == 1
    out, err = capsys.readouterr()
    bad = json.loads(out)
    assert "3 frames got worse" in err
    assert bad["gate"]["worse_frames"] == [f"/cam/image #{number}" for number in (0, 2, 3)]
    assert (bad["add"], bad["losses"], bad["identity_changes"]) == (0.5, 4, 0)
    assert (bad["first_pose_s"], bad["longest_gap_s"]) == pytest.approx((0.1, 0.3))
    page = Page(tmp_path / "bad" / "report.html")
    assert all(
        text in page.text for text in ("<b>worse", "The gate failed", "Error against distance")
    )
    assert page.is_self_contained()


def test_bags_with_no_truth_get_a_row_each_and_their_worst_moments(afpose, tmp_path):
    bags = [tray(tmp_path / name / "bag", blank, False) for name, blank in (("a", ()), ("b", (3,)))]
    summary = scores(afpose, *bags, "--out", tmp_path / "out")
    assert "add" not in summary
    assert (summary["frames"], summary["share_with_pose"]) == (12, pytest.approx(11 / 12))
    assert {name: one["losses"] for name, one in summary["bags"].items()} == {
        "a/bag": 0,
        "b/bag": 1,
    }
    assert summary["jitter_mm"] < 1.5
    assert "b/bag: lost: /cam/image #3" in Page(tmp_path / "out" / "report.html").text


def test_bops_targets_visibility_rule_eval_meshes_and_vsd(afpose, tmp_path):
    writer, root = BopWriter(tmp_path / "set", PART), tmp_path / "set"
    for number, view in enumerate(VIEWS[:2]):
        image, depth = photograph(view, PARTS[:2])
        writer.add("test", number, image, CAMERA, [view @ part for part in PARTS[:3]], depth)
    writer.finish()
    shares = [{"visib_fract": share} for share in (1.0, 0.9, 0.05)]
    (root / "test/000001/scene_gt_info.json").write_text(json.dumps({"0": shares, "1": shares}))
    summary = scores(afpose, root)
    assert (summary["instances"], summary["add"], summary["mssd_recall"]) == (4, 1, 1)
    assert 0.9 < summary["vsd_recall"] <= summary["average_recall"]
    targets = [{"scene_id": 1, "im_id": 1, "obj_id": 1, "inst_count": 3}]
    (root / "test_targets_bop19.json").write_text(json.dumps(targets))
    listed = scores(afpose, root)
    assert (listed["frames"], listed["instances"], listed["missed"]) == (1, 3, 1)
    # A far larger mesh makes the same small turns count for more.
    larger = replace(PART, mesh=replace(PART.mesh, vertices=PART.mesh.vertices * 40))
    BopWriter(tmp_path / "other", larger).finish()
    shutil.copytree(tmp_path / "other" / "models", root / "models_eval")
    assert scores(afpose, root)["mssd_recall"] < listed["mssd_recall"]


def test_vsd_hides_more_in_itodd(afpose, tmp_path):
    writer, (image, depth) = BopWriter(tmp_path / "set", PART), photograph(VIEWS[0], PARTS[:1])
    writer.add("test", 0, image, CAMERA, [VIEWS[0] @ PARTS[0]], (depth - 0.01).clip(0))
    writer.finish()
    assert scores(afpose, tmp_path / "set")["vsd_recall"] > 0.9
    assert scores(afpose, (tmp_path / "set").rename(tmp_path / "itodd"))["vsd_recall"] == 0


def test_explain_and_audit_take_a_bag(afpose, whole, board_dataset, tmp_path):
    words = "explain", DEMO_MODEL, whole, "--frames", 2, "--instance", 2, "--out", tmp_path / "maps"
    assert afpose(*words).count("explained bracket_2") == 2
    assert sorted(path.name for path in (tmp_path / "maps").iterdir()) == [
        "000000.png",
        "000003.png",
    ]
    afpose("make-bag", board_dataset, "--out", tmp_path / "bag")
    words = "audit", DEMO_MODEL, tmp_path / "bag", "--frames", 2, "--out", tmp_path / "audit"
    original = json.loads(afpose(*words, "--json"))["accuracy"]["original"]
    assert (original["add"], original["mte_mm_interval"]) == (1, None)
    assert original["add_interval"] == pytest.approx([0.342, 1], abs=0.001)
    assert sorted(path.name for path in (tmp_path / "audit").iterdir()) == [
        "audit.html",
        "audit.json",
    ]
