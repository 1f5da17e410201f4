"""Plain scatter plots. A plotting library would be a twelfth of a robot's install."""

from collections.abc import Mapping

import numpy as np
import PIL.Image
from numpy.typing import ArrayLike
from PIL import ImageDraw, ImageFont

from afpose_core.arrays import Array, Image

SIZE, FONT_SIZE, INK = (728, 442), 17, "#1c1c22"
LEFT, TOP, RIGHT, BOTTOM = 110, 44, 700, 356
DOT, PADDING = 3, 0.05

Ticks = Mapping[float, str]


def round_ticks(values: ArrayLike) -> Ticks:
    """Return a few round numbers that span some values."""
    values = np.asarray(values)
    low, high = float(values.min()), float(values.max())
    rough = (high - low or 1) / 6
    power = 10 ** np.floor(np.log10(rough))
    step = power * min(each for each in (1, 2, 5, 10) if each * power >= rough)
    ticks = np.arange(np.floor(low / step), np.ceil(high / step) + 1) * step
    return {float(tick): f"{tick + 0:g}" for tick in ticks}


class Plot:
    """Each axis spans its ticks, and `spare` more at either end of the horizontal one."""

    def __init__(
        self, across: str, x_ticks: Ticks, up: str, y_ticks: Ticks, *, spare: float = 0
    ) -> None:
        self._picture, self._legend_at = PIL.Image.new("RGB", SIZE, "white"), float(LEFT)
        self._pen = ImageDraw.Draw(self._picture)
        self._pen.font = ImageFont.load_default(FONT_SIZE)
        ends = np.array([(min(ticks), max(ticks)) for ticks in (x_ticks, y_ticks)], float).T
        self._ends = ends + np.outer((-1, 1), PADDING * (np.ptp(ends, axis=0) + 1e-9) + (spare, 0))
        self._pen.line([(LEFT, TOP), (LEFT, BOTTOM), (RIGHT, BOTTOM)], INK)
        for value, text in x_ticks.items():
            self._pen.text(
                (self._placed(value, 0)[0, 0], BOTTOM + 8), text, INK, anchor="ma", align="center"
            )
        for value, text in y_ticks.items():
            self._pen.text((LEFT - 8, self._placed(0, value)[0, 1]), text, INK, anchor="rm")
        self._pen.text(((LEFT + RIGHT) / 2, SIZE[1] - 8), across, INK, anchor="md")
        title = PIL.Image.new("RGB", (BOTTOM - TOP, 2 * FONT_SIZE), "white")
        ImageDraw.Draw(title).text((title.width / 2, FONT_SIZE), up, INK, self._pen.font, "mm")
        self._picture.paste(title.rotate(90, expand=True), (0, TOP))

    def dots(self, x: ArrayLike, y: ArrayLike, colour: str, name: str = "") -> None:
        for place in np.unique(self._placed(x, y).round(), axis=0):
            self._pen.ellipse([*(place - DOT), *(place + DOT)], colour)
        self._name(name, colour)

    def line(self, x: ArrayLike, y: ArrayLike, colour: str, name: str = "") -> None:
        self._pen.line(self._placed(x, y).ravel().tolist(), colour, 2)
        self._name(name, colour)

    def image(self) -> Image:
        return np.array(self._picture)

    def _name(self, name: str, colour: str) -> None:
        self._pen.text((self._legend_at, TOP / 2), name, colour, anchor="lm")
        self._legend_at += self._pen.textlength(name) + 30 * bool(name)

    def _placed(self, x: ArrayLike, y: ArrayLike) -> Array:
        shares = (np.column_stack(np.broadcast_arrays(x, y)) - self._ends[0]) / np.ptp(
            self._ends, axis=0
        )
        return np.asarray((LEFT, BOTTOM) + shares * (RIGHT - LEFT, TOP - BOTTOM))
