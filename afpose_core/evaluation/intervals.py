"""95% confidence intervals over frames. SciPy's statistics are slow to import, so that waits."""

from collections.abc import Callable, Sequence

from afpose_core.arrays import Array

RESAMPLES = 2000
# Resampling fewer values than this only repeats them.
MIN_VALUES = 5


def share_interval(count: int, total: int) -> list[float]:
    """Return Wilson's interval, which stays wide when a few frames all agree."""
    from scipy.stats import binomtest

    return [float(limit) for limit in binomtest(count, total).proportion_ci(method="wilson")]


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
