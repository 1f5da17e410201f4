import numpy as np
import pytest
from scipy.stats import ortho_group

from afpose_core.errors import TrainingError
from afpose_core.networks.backend import keras, tf
from afpose_core.training.optimisation import loop
from afpose_core.training.optimisation.loop import Budget, Stage, train_stage
from afpose_core.training.settings import Optimisation

KERNEL = np.random.default_rng(0).normal(size=(3, 3, 6, 4)).astype(np.float32)
# Inputs whose channels are nearly alike, which scaling each weight on its own cannot undo.
MIXING = (np.logspace(0, -2, 6)[:, None] * ortho_group.rvs(6, random_state=0)).astype(np.float32)


def kernel_fitting(method, trouble=lambda step, image: image):
    image, calls = keras.Input((6, 6, 6)), iter(range(10**6))
    layer = keras.layers.Conv2D(4, 3, kernel_initializer="zeros")

    def make_batch(rng):
        return {"image": trouble(next(calls), rng.normal(size=(8, 6, 6, 6)).astype("f") @ MIXING)}

    def loss(outputs, batch):
        truth = tf.nn.conv2d(batch["image"], KERNEL, 1, "VALID") + 1
        return {"fit": tf.reduce_mean((outputs["y"] - truth) ** 2)}

    settings = Optimisation(method=method, learning_rate=0.15, warmup_steps=3, weight_decay=0)
    return Stage("fit", keras.Model(image, {"y": layer(image)}), (), make_batch, loss, settings)


def trained(stage, steps, folder):
    train_stage(stage, Budget(1, steps), seed=0, folder=folder)
    return stage.network.get_weights()


def test_it_finds_a_kernel_that_adamw_is_still_far_from(tmp_path):
    kernel, bias = trained(kernel_fitting("soap"), 250, tmp_path / "soap")
    adamw, _ = trained(kernel_fitting("adamw"), 250, tmp_path / "adamw")
    assert np.abs(kernel - KERNEL).mean() < 0.25 * np.abs(adamw - KERNEL).mean()
    assert bias == pytest.approx(1, abs=0.02)


def test_it_resumes_exactly(tmp_path, monkeypatch):
    def interrupt(step, image):
        if step == 12:
            raise KeyboardInterrupt
        return image

    whole, _ = trained(kernel_fitting("soap"), 25, tmp_path / "whole")
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        trained(kernel_fitting("soap", interrupt), 25, tmp_path / "broken")
    assert np.array_equal(trained(kernel_fitting("soap"), 25, tmp_path / "broken")[0], whole)


def test_a_nan_on_a_step_that_finds_new_bases_is_reported_like_any_other(tmp_path):
    stage = kernel_fitting("soap", lambda step, x: x * np.float32("nan") if step == 4 else x)
    with pytest.raises(TrainingError, match="step 5: the loss is NaN"):
        trained(stage, 25, tmp_path)
