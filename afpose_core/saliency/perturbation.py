"""Occlusion, LIME and KernelSHAP, which only run the network.

They were made for a class score, which a pose does not have. Its stand-in is how close the raw
outputs stay, at the same anchor or cells, to those for the untouched input. A hidden pixel takes
ImageNet's mean colour, which is zero after standardising.
"""

from collections.abc import Callable
from itertools import product

import numpy as np

from afpose_core.arrays import Array, Mask
from afpose_core.saliency.probes import Probe

WINDOWS_ACROSS = 10
SEGMENTS = 60
SAMPLES = 600
LIME_KEPT_SHARE = 0.8
LIME_KERNEL_WIDTH = 0.25


def closeness(probe: Probe) -> Callable[[Mask], Array]:
    """Return a function from the hidden pixels to minus each task's change in output."""
    outputs = probe.run(probe.input)
    before = [(readout, readout.values(outputs)) for readout in probe.readouts.values()]

    def measure(hidden: Mask) -> Array:
        changed = probe.input.copy()
        changed[probe.filled][hidden] = 0
        outputs = probe.run(changed)
        return -np.array([np.linalg.norm(r.values(outputs) - values) for r, values in before])

    return measure


def occlusion(probe: Probe) -> dict[str, Array]:
    """Slide a square in half steps, and give each pixel the mean change of those that hid it."""
    measure, shape = closeness(probe), probe.input[probe.filled].shape[:2]
    step = max(1, max(shape) // (2 * WINDOWS_ACROSS))
    totals = np.zeros((*shape, len(probe.readouts)))
    for top, left in product(*(range(-step, side, step) for side in shape)):
        hidden = np.zeros(shape, bool)
        window = np.s_[max(top, 0) : top + 2 * step, max(left, 0) : left + 2 * step]
        hidden[window] = True
        totals[window] -= measure(hidden) / 4
    return _by_task(probe, totals)


def lime(probe: Probe) -> dict[str, Array]:
    """Fit a weighted ridge regression to random subsets of superpixels."""
    measure, segments = closeness(probe), _superpixels(probe)
    kept = np.random.default_rng(0).random((SAMPLES, segments.max() + 1)) < LIME_KEPT_SHARE
    values = np.array([measure(~row[segments]) for row in kept])
    cosine_distance = 1 - np.sqrt(kept.mean(axis=1))
    weights = np.exp(-0.5 * (cosine_distance / LIME_KERNEL_WIDTH) ** 2)
    centred = kept - np.average(kept, axis=0, weights=weights)
    weighted = centred.T * weights
    fitted = np.linalg.solve(weighted @ centred + np.eye(len(weighted)), weighted @ values)
    return _by_task(probe, fitted[segments])


def kernel_shap(probe: Probe) -> dict[str, Array]:
    """Estimate each superpixel's Shapley value."""
    measure, segments = closeness(probe), _superpixels(probe)
    values = shapley_values(lambda kept: measure(~kept[segments]), segments.max() + 1)
    return _by_task(probe, values[segments])


def shapley_values(worth: Callable[[Mask], Array], players: int) -> Array:
    """Return the players' shares (players, games), by KernelSHAP (Lundberg and Lee, 2017).

    Teams are drawn by the Shapley kernel, each with its complement, so the fit needs no weights.
    """
    rng, sizes = np.random.default_rng(0), np.arange(1, max(players, 2))
    kernel = 1 / (sizes * (len(sizes) + 1 - sizes))
    drawn = rng.choice(sizes, SAMPLES // 2, p=kernel / kernel.sum())
    teams = rng.random((len(drawn), players)).argsort(axis=1) < drawn[:, None]
    gains = np.array([worth(team) - worth(~team) for team in teams]) / 2
    even = (worth(np.ones(players, bool)) - worth(np.zeros(players, bool))) / players
    # The shares must add up to the whole, so only their departures from an even split are fitted.
    rest = gains - (drawn[:, None] - players / 2) * even
    return np.asarray(even + np.linalg.lstsq(teams - drawn[:, None] / players, rest, rcond=1e-9)[0])


def _superpixels(probe: Probe) -> Array:
    from skimage.segmentation import slic

    image = probe.input[probe.filled]
    return np.asarray(slic(image, SEGMENTS, compactness=40, sigma=1, start_label=0))


def _by_task(probe: Probe, values: Array) -> dict[str, Array]:
    padded = np.zeros((len(probe.readouts), *probe.input.shape[:2]), np.float32)
    for plane, task_values in zip(padded, np.moveaxis(values, -1, 0), strict=True):
        plane[probe.filled] = task_values
    return dict(zip(probe.readouts, padded, strict=True))
