"""The two ways to install, each run from outside the checkout."""

import json
import os
import shutil
import subprocess
import sys

import PIL.Image
import pytest

from support import REPOSITORY
from support.typesupport import colcon


@pytest.fixture
def source(tmp_path):
    ignored = shutil.ignore_patterns(
        ".*", "models", "build", "install", "log", "*.egg-info", "__pycache__", "*.partial"
    )
    return shutil.copytree(REPOSITORY, tmp_path / "src" / "afpose", ignore=ignored)


def test_the_demo_runs_from_an_installed_wheel(source, tmp_path):
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, source], check=True)
    subprocess.run(
        [*pip, "install", "--no-deps", "--target", tmp_path / "site", *tmp_path.glob("*.whl")],
        check=True,
    )
    shutil.rmtree(source)
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path / "site")}}
    where = subprocess.check_output(
        [sys.executable, "-c", "import afpose_ros as a; print(a.__file__)"], **options
    )
    assert where.decode().startswith(str(tmp_path / "site"))
    assert (tmp_path / "site" / "afpose_core" / "evaluation" / "templates" / "audit.html").exists()
    assert (tmp_path / "site" / "afpose_ros" / "nodes" / "fastdds.xml").read_text()
    summary = json.loads(
        subprocess.check_output(
            [tmp_path / "site" / "bin" / "afpose", "demo", "--frames", "8", "--json"], **options
        )
    )
    assert (summary["frames"], summary["missed"]) == (8, 0)
    assert (summary["instances"], summary["add"], summary["wrong"]) == (24, 1, 0)
    assert PIL.Image.open(tmp_path / "afpose_demo.gif").n_frames == 8


def test_colcon_installs_nodes_that_use_this_python_and_puts_afpose_on_the_path(source, tmp_path):
    install = colcon(tmp_path)
    package = install / "afpose_ros"
    for name in ("pose_node", "inpaint_node", "evaluate_node"):
        assert sys.prefix in (package / "lib" / "afpose_ros" / name).read_text().splitlines()[0]
    for folder in ("launch", "config"):
        installed = {path.name for path in (package / "share" / "afpose_ros" / folder).glob("*.*")}
        assert installed == {path.name for path in (source / folder).glob("*.*")}
    script = f"source {install}/setup.bash && command -v afpose && afpose --help"
    printed = subprocess.check_output(["bash", "-c", script], cwd="/", text=True)
    assert printed.startswith(str(package / "lib" / "afpose_ros" / "afpose"))
    assert "usage: afpose" in printed
