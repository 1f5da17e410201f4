"""No command removes what it reads, or what it did not write."""

import shutil

import numpy as np
import PIL.Image
import pytest
import trimesh

from afpose_core.files.images import write_image
from afpose_core.markers.batch.conversion import Conversion
from afpose_core.markers.boards.board_file import write_board
from afpose_ros.cli.main import INTERRUPTED, main
from support import DEMO_MODEL, TINY_SETTINGS
from support.synthetic import BOARD, board_frame, view_of

CALIBRATION = "{width: 640, height: 480, k: [600, 0, 319.5, 0, 600, 239.5, 0, 0, 1]}"
FROM_MESH = "train --units mm --camera 150,150,79.5,59.5 --symmetry none --steps 2 --mesh"


@pytest.fixture
def out(tmp_path, monkeypatch, board_dataset):
    """An earlier output, in which the user keeps an input of each kind."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    (out := tmp_path / "out").mkdir()
    (out / "camera.yaml").write_text(CALIBRATION)
    (out / "tiny.yaml").write_text(TINY_SETTINGS)
    write_board(out / "board.yaml", BOARD)
    write_image(tmp_path / "a.png", board_frame(view_of(0)))
    shutil.copy(tmp_path / "a.png", out / "print.png")
    (tmp_path / "link.yaml").symlink_to(out / "camera.yaml")
    (tmp_path / "data").symlink_to(board_dataset)
    for link in (tmp_path / "model", out / "model"):
        link.symlink_to(DEMO_MODEL)
    box = trimesh.creation.box((80, 50, 20))
    box.export(tmp_path / "plain.stl")
    box.visual = trimesh.visual.TextureVisuals(np.zeros((8, 2)), image=PIL.Image.new("RGB", (2, 2)))
    box.export(tmp_path / "printed.obj")
    (tmp_path / "material.mtl").write_text("newmtl material_0\nmap_Kd out/print.png\n")
    return out


@pytest.mark.parametrize(
    ("command", "victim"),
    [
        ("predict model a.png --camera file://{out}/camera.yaml", "camera.yaml"),
        ("predict model a.png --camera ~/out/camera.yaml", "camera.yaml"),
        ("explain model a.png --camera link.yaml", "link.yaml"),
        ("import-weights w.h5 --camera out/camera.yaml", "camera.yaml"),
        ("evaluate model data --camera out/camera.yaml", "camera.yaml"),
        ("export out/model", "model"),
        ("inpaint data --board out/board.yaml", "board.yaml"),
        ("study data --config out/tiny.yaml", "tiny.yaml"),
        ("train data --config out/tiny.yaml", "tiny.yaml"),
        ("train data --backgrounds out", "out"),
        ("train data --start-from out/model", "model"),
        (f"{FROM_MESH} printed.obj", "print.png"),
    ],
)
def test_overwrite_spares_an_input_inside_the_output(afpose, out, command, victim):
    before = sorted(out.iterdir())
    error = afpose(*command.format(out=out).split(), "--out", "out", "--overwrite", status=2)
    assert "would replace the input" in error
    assert error.endswith(victim)
    assert sorted(out.iterdir()) == before


def interrupt(*_, **__):
    raise KeyboardInterrupt


def test_overwrite_starts_training_again_and_spares_the_users_files(out, monkeypatch):
    monkeypatch.setattr("afpose_core.training.recipes.from_mesh.train_stages", interrupt)
    words, work = f"{FROM_MESH} plain.stl --out new".split(), out.with_name("new.partial")
    assert main(words) == INTERRUPTED
    for name in ("refiner.npz", "refiner_copy.npz"):
        (work / name).touch()
    for options, kept in (([], 2), (["--overwrite"], 1)):
        assert main([*words, *options]) == INTERRUPTED
        assert len(list(work.glob("*.npz"))) == kept
    assert (work / "refiner_copy.npz").exists()


def test_inpaint_spares_the_users_files_in_its_work_folder(afpose, out, monkeypatch):
    shutil.copytree("data", "small", ignore=shutil.ignore_patterns("train"))
    words = ["inpaint", "small", "--board", "out/board.yaml", "--out", "clean"]
    with monkeypatch.context() as patch:
        patch.setattr(Conversion, "run", interrupt)
        assert main(words) == INTERRUPTED
    (notes := out.with_name("clean.partial") / "notes.txt").touch()
    afpose(*words)
    assert list(notes.parent.iterdir()) == [notes]
