import gc
import json
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest
import trimesh

from afpose_core.files.images import write_image
from afpose_core.inference.estimator import PoseEstimator
from afpose_core.models.storage import SavedModel
from afpose_ros.cli.main import main
from support import DEMO_MODEL, REPOSITORY, TINY_SETTINGS
from support.disks import full_disk
from support.shallow import make_shallow
from support.synthetic import CAMERA, board_frame, view_of

CAMERA_OPTION = "--camera", "150,150,79.5,59.5"
WITH_SOAP = TINY_SETTINGS.replace("method: adamw, ", "")
JOINING_SETTINGS = """
locator: {optimisation: {method: adamw, batch_size: 10}}
refiner: {optimisation: {method: adamw, batch_size: 4}}
robust: {scenery_stock: 4, hard_cases: 4}
"""


@pytest.fixture
def tiny(tmp_path, monkeypatch):
    monkeypatch.setattr("afpose_core.training.validation.report.RENDERS_EACH", 3)
    monkeypatch.setattr("afpose_core.training.recipes.robust.PRECISION_FRAMES", 2)
    (tmp_path / "tiny.yaml").write_text(TINY_SETTINGS)
    return "--config", tmp_path / "tiny.yaml", "--out", tmp_path / "model"


@pytest.fixture
def brick(tmp_path):
    trimesh.creation.box(bounds=[(0, 0, 0), (80, 50, 20)]).export(tmp_path / "brick.stl")
    return tmp_path / "brick.stl"


