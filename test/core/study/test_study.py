import json
import os
import shutil
import signal
import threading

import numpy as np
from distributed import LocalCluster

from afpose_core.errors import TrainingError
from afpose_core.study.folds import stratified_folds
from afpose_core.study.tables import aggregate, study_tables
from support import DEMO_MODEL, TINY_SETTINGS


def test_every_fold_gets_its_share_of_each_viewpoint():
    groups = np.repeat(np.arange(3), (6, 12, 18))
    folds = stratified_folds(
        np.eye(3)[groups] + np.random.default_rng(0).normal(0, 0.01, (36, 3)), 3, seed=0
    )
    for fold in range(3):
        assert np.bincount(groups[folds == fold]).tolist() == [2, 4, 6]


def test_folds_are_reported_as_mean_and_sample_deviation():
    def run(add):
        scores = {"add": add, "mte_mm": None, "mre_deg": 1.0, "missed": 0}
        return {
            "variant": "original",
            "region_scores": {},
            "tested_on": dict.fromkeys(("original", "marker-free"), scores),
        }

    assert "0.500 ± 0.100" in study_tables(aggregate([run(0.4), run(0.5), run(0.6)]))


def test_a_study_survives_the_death_of_a_worker_and_resumes_its_training(
    afpose, board_dataset, tmp_path
):
    (config := tmp_path / "tiny.yaml").write_text(TINY_SETTINGS)
    out, killed, finished = tmp_path / "study", [], threading.Event()
    with LocalCluster(
        n_workers=1,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        preload=["support.shallow"],
    ) as cluster:

        def kill_during_training():
            while not killed and not finished.wait(0.02):
                # Unlike a glob, a walk passes over folders that vanish while it looks.
                if any("detector.npz" in files for _, _, files in os.walk(tmp_path)):
                    killed.append(cluster.workers[0].pid)
                    os.kill(killed[0], signal.SIGKILL)

        threading.Thread(target=kill_during_training, daemon=True).start()
        reuse = "--reuse", f"robust={DEMO_MODEL}", "--reuse", f"original={DEMO_MODEL}"
        options = "--steps", 20, "--config", config, "--scheduler", cluster.scheduler_address
        try:
            tables = afpose("study", board_dataset, "--out", out, *reuse, *options)
        finally:
            finished.set()
        assert killed
        assert cluster.workers[0].pid != killed[0]
    runs = {run["variant"]: run for run in json.loads((out / "study.json").read_text())["runs"]}
    assert runs["marker-free"]["training"]["steps"] == {"detector": 20}
    assert runs["robust"]["tested_on"]["marker-free"]["frames"] == 6
    assert runs["robust"]["tested_on"]["marker-free"]["missed"] == 0
    assert "| robust" in tables
    assert {"study.md", "study.png", "mean_maps.png"} <= {path.name for path in out.iterdir()}


def test_a_study_resumes_only_with_the_same_models(afpose, board_dataset, tmp_path, monkeypatch):
    def interrupted(study, dataset, clean, folder):
        folder.mkdir(exist_ok=True)
        raise TrainingError("interrupted")

    monkeypatch.setattr("afpose_core.study.run._jobs", interrupted)
    model = shutil.copytree(DEMO_MODEL, tmp_path / "model")
    words = "study", board_dataset, "--marker-free", board_dataset, f"--reuse=robust={model}"
    for _ in range(2):
        assert "interrupted" in afpose(*words, "--out", tmp_path / "study", status=2)
    manifest = model / "model.json"
    manifest.write_text(manifest.read_text().replace('"seed": 0', '"seed": 1'))
    assert "differs in: models" in afpose(*words, "--out", tmp_path / "study", status=2)


def test_a_reused_model_cannot_be_cross_validated(afpose, board_dataset, tmp_path):
    words = (
        "study",
        board_dataset,
        "--out",
        tmp_path / "s",
        "--folds",
        2,
        "--reuse",
        f"robust={DEMO_MODEL}",
    )
    assert "has seen some of every fold" in afpose(*words, status=2)
