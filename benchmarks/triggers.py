"""Print the figures of poses on request, from the real node and a dataset's RGB-D frames."""

import time
from argparse import ArgumentParser
from functools import partial
from pathlib import Path

import numpy as np
import psutil

from afpose_core.datasets import load_dataset
from afpose_core.files.tables import markdown_table
from afpose_ros.harness.cell import Cell, running_cell

MAX_LAG, MAX_PAUSE, IDLE_SECONDS, STREAM_RATE = 0.5, 1.0, 10, 30


def idle_share(node: psutil.Process, send) -> float:
    """Return the percentage of one core that the node uses while nothing is asked."""
    for seconds in (2, IDLE_SECONDS):
        busy, started = sum(node.cpu_times()[:2]), time.monotonic()
        for number in range(seconds * STREAM_RATE):
            send()
            time.sleep(max(0, started + (number + 1) / STREAM_RATE - time.monotonic()))
    return 100 * (sum(node.cpu_times()[:2]) - busy) / (time.monotonic() - started)


def positions(line) -> np.ndarray:
    return np.array([one["position_m"] for one in line["detections"] if "depth" in one["evidence"]])


def measure(cell: Cell, node: psutil.Process, scenes, truths, triggers: int) -> dict[str, float]:
    """Scenes take turns, so a pose from another trigger's depth is at none of the `truths`."""
    rng, answers, seconds, cpu = np.random.default_rng(0), [], [], []

    def ask(scene, lag):
        return cell.locate(partial(cell.capture, *scene, time.time_ns(), depth_lag=lag))[1]

    for number in range(triggers):
        time.sleep(rng.uniform(0, MAX_PAUSE))
        busy = sum(node.cpu_times()[:2])
        answers.append(ask(scenes[number % len(scenes)], rng.uniform(-MAX_LAG, MAX_LAG)))
        seconds.append(time.monotonic() - cell.sent_at)
        cpu.append(sum(node.cpu_times()[:2]) - busy)
    expected = [positions(ask(scene, 0)) for scene in scenes]
    own = [
        len(found := positions(line)) and np.array_equal(found, expected[number % len(scenes)])
        for number, line in enumerate(answers)
    ]
    return {
        "Triggers": triggers,
        "Answers whose first pose used depth, and is within 5 mm of a true one": sum(
            np.linalg.norm(found[0] - truths[number % len(scenes)], axis=1).min() < 0.005
            for number, found in enumerate(map(positions, answers))
            if len(found)
        ),
        "Answers equal to that of the same frame sent with no lag": sum(own),
        "Seconds from frame to answer, first": seconds[0],
        "Seconds from frame to answer, median": np.median(seconds),
        "Seconds from frame to answer, most": max(seconds),
        "CPU seconds for an answer, median": np.median(cpu),
        "Idle, % of a core": idle_share(node, lambda: None),
        "Idle beside a 30 Hz camera, % of a core": idle_share(
            node, lambda: cell.capture(*scenes[0], time.time_ns())
        ),
    }


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--object", action="append", default=[])
    parser.add_argument("--scenes", type=int, default=2, help="how many frames take turns")
    parser.add_argument("--triggers", type=int, default=50)
    arguments = parser.parse_args()
    frames = load_dataset(arguments.dataset, split="test", objects=arguments.object).frames
    frames = frames[:: max(1, len(frames) // arguments.scenes)][: arguments.scenes]
    scenes = [(one.read_image(), one.read_depth(), one.camera) for one in frames]
    truths = [np.array([x.pose.translation for x in one.instances]) for one in frames]
    with running_cell(arguments.model) as (cell, node):
        figures = measure(cell, node, scenes, truths, arguments.triggers)
    print(markdown_table(["Figure", "Value"], ((k, f"{v:.3g}") for k, v in figures.items())))


if __name__ == "__main__":
    main()
