"""The unit of depth values that do not state one."""

import logging
from functools import cache

import numpy as np

from afpose_core.arrays import Array

MILLIMETRE = 0.001
# Floats are metres by REP 118, but Photoneo's and some other scanners' are millimetres. No part is
# found from this many metres, and no scanner measures from nearer than this many millimetres.
MIN_FLOAT_MILLIMETRES = 30.0
SAMPLED_VALUES = 20_000

logger = logging.getLogger(__name__)


def usual_unit(values: Array) -> float:
    """Return the metres in one unit of some depths: millimetres for integers, metres for floats.

    Floats that are all too far to be metres are millimetres, and the log says so.
    """
    if values.dtype.kind != "f":
        return MILLIMETRE
    sample = values.flat[:: values.size // SAMPLED_VALUES | 1]
    readings = sample[(sample > 0) & (sample < np.inf)]
    if not readings.size or readings.min() < MIN_FLOAT_MILLIMETRES:
        return 1.0
    _announce_millimetres()
    return MILLIMETRE


def in_metres(values: Array, unit: float | None = None) -> tuple[Array, float]:
    """Return depths as `float32` metres, and the unit that they were taken to be in."""
    unit = unit or usual_unit(values)
    with np.errstate(over="ignore", invalid="ignore"):
        return np.multiply(values, unit, dtype=np.float32, casting="unsafe"), unit


@cache
def _announce_millimetres() -> None:
    logger.warning(
        "Taking float depth to be in millimetres, since no value is under %g. Give its unit in "
        "metres with --depth-unit or the parameter depth_unit, such as 0.001",
        MIN_FLOAT_MILLIMETRES,
    )
