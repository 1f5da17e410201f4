"""Print the figures of docs/scanning.md. Each case writes a bag, and scans that.

True meshes are read only to judge the result. `--out` keeps the scans and their pictures.
"""

import json
from argparse import ArgumentParser
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from afpose_core.datasets import load_dataset
from afpose_core.evaluation.metrics import add, is_wrong
from afpose_core.files.depth_images import read_depth
from afpose_core.files.images import read_image
from afpose_core.files.meshes import read_mesh
from afpose_core.geometry import Camera, Mesh, Pose
from afpose_core.inference.estimator import PoseEstimator
from afpose_core.observation import Observation
from afpose_core.scanning.motion import follow_camera
from afpose_core.synthetic.depth_sensors import SENSOR_RANGES, DepthSensor
from afpose_core.synthetic.parts import PartRecipe
from afpose_core.synthetic.solids import transformed
from afpose_ros.bags.topics import Sources
from afpose_ros.jobs.scan import ScanJob, run_scan
from commands import measured
from scan_scenes import (
    Orbit,
    alignment,
    distances,
    disturbed,
    seen_points,
    shapes,
    write_recording,
)

# In the cat's frame.
LINEMOD_TABLE_HEIGHT = -0.0539
DESK_CAMERA = Camera(607.178, 607.234, 321.391, 241.918)


def scanned(frames, total, out, *, tf=False, at=None):
    with TemporaryDirectory() as folder:
        bag = write_recording(Path(folder, "bag"), frames, total, tf=tf)
        sources = Sources(depth=True, fixed_frame="table" if tf else "")
        return run_scan(ScanJob(bag, out, sources, at=at, overwrite=True))


def imported(mesh_path):
    model = mesh_path.with_suffix(".model")
    words = ["import-mesh", mesh_path, "--units", "m", "--out", model, "--overwrite"]
    measured(words, mesh_path.with_suffix(".log"))
    return PoseEstimator.load(model)


def observed(frame):
    seen = Observation.from_image(frame.read_image(), frame.camera, depth=frame.read_depth())
    return replace(seen, fixed_from_camera=frame.instances[0].pose.inverse())


def scan_cat(data, out):
    """Return the figures of the shape, and `true_from_scan`."""
    dataset, rng = load_dataset(data / "linemod", split="train"), np.random.default_rng(0)
    frames = [dataset.frames[i] for i in np.linspace(0, len(dataset.frames) - 1, 60).astype(int)]
    scan = scanned((disturbed(observed(frame), rng) for frame in frames), 60, out, tf=True)
    place = alignment(scan, [frame.instances[0].pose for frame in frames])
    mesh, (truth,) = transformed(scan.mesh, place), (one.mesh for one in dataset.objects.values())
    points = mesh.sample_points(10_000)
    errors = distances(points[points[:, 2] > LINEMOD_TABLE_HEIGHT + 0.003], truth)
    true_box = np.maximum(truth.bounds, (-np.inf, -np.inf, LINEMOD_TABLE_HEIGHT))
    figures = {
        "median_mm": 1000 * np.median(errors),
        "p90_mm": 1000 * np.percentile(errors, 90),
        "size_error_mm": 1000 * (np.ptp(mesh.bounds, axis=0) - np.ptp(true_box, axis=0)),
        "fused": len(scan.poses),
        "seen_share": scan.seen_share,
    }
    return figures, place


def find_cat(data, mesh_path, place, step):
    dataset, estimator = load_dataset(data / "linemod", split="test"), imported(mesh_path)
    (known,), passes, wrong = dataset.objects.values(), [], []
    points = known.mesh.vertices
    for frame in dataset.frames[::step]:
        poses = [one.pose @ place.inverse() for one in estimator.detect(observed(frame))]
        truth = frame.instances[0].pose
        passes.append(bool(poses) and add(poses[0], truth, points) < 0.1 * known.diameter)
        wrong += [is_wrong(one, truth, points, known.symmetries, known.diameter) for one in poses]
    return {"frames": len(passes), "add": np.mean(passes), "poses": len(wrong), "wrong": sum(wrong)}


def cat(arguments):
    figures, place = scan_cat(arguments.data, out := arguments.out / "cat.ply")
    yield "cat", figures
    yield "cat, found", find_cat(arguments.data, out, place, arguments.step)


def desk_frames(data):
    for path in sorted((data / "desk/rgb").iterdir()):
        depth = read_depth(data / "desk/depth" / f"{path.stem}.png")
        yield Observation.from_image(read_image(path), DESK_CAMERA, depth=depth)


