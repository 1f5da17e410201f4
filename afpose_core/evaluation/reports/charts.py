"""The charts of an evaluation's report."""

from collections.abc import Iterator, Sequence
from itertools import cycle, pairwise
from typing import Any

import numpy as np

from afpose_core.arrays import Image
from afpose_core.drawing.plots import Plot, round_ticks
from afpose_core.evaluation.intervals import share_interval
from afpose_core.evaluation.scoring.instances import ADD_THRESHOLD_DIAMETERS, InstanceResult
from afpose_core.evaluation.scoring.results import Evaluation
from afpose_core.evaluation.scoring.stability import Stability

SCORE_EDGES = (0, 0.2, 0.5, 0.8, 0.9, 0.97, 0.99, 1.001)
GOOD, BAD, MISSED = "#1a6fb5", "#c2410c", "#6b6b75"
FLOOR, MAX_TRAJECTORIES = 0.1, 12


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
    if evaluation.stability and evaluation.stability.trajectories:
        yield "Which instance had a pose, over time", _timeline(evaluation.stability)


def _errors(rows: Sequence[InstanceResult], places: Sequence[Any], label: str) -> Image:
    at, limit = np.array(places, float), np.log10(100 * ADD_THRESHOLD_DIAMETERS)
    logs = np.log10(np.maximum([100 * row.distance for row in rows], FLOOR))
    missed = np.isinf(logs)
    top = int(logs[~missed].max(initial=limit)) + 1
    powers = {float(power): f"{10.0**power:g}" for power in range(int(np.log10(FLOOR)), top + 1)}
    plot = Plot(label, ticks := round_ticks(at), "ADD, % of the diameter", powers)
    plot.line([min(ticks), max(ticks)], limit, MISSED)
    plot.dots(at[logs < limit], logs[logs < limit], GOOD, "passes")
    plot.dots(at[(logs >= limit) & ~missed], logs[(logs >= limit) & ~missed], BAD, "fails")
    plot.dots(at[missed], top, MISSED, "missed, along the top")
    return plot.image()


def _reliability(judged: Sequence[tuple[float, bool]]) -> Image:
    scores, right = np.array(judged).T
    bins = {low: (scores >= low) & (scores < high) for low, high in pairwise(SCORE_EDGES)}
    bins = {low: chosen for low, chosen in bins.items() if chosen.any()}
    names = {float(n): f"from {low:g}\n{x.sum()}" for n, (low, x) in enumerate(bins.items())}
    spans = [share_interval(int(right[x].sum()), int(x.sum())) for x in bins.values()]
    shares = round_ticks([*np.ravel(spans), *(scores[x].mean() for x in bins.values())])
    plot = Plot(
        "score, and the number of poses", names, "share that is not wrong", shares, spare=0.5
    )
    for place, (chosen, span) in enumerate(zip(bins.values(), spans, strict=True)):
        plot.line(place, span, GOOD)
        plot.dots(place, right[chosen].mean(), GOOD, "measured, 95% interval" * (place == 0))
        plot.line([place - 0.2, place + 0.2], scores[chosen].mean(), BAD, "promised" * (place == 0))
    return plot.image()


def _timeline(stability: Stability) -> Image:
    trajectories = [
        np.array(
            [(x.seconds - xs[0].seconds, -1 if x.instance is None else x.instance) for x in xs]
        )
        for xs in list(stability.trajectories.values())[:MAX_TRAJECTORIES]
    ]
    seconds, numbers = np.vstack(trajectories).T
    ticks = {number: f"{number:g}" for number in set(numbers.tolist())} | {-1.0: "no pose"}
    plot = Plot("seconds", round_ticks(seconds), "instance", ticks)
    for points, colour in zip(trajectories, cycle((GOOD, BAD, MISSED))):
        plot.dots(points[:, 0], points[:, 1], colour)
    return plot.image()
