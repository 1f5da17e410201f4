"""The charts of an evaluation's report."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from afpose_core.arrays import Image
from afpose_core.evaluation.intervals import share_interval
from afpose_core.evaluation.scoring import ADD_THRESHOLD_DIAMETERS, Row
from afpose_core.evaluation.streams import Steadiness
from afpose_core.evaluation.tally import Evaluation

SCORE_EDGES = (0, 0.2, 0.5, 0.8, 0.9, 0.97, 0.99, 1.001)
GOOD, BAD, MISSED = "#1a6fb5", "#c2410c", "#6b6b75"
FLOOR, MAX_THREADS = 0.1, 12


def charts(evaluation: Evaluation) -> Iterator[tuple[str, Image]]:
    """Yield each chart that the evaluation has the data for, with its caption."""
    if rows := evaluation.rows:
        is_timed = evaluation.truth is not None and not evaluation.parts
        times = (
            [(row.stamp - rows[0].stamp) / 1e9 for row in rows] if is_timed else range(len(rows))
        )
        yield (
            "Error over time",
            _errors(rows, times, "seconds" if is_timed else "instances, in order"),
        )
        distances = [np.linalg.norm(row.truth.pose.apply(row.known.mesh.centre)) for row in rows]
        yield "Error against distance", _errors(rows, distances, "metres")
        if len({row.truth.visible for row in rows}) > 1:
            shares = [row.truth.visible for row in rows]
            yield "Error against the visible share", _errors(rows, shares, "visible share")
    if judged := evaluation.judged():
        yield "The score against the share that is not wrong", _reliability(judged)
    if evaluation.steadiness and evaluation.steadiness.threads:
        yield "Which instance had a pose, over time", _timeline(evaluation.steadiness)


def _errors(rows: Sequence[Row], places: Sequence[Any], label: str) -> Image:
    axes = _axes(label, "ADD, % of the diameter")
    at, errors = np.array(places, float), 100 * np.array([row.distance for row in rows])
    missed, limit = np.isinf(errors), 100 * ADD_THRESHOLD_DIAMETERS
    top = 2 * max(limit, errors[~missed].max(initial=0))
    for chosen, colour, name in (
        (errors < limit, GOOD, "passes"),
        ((errors >= limit) & ~missed, BAD, "fails"),
    ):
        axes.plot(at[chosen], errors[chosen].clip(FLOOR), ".", color=colour, label=name)
    axes.plot(at[missed], np.full(missed.sum(), top), "x", color=MISSED, label="missed")
    axes.axhline(limit, color=MISSED, linewidth=0.8, linestyle="--")
    axes.set_yscale("log")
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_formatter("")
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False)
    return _drawn(axes)


def _reliability(judged: Sequence[tuple[float, bool]]) -> Image:
    axes = _axes("score, and the number of poses", "share that is not wrong")
    scores, right = np.array(judged).T
    bins = [(scores >= low) & (scores < high) for low, high in pairwise(SCORE_EDGES)]
    names: list[str] = []
    for chosen, low in zip(bins, SCORE_EDGES, strict=False):
        if count := int(chosen.sum()):
            place, first = len(names), not names
            axes.vlines(place, *share_interval(int(right[chosen].sum()), count), color=GOOD)
            axes.plot(
                place, right[chosen].mean(), "o", color=GOOD, label="measured, 95% interval" * first
            )
            axes.plot(
                place,
                scores[chosen].mean(),
                "_",
                color=BAD,
                markersize=22,
                label="promised" * first,
            )
            names.append(f"from {low:g}\n{count}")
    axes.set(xticks=range(len(names)), xticklabels=names, xlim=(-0.6, len(names) - 0.4))
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
    return _drawn(axes)


def _timeline(steadiness: Steadiness) -> Image:
    axes, numbers = _axes("seconds", "instance"), {-1}
    for moments in list(steadiness.threads.values())[:MAX_THREADS]:
        shown = [-1 if one.instance is None else one.instance for one in moments]
        axes.plot([one.seconds - moments[0].seconds for one in moments], shown, ".")
        numbers.update(shown)
    ticks = sorted(numbers)
    axes.set(yticks=ticks, yticklabels=["no pose", *ticks[1:]], ylim=(-1.5, ticks[-1] + 0.5))
    return _drawn(axes)


def _axes(across: str, up: str) -> Any:
    axes = Figure((5.6, 3.4), dpi=130, layout="constrained").subplots()
    axes.set(xlabel=across, ylabel=up)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _drawn(axes: Any) -> Image:
    canvas: Any = FigureCanvasAgg(axes.figure)
    canvas.draw()
    return np.array(canvas.buffer_rgba())[..., :3].copy()
