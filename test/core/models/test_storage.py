import json
import shutil
import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest
import trimesh

from afpose_core import PoseEstimator
from afpose_core.datasets import KnownObject
from afpose_core.errors import AfposeError
from afpose_core.files.images import write_image
from afpose_core.files.meshes import write_mesh
from afpose_core.geometry import Mesh
from afpose_core.geometry.mesh import Texture
from afpose_core.inference.hypothesis import Hypothesis
from afpose_core.inference.modalities.correspondences import calibrated
from afpose_core.models.conversions import import_meshes
from afpose_core.models.runtimes import Runtime
from afpose_core.models.storage import SavedModel
from afpose_core.observation import Observation
from afpose_core.solving.solver import Belief
from afpose_core.training.validation.precision import survives_bfloat16
from afpose_ros.cli.main import main
from support import CAT_MODEL, DEMO_MODEL, PAPER_MODEL, REPOSITORY
from support.poses import assert_near, pose_of
from support.scenes import eye, on_table, photograph
from support.synthetic import CAMERA, PART

CROP = np.random.default_rng(0).normal(size=(96, 96, 3)).astype(np.float32)


@pytest.mark.parametrize("folder", [CAT_MODEL, PAPER_MODEL, DEMO_MODEL])
def test_shipped_models_are_small_and_whole(folder):
    model = SavedModel.load(folder)
    assert all(map(model.weights, model.manifest.networks))
    assert sum(path.stat().st_size for path in folder.glob("*.*")) < 25e6


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        (lambda d: d.update(format_version=4), "upgrade afpose"),
        (lambda d: d.pop("camera"), "camera"),
        (lambda d: d["detector"].update(phi=9), "phi"),
        (lambda d: d["detector"].update(phi=1), "do not fit"),
        (lambda d: d["objects"].append({"name": "more"}), "classes"),
    ],
)
def test_a_bad_manifest_is_named(tmp_path, change, fault):
    folder = shutil.copytree(PAPER_MODEL, tmp_path / "model")
    change(document := json.loads((folder / "model.json").read_text()))
    (folder / "model.json").write_text(json.dumps(document))
    with pytest.raises(AfposeError, match=fault):
        Runtime().load(SavedModel.load(folder), "detector")


def test_a_model_of_format_1_opens_whole(tmp_path):
    """The first release wrote the fixture, and what it computed from it. Its weights repeat."""
    shutil.unpack_archive(REPOSITORY / "test" / "fixtures" / "model_format_1.zip", tmp_path)
    model, expected = (
        SavedModel.load(tmp_path),
        json.loads((tmp_path / "expected.json").read_text()),
    )
    for name, network in model.manifest.networks.items():
        shape = (*network.input_size[::-1], 3)
        image = np.sin(np.arange(np.prod(shape)) * 0.01).reshape(shape).astype(np.float32)
        for key, values in Runtime().load(model, name)(image).items():
            assert np.allclose(values[::97], expected[key], atol=2e-3)
    (body,), errors = model.bodies({}).values(), model.manifest.objects[0].errors.covariance
    assert len(body.mesh.faces) == len(PART.mesh.faces)
    solved = Belief.from_covariance(
        pose_of(position=(0.1, -0.05, 0.5)), np.diag([1, 2, 30, 40, 50, 60]) * 1e-7
    )
    found = Hypothesis(
        body, calibrated(solved, errors, 1.7, 0.6, diameter=body.diameter)
    ).as_detection()
    assert np.allclose(found.pose.translation, expected["position"])
    assert np.allclose(found.covariance, expected["covariance"], rtol=0.01, atol=1e-8)


def test_a_model_of_format_2_opens_whole(tmp_path):
    """The fixture is the demo's `model.json`, as release 0.2.0 wrote it."""
    folder = shutil.copytree(DEMO_MODEL, tmp_path / "model")
    shutil.copy(REPOSITORY / "test" / "fixtures" / "model_format_2.json", folder / "model.json")
    old = json.loads((folder / "model.json").read_text())["objects"][0]["errors"]
    errors = SavedModel.load(folder).manifest.objects[0].errors
    assert [(one.intercept, list(one.penalties.values())) for one in errors.scores] == [
        (one["best"], list(one["penalties"].values())) for one in old["scores"].values()
    ]
    assert errors.covariance.residual_power == old["spread"]["doubt_power"]
    assert errors.viewpoints.roll == old["sides"]["lean"]
    image, depth = photograph(eye(), [on_table()])
    for given in (None, depth):
        (found,) = PoseEstimator.load(folder).estimate(image, CAMERA, given)
        assert_near(found.pose, eye(), mm=3, degrees=1.5)


def test_a_model_with_no_weights_of_its_own_still_tells_right_from_absent(tmp_path):
    folder = shutil.copytree(DEMO_MODEL, tmp_path / "model")
    document = json.loads((folder / "model.json").read_text())
    document["objects"][0]["errors"] |= {"scores": [], "viewpoints": None}
    (folder / "model.json").write_text(json.dumps(document))
    estimator, (image, depth) = PoseEstimator.load(folder), photograph(eye(), [on_table()])
    assert [len(estimator.estimate(image, CAMERA, one)) for one in (None, depth)] == [1, 1]
    assert estimator.estimate(cv2.GaussianBlur(image, (0, 0), 14), CAMERA) == []


