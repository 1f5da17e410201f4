"""The ways to install, each run from outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
import venv
from importlib.metadata import version

import numpy as np
import PIL.Image
import pytest

from afpose_core.files.images import write_image
from support import REPOSITORY
from support.scenes import eye, on_table, photograph
from support.synthetic import CAMERA, board_frame, view_of
from support.typesupport import colcon

PIP = [sys.executable, "-m", "pip", "--quiet"]
BUILT_ANEW = "self_alignment."


def copy_source(target, library):
    """The build's `library` folder starts with most kernels, which take a minute to compile."""
    ignored = shutil.ignore_patterns(
        ".*", "build", "install", "log", "*.egg-info", "__pycache__", "*.partial"
    )
    copy = shutil.copytree(REPOSITORY, target, ignore=ignored)
    shutil.rmtree(copy / "models")
    for path in REPOSITORY.glob("afpose_*/**/*.nb[ic]"):
        if not path.name.startswith(BUILT_ANEW):
            (kept := library / path.relative_to(REPOSITORY)).parent.mkdir(
                parents=True, exist_ok=True
            )
            shutil.copy(path, kept)
    return copy


@pytest.fixture(scope="session")
def wheel(shared_folder):
    with shared_folder("wheel") as folder:
        if not any(folder.glob("*.whl")):
            source = copy_source(folder / "src", folder / "src" / "build" / "lib")
            subprocess.run([*PIP, "wheel", "--no-deps", "--wheel-dir", folder, source], check=True)
            shutil.rmtree(source)
    return next(folder.glob("*.whl"))


def test_the_demo_runs_from_an_installed_wheel(wheel, tmp_path):
    subprocess.run([*PIP, "install", "--no-deps", "--target", tmp_path / "site", wheel], check=True)
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path / "site")}}
    where = subprocess.check_output(
        [sys.executable, "-c", "import afpose_ros as a; print(a.__file__)"], **options
    )
    assert where.decode().startswith(str(tmp_path / "site"))
    assert (tmp_path / "site" / "afpose_core" / "evaluation/reports/templates/audit.html").exists()
    assert (tmp_path / "site" / "afpose_ros" / "nodes" / "fastdds.xml").read_text()
    summary = json.loads(
        subprocess.check_output(
            [tmp_path / "site" / "bin" / "afpose", "demo", "--frames", "8", "--json"], **options
        )
    )
    assert (summary["frames"], summary["missed"]) == (8, 0)
    assert (summary["instances"], summary["add"], summary["wrong"]) == (24, 1, 0)
    assert PIL.Image.open(tmp_path / "afpose_demo.gif").n_frames == 8


def test_the_base_install_is_small_gives_a_pose_and_names_a_missing_extra(wheel, tmp_path):
    venv.create(home := tmp_path / "venv")
    install = "--python", home / "bin" / "python", "install", "--no-compile", wheel
    subprocess.run([*PIP, *install], cwd=tmp_path, check=True)
    sizes = [(path.suffix, path.stat().st_size) for path in (home / "lib").rglob("*")]
    # Bytecode, which pip usually adds, is about as large as the source again.
    assert sum(size * (1 + (suffix == ".py")) for suffix, size in sizes) < 1000e6

    def afpose(*words, program="afpose"):
        command = [home / "bin" / program, *words]
        environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
        environment.pop("PYTHONDONTWRITEBYTECODE", None)
        return subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )

    kernels = set(home.rglob("*.nbc"))
    (model,) = home.glob("lib/*/site-packages/afpose_ros/demo/model")
    write_image(tmp_path / "photo.png", board_frame(truth := view_of(0)))
    camera = "--camera", f"{CAMERA.fx},{CAMERA.fy},{CAMERA.cx},{CAMERA.cy}"
    (found,) = json.loads(afpose("predict", model, "photo.png", *camera, "--json").stdout)[
        "detections"
    ]
    assert found["position_m"] == pytest.approx(truth.translation, abs=0.01)
    assert afpose("import-mesh", model / "mesh_0.ply", "--units", "m", "--out", "own").stdout
    image, depth = photograph(eye(), [on_table(0, 0, 0)])
    write_image(tmp_path / "table.png", image)
    (tmp_path / "depth").mkdir()
    np.save(tmp_path / "depth" / "table.npy", depth)
    by_mesh = afpose("predict", "own", "table.png", *camera, "--depth", "depth", "--json")
    assert len(json.loads(by_mesh.stdout)["detections"]) == 1
    # Neither kind of model had to compile anything for its first pose.
    assert set(home.rglob("*.nbc")) == kernels
    for extra, words in {
        "train": ("train", "--mesh", model / "mesh_0.ply", "--units", "m"),
        "saliency": ("explain", model, "photo.png"),
    }.items():
        refusal = afpose(*words, *camera, "--out", "out")
        assert (refusal.returncode, len(refusal.stderr.splitlines())) == (2, 1)
        assert refusal.stderr.endswith(f"pip install 'afpose_ros[{extra}]'\n")
    refusal = afpose(program="pose_node")
    assert (refusal.returncode, len(refusal.stderr.splitlines())) == (2, 1)
    assert refusal.stderr.endswith("pip install 'afpose_ros[ros]'\n")
    assert afpose("--version").stdout == f"afpose {version('afpose_ros')}\n"
    assert json.loads(afpose("demo", "--frames", "3", "--json").stdout)["missed"] == 0


@pytest.mark.parametrize("node", ["pose_node", "inpaint_node", "evaluate_node"])
def test_a_node_lists_its_parameters(node):
    printed = subprocess.check_output([sys.executable, "-m", f"afpose_ros.nodes.{node}", "--help"])
    assert printed.startswith(f"usage: {node} --ros-args".encode())
    assert b'  model:=""' in printed or b'  out:=""' in printed


def test_colcon_installs_nodes_that_use_this_python_and_puts_afpose_on_the_path(tmp_path):
    source = copy_source(tmp_path / "src" / "afpose", tmp_path / "build/afpose_ros/build/lib")
    install = colcon(tmp_path)
    package = install / "afpose_ros"
    assert any(package.rglob(f"{BUILT_ANEW}*.nbc"))
    for name in ("pose_node", "inpaint_node", "evaluate_node"):
        assert sys.prefix in (package / "lib" / "afpose_ros" / name).read_text().splitlines()[0]
    for folder in ("launch", "config"):
        installed = {path.name for path in (package / "share" / "afpose_ros" / folder).glob("*.*")}
        assert installed == {path.name for path in (source / folder).glob("*.*")}
    script = f"source {install}/setup.bash && command -v afpose && afpose --help"
    printed = subprocess.check_output(["bash", "-c", script], cwd="/", text=True)
    assert printed.startswith(str(package / "lib" / "afpose_ros" / "afpose"))
    assert "usage: afpose" in printed
