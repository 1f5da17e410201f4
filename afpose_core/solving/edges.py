"""Finding an object's edges on short lines across its outline. Lengths are in a line's own unit."""

import cv2
import numba
import numpy as np

from afpose_core.arrays import Array, Image

REACH, SPACING = 6.0, 0.5
STEPS = np.arange(-REACH - 1, REACH + 1 + SPACING / 2, SPACING)
# A line is the mean of three, side by side. Points of the image are complex numbers here.
SAMPLES = (STEPS + np.array([-1j, 0, 1j])[:, None]).astype(np.complex64)
# Shading and shadows change brightness, so a change of hue counts for more.
HUE_GAIN = (6 * np.eye(3) - 5 / 3).astype(np.float32)
# A gamma curve. Without it, an edge is found too far in, since an object darkens towards its rim.
LEVELS = 255 * np.linspace(0, 1, 256) ** 0.8
# A change of this many levels in one unit is as likely to be an edge as not.
FAINT_EDGE = 30.0
# An edge is the object's if the hue INSIDE samples inside it is within HUE_TOLERANCE of the hue
# along at least COMMON_SHARE of the outline.
INSIDE, HUE_TOLERANCE, COMMON_SHARE = 5, 0.03, 0.15
# That test favours edges that lie a little too far in, so each is moved out by this much.
BIAS_CORRECTION = 0.05
WELL_INSIDE = int(np.searchsorted(STEPS, -REACH / 2))


def find_edges(image: Image, pixels: Array, across: Array) -> tuple[Array, Array]:
    """Return places (n, m) on the lines through pixels (n, 2), and each one's edge likelihood."""
    origins, units = (
        np.ascontiguousarray(x, np.float32).view(np.complex64) for x in (pixels, across)
    )
    places = (origins + units * SAMPLES.ravel()).view(np.float32).reshape(len(pixels), -1, 2)
    colours = cv2.remap(image, places, None, cv2.INTER_LINEAR)
    found: tuple[Array, Array] = _peaks(colours.reshape(len(pixels), *SAMPLES.shape, 3))
    return found


@numba.njit(cache=True, nogil=True, error_model="numpy")  # type: ignore[untyped-decorator]
def _peaks(colours: Image) -> tuple[Array, Array]:
    """Find the peaks of the colour's gradient along lines, to a fraction of a sample."""
    edges, likelihoods = np.zeros((2, len(colours), len(STEPS) - 4))
    usual = [_hue(colours[line, 1, WELL_INSIDE]) for line in range(0, len(colours), 3)]
    for line in range(len(colours)):
        strengths = _strengths(colours[line])
        for place in range(edges.shape[1]):
            before, here, after = strengths[place], strengths[place + 1], strengths[place + 2]
            if before <= here > after:
                fraction = 0.5 * (before - after) / min(before - 2 * here + after, -1e-6)
                edges[line, place] = STEPS[place + 2] + SPACING * fraction + BIAS_CORRECTION
                inside = _hue(colours[line, 1, max(place + 2 - INSIDE, 0)])
                likelihoods[line, place] = (here / FAINT_EDGE) ** 2 * _belonging(inside, usual)
    return edges, likelihoods


@numba.njit(cache=True, inline="always")  # type: ignore[untyped-decorator]
def _strengths(line: Image) -> Array:
    """Return how fast the colour changes at each sample of a line, but for the two at its ends."""
    profile, squares = np.zeros((len(STEPS), 3)), np.zeros(len(STEPS) - 2)
    for place, channel in np.ndindex((len(STEPS), 3)):
        for side in range(3):
            profile[place, channel] += LEVELS[line[side, place, channel]]
    for place, row in np.ndindex((len(squares), 3)):
        change = 0.0
        for k in range(3):
            change += HUE_GAIN[row, k] * (profile[place + 2, k] - profile[place, k])
        squares[place] += change**2
    return np.asarray(np.sqrt(squares) / 3)


@numba.njit(cache=True, inline="always")  # type: ignore[untyped-decorator]
def _hue(colour: Image) -> tuple[float, float, float]:
    red, green, blue = colour[0] + 15.0, colour[1] + 15.0, colour[2] + 15.0
    scale = 1 / (HUE_TOLERANCE * (red + green + blue))
    return red * scale, green * scale, blue * scale


@numba.njit(cache=True, inline="always")  # type: ignore[untyped-decorator]
def _belonging(hue: tuple[float, float, float], usual: list[tuple[float, float, float]]) -> float:
    """Tell, from 0 to 1, whether a hue is the object's, and not a neighbour's."""
    support, enough = 0.0, COMMON_SHARE * len(usual)
    for red, green, blue in usual:
        square = (hue[0] - red) ** 2 + (hue[1] - green) ** 2 + (hue[2] - blue) ** 2
        if square < 20:
            support += np.exp(-0.5 * square)
            if support >= enough:
                break
    return min(support / enough, 1) + 0.01
