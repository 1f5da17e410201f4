"""Print the figures of `order: top`, `region` and `only`, with models from `import-mesh`."""

import time
from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from afpose_core.datasets import KnownObject, load_dataset
from afpose_core.evaluation.emptying import empty_bin, true_instance
from afpose_core.files.tables import markdown_table
from afpose_core.geometry import Camera, Pose
from afpose_core.geometry.viewpoints import orbit_rotation
from afpose_core.hardware import single_threaded_helpers
from afpose_core.inference.detection import FREE_SHARE
from afpose_core.inference.estimator import PoseEstimator
from afpose_core.models.conversions import import_meshes
from afpose_core.synthetic.colour_cameras import ColourCamera
from afpose_core.synthetic.depth_sensors import DepthSensor
from afpose_core.synthetic.families import FAMILIES
from afpose_core.synthetic.layouts import in_bin
from afpose_core.synthetic.parts import PartRecipe
from afpose_core.synthetic.scene import Item, Material
from afpose_core.synthetic.sets import VGA, Rig
from afpose_core.tracking.warm_up import warm_up

HEIGHT_TOLERANCE = 0.015
CAMERA, DISTANCE = Camera(900.0, 900.0, 319.5, 239.5, VGA), 0.65
PART_SIZE, BIN_SIZE, HEAP = 0.08, np.array([0.27, 0.2, 0.1]), 15


def imported(parts, folder: str) -> PoseEstimator:
    estimator = PoseEstimator(import_meshes(parts, Path(folder, f"model_{time.time_ns()}")))
    warm_up(estimator)
    return estimator


def timed(estimator: PoseEstimator, frame, **choice):
    image, depth = frame.read_image(), frame.read_depth()
    started, cpu = time.perf_counter(), time.process_time()
    found = estimator.estimate(image, frame.camera, depth, order="top", **choice)
    return found, (time.perf_counter() - started, time.process_time() - cpu)


def first_parts(root: Path, folder: str) -> dict[str, object]:
    """Each frame must be a bin of one kind of part, seen from above."""
    dataset = load_dataset(root, split="test")
    objects, every = dataset.objects, imported(list(dataset.objects.values()), folder)
    alone = {key: imported([part], folder) for key, part in objects.items()}
    good, errors, agreements, times = 0, [], [], []
    for frame in dataset.frames:
        part = objects[frame.instances[0].object_id]
        found, whole = timed(alone[part.id], frame)
        centres = {one: one.pose.apply(part.mesh.centre) for one in frame.instances}
        free = {one: at[2] for one, at in centres.items() if one.visible_fraction > FREE_SHARE}
        truths = [true_instance(one, frame.instances, objects) for one in found]
        first = truths[0] if truths else None
        good += first in free and free[first] <= min(free.values()) + HEIGHT_TOLERANCE
        for one, truth in zip(found, truths, strict=True):
            if truth:
                errors.append(abs(one.visible - truth.visible_fraction))
                agreements.append(one.free == (truth in free))
        middle = np.mean(list(centres.values()), axis=0)
        quarter = timed(alone[part.id], frame, region=[*middle[:2], 0, 9, 9, 9])[1]
        named = timed(every, frame, only=[part.name])[1]
        times.append([whole, quarter, timed(every, frame)[1], named])
    cases = "one mesh", "with a quarter of the bin as region", "all meshes", "with only one"
    return {
        "The first part is free, and within 15 mm of the highest free one": (
            f"{good} of {len(dataset.frames)}"
        ),
        "visible: mean and largest error": f"{np.mean(errors):.3f}, {max(errors):.3f}",
        "free is right": f"{sum(agreements)} of {len(agreements)}",
    } | {
        f"Median seconds, and of CPU: {case}": "{:.2f}, {:.2f}".format(*seconds)
        for case, seconds in zip(cases, np.median(times, axis=0), strict=True)
    }


def emptied(family: str, seed: int, sensor: str, folder: str) -> tuple[str, int, int, int, int]:
    rng = np.random.default_rng([seed, *family.encode()])
    made = PartRecipe(family, int(rng.integers(2**31)), PART_SIZE).build()
    part = KnownObject(1, family, made.mesh, Path(), made.mesh.diameter, made.symmetries)
    item = Item(made.real, Pose.identity(), Material.random(rng), part.id)
    scene = in_bin([item] * HEAP, BIN_SIZE, Material(Material.random(rng).colour), rng)
    view = Pose(orbit_rotation(0.1, np.radians(85)), np.array([0, 0, DISTANCE]))
    rig, estimator = (
        Rig(CAMERA, ColourCamera(), DepthSensor.random(rng, sensor)),
        imported([part], folder),
    )

    def locate(frame):
        found = estimator.estimate(
            frame.image, CAMERA, frame.depth, camera_pose=view.inverse(), order="top"
        )
        return [one.seen_from(view) for one in found]

    attempts = list(empty_bin(scene, view, rig, {part.id: part}, locate))
    taken, truths = [x.taken for x in attempts if x.taken], [t for x in attempts for t in x.truths]
    free = sum(one.visible_fraction > FREE_SHARE for one in taken)
    return f"{family}, seed {seed}", len(taken), free, len(truths), truths.count(None)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument(
        "--bins", type=Path, metavar="DATASET", help="bins with true visible shares"
    )
    parser.add_argument("--empty", nargs="+", default=[], choices=FAMILIES, metavar="FAMILY")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--sensor", default="industrial_scanner")
    arguments = parser.parse_args()
    with TemporaryDirectory() as folder, single_threaded_helpers():
        if arguments.bins:
            print(markdown_table(["Figure", "Value"], first_parts(arguments.bins, folder).items()))
        if arguments.empty:
            rows = [
                map(str, emptied(family, seed, arguments.sensor, folder))
                for family in arguments.empty
                for seed in arguments.seeds
            ]
            columns = ["Bin", f"Taken, of {HEAP}", "Free when taken", "Poses", "Wrong poses"]
            print(markdown_table(columns, rows))


if __name__ == "__main__":
    main()