def scan_dragon(data, frames, out):
    """The camera looks at a larger neighbour, so `--at` names the dragon."""
    poses = json.loads((data / "desk/first_poses.json").read_text())
    first, truth = Pose.from_matrix(np.array(poses["dragon"])), data / "desk/dragon.stl"
    scan = scanned(frames, len(frames), out, at=(525, 318))
    points = (first.inverse() @ scan.poses[0]).apply(seen_points(scan.mesh))
    errors = distances(points, read_mesh(truth, units="m"))
    figures = {"size_mm": 1000 * scan.size, "median_mm": 1000 * np.median(errors)}
    return figures | {"seen_share": scan.seen_share}, scan


def find_dragon(frames, mesh_path, scan, step):
    """Later frames have no labels. The camera's motion carries the scan's last pose to them."""
    last = max(scan.poses)
    readers = [(number, lambda seen=seen: seen) for number, seen in enumerate(frames)][last:]
    path = follow_camera(lambda: iter(readers), len(readers), is_placed=False, at=None)
    truths = {frame.number: frame.pose.inverse() @ scan.poses[last] for frame in path.keyframes}
    estimator, found, wrong = imported(mesh_path), [], 0
    (body,) = estimator.bodies.values()
    for number in range(scan.frames, len(frames), step):
        faults = [
            is_wrong(one.pose, truths[number], scan.mesh.vertices, body.symmetries, body.diameter)
            for one in estimator.detect(frames[number])
        ]
        found, wrong = [*found, not all(faults)], wrong + sum(faults)
    return {"frames": len(found), "found": np.mean(found), "wrong": wrong}


def dragon(arguments):
    frames, out = list(desk_frames(arguments.data)), arguments.out / "dragon.ply"
    figures, scan = scan_dragon(arguments.data, frames[:50], out)
    yield "dragon", figures
    yield "dragon, found", find_dragon(frames, out, scan, arguments.step)


def scan_orbit(scene, out):
    scan = scanned(map(scene.frame, range(scene.count)), scene.count, out)
    mesh = transformed(scan.mesh, alignment(scan, list(map(scene.pose, range(scene.count)))))
    errors = distances(seen_points(mesh), scene.mesh)
    return {
        "within_2_percent": np.mean(errors < 0.02 * scene.mesh.diameter),
        "p90_mm": 1000 * np.percentile(errors, 90),
        "size_error_mm": 1000 * (np.ptp(mesh.bounds, axis=0) - np.ptp(scene.mesh.bounds, axis=0)),
        "seen_share": scan.seen_share,
    }


def orbits(arguments):
    for seed, (name, mesh) in enumerate(shapes().items()):
        scene = Orbit(mesh, count=60, printed=seed % 2 == 0, seed=seed)
        yield name, scan_orbit(scene, arguments.out / f"{name}.ply")


def sensors(arguments):
    """Generated parts, 150 mm across, under sensors with all their faults."""
    families = "blob", "housing", "cup", "elbow"
    for seed, (kind, family) in enumerate(zip(SENSOR_RANGES, families, strict=True)):
        mesh = PartRecipe(family, seed, 0.15).build().real
        mesh = Mesh(mesh.vertices - (0, 0, mesh.bounds[0, 2]), mesh.faces)
        mesh = replace(mesh, colours=np.full(mesh.vertices.shape, 200, np.uint8))
        sensor = DepthSensor.random(np.random.default_rng(seed), kind)
        scene = Orbit(mesh, count=48, distance=0.6, printed=seed % 2 == 1, sensor=sensor, seed=seed)
        yield f"{family}, {kind}", scan_orbit(scene, arguments.out / f"{kind}.ply")


def speed(arguments):
    scene = Orbit(shapes()["bracket"], count=arguments.frames, printed=True)
    with TemporaryDirectory() as folder:
        frames = map(scene.frame, range(scene.count))
        bag = write_recording(Path(folder, "bag"), frames, scene.count)
        words = ["scan", bag, "--out", arguments.out / "speed.ply", "--overwrite"]
        seconds, megabytes = measured(words, arguments.out / "speed.log")
    yield f"{scene.count} frames", {"seconds": seconds, "megabytes": megabytes}


def show(name, figures):
    print(name, {key: np.round(value, 3).tolist() for key, value in figures.items()}, flush=True)


def main() -> None:
    cases = {case.__name__: case for case in (cat, dragon, orbits, sensors, speed)}
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", choices=cases)
    parser.add_argument("--data", type=Path, help="the folder with linemod/ and desk/")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--step", type=int, default=1, help="search every so many frames")
    parser.add_argument("--frames", type=int, default=300, help="for speed")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    for case in arguments.cases:
        for row in cases[case](arguments):
            show(*row)


if __name__ == "__main__":
    main()
