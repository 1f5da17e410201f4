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


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")  # type: ignore[untyped-decorator]
def _peaks(colours: Image) -> tuple[Array, Array]:
    """Find the peaks of the colour's gradient along lines, to a fraction of a sample."""
    edges, likelihoods = np.zeros((2, len(colours), len(STEPS) - 4))
    usual = np.empty((3, (len(colours) + 2) // 3), np.float32)
    for index in range(usual.shape[1]):
        usual[0, index], usual[1, index], usual[2, index] = _hue(colours, 3 * index, WELL_INSIDE)
    profile, strengths = np.empty((len(STEPS), 3)), np.empty(len(STEPS) - 2)
    for line in range(len(colours)):
        _measure_strengths(colours, line, profile, strengths)
        for place in range(edges.shape[1]):
            before, here, after = strengths[place], strengths[place + 1], strengths[place + 2]
            if before <= here > after:
                fraction = 0.5 * (before - after) / min(before - 2 * here + after, -1e-6)
                edges[line, place] = STEPS[place + 2] + SPACING * fraction + BIAS_CORRECTION
                inside = _hue(colours, line, max(place + 2 - INSIDE, 0))
                likelihoods[line, place] = (here / FAINT_EDGE) ** 2 * _belonging(inside, usual)
    return edges, likelihoods


@numba.njit(cache=True, inline="always")  # type: ignore[untyped-decorator]
def _measure_strengths(colours: Image, line: int, profile: Array, strengths: Array) -> None:
    """Write how fast the colour changes at each sample of a line, but for the two at its ends."""
    for place in range(len(STEPS)):
        for channel in range(3):
            total = 0.0
            for side in range(3):
                total += LEVELS[colours[line, side, place, channel]]
            profile[place, channel] = total / 3
    for place in range(len(strengths)):
        square = 0.0
        for row in range(3):
            change = 0.0
            for k in range(3):
                change += HUE_GAIN[row, k] * (profile[place + 2, k] - profile[place, k])
            square += change * change
        strengths[place] = np.sqrt(square)


@numba.njit(cache=True, inline="always")  # type: ignore[untyped-decorator]
def _hue(colours: Image, line: int, place: int) -> tuple[np.float32, np.float32, np.float32]:
    red, green = colours[line, 1, place, 0] + 15.0, colours[line, 1, place, 1] + 15.0
    blue = colours[line, 1, place, 2] + 15.0
    scale = 1 / (HUE_TOLERANCE * (red + green + blue))
    return np.float32(red * scale), np.float32(green * scale), np.float32(blue * scale)


@numba.njit(cache=True, inline="always")  # type: ignore[untyped-decorator]
def _belonging(hue: tuple[np.float32, np.float32, np.float32], usual: Array) -> float:
    """Tell, from 0 to 1, whether a hue is the object's, and not a neighbour's."""
    support = np.float32(0)
    for index in range(usual.shape[1]):
        red, green = hue[0] - usual[0, index], hue[1] - usual[1, index]
        blue = hue[2] - usual[2, index]
        # This power is nearly a Gaussian, and unlike `exp` it runs on eight hues at once.
        near = np.float32(1) - (red * red + green * green + blue * blue) * np.float32(0.5 / 16)
        near = max(near, np.float32(0))
        for _ in range(4):
            near *= near
        support += near
    return float(min(support / (COMMON_SHARE * usual.shape[1]), 1) + 0.01)
