"""How often the reason for a missing pose names the true cause, on real frames that are spoiled.

    python benchmarks/no_pose.py DATA WORK [--seed N] [--trials N] [--absent N] [--only KIND...]

DATA is the folder of test data, and WORK keeps the models. A frame counts if it gives a pose as it
is, and none once it is spoiled. A unit counts only if the value that is named is right within 5%.
Seed 0 takes the cat's training frames and is for development. Any other takes its test frames.
"""

import math
import re
import time
from argparse import ArgumentParser
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice
from pathlib import Path

import numpy as np
import spoiling
from numpy.random import Generator
from spoiling import Scene, Spoil

from afpose_core.datasets import Frame, KnownObject, load_dataset
from afpose_core.datasets.loading import object_ids
from afpose_core.geometry import Symmetries
from afpose_core.geometry.symmetry_search import find_symmetries
from afpose_core.inference.diagnosis.causes import Cause
from afpose_core.inference.estimator import PoseEstimator
from afpose_core.inference.findings import Findings
from afpose_core.models.conversions import import_meshes
from afpose_core.models.runtimes import Runtime
from afpose_core.render.rasteriser import rasterise

MODELS, RUNTIME = Path(__file__).parents[1] / "models", Runtime(threads=1)
TRAINED = "linemod_cat", "linemod_cat_from_mesh", "lmo_driller_from_mesh"
BOTH: dict[Spoil, Cause] = {
    spoiling.depth_unit: Cause.DEPTH_UNIT,
    spoiling.unregistered: Cause.REGISTRATION,
    spoiling.focal_length: Cause.FOCAL_LENGTH,
    spoiling.low_resolution: Cause.TOO_SMALL,
    spoiling.too_far: Cause.TOO_SMALL,
    spoiling.cut_off: Cause.CUT_OFF,
}
SPOILS = {
    "mesh": BOTH | {spoiling.no_readings: Cause.NO_READINGS},
    "trained": BOTH | {spoiling.rolled: Cause.UNTRAINED_VIEW},
}
# For a mesh in the first unit that is imported as the second, how many times too large it is.
MESH_UNITS = {
    "m in place of mm": 0.001,
    "mm in place of m": 1000,
    "cm in place of mm": 0.1,
    "mm in place of cm": 10,
    "in in place of mm": 1 / 25.4,
    "mm in place of in": 25.4,
}
BLAMELESS = Cause.ABSENT, Cause.MISMATCH, Cause.HIDDEN, Cause.AMBIGUOUS


@dataclass(frozen=True, eq=False)
class Subject:
    """A frame of the set `source`, and the part that is sought in it."""

    source: str
    frame: Frame
    part: KnownObject

    def scene(self) -> Scene:
        frame, part = self.frame, self.part
        poses = [one.pose for one in frame.instances if one.object_id == part.id]
        mask = np.any([rasterise(part.mesh, one, frame.camera).mask for one in poses], axis=0)
        distance = min(float(one.apply(part.mesh.centre)[2]) for one in poses)
        span = part.diameter * frame.camera.fx / distance
        return Scene(frame.read_image(), frame.read_depth(), frame.camera, mask, span, distance)


