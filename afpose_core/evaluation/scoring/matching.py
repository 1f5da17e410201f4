"""Which estimate is of which true instance."""

from collections.abc import Sequence

import numpy as np

from afpose_core.datasets import KnownObject
from afpose_core.geometry import Pose

# An estimate matches an instance if their centres are within this share of a diameter. Range is far
# less certain than bearing, so an offset along the viewing ray counts less.
MAX_DISTANCE, ALONG_THE_RAY = 0.5, 0.2


def match(
    estimates: Sequence[Pose],
    truths: Sequence[Pose],
    known: KnownObject,
    *,
    limit: float = MAX_DISTANCE,
) -> dict[int, int]:
    """Return a truth's index for each estimate that has one. Earlier estimates choose first."""
    pairs: dict[int, int] = {}
    centres = np.reshape([truth.apply(known.mesh.centre) for truth in truths], (-1, 3))
    rays = centres / (np.linalg.norm(centres, axis=1, keepdims=True) + 1e-12)
    for index, estimate in enumerate(estimates if truths else ()):
        offsets = estimate.apply(known.mesh.centre) - centres
        offsets -= (1 - ALONG_THE_RAY) * rays * (offsets * rays).sum(axis=1, keepdims=True)
        distances = np.linalg.norm(offsets, axis=1) / known.diameter
        distances[list(pairs.values())] = np.inf
        if distances.min() < limit:
            pairs[index] = int(distances.argmin())
    return pairs
