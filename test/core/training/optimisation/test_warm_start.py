import numpy as np
import pytest

from afpose_core.errors import SettingsError
from afpose_core.models.storage import SavedModel
from afpose_core.networks.backend import keras
from afpose_core.networks.keras_graph import build_keras, get_weights
from afpose_core.networks.locator import Locator
from afpose_core.networks.refiner import Refiner
from afpose_core.training.optimisation.loop import Stage
from afpose_core.training.optimisation.warm_start import start_from, start_from_other_object
from afpose_core.training.recipes.run import TrainingJob, TrainingRun
from afpose_core.training.settings import Optimisation
from support import DEMO_MODEL, PAPER_MODEL


def test_a_network_takes_a_models_weights():
    model, network = SavedModel.load(DEMO_MODEL), build_keras(Refiner(1))
    start_from(model, "refiner", network, ["bracket"])
    saved = model.weights("refiner")
    assert all(np.array_equal(array, saved[name]) for name, array in get_weights(network).items())


def test_a_known_object_keeps_its_outputs_beside_a_new_one():
    model, network = SavedModel.load(DEMO_MODEL), build_keras(Refiner(2))
    fresh = get_weights(network)["decoder.predict/kernel"]
    start_from(model, "refiner", network, ["brick", "bracket"])
    brick, bracket = np.split(get_weights(network)["decoder.predict/kernel"], 2, axis=-1)
    assert np.array_equal(bracket, model.weights("refiner")["decoder.predict/kernel"])
    assert np.array_equal(brick, fresh[..., :5])


def test_a_model_without_that_network_is_refused():
    with pytest.raises(SettingsError, match="has no refiner"):
        start_from(SavedModel.load(PAPER_MODEL), "refiner", build_keras(Refiner(1)), ["cat"])


def test_a_locator_starts_afresh_after_efficientpose():
    network = build_keras(Locator(1, (32, 32), 2))
    before = get_weights(network)
    start_from(SavedModel.load(PAPER_MODEL), "detector", network, ["cat"])
    assert all(np.array_equal(array, before[name]) for name, array in get_weights(network).items())


def test_a_later_stage_that_does_not_fit_is_refused_before_any_training(tmp_path):
    networks = {"refiner": build_keras(Refiner(1)), "detector": keras.Sequential()}
    plan = [
        (Stage(name, network, (), lambda _: pytest.fail("it trained"), None, Optimisation()), 0.5)
        for name, network in networks.items()
    ]
    with pytest.raises(SettingsError, match="its detector has other settings"):
        TrainingRun(TrainingJob(tmp_path, start_from=SavedModel.load(DEMO_MODEL)), tmp_path).train(
            ["bracket"], *plan
        )


def test_every_object_starts_from_another_objects_weights_if_the_sizes_agree():
    model, network = SavedModel.load(DEMO_MODEL), build_keras(Refiner(2, 80))
    start_from_other_object(model, "refiner", network)
    for own in np.split(get_weights(network)["decoder.predict/kernel"], 2, axis=-1):
        assert np.array_equal(own, model.weights("refiner")["decoder.predict/kernel"])
    before = get_weights(narrow := build_keras(Locator(1, (32, 32), 2)))
    start_from_other_object(model, "detector", narrow)
    assert all(np.array_equal(array, before[name]) for name, array in get_weights(narrow).items())
