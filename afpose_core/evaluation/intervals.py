"""95% confidence intervals over frames. SciPy's statistics are slow to import, so that waits."""

import math
from collections.abc import Callable, Sequence
from statistics import NormalDist

from afpose_core.arrays import Array

Z_95 = NormalDist().inv_cdf(0.975)
RESAMPLES = 2000
# Resampling fewer values than this only repeats them.
MIN_VALUES = 5


def share_interval(count: int, total: int) -> list[float]:
    """Return Wilson's interval, which stays wide when a few frames all agree."""
    middle, reach = count + Z_95**2 / 2, Z_95 * math.sqrt(count - count**2 / total + Z_95**2 / 4)
    low, high = ((middle + side * reach) / (total + Z_95**2) for side in (-1, 1))
    return [low if count else 0.0, high if count < total else 1.0]


def bootstrap_interval(
    statistic: Callable[..., Array], *series: Sequence[float] | Array
) -> list[float] | None:
    """Return the percentile interval of a `statistic` of series with one value for each frame.

    It takes each series and an `axis`.
    """
    from scipy.stats import bootstrap

    if len(series[0]) < MIN_VALUES:
        return None
    result = bootstrap(
        series, statistic, n_resamples=RESAMPLES, paired=True, method="percentile", random_state=0
    )
    return [float(limit) for limit in result.confidence_interval]
