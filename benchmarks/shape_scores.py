"""Fit the odds of models with no network, in afpose_core/models/general_scores.json.

The cases are a dataset's training frames with depth: as they are, for its own object, and with
generated shapes set down beside that object. Most wrong poses are then of real clutter.
"""

import json
from argparse import ArgumentParser
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import trimesh
from scipy.spatial.transform import Rotation

from afpose_core.datasets import load_dataset
from afpose_core.evaluation.metrics import is_wrong
from afpose_core.geometry import Mesh, Pose, Symmetries
from afpose_core.geometry.body import Body
from afpose_core.geometry.symmetry_search import find_symmetries
from afpose_core.inference.shapes import matching
from afpose_core.inference.shapes.matching import BEST_ROUTE, ROUTE, ShapeMatcher
from afpose_core.inference.steps import finished
from afpose_core.models.error_model import GENERAL_SCORES
from afpose_core.observation import Observation
from afpose_core.progress import progress_bar
from afpose_core.render.clutter import random_solid
from afpose_core.render.depth_sensor import spoilt
from afpose_core.render.rasteriser import rasterise
from afpose_core.render.shading import random_colours, shade
from afpose_core.training.error_fitting import fit_odds

COPIES, SLACK = 2, 5.0


def random_body(rng):
    """Return a box, a cylinder or a lump, from 8 to 25 cm across."""
    kind = rng.random()
    if kind < 0.3:
        plain = trimesh.creation.box(rng.uniform(0.4, 1, 3))
        if kind < 0.12:
            plain = trimesh.creation.cylinder(0.5, rng.uniform(0.5, 2), sections=48)
        shape = Mesh(np.array(plain.vertices), np.array(plain.faces))
    else:
        while len((shape := random_solid(rng)).faces) < 500:
            pass
    vertices = (shape.vertices - shape.centre) * rng.uniform(0.08, 0.25) / shape.diameter
    colours = np.tile(random_colours(rng, 1).clip(25), (len(vertices), 1)).astype(np.uint8)
    mesh = Mesh(vertices, shape.faces, colours)
    return Body("shape", mesh.centre, mesh.diameter, find_symmetries(mesh), mesh=mesh)


def fattened(depth, pixels):
    """Let near things spread and run together, as they do in a stereo camera's depth."""
    side = 2 * round(pixels / 2) + 1
    near = cv2.erode(np.where(depth > 0, depth, 9).astype(np.float32), np.ones((side, side)))
    smooth = cv2.bilateralFilter(near, 2 * side + 1, 0.02, side / 2)
    return np.where(depth > 0, smooth, 0)


def with_copies(frame, known, body, rng):
    """Stand copies of a body on the plane that the frame's object stands on, with z up or down."""
    image, depth, camera = frame.read_image().copy(), frame.read_depth(), frame.camera
    place, truths = frame.instances[0].pose, []
    up = np.sign(place.inverse().translation[2])
    for angle in rng.uniform(0, 2 * np.pi) + np.arange(COPIES) * 2 * np.pi / COPIES:
        turn = Rotation.from_quat(rng.normal(size=4)).as_matrix()
        floor = (up * known.mesh.vertices[:, 2]).min() - (up * body.mesh.vertices @ turn[2]).min()
        away = (known.diameter + body.diameter) * rng.uniform(0.35, 0.6)
        pose = place @ Pose(
            turn, np.array([away * np.cos(angle), away * np.sin(angle), up * floor])
        )
        raster = rasterise(body.mesh, pose, camera)
        if not raster.mask.any():
            continue
        layer, front = shade(body.mesh, pose, raster, rng), raster.mask & (raster.depth < depth)
        front |= raster.mask & (depth == 0)
        replace(layer, alpha=layer.alpha * (front | ~raster.mask)).lay_over(image)
        x, y, width, height = cv2.boundingRect(
            cv2.dilate(raster.mask.view(np.uint8), None, None, None, 6)
        )
        window = np.s_[y : y + height, x : x + width]
        merged = np.where(front, raster.depth, depth)[window]
        if rng.random() < 0.5:
            merged = fattened(merged, rng.uniform(0.02, 0.07) * max(width, height))
        depth[window] = spoilt(merged, camera, pose.translation[2], rng) * (merged > 0)
        truths.append(pose)
    return Observation.from_image(image, camera, depth=depth), truths


def searched(body, cases):
    """Yield a matcher, a frame's matches, and for each if it is right and if it is of clutter."""
    matcher = ShapeMatcher(body, body.mesh, Symmetries(), contours=True)
    facts = body.mesh.sample_points(300), body.symmetries, body.diameter
    for seen, truths in cases:
        matches = finished(matcher.search(seen, seen.depth, np.empty((0, 3))))
        claim = np.vstack([np.empty((0, 3)), *(matcher.claim(body.centred(x)) for x in truths)])
        verdicts = {
            one.fit: (
                any(not is_wrong(body.uncentred(one.pose), truth, *facts) for truth in truths),
                not matcher.is_claimed(one, claim),
            )
            for one in matches
        }
        yield matcher, matches, verdicts


def all_searches(dataset, shapes, rng):
    (known,) = dataset.objects.values()
    body = Body(known.name, known.mesh.centre, known.diameter, known.symmetries, mesh=known.mesh)
    real = (
        (
            Observation.from_image(f.read_image(), f.camera, depth=f.read_depth()),
            [f.instances[0].pose],
        )
        for f in dataset.frames[::3]
    )
    searches = list(searched(body, real))
    with progress_bar("shapes", total=shapes, unit="shape") as bar:
        for _ in range(shapes):
            body, frames = random_body(rng), rng.choice(dataset.frames, 5)
            searches += searched(body, (with_copies(frame, known, body, rng) for frame in frames))
            bar.update()
    return searches


def write_odds(searches):
    rows = [
        (fit.cues, right)
        for *_, verdicts in searches
        for fit, (right, is_clutter) in verdicts.items()
        if right or is_clutter
    ]
    first, rows = fit_odds(rows, None, slack=SLACK), []
    for matcher, matches, verdicts in searches:
        rescored = (replace(one, log_odds=first.log_odds(one.fit.cues)) for one in matches)
        ranked = sorted(rescored, key=lambda one: -one.merit)
        best = matcher.best_at_each_place([one for one in ranked if one.log_odds > -6])
        rows += [(matcher.final_cues(one, ranked), verdicts[one.fit][0]) for one in best]
    odds = json.loads(GENERAL_SCORES.read_text())
    odds |= {ROUTE: first.model_dump(), BEST_ROUTE: fit_odds(rows, None, slack=SLACK).model_dump()}
    GENERAL_SCORES.write_text(json.dumps(dict(sorted(odds.items())), indent=2) + "\n")
    return rows


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--shapes", type=int, default=28)
    arguments = parser.parse_args()
    # The odds must see the hopeless matches too.
    matching.HOPELESS = -np.inf
    dataset = load_dataset(arguments.dataset, split="train")
    write_odds(all_searches(dataset, arguments.shapes, np.random.default_rng(0)))


if __name__ == "__main__":
    main()