class Benchmark:
    def __init__(self, data: Path, work: Path, seed: int) -> None:
        self.work, self.seed, self.subjects = work, seed, defaultdict[str, list[Subject]](list)
        for name in ("linemod", "ycbv", "plates", "cups"):
            split = "train" if name == "linemod" and not seed else "test"
            dataset = load_dataset(data / name, split=split, objects=object_ids(data / name, ()))
            for frame in dataset.frames:
                for key in sorted({one.object_id for one in frame.instances}):
                    self.subjects[name].append(Subject(name, frame, dataset.objects[key]))
        self.estimator, self.gives_a_pose = cache(self._estimator), cache(self._gives_a_pose)
        self.counts = defaultdict[tuple[str, str], Counter[str]](Counter)
        self.seconds = defaultdict[tuple[str, str], list[tuple[float, float]]](list)

    def spoiled(self, model: str, spoil: Spoil, trials: int) -> None:
        rng = np.random.default_rng([self.seed, *spoil.__name__.encode()])
        for subject in islice(self._found(model), trials):
            scene, words = spoil(subject.scene(), rng)
            estimator = self._estimator_for(model, subject)
            self._count(
                model, spoil.__name__, subject, estimator, scene, SPOILS[model][spoil], words
            )

    def mesh_unit(self, trials: int) -> None:
        rng = np.random.default_rng(self.seed)
        for subject in islice(self._found("mesh"), trials):
            words = rng.choice(list(MESH_UNITS))
            estimator = self.estimator(subject.source, subject.part, MESH_UNITS[words])
            right = Cause.MESH_UNIT, f"--units {words}"
            self._count("mesh", "mesh_unit", subject, estimator, subject.scene(), *right)

    def look_alike_poses(self, trials: int) -> None:
        """Take the symmetry from symmetric shapes that are found without their print."""
        plain = (
            x
            for x in self._found("mesh", "ycbv")
            if find_symmetries(x.part.mesh, with_colours=False)
            and self.estimator(x.source, x.part, is_plain=True).detect(x.scene().observation())
        )
        for subject in islice(plain, trials):
            estimator = self.estimator(
                subject.source, subject.part, is_plain=True, no_symmetry=True
            )
            self._count(
                "mesh", "look_alike_poses", subject, estimator, subject.scene(), Cause.AMBIGUOUS
            )

    def absent(self, model: str, trials: int) -> None:
        """Seek a part in sound frames of another set, or in those of its own that lack it."""
        rng, parts = np.random.default_rng([self.seed, 1]), list(islice(self._found("mesh"), 12))
        while self.counts[model, "absent"].total() < trials:
            sources = [x for x in self.subjects if model == "mesh" or x != "linemod"]
            shown, sought = _choice(self.subjects[rng.choice(sources)], rng), _choice(parts, rng)
            ids = {one.object_id for one in shown.frame.instances}
            if model == "mesh" and shown.source == sought.source and sought.part.id in ids:
                continue
            if model == "mesh":
                estimator = self._estimator_for(model, sought)
            else:
                estimator = _trained(rng.choice(TRAINED))
            self._count(model, "absent", shown, estimator, shown.scene(), *BLAMELESS[:1])

    def _count(
        self,
        model: str,
        kind: str,
        subject: Subject,
        estimator: PoseEstimator,
        scene: Scene,
        cause: Cause,
        words: str = "",
    ) -> None:
        start = time.process_time()
        findings = estimator.locate(scene.observation())
        searched = time.process_time()
        if findings.diagnosis is None:
            self.counts[model, kind]["pose"] += 1
            return
        self.seconds[model, kind].append((searched - start, time.process_time() - searched))
        is_right = findings.diagnosis.cause in (BLAMELESS if cause is Cause.ABSENT else [cause])
        is_right = is_right and _has_words(findings, words)
        self.counts[model, kind]["right" if is_right else "wrong"] += 1
        if not is_right:
            place = f"{subject.source} {subject.frame.scene}/{subject.frame.number}"
            print(f"{model}, {kind} {words}, {place}: {findings.reason}", flush=True)

    def _found(self, model: str, *sources: str) -> Iterator[Subject]:
        """Yield frames that give a pose as they are, from each set in turn."""
        rng = np.random.default_rng([self.seed, 2])
        sources = sources or (
            ("linemod", "ycbv", "plates", "ycbv") if model == "mesh" else ("linemod",)
        )
        orders = {x: iter(rng.permutation(len(self.subjects[x]))) for x in sources}
        for source in sources * max(map(len, self.subjects.values())):
            subjects = (self.subjects[source][index] for index in orders[source])
            yield from islice((one for one in subjects if self.gives_a_pose(model, one)), 1)

    def _gives_a_pose(self, model: str, subject: Subject) -> bool:
        return bool(self._estimator_for(model, subject).detect(subject.scene().observation()))

    def _estimator_for(self, model: str, subject: Subject) -> PoseEstimator:
        if model == "mesh":
            return self.estimator(subject.source, subject.part)
        return _trained(TRAINED[subject.frame.number % 2])

    def _estimator(
        self,
        source: str,
        part: KnownObject,
        scale: float = 1,
        *,
        is_plain: bool = False,
        no_symmetry: bool = False,
    ) -> PoseEstimator:
        folder = (
            self.work / f"{source}_{part.id}_{scale:g}{'_grey' * is_plain}{'_none' * no_symmetry}"
        )
        if not folder.exists():
            mesh, symmetries = replace(part.mesh, vertices=part.mesh.vertices * scale), Symmetries()
            if is_plain:
                mesh = replace(mesh, colours=None, texture=None)
            if not no_symmetry:
                symmetries = find_symmetries(mesh, with_colours=True)
            self.work.mkdir(parents=True, exist_ok=True)
            own = replace(part, mesh=mesh, diameter=part.diameter * scale, symmetries=symmetries)
            import_meshes([own], folder)
        return PoseEstimator.load(folder, runtime=RUNTIME)


@cache
def _trained(name: str) -> PoseEstimator:
    return PoseEstimator.load(MODELS / name, runtime=RUNTIME)


def _choice(subjects: list[Subject], rng: Generator) -> Subject:
    return subjects[rng.integers(len(subjects))]


def _has_words(findings: Findings, words: str) -> bool:
    if not words.startswith("--depth-unit"):
        return words in findings.reason
    named = re.findall(r"--depth-unit ([\d.]+)", findings.reason)
    return bool(named) and math.isclose(float(named[0]), float(words.split()[1]), rel_tol=0.05)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--trials", type=int, default=8, help="for each model and each fault")
    parser.add_argument("--absent", type=int, default=50, help="sound frames for each model")
    parser.add_argument("--only", nargs="+", default=[], help="such as mesh, or mesh/cut_off")
    arguments = parser.parse_args()
    benchmark, trials = Benchmark(arguments.data, arguments.work, arguments.seed), arguments.trials

    def is_wanted(model: str, kind: str) -> bool:
        return not arguments.only or bool({model, kind, f"{model}/{kind}"} & {*arguments.only})

    for model, spoils in SPOILS.items():
        for spoil in spoils:
            if is_wanted(model, spoil.__name__):
                benchmark.spoiled(model, spoil, trials)
        if is_wanted(model, "absent"):
            benchmark.absent(model, arguments.absent)
    # Each of these imports a mesh, which is slow.
    for run in (benchmark.mesh_unit, benchmark.look_alike_poses):
        if is_wanted("mesh", run.__name__):
            run(trials // 2)
    print("\n| Model | Fault | Right | Wrong | Still a pose | Search, s | Reason, s |")
    print("| --- " * 7 + "|")
    for key, counts in sorted(benchmark.counts.items()):
        seconds = np.median(benchmark.seconds[key] or [(np.nan, np.nan)], axis=0).round(2)
        cells = *key, *(counts[one] for one in ("right", "wrong", "pose")), *seconds
        print("|", " | ".join(map(str, cells)), "|")


if __name__ == "__main__":
    main()
