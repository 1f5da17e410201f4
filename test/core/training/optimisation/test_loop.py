from collections import Counter
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from afpose_core.errors import TrainingError
from afpose_core.networks.backend import keras, tf
from afpose_core.training.optimisation import loop
from afpose_core.training.optimisation.batches import batches
from afpose_core.training.optimisation.loop import Budget, Stage, train_stage
from afpose_core.training.settings import Optimisation, Settings
from support import REPOSITORY


def line_fitting(trouble=lambda step, target: target):
    """A stage that learns y = 3x. `trouble` may spoil a step's targets, or raise."""
    image, calls = keras.Input((1,)), iter(range(10**6))
    network = keras.Model(image, {"y": keras.layers.Dense(1, kernel_initializer="zeros")(image)})

    def make_batch(rng):
        x = rng.normal(size=(8, 1)).astype(np.float32)
        return {"image": x, "y": trouble(next(calls), 3 * x)}

    def loss(outputs, batch):
        return {"fit": tf.reduce_mean((outputs["y"] - batch["y"]) ** 2)}

    settings = Optimisation(learning_rate=0.2, warmup_steps=3, weight_decay=0)
    return Stage("line", network, ("none",), make_batch, loss, settings)


def slope(stage):
    return stage.network.get_weights()[0].item()


def stop_at_twenty(step, target):
    if step == 20:
        raise KeyboardInterrupt
    return target


def test_an_interrupted_run_ends_exactly_as_an_unbroken_one(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    budget, whole, resumed, other = Budget(1, 60), line_fitting(), line_fitting(), line_fitting()
    train_stage(whole, budget, seed=1, folder=tmp_path / "whole")
    with pytest.raises(KeyboardInterrupt):
        train_stage(line_fitting(stop_at_twenty), budget, seed=1, folder=tmp_path / "broken")
    assert int(np.load(tmp_path / "broken" / "line.npz")["steps"]) == 20
    train_stage(resumed, budget, seed=1, folder=tmp_path / "broken")
    train_stage(other, budget, seed=2, folder=tmp_path / "other")
    assert slope(whole) == slope(resumed) != slope(other)
    assert slope(whole) == pytest.approx(3, abs=0.3)
    log = EventAccumulator(str(tmp_path / "whole" / "logs" / "line")).Reload()
    assert log.Tensors("loss/fit")[-1].step == 60


def test_a_nan_stops_training_and_keeps_the_last_good_checkpoint(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    stage = line_fitting(lambda step, target: target * np.float32("nan") if step == 7 else target)
    with pytest.raises(TrainingError, match=r"step 8: the loss is NaN.*of step 7"):
        train_stage(stage, Budget(1, 60), seed=0, folder=tmp_path)
    assert all(np.isfinite(array).all() for array in np.load(tmp_path / "line.npz").values())


@pytest.mark.parametrize("method", ["adamw", "soap"])
def test_a_last_step_that_blows_up_is_a_divergence(tmp_path, method):
    settings = Optimisation(method=method, learning_rate=1e9, warmup_steps=0)
    with pytest.raises(TrainingError, match=r"diverged.*huge"):
        train_stage(
            replace(line_fitting(), optimisation=settings), Budget(1, 1), seed=0, folder=tmp_path
        )
    assert not (tmp_path / "line.npz").exists()


def test_a_solver_that_fails_in_the_loss_is_a_divergence(tmp_path):
    def loss(outputs, batch):
        singular = tf.ones((2, 2)) * tf.reduce_sum(outputs["y"])
        return {"fit": tf.reduce_sum(tf.linalg.solve(singular, tf.ones((2, 1))))}

    with pytest.raises(TrainingError, match="diverged at step 1"):
        train_stage(replace(line_fitting(), loss=loss), Budget(1, 5), seed=0, folder=tmp_path)


@pytest.mark.parametrize("showings", [2, 5])
def test_each_draw_is_made_once_and_shown_several_times_even_after_resuming(showings):
    made = []

    def make(rng):
        made.append(rng.random())
        return {"image": np.array(made[-1:])}

    whole = [
        x["image"].tolist() for x in islice(batches(make, seed=0, start=0, showings=showings), 400)
    ]
    assert len(made) == len(set(made))
    counts = Counter(value for batch in whole for value in batch)
    assert {counts[batch[0]] for batch in whole[:250]} == {showings}
    assert next(batches(make, seed=0, start=333, showings=showings))["image"].tolist() == whole[333]


def test_a_stage_is_validated_while_it_trains(tmp_path, capsys):
    def validate(run):
        return float(run(np.ones(1, np.float32))["y"].item() / 3)

    stage = replace(line_fitting(), validate=validate, metric_name="of the slope")
    train_stage(stage, Budget(1, 210), seed=0, folder=tmp_path)
    assert "Step 210: 100% of the slope" in capsys.readouterr().err
    log = EventAccumulator(str(tmp_path / "logs" / "line")).Reload()
    assert [event.step for event in log.Tensors("validation")] == [105, 210]


def test_a_budget_in_minutes_is_kept(tmp_path):
    assert 1.2 <= train_stage(line_fitting(), Budget(0.02), seed=0, folder=tmp_path).seconds < 15


def test_the_authors_settings_load():
    settings = Settings.from_file(REPOSITORY / "config" / "train_authors.yaml")
    optimisation = settings.detector.optimisation
    assert (settings.steps, optimisation.learning_rate) == (895_000, 1e-4)
    assert (optimisation.method, optimisation.schedule) == ("adamw", "constant")


def test_changing_one_of_the_refiners_settings_keeps_its_other_defaults():
    changed = Settings.model_validate({"refiner": {"optimisation": {"batch_size": 3}}})
    expected = Settings().refiner.optimisation.model_copy(update={"batch_size": 3})
    assert changed.refiner.optimisation == expected
