"""Which of a dataset's objects and frames `evaluate` and `train` use."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import yaml

from afpose_core.datasets import load_dataset
from afpose_core.datasets.bop_writer import BopWriter
from afpose_core.datasets.loading import find_layout
from afpose_core.files.meshes import write_mesh
from afpose_ros.cli.main import main
from support import DEMO_MODEL
from support.scenes import eye, on_table, photograph
from support.synthetic import CAMERA, PART


def scores(afpose, *words):
    return json.loads(afpose("evaluate", *words, "--json"))


def write_scene(root, frames, split="test"):
    """Each frame is the parts that are drawn, and how many of them are labelled."""
    writer = BopWriter(root, PART)
    for number, (parts, labelled) in enumerate(frames):
        image, depth = photograph(view := eye(0.6 + 0.02 * number), parts)
        writer.add(split, number, image, CAMERA, [view @ x for x in parts[:labelled]], depth)
    writer.finish()
    return root


def test_a_model_of_a_datasets_own_mesh_files_needs_no_names(afpose, tmp_path):
    root = write_scene(tmp_path / "set", [([on_table()], 1)])
    (root / "models" / "models_info.json").unlink()
    # The second object has the first one's diameter, and is in no frame.
    stretched = replace(PART.mesh, vertices=np.roll(PART.mesh.vertices, 1, axis=1))
    write_mesh(root / "models" / "obj_000002.ply", stretched, units="mm")
    meshes = sorted((root / "models").iterdir())
    afpose("import-mesh", meshes[0], "--units", "mm", "--out", one := tmp_path / "one")
    assert scores(afpose, one, root, "--depth")["objects"]["obj_000001"]["add"] == 1
    afpose("import-mesh", *meshes, "--units", "mm", "--out", both := tmp_path / "both")
    objects = scores(afpose, both, root, "--depth")["objects"]
    assert [objects[path.stem]["instances"] for path in meshes] == [1, 0]
    assert list(scores(afpose, both, root, "--depth", "--object", "obj_000002")["objects"]) == [
        "obj_000002"
    ]
    shutil.copy(meshes[1], other := tmp_path / "obj_000001.ply")
    afpose("import-mesh", other, "--units", "mm", "--out", tmp_path / "other")
    assert "another size or origin" in afpose(
        "evaluate", tmp_path / "other", root, "--depth", status=2
    )


@pytest.mark.parametrize("tracking", [(), ("--track",)])
def test_poses_in_a_frame_with_no_true_instance_are_false(afpose, tmp_path, tracking):
    pair = [on_table(-0.07), on_table(0.07)]
    root = write_scene(tmp_path / "set", [(pair, 1), (pair, 0), ([], 0)])
    summary = scores(afpose, DEMO_MODEL, root, *tracking)
    assert (summary["frames"], summary["instances"], summary["false_positives"]) == (3, 1, 3)
    summary = scores(afpose, DEMO_MODEL, root, *tracking, "--no-complete-truth")
    assert (summary["add"], summary["false_positives"], summary["unjudged"]) == (1, 2, 1)


@pytest.fixture(scope="module")
def undivided(tmp_path_factory):
    """Ten frames, as BOP with `test` a copy of `train`, and as LineMod with no split lists."""
    folder = tmp_path_factory.mktemp("undivided")
    bop = write_scene(folder / "bop", [([on_table()], 1)] * 10, "train")
    shutil.copytree(bop / "train", bop / "test")
    source, scene = bop / "train" / "000001", folder / "linemod" / "data" / "01"
    shutil.copytree(source / "rgb", scene / "rgb")
    for old, new in (("scene_gt.json", "gt.yml"), ("scene_camera.json", "info.yml")):
        (scene / new).write_text(yaml.safe_dump(json.loads((source / old).read_text())))
    (folder / "linemod" / "models").mkdir()
    write_mesh(folder / "linemod" / "models" / "obj_01.ply", PART.mesh, units="mm")
    return folder


def numbers(summary):
    return [int(name[-10:-4]) for name in summary["by_frame"]]


@pytest.mark.parametrize("layout", ["linemod", "bop"])
def test_an_undivided_dataset_is_trained_and_tested_on_different_frames(
    afpose, undivided, layout, tmp_path, monkeypatch
):
    root, trained_on = undivided / layout, []
    summary = scores(afpose, DEMO_MODEL, root)
    assert numbers(summary) == [8, 9]
    assert "held out" in summary["split_rule"]

    def note_frames(dataset, job):
        trained_on.append(dataset)
        raise KeyboardInterrupt

    monkeypatch.setattr("afpose_core.training.recipes.paper.train_paper", note_frames)
    assert main(["train", str(root), "--recipe", "paper", "--out", str(tmp_path / "model")]) == 130
    assert [frame.number for frame in trained_on[0].frames] == list(range(8))
    assert trained_on[0].description()["split_rule"] == summary["split_rule"]
    for command in (("evaluate", DEMO_MODEL), ("train", "--out", tmp_path / "model")):
        assert "no split 'tset'; its splits are: test, train" in afpose(
            *command, root, "--split", "tset", status=2
        )


def test_a_study_of_an_undivided_dataset_tests_on_held_out_frames(afpose, undivided, tmp_path):
    model = shutil.copytree(DEMO_MODEL, tmp_path / "model")
    manifest = model / "model.json"
    manifest.write_text(manifest.read_text().replace('"bracket"', '"object_1"'))
    reuse = [f"--reuse={row}={model}" for row in ("original", "marker-free", "robust")]
    root = undivided / "linemod"
    tables = afpose("study", root, "--marker-free", root, *reuse, "--out", tmp_path / "study")
    study = json.loads((tmp_path / "study" / "study.json").read_text())
    assert "held out" in study["split_rule"]
    assert study["split_rule"] in tables
    names = [f"data/01/rgb/{number:06}" for number in range(10)]
    assert study["splits"] == {"1": {"train": names[:8], "test": names[8:]}}
    assert numbers(study["runs"][0]["tested_on"]["original"]) == [8, 9]


def test_frames_keep_their_split_when_others_are_removed(undivided, tmp_path):
    root = shutil.copytree(undivided / "linemod", tmp_path / "copy")
    find_layout(root).remove_frames(root / "data" / "01", {8, 3})
    assert [frame.number for frame in load_dataset(root, split="test").frames] == [9]
    assert len(load_dataset(root, split="train").frames) == 7


def test_frames_that_both_lists_name_are_not_tested_on(afpose, undivided, tmp_path):
    root = shutil.copytree(undivided / "linemod", tmp_path / "copy")
    (root / "data" / "01" / "train.txt").write_text("0\n1\n2\n")
    (root / "data" / "01" / "test.txt").write_text("2\n3\n")
    assert numbers(scores(afpose, DEMO_MODEL, root)) == [3]
