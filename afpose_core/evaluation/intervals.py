"""95% intervals over frames."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.stats import binomtest

from afpose_core.arrays import Array

RESAMPLES = 2000
# Resampling fewer values than this only repeats them.
MIN_VALUES = 5


def share_interval(count: int, total: int) -> list[float]:
    """Return Wilson's interval, which stays wide when a few frames all agree."""
    interval = binomtest(count, total).proportion_ci(method="wilson")
    return [float(interval.low), float(interval.high)]


def bootstrap_interval(
    values: Sequence[float], statistic: Callable[..., Array]
) -> list[float] | None:
    if len(values) < MIN_VALUES:
        return None
    return _middle(statistic(np.array(values, float)[_draws(len(values))], axis=1))


def ratio_interval(above: Array, below: Array) -> list[float] | None:
    """Return the interval of the ratio of two means over the same frames."""
    if len(above) < MIN_VALUES:
        return None
    draws = _draws(len(above))
    return _middle(above[draws].sum(axis=1) / np.maximum(below[draws].sum(axis=1), 1e-9))


def _draws(count: int) -> Array:
    return np.random.default_rng(0).integers(count, size=(RESAMPLES, count))


def _middle(values: Array) -> list[float]:
    return [float(x) for x in np.quantile(values, [0.025, 0.975])]