def test_the_paper_recipe_resumes_after_a_kill(afpose, board_dataset, tiny, tmp_path, monkeypatch):
    make_shallow(monkeypatch.setattr)
    (tmp_path / "tiny.yaml").write_text(WITH_SOAP)
    words = ["train", board_dataset, "--recipe", "paper", *tiny]
    command = [sys.executable, "-m", "support.shallow", *words, "--minutes", "5"]
    with subprocess.Popen(command, cwd=REPOSITORY / "test", stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not (tmp_path / "model.partial" / "detector.npz").exists():
            time.sleep(0.05)
        process.kill()
    assert not (tmp_path / "model").exists()
    saved = dict(np.load(tmp_path / "model.partial" / "detector.npz"))
    assert "differs in: seed" in afpose(*words, "--seed", 1, status=2)
    afpose(*words, "--steps", int(saved["steps"]))
    model = SavedModel.load(tmp_path / "model")
    assert np.array_equal(
        model.weights("detector")["stem_conv/kernel"], saved["arr_0"].astype(np.float16)
    )
    assert not (tmp_path / "model.partial").exists()
    assert PoseEstimator(model).estimate(board_frame(view_of(0)), CAMERA) == []


def edit_json(path, change):
    document = json.loads(path.read_text())
    change(document)
    path.write_text(json.dumps(document))


def change_a_weight(model):
    weights = bytearray((model / "refiner.safetensors").read_bytes())
    weights[-2] ^= 1
    (model / "refiner.safetensors").write_bytes(weights)


def write_box(path, colour):
    box = trimesh.creation.box((80, 50, 20))
    trimesh.Trimesh(box.vertices, box.faces, vertex_colors=[colour, (9, 9, 9)] * 4).export(path)


def write_plain(path, level):
    path.parent.mkdir(exist_ok=True)
    write_image(path, np.full((480, 640, 3), level, np.uint8))


CHANGES = {
    "an image": ("dataset", lambda x: write_plain(x / "data/train/000001/rgb/000001.png", 9)),
    "a mask": (
        "dataset",
        lambda x: write_plain(x / "data/train/000001/mask_visib/000001_000000.png", 255),
    ),
    "the symmetries": (
        "dataset",
        lambda x: edit_json(
            x / "data/models/models_info.json",
            lambda info: info["1"].update(symmetries_discrete=[np.diag([-1, -1, 1, 1]).tolist()]),
        ),
    ),
    "a background": ("backgrounds", lambda x: write_plain(x / "photographs/wall.png", 9)),
    "a weight": ("start_from", lambda x: change_a_weight(x / "earlier")),
    "the colours": ("meshes", lambda x: write_box(x / "box.ply", (0, 0, 200))),
}


@pytest.mark.parametrize("changed", CHANGES)
def test_training_on_other_inputs_is_not_resumed(
    afpose, board_dataset, tmp_path, monkeypatch, changed
):
    def interrupted(run, *_, **__):
        (run.folder / "refiner.npz").touch()
        raise KeyboardInterrupt

    for recipe in ("from_mesh", "robust"):
        monkeypatch.setattr(f"afpose_core.training.recipes.{recipe}.train_stages", interrupted)
    key, change = CHANGES[changed]
    write_plain(tmp_path / "photographs/wall.png", 200)
    write_box(tmp_path / "box.ply", (200, 0, 0))
    source = [shutil.copytree(board_dataset, tmp_path / "data")]
    if key == "meshes":
        source = ["--mesh", tmp_path / "box.ply", "--units", "mm", "--symmetry", "none"]
        source += CAMERA_OPTION
    words = "train", *source, "--backgrounds", tmp_path / "photographs", "--out", tmp_path / "model"
    words += "--start-from", shutil.copytree(DEMO_MODEL, tmp_path / "earlier")
    assert [main(list(map(str, words))) for _ in range(2)] == [130, 130]
    change(tmp_path)
    assert f"differs in: {key}." in afpose(*words, status=2)


def test_the_default_recipe_trains_two_stages_on_many_objects(afpose, data, tiny, tmp_path):
    (tmp_path / "tiny.yaml").write_text(WITH_SOAP)
    objects = "--object", "cat,eggbox", "--backgrounds", data / "backgrounds"
    afpose("train", data / "lmo", "--split", "test", *objects, *tiny, "--steps", 4, status=2)
    manifest = SavedModel.load(tmp_path / "model").manifest
    assert (manifest.names, manifest.training["recipe"]) == (["cat", "eggbox"], "robust")
    assert manifest.training["steps"].keys() == manifest.networks.keys() == {"detector", "refiner"}
    assert len(manifest.record("eggbox").symmetries.discrete) == 1


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
def test_a_plain_mesh_trains_after_a_full_disk_and_a_hopeless_model_is_kept(
    afpose, brick, tiny, tmp_path, capsys
):
    words = "train", "--mesh", brick, "--units", "mm", *CAMERA_OPTION, *tiny, "--steps", 2
    with full_disk(5_000_000):
        assert "free some space" in afpose(*words, status=2)
        gc.collect()
    assert not list((tmp_path / "model.partial").glob("refiner.*"))
    assert main(list(map(str, words))) == 2
    printed, logged = capsys.readouterr()
    assert f"finds brick in under 10% of the renders. It is kept in {tmp_path / 'model'}" in logged
    assert "only 1 steps: train for longer" in logged
    assert "brick: 80.0 x 50.0 x 20.0 mm" in printed
    assert "any colour, symmetry: 4 equivalent poses" in printed
    assert "synthetic" in printed
    assert np.allclose(
        SavedModel.load(tmp_path / "model").mesh("brick").bounds, [(0, 0, 0), (0.08, 0.05, 0.02)]
    )
    kinds = {path.name.split(".")[0] for path in (tmp_path / "model").rglob("*.*")}
    assert kinds == {"model", "detector", "refiner", "mesh_0", "events"}
    assert not (tmp_path / "model.partial").exists()


def test_a_new_part_joins_a_model_that_knows_another(afpose, brick, tiny, tmp_path, monkeypatch):
    monkeypatch.setattr("afpose_core.networks.imagenet.download", pytest.fail)
    (tmp_path / "tiny.yaml").write_text(JOINING_SETTINGS)
    words = "train", "--mesh", brick, "--units", "mm", "--camera", "600,600,319.5,239.5", *tiny
    fault = afpose(*words, "--start-from", DEMO_MODEL, "--steps", 2, status=2)
    old, new = SavedModel.load(DEMO_MODEL), SavedModel.load(tmp_path / "model")
    assert new.manifest.names == ["bracket", "brick"]
    assert new.manifest.training["views"]["bracket"] == old.manifest.training["views"]["bracket"]
    assert np.allclose(new.mesh("bracket").bounds, old.mesh("bracket").bounds)
    assert "finds brick in under" in fault
    (found,) = PoseEstimator(new).estimate(board_frame(view_of(0)), CAMERA)
    assert found.object == "bracket"


@pytest.mark.parametrize(
    ("options", "fault"),
    [
        (CAMERA_OPTION, "needs --units"),
        (("--units", "m", *CAMERA_OPTION), "Plausible units: cm, mm, in"),
        (("--units", "mm"), "needs --camera"),
        (("--units", "mm", *CAMERA_OPTION, "--distance", "300,900"), "which is in metres"),
        (("--units", "mm", *CAMERA_OPTION, "--name", "a,b"), "once for each"),
        (("--units", "mm", *CAMERA_OPTION, "--fixed-frame", "base"), "goes with --recording"),
    ],
)
def test_a_wrong_mesh_run_is_refused_before_it_starts(afpose, brick, tmp_path, options, fault):
    assert fault in afpose(
        "train", "--mesh", brick, *options, "--out", tmp_path / "model", status=2
    )


def test_a_typo_in_the_settings_is_named(afpose, board_dataset, tmp_path):
    (tmp_path / "c.yaml").write_text("detector: {input_size: 320}")
    words = "train", board_dataset, "--config", tmp_path / "c.yaml", "--out", tmp_path / "model"
    assert "detector.input_size" in afpose(*words, status=2)


def test_no_steps_keep_the_weights_and_measure_the_errors_anew(afpose, tmp_path, monkeypatch):
    monkeypatch.setattr("afpose_core.training.validation.report.RENDERS_EACH", 4)
    monkeypatch.setattr("afpose_core.training.recipes.robust.PRECISION_FRAMES", 2)
    (tmp_path / "few.yaml").write_text("robust: {scenery_stock: 4, hard_cases: 60}")
    words = "train", "--mesh", DEMO_MODEL / "mesh_0.ply", "--units", "m", "--name", "bracket"
    words += "--camera", "600,600,319.5,239.5", "--elevation", "20,85", "--roll", 25
    words += "--config", tmp_path / "few.yaml", "--steps", 0, "--out", tmp_path / "model"
    assert "needs --start-from" in afpose(*words, status=2)
    afpose(*words, "--start-from", DEMO_MODEL, "--overwrite")
    old, new = SavedModel.load(DEMO_MODEL), SavedModel.load(tmp_path / "model")
    assert all(new.weight_bytes(name) == old.weight_bytes(name) for name in old.manifest.networks)
    errors = new.manifest.objects[0].errors
    assert 20 <= errors.frames <= 60
    assert any({"contours", "several_crops"} <= set(one.needs) for one in errors.scores)
    assert not new.manifest.bfloat16_checked
    assert len(PoseEstimator(new).estimate(board_frame(view_of(0)), CAMERA)) == 1
