"""`afpose train --recording`."""

import shutil
from unittest.mock import Mock

import numpy as np
import pytest

from afpose_core.files.meshes import write_mesh
from afpose_core.geometry import Mesh
from afpose_core.labelling.search import FrameSearcher
from afpose_core.models.storage import SavedModel
from afpose_ros.cli.main import main
from support import DEMO_MODEL, TINY_SETTINGS, boards
from support.recordings import BOARD_FILE, on_board, record
from support.scenes import eye, on_table, photograph
from support.synthetic import CAMERA, PART

VIEWS = [eye(0.12 * number, 0.9 + 0.01 * number, 0.6) for number in range(6)]
LARGE = Mesh(PART.mesh.vertices * (1.6, 1.3, 1), PART.mesh.faces, PART.mesh.colours)


@pytest.fixture
def command(tmp_path, monkeypatch):
    """The command for the demo's bracket, as far as its recordings."""
    monkeypatch.setattr("afpose_core.training.recipes.from_recordings.MIN_FRAMES", 3)
    monkeypatch.setattr("afpose_core.training.validation.report.RENDERS_EACH", 2)
    monkeypatch.setattr("afpose_core.training.recipes.robust.PRECISION_FRAMES", 1)
    monkeypatch.setattr("afpose_core.labelling.sampling.SAMPLED_FRAMES", 1)
    monkeypatch.setattr("afpose_core.networks.imagenet.download", pytest.fail)
    settings = TINY_SETTINGS.replace("hard_cases: 8", "hard_cases: 2, held_out_share: 0.3")
    (tmp_path / "tiny.yaml").write_text(settings.replace("32\n  start: random", "32"))
    write_mesh(tmp_path / "bracket.ply", PART.mesh, units="mm")
    words = "train", "--config", tmp_path / "tiny.yaml", "--out", tmp_path / "model"
    return *words, "--units", "mm", "--mesh", tmp_path / "bracket.ply"


def filmed(path, views, *, depth=True, mesh=PART.mesh):
    frames = [photograph(view, [on_table()], mesh=mesh) for view in views]
    return record(path, frames, depth=depth, views=views)


def test_two_parts_are_learnt_from_two_recordings_and_an_interruption_loses_no_label(
    afpose, command, tmp_path, monkeypatch, capsys
):
    write_mesh(tmp_path / "large.ply", LARGE, units="mm")
    bags = filmed(tmp_path / "one", VIEWS[:4]), filmed(tmp_path / "two", VIEWS[:4], mesh=LARGE)
    words = *command, tmp_path / "large.ply", "--recording", *bags, "--steps", 2
    searched, search = [], FrameSearcher.search

    def interrupted_once(searcher, number, *arguments):
        searched.append((searcher.body.name, number))
        if len(searched) == 6:
            raise KeyboardInterrupt
        return search(searcher, number, *arguments)

    monkeypatch.setattr(FrameSearcher, "search", interrupted_once)
    assert main(list(map(str, words))) == 130
    assert (tmp_path / "model.partial/labels/part_1_recording_1/contact_sheet.png").is_file()
    assert "differs in: recordings" in afpose(*words, "--every", 2, status=2)
    # Two steps teach nothing.
    assert main(list(map(str, words))) == 2
    printed = capsys.readouterr().out
    assert searched == [
        *(("bracket", n) for n in range(4)),
        *(("large", n) for n in (0, 1, 1, 2, 3)),
    ]
    manifest = SavedModel.load(tmp_path / "model").manifest
    assert (manifest.names, manifest.camera.as_camera()) == (["bracket", "large"], CAMERA)
    distances = [np.linalg.norm(view.apply(PART.mesh.centre)) for view in VIEWS[:4]]
    assert manifest.training["views"]["bracket"]["distance"] == pytest.approx(
        [min(distances), max(distances)], abs=0.005
    )
    assert (
        printed.index("model-labelled") < printed.index("straight below") < printed.index("synth")
    )
    assert not (tmp_path / "model.partial").exists()


def test_a_model_labels_from_colour_and_is_reported_before_and_after(afpose, command, tmp_path):
    bag = filmed(tmp_path / "bag", VIEWS, depth=False)
    words = *command, "--recording", bag, "--start-from", DEMO_MODEL, "--steps", 0
    assert "--fixed-frame or --board" in afpose(*words, status=2)
    words += "--fixed-frame", "table"
    assert "leave out --roll" in afpose(*words, "--roll", 0, status=2)
    rows = [line.split("|") for line in afpose(*words).splitlines() if "| bracket, " in line]
    assert [(row[1].strip(), row[2].strip(), row[5].strip()) for row in rows] == [
        ("bracket, before", "2", "1.000"),
        ("bracket, after", "2", "1.000"),
    ]


def test_with_no_depth_a_model_from_the_mesh_labels_and_is_trained_on(
    command, tmp_path, monkeypatch
):
    first = Mock(side_effect=lambda parts, camera, job, **_: shutil.copytree(DEMO_MODEL, job.out))
    second = Mock(side_effect=KeyboardInterrupt)
    monkeypatch.setattr("afpose_ros.jobs.train.train_from_meshes", first)
    monkeypatch.setattr("afpose_ros.jobs.train.train_on_labels", second)
    (tmp_path / "board.yaml").write_text(BOARD_FILE)
    frames = [on_board(view, on_table(0, -0.09)) for view in VIEWS]
    bag = record(tmp_path / "bag", frames, depth=False)
    words = *command, "--recording", bag, "--board", tmp_path / "board.yaml", "--roll", 0
    assert [main(list(map(str, words))) for _ in range(2)] == [130, 130]
    (((_, views),), camera, _), (run, _, (labels,), _) = first.call_args[0], second.call_args[0]
    assert (first.call_count, views.roll, camera) == (1, 0, CAMERA)
    assert (run.start_from.folder.name, len(labels.frames)) == ("labeller", 6)
    assert boards.decoded(labels.frames[0].read_image(), "4X4_50") == 0


def test_too_few_labels_stop_the_command_with_the_reason(afpose, command, tmp_path, monkeypatch):
    monkeypatch.setattr("afpose_ros.jobs.train.train_on_labels", pytest.fail)
    words = *command, "--recording", filmed(tmp_path / "bag", VIEWS[:2])
    assert "labelled in 2 frames, and training needs 3" in afpose(*words, status=2)
    monkeypatch.setattr(FrameSearcher, "search", pytest.fail)
    fault = afpose(*words, "--overwrite", "--depth-unit", 0.01, status=2)
    assert "found in none of 1 evenly spaced frames" in fault
    assert "unit" in fault.partition("spaced frames")[2]
