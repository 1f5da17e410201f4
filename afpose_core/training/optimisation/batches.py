"""Batches that are drawn ahead of the step that needs them."""

from collections.abc import Callable, Generator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from itertools import count

import numpy as np

from afpose_core.arrays import Array, Image
from afpose_core.networks.inputs import standardise

Batch = dict[str, Array]
# An example's showings are spread over this many steps.
ECHO_STEPS = 120


def stacked(rows: Sequence[tuple[Image, Mapping[str, Array]]]) -> Batch:
    labels = {key: np.array([row[key] for _, row in rows], np.float32) for key in rows[0][1]}
    return {"image": np.stack([standardise(image) for image, _ in rows]), **labels}


def batches(
    make: Callable[[np.random.Generator], Batch], *, seed: int, start: int, showings: int
) -> Generator[Batch, None, None]:
    """Yield batches. Each depends only on its step, so resuming changes nothing.

    With several `showings`, a batch joins new examples to those of earlier steps (data echoing).
    Rendering costs about as much as the step, and an image teaches nearly as much the second time.
    """
    interval = ECHO_STEPS // max(1, showings - 1)

    @lru_cache(maxsize=(showings - 1) * interval * showings + 1)
    def drawn(step: int) -> Batch:
        return make(np.random.default_rng([seed, step % 2**32]))

    def batch(step: int) -> Batch:
        parts = [drawn(step - showing * interval) for showing in range(showings)]
        return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}

    with ThreadPoolExecutor(1) as pool:
        upcoming = pool.submit(batch, start)
        for step in count(start + 1):
            current, upcoming = upcoming, pool.submit(batch, step)
            yield current.result()
