"""Files whose names are Latin-1, as from an old archive or a camera's memory card."""

import json
import os
import shutil
import subprocess
import sys

from afpose_core.files.images import read_image, write_image
from support import DEMO_MODEL
from support.bags import raw_image, write_ros2
from support.scenes import eye, on_table, photograph
from support.synthetic import CAMERA

NAME = os.fsdecode("café".encode("latin-1"))
IMAGE = photograph(eye(), [on_table()])[0]
INTRINSICS = "--camera", f"{CAMERA.fx},{CAMERA.fy},{CAMERA.cx},{CAMERA.cy}"


def test_predict_prints_the_name_and_draws_under_it(afpose, tmp_path):
    write_image(tmp_path / "plain.png", IMAGE)
    image, out = (tmp_path / "plain.png").rename(tmp_path / f"{NAME}.png"), tmp_path / NAME
    words = "predict", DEMO_MODEL, image, *INTRINSICS
    printed = subprocess.run(
        [sys.executable, "-m", "afpose_ros.cli", *words, "--out", out],
        env=os.environ | {"PYTHONIOENCODING": "utf-8:strict"},
        capture_output=True,
        check=True,
    ).stdout.decode()
    assert "caf\\udce9.png: bracket_0" in printed
    assert read_image(out / image.name).shape == IMAGE.shape
    assert json.loads(afpose(*words, "--json"))["image"] == image.name


def test_bags_are_written_read_and_reported_on(afpose, board_dataset, tmp_path):
    bags = tmp_path / NAME, tmp_path / f"{NAME}.mcap"
    for bag in bags:
        afpose("make-bag", board_dataset, "--out", bag)
    afpose("evaluate", DEMO_MODEL, *bags, "--out", report := tmp_path / "report")
    for pattern in ("*.csv", "*.html", "*.json"):
        assert any("caf\\udce9" in path.read_text("utf-8") for path in report.glob(pattern))


def test_a_sqlite_bag_opens_under_any_name(afpose, tmp_path):
    bag = write_ros2(tmp_path / "bag", [("/image", 1, raw_image(1, IMAGE))], storage="SQLITE3")
    moved = bag.rename(tmp_path / f"{NAME} #2? 50%25")
    assert "bracket_0" in afpose("predict", DEMO_MODEL, moved, *INTRINSICS)


def test_a_mesh_gives_its_object_a_name_that_is_text(afpose, tmp_path):
    mesh = shutil.copy(DEMO_MODEL / "mesh_0.ply", tmp_path / f"{NAME}.ply")
    afpose("import-mesh", mesh, "--units", "m", "--out", tmp_path / NAME)
    assert '"caf?"' in (tmp_path / NAME / "model.json").read_text()
