import numpy as np
import pytest

from afpose_core.errors import SettingsError
from afpose_core.inference.model import SavedModel
from afpose_core.networks.keras_graph import build_keras, get_weights
from afpose_core.networks.refiner import Refiner
from afpose_core.training.warm_start import start_from
from support import DEMO_MODEL, PAPER_MODEL


def test_a_network_takes_a_models_weights():
    model, network = SavedModel.load(DEMO_MODEL), build_keras(Refiner(1))
    start_from(model, "refiner", network)
    saved = model.weights("refiner")
    assert all(np.array_equal(array, saved[name]) for name, array in get_weights(network).items())


def test_a_model_with_other_networks_is_refused():
    network = build_keras(Refiner(2))
    with pytest.raises(SettingsError, match="another number of objects"):
        start_from(SavedModel.load(DEMO_MODEL), "refiner", network)
    with pytest.raises(SettingsError, match="has no refiner"):
        start_from(SavedModel.load(PAPER_MODEL), "refiner", network)
