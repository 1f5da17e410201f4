"""The study's results, as the paper's tables and figures."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from afpose_core.files.tables import figure_text, markdown_table
from afpose_core.markers.removal.masks import REGIONS
from afpose_core.saliency import POSE_TASKS

TESTS = ("original", "marker-free")
METRICS = (
    ("add", "ADD", 3),
    ("mte_mm", "MTE mm", 1),
    ("mre_deg", "MRE deg", 2),
    ("missed", "Missed", 0),
)

Results = Sequence[Mapping[str, Any]]


def aggregate(results: Results) -> dict[str, Any]:
    """Return each variant's figures as a mean and a sample standard deviation over the folds."""
    variants = {}
    for variant in dict.fromkeys(result["variant"] for result in results):
        own = [result for result in results if result["variant"] == variant]
        variants[variant] = {
            "tested_on": {
                test: {
                    key: _mean_and_std([r["tested_on"][test][key] for r in own])
                    for key, _, _ in METRICS
                }
                for test in TESTS
            },
            "region_scores": {
                task: {
                    region: _mean_and_std(
                        [r["region_scores"].get(task, {}).get(region) for r in own]
                    )
                    for region in REGIONS
                }
                for task in POSE_TASKS
            },
        }
    return variants


def study_tables(variants: Mapping[str, Any]) -> str:
    accuracy = markdown_table(
        ["Trained on", *(f"{heading}, {test}" for _, heading, _ in METRICS for test in TESTS)],
        (
            [name, *(_text(one["tested_on"][t][key], n) for key, _, n in METRICS for t in TESTS)]
            for name, one in variants.items()
        ),
    )
    attention = markdown_table(
        ["Trained on", "Grad-CAM of", *(region.capitalize() for region in REGIONS)],
        (
            [name, task, *(_text(scores[region], 2) for region in REGIONS)]
            for name, one in variants.items()
            for task, scores in one["region_scores"].items()
        ),
    )
    return f"{accuracy}\n{attention}"


def write_chart(path: Path, variants: Mapping[str, Any]) -> None:
    chart = Figure((12, 3.6), layout="constrained")
    first, *others = chart.subplots(1, 3)
    bars = {name: [one["tested_on"][t]["add"] for t in TESTS] for name, one in variants.items()}
    _grouped_bars(first, "ADD, by the frames tested on", TESTS, bars)
    for axes, task in zip(others, POSE_TASKS, strict=True):
        bars = {name: list(one["region_scores"][task].values()) for name, one in variants.items()}
        _grouped_bars(axes, f"Grad-CAM region scores, {task}", REGIONS, bars)
    chart.legend(*first.get_legend_handles_labels(), title="Trained on", loc="outside right upper")
    chart.savefig(path, dpi=110)


def _grouped_bars(axes: Any, title: str, groups: Sequence[str], bars: Mapping[str, Any]) -> None:
    places, width = np.arange(len(groups)), 0.8 / len(bars)
    for index, (name, values) in enumerate(bars.items()):
        means, stds = ([one[key] or 0 for one in values] for key in ("mean", "deviation"))
        errors = stds if any(stds) else None
        axes.bar(places - 0.4 + (index + 0.5) * width, means, width, yerr=errors, label=name)
    axes.set(title=title, xticks=places, xticklabels=groups)


def _mean_and_std(values: Sequence[float | None]) -> dict[str, float | None]:
    known = [value for value in values if value is not None]
    return {
        "mean": float(np.mean(known)) if known else None,
        "deviation": float(np.std(known, ddof=1)) if len(known) > 1 else None,
    }


def _text(figure: Mapping[str, float | None], digits: int) -> str:
    mean, std = figure_text(figure["mean"], digits), figure["deviation"]
    return mean if std is None else f"{mean} ± {std:.{digits}f}"
