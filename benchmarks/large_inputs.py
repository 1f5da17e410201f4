"""Print the CPU time and peak memory of commands on a generated input, and on ten times as much."""

import os
import sys
from argparse import ArgumentParser
from dataclasses import replace
from itertools import product
from multiprocessing import Pool
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import trimesh

from afpose_core.datasets import KnownObject
from afpose_core.evaluation.timing.scenes import table_shot, with_generated_parts
from afpose_core.files.images import as_millimetres, write_image
from afpose_core.files.tables import markdown_table
from afpose_core.models.conversions import import_meshes
from afpose_core.observation import Observation
from afpose_core.render.demo_part import demo_part
from commands import measured
from scan_scenes import Orbit, shapes, write_recording

MESH = demo_part()
PART = KnownObject(1, "bracket", MESH, Path(), MESH.diameter)
SCAN_FRAMES = 20

type Commands = list[tuple[str, list]]


def triangles(scale: int, folder: Path) -> Commands:
    """The mesh is a smooth, lumpy ball, as a scan may be."""
    ball = trimesh.creation.uv_sphere(0.05, count=[round(158 * scale**0.5)] * 2)
    x, y, z = 60 * ball.vertices.T
    ball.vertices *= (1 + 0.15 * np.sin(x + 1) * np.cos(y + 0.5) + 0.1 * np.sin(z + y))[:, None]
    ball.export(path := folder / "ball.stl")
    words = ["import-mesh", path, "--units", "m", "--out", folder / "model"]
    return [("import-mesh, 100,000 triangles", words)]


def pixels(scale: int, folder: Path) -> Commands:
    return [("predict, 0.5 megapixels", predicting([PART], folder, megapixels=0.5 * scale))]


def frames(scale: int, folder: Path) -> Commands:
    return [("predict, a folder of 4 frames", predicting([PART], folder, frames=4 * scale))]


def meshes(scale: int, folder: Path) -> Commands:
    words = predicting(with_generated_parts([PART], 5 * scale), folder)
    return [("predict, 5 meshes, the first time", words), ("The same again", words)]


def scan(scale: int, folder: Path) -> Commands:
    scene = Orbit(shapes()["bracket"], count=SCAN_FRAMES, printed=True)
    seen = (enlarged(scene.frame(number), 0.5 * scale) for number in range(scene.count))
    bag = write_recording(folder / "bag", seen, scene.count, tf=True)
    words = ["scan", bag, "--fixed-frame", "table", "--out", folder / "part.ply"]
    return [(f"scan, {SCAN_FRAMES} frames of 0.5 megapixels", words)]


def predicting(
    parts: list[KnownObject], folder: Path, *, frames: int = 1, megapixels: float = 0.3072
) -> list:
    shot = table_shot([PART], seed=0)
    seen = enlarged(Observation.from_image(shot.image, shot.camera, depth=shot.depth), megapixels)
    for kind, picture in (("rgb", seen.image), ("depth", as_millimetres(seen.depth.metres))):
        (folder / kind).mkdir()
        for number in range(frames):
            write_image(folder / kind / f"{number}.png", picture)
    model, camera = import_meshes(parts, folder / "model").folder, seen.camera
    lens = f"{camera.fx},{camera.fy},{camera.cx},{camera.cy}"
    return ["predict", model, folder / "rgb", "--depth", folder / "depth", "--camera", lens]


def enlarged(seen: Observation, megapixels: float) -> Observation:
    size = np.array(seen.camera.known_size)
    size = tuple(np.rint(size * np.sqrt(1e6 * megapixels / size.prod())).astype(int).tolist())
    depth = cv2.resize(seen.depth.metres, size, interpolation=cv2.INTER_NEAREST_EXACT)
    large = Observation.from_image(
        cv2.resize(seen.image, size), seen.camera.resized(size), depth=depth
    )
    return replace(large, fixed_from_camera=seen.fixed_from_camera)


def main() -> None:
    cases = {case.__name__: case for case in (triangles, pixels, frames, meshes, scan)}
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=cases, default=cases)
    cells = {}
    # Inputs are made in another process, since a command's peak memory starts from its parent's.
    with Pool(1) as maker:
        for case, scale in product(parser.parse_args().only, (1, 10)):
            with TemporaryDirectory() as folder:
                os.environ["XDG_CACHE_HOME"] = str(Path(folder, "cache"))
                for name, words in maker.apply(cases[case], (scale, Path(folder))):
                    seconds, megabytes = measured(words, Path(folder, "log"), cpu=True)
                    cells.setdefault(name, []).append(f"{seconds:.1f} s, {megabytes:.0f} MB")
                    print(name, cells[name][-1], file=sys.stderr)
    rows = ([name, *row] for name, row in cells.items())
    print(markdown_table(["Command", "This input", "Ten times as much"], rows), end="")


if __name__ == "__main__":
    main()
