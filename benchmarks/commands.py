"""Print each command's time and peak memory, on a small input and a large one.

The inputs repeat one object's frames of a Linemod_preprocessed dataset, so they can be of any size.
"""

import os
import subprocess
import sys
import time
from argparse import ArgumentParser
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from afpose_core.datasets import Dataset
from afpose_core.evaluation.datasets.naming import dataset_for_model
from afpose_core.files.tables import markdown_table
from afpose_core.models.storage import SavedModel

AFPOSE = [sys.executable, "-m", "afpose_ros.cli"]


def repeated(dataset: Dataset, count: int, root: Path) -> list[Path]:
    """Write a dataset of `count` links to the frames, and return its images."""
    source = dataset.frames[0].image_path.parents[1]
    scene, frames = root / "data" / source.name, list(islice(cycle(dataset.frames), count))
    for folder in ("rgb", "depth"):
        (scene / folder).mkdir(parents=True)
    (root / "models").symlink_to((dataset.root / "models").resolve())
    for number, frame in enumerate(frames):
        for folder, path in (("rgb", frame.image_path), ("depth", frame.depth_path)):
            (scene / folder / f"{number:04}{path.suffix}").symlink_to(path.resolve())
    for name in ("gt.yml", "info.yml"):
        entries = yaml.load((source / name).read_text(), yaml.CSafeLoader)
        (scene / name).write_text(yaml.dump({n: entries[f.number] for n, f in enumerate(frames)}))
    (scene / "test.txt").write_text("\n".join(f"{number:04}" for number in range(count)))
    return sorted((scene / "rgb").iterdir())


def commands(model: Path, dataset: Dataset, count: int, folder: Path) -> dict[str, list]:
    images, (known,) = repeated(dataset, count, data := folder / "data"), dataset.objects.values()
    camera = dataset.usual_camera
    lens = "--camera", f"{camera.fx},{camera.fy},{camera.cx},{camera.cy}"
    mesh, own, bag = (
        ("--mesh", known.mesh_path, "--units", "mm"),
        ("--object", known.id),
        folder / "bag",
    )
    few = max(1, count // 10)
    return {
        "start-up: one image": ["predict", model, images[0], *lens, *mesh],
        "predict": ["predict", model, *images, *lens, *mesh, "--json"],
        "evaluate": ["evaluate", model, data, *own, "--out", folder / "report"],
        "make-bag": ["make-bag", data, *own, "--out", bag],
        "predict, on the bag": ["predict", model, bag, *mesh, "--json"],
        "evaluate, on the bag": ["evaluate", model, bag, *mesh],
        "make-dataset": ["make-dataset", bag, *mesh, "--out", folder / "extracted"],
        "label": ["label", model, bag, *mesh, "--out", folder / "labelled"],
        "inpaint": ["inpaint", data, *own, "--out", folder / "clean"],
        "explain, a tenth": ["explain", model, *images[:few], *lens, "--out", folder / "maps"],
        "audit, a tenth": ["audit", model, data, *own, "--frames", few, "--out", folder / "audit"],
    }


def measured(words: list, log: Path, *, cpu: bool = False) -> tuple[float, float]:
    """Return the seconds of wall or `cpu` time, and the megabytes of the largest process."""
    started = time.perf_counter()
    with log.open("wb") as file:
        process = subprocess.Popen([*AFPOSE, *map(str, words)], stdout=file, stderr=file)
        _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise SystemExit(f"afpose {words[0]} failed: {log.read_text()[-500:]}")
    seconds = usage.ru_utime + usage.ru_stime if cpu else time.perf_counter() - started
    return seconds, usage.ru_maxrss / 1024


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("linemod", type=Path)
    parser.add_argument("--frames", type=int, nargs="+", default=[30, 3000])
    parser.add_argument("--only", nargs="+", metavar="COMMAND", help="default: every command")
    arguments, cells = parser.parse_args(), {}
    manifest = SavedModel.load(arguments.model).manifest
    dataset = dataset_for_model(arguments.linemod, manifest, split="test")
    dataset = replace(dataset, frames=tuple(frame for frame in dataset.frames if frame.depth_path))
    for count in arguments.frames:
        with TemporaryDirectory() as folder:
            for name, words in commands(arguments.model, dataset, count, Path(folder)).items():
                # Later commands read the bag.
                if words[0] in (arguments.only or words[:1]) or name == "make-bag":
                    seconds, megabytes = measured(words, Path(folder, "log"))
                    cells.setdefault(name, []).append(f"{seconds:.1f} s, {megabytes:.0f} MB")
                    print(name, cells[name][-1], file=sys.stderr)
    titles = ["Command", *(f"{count} frames" for count in arguments.frames)]
    print(markdown_table(titles, ([name, *row] for name, row in cells.items())), end="")


if __name__ == "__main__":
    main()
