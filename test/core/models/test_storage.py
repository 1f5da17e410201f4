import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

from afpose_core.errors import AfposeError
from afpose_core.models.runtimes import Runtime
from afpose_core.models.storage import SavedModel
from support import CAT_MODEL, DEMO_MODEL, PAPER_MODEL

CROP = np.random.default_rng(0).normal(size=(96, 96, 3)).astype(np.float32)


@pytest.mark.parametrize("folder", [CAT_MODEL, PAPER_MODEL, DEMO_MODEL])
def test_shipped_models_are_small_and_of_format_one(folder):
    assert SavedModel.load(folder).manifest.format_version == 1
    assert sum(path.stat().st_size for path in folder.glob("*.*")) < 25e6


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        (lambda d: d.update(format_version=2), "upgrade afpose"),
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
from afpose_core.geometry import Camera
from afpose_core.inference.estimator import PoseEstimator
estimator = PoseEstimator.load({str(CAT_MODEL)!r})
estimator.estimate(np.zeros((480, 640, 3), "u1"), Camera(500, 500, 320, 240))
assert not {{"tensorflow", "keras", "openvino_telemetry"}} & set(sys.modules)
assert not {{"socket.connect", "socket.getaddrinfo", "urllib.Request"}} & set(events)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
