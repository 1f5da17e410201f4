"""`afpose bench` with a model from `import-mesh`."""

import json
import os
import subprocess
import sys
from importlib.metadata import version

import pytest

from afpose_core.evaluation.timing.point_pairs import has_point_pairs
from afpose_core.models.conversions import import_meshes
from support import DEMO_MODEL
from support.synthetic import PART

ON_A_TABLE = """
import json, sys
from afpose_core.evaluation.timing.mesh_benchmark import benchmark_meshes, rendered_cases
from afpose_core.models.runtimes import Runtime
from afpose_core.models.storage import SavedModel
model = SavedModel.load(sys.argv[1])
case = rendered_cases(model, frames=1, meshes=1)["table"]
print(json.dumps(benchmark_meshes(model, Runtime(), {"table": case})))
"""


@pytest.fixture
def model(tmp_path):
    return import_meshes([PART], tmp_path / "model").folder


def test_each_case_is_timed_and_judged(afpose, model):
    figures = json.loads(afpose("bench", model, "--frames", 1, "--meshes", 2, "--json"))
    assert all(figures[f"{x}_ms"] > 0 for x in ("table", "bin", "many_meshes", "track", "locate"))
    assert (figures["table_right"], figures["table_wrong"], figures["track_held"]) == (1, 0, 1)
    assert (figures["many_meshes_meshes"], figures["many_meshes_parts"]) == (2, 2)
    assert 5 <= figures["bin_right"] <= figures["bin_parts"] <= 20
    assert figures["locate_poses"] >= 5
    assert ("absent" in figures["point_pairs"]) != has_point_pairs()
    assert ("bin_point_pairs_ms" in figures) == has_point_pairs()


def test_opencvs_contrib_build_is_timed_beside_it_and_finds_the_part(model, tmp_path, monkeypatch):
    contrib = f"opencv-contrib-python-headless=={version('opencv-python-headless')}"
    install = "--quiet", "install", "--no-deps", "--target", tmp_path / "contrib", contrib
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "contrib"), prepend=os.pathsep)
    figures = json.loads(subprocess.check_output([sys.executable, "-c", ON_A_TABLE, model]))
    assert (figures["table_point_pairs_right"], figures["table_point_pairs_wrong"]) == (1, 0)
    assert figures["table_point_pairs_ms"] > 0


def test_a_trained_model_needs_a_dataset(afpose):
    assert "give a DATASET" in afpose("bench", DEMO_MODEL, status=2)
