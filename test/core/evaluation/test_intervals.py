import numpy as np
import pytest

from afpose_core.evaluation.intervals import bootstrap_interval


def test_a_bootstrap_interval_matches_the_binomial():
    assert bootstrap_interval([0, 1] * 50, np.mean) == pytest.approx([0.402, 0.598], abs=0.015)