def test_bfloat16_is_only_for_a_model_that_was_checked_in_it(monkeypatch):
    checked, unchecked = SavedModel.load(DEMO_MODEL), SavedModel.load(PAPER_MODEL)
    monkeypatch.setattr("afpose_core.models.runtimes.has_fast_bfloat16", lambda: True)
    assert [Runtime().uses_bfloat16(model) for model in (checked, unchecked)] == [True, False]
    assert not Runtime(precision="float32").uses_bfloat16(checked)
    monkeypatch.setattr("afpose_core.models.runtimes.has_fast_bfloat16", lambda: False)
    assert not Runtime().uses_bfloat16(checked)


def test_the_check_passes_a_robust_model_and_fails_one_that_rounding_changes(cat_frames, tmp_path):
    robust = SavedModel.load(CAT_MODEL)
    weights = {name: dict(robust.weights(name)) for name in robust.manifest.networks}
    keys = "bn/gamma", "bn/beta", "predict/kernel", "predict/bias"
    gamma, beta, kernel, bias = (weights["refiner"][f"decoder.{key}"] for key in keys)
    # The weakest feature becomes a constant, which the bias cancels unless the kernel is rounded.
    weakest = np.abs(kernel[0, 0, :, 0] * gamma).argmin()
    gamma[weakest], beta[weakest], kernel[0, 0, weakest] = 0, 32, 1 + 2**-9
    bias -= 32 + 2**-4
    fragile = SavedModel.write(tmp_path / "model", robust.manifest, weights)
    frames = [Observation(f.read_image(), f.camera) for f in cat_frames.frames[::48]]
    assert all(map(PoseEstimator(fragile, runtime=Runtime(precision="float32")).detect, frames))
    assert survives_bfloat16(robust, frames)
    assert not survives_bfloat16(fragile, frames)


def test_truncated_weights_are_named(tmp_path):
    path = shutil.copytree(PAPER_MODEL, tmp_path / "model") / "detector.safetensors"
    path.write_bytes(path.read_bytes()[:99_999])
    with pytest.raises(AfposeError, match=r"detector.safetensors are damaged"):
        Runtime().load(SavedModel.load(path.parent), "detector")


def test_the_cache_follows_the_weights_and_may_be_damaged_or_unusable(tmp_path, monkeypatch):
    def output(folder):
        return Runtime().load(SavedModel.load(folder), "refiner")(CROP)["dense"]

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    folder = shutil.copytree(CAT_MODEL, tmp_path / "model")
    cold = output(folder)
    (entry,) = (tmp_path / "cache").glob("afpose/compiled/*")
    written = entry.stat().st_mtime_ns
    assert np.array_equal(output(folder), cold)
    assert entry.stat().st_mtime_ns == written
    entry.write_bytes(entry.read_bytes()[:-9999] + bytes(9999))
    assert np.array_equal(output(folder), cold)
    shutil.copy(DEMO_MODEL / "refiner.safetensors", folder)
    assert not np.allclose(output(folder), cold)
    monkeypatch.setenv("XDG_CACHE_HOME", str(entry))
    assert np.array_equal(output(CAT_MODEL), cold)


def test_estimating_loads_no_tensorflow_or_telemetry_and_opens_no_socket(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    program = f"""
import sys
events = []
sys.addaudithook(lambda name, _: events.append(name))
import numpy as np
from afpose_core import PoseEstimator
from afpose_core.geometry import Camera
estimator = PoseEstimator.load({str(CAT_MODEL)!r})
estimator.estimate(np.zeros((480, 640, 3), "u1"), Camera(500, 500, 320, 240))
assert not {{"tensorflow", "keras", "openvino_telemetry"}} & set(sys.modules)
assert not {{"socket.connect", "socket.getaddrinfo", "urllib.Request"}} & set(events)
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_very_fine_mesh_is_stored_lighter_and_keeps_its_size(tmp_path):
    ball = trimesh.creation.uv_sphere(0.05, count=(180, 180))
    mesh = Mesh(np.array(ball.vertices), np.array(ball.faces))
    part = KnownObject(1, "ball", mesh, tmp_path, mesh.diameter)
    stored = import_meshes([part], tmp_path / "model").mesh("ball")
    assert len(stored.faces) <= 100_000 < len(mesh.faces)
    assert np.linalg.norm(stored.vertices, axis=1) == pytest.approx(0.05, abs=1e-5)


def test_a_cached_mesh_follows_its_file_and_its_texture(tmp_path):
    rng = np.random.default_rng(0)
    first, second = rng.integers(0, 255, (2, 8, 8, 3), np.uint8)
    texture = Texture(first, rng.random((len(PART.mesh.vertices), 2)))
    model = import_meshes([replace(PART, mesh=replace(PART.mesh, texture=texture))], tmp_path / "m")
    path = model.mesh_path(PART.name)
    assert np.array_equal(model.mesh(PART.name).texture.image, first)
    write_image(path.with_suffix(".png"), second)
    assert np.array_equal(model.mesh(PART.name).texture.image, second)
    write_mesh(path, Mesh(2 * PART.mesh.vertices, PART.mesh.faces), units="m")
    assert model.mesh(PART.name).diameter == pytest.approx(2 * PART.mesh.diameter)


def test_a_model_that_was_just_imported_starts_without_the_mesh_library(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    write_mesh(mesh := tmp_path / "part.stl", PART.mesh, units="m")
    assert main(["import-mesh", str(mesh), "--units", "m", "--out", str(tmp_path / "m")]) == 0
    program = f"""
import sys
from afpose_core import PoseEstimator
assert len(PoseEstimator.load({str(tmp_path / "m")!r}).body("part").mesh.faces)
assert "trimesh" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)
