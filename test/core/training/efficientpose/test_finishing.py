import numpy as np
import pytest

from afpose_core.datasets import load_dataset
from afpose_core.models.storage import SavedModel
from afpose_core.training.recipes.paper import train_paper
from afpose_core.training.recipes.run import TrainingJob, TrainingRun
from afpose_core.training.settings import Settings
from support import PAPER_MODEL


def test_a_last_stage_trains_a_network_that_acts_the_same_when_run(
    board_dataset, tmp_path, monkeypatch
):
    stages = []

    def first_stage(run, objects, plan):
        stages.append(plan[0])
        raise KeyboardInterrupt

    monkeypatch.setattr(TrainingRun, "train", first_stage)
    monkeypatch.setattr("afpose_core.networks.imagenet.download", pytest.fail)
    settings = Settings(detector={"input_side": 64})
    job = TrainingJob(tmp_path / "out", settings, start_from=SavedModel.load(PAPER_MODEL))
    with pytest.raises(KeyboardInterrupt):
        train_paper(load_dataset(board_dataset, split="train"), job)
    images = stages[0].make_batch(np.random.default_rng(0))["image"]
    trained, run = (stages[0].network(images, training=x)["translation"] for x in (True, False))
    assert np.allclose(trained, run)
