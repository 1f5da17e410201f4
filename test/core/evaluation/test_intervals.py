import numpy as np
import pytest
from scipy.stats import binomtest

from afpose_core.evaluation.intervals import bootstrap_interval, share_interval


def test_a_share_has_a_wide_interval_even_if_a_few_frames_all_agree():
    assert share_interval(0, 9) == pytest.approx([0, 0.299], abs=0.001)
    assert share_interval(40, 40) == pytest.approx([0.912, 1], abs=0.001)


def test_a_bootstrap_interval_matches_the_binomial():
    assert bootstrap_interval(np.mean, [0, 1] * 50) == pytest.approx([0.402, 0.598], abs=0.015)


def test_series_are_resampled_by_frame_so_a_constant_ratio_has_no_width():
    values = np.random.default_rng(0).uniform(1, 9, 20)
    interval = bootstrap_interval(lambda a, b, axis: a.sum(axis) / b.sum(axis), 3 * values, values)
    assert interval == pytest.approx([3, 3])


def test_equal_values_have_an_interval_and_four_values_have_none():
    assert bootstrap_interval(np.median, [2.0] * 5) == [2, 2]
    assert bootstrap_interval(np.mean, [1, 2, 3, 4]) is None


@pytest.mark.parametrize(("count", "total"), [(0, 1), (1, 1), (1, 2), (3, 17), (485, 496)])
def test_a_shares_interval_is_scipys(count, total):
    expected = binomtest(count, total).proportion_ci(method="wilson")
    assert share_interval(count, total) == pytest.approx(expected, abs=1e-12)
