"""Print afpose_core/models/general_scores.json: the odds for a model that has none of its own.

Each model must have been trained from a mesh. Its hard cases are renders of that mesh.
"""

import json
from argparse import ArgumentParser
from collections import defaultdict
from pathlib import Path

from afpose_core.datasets.parts import load_part
from afpose_core.geometry.viewpoints import ViewRange
from afpose_core.inference.estimator import PoseEstimator
from afpose_core.models.error_model import general_scores
from afpose_core.models.storage import SavedModel
from afpose_core.training.error_fitting import fit_odds
from afpose_core.training.error_measuring import cue_rows, look_at
from afpose_core.training.hard_cases import HardCases
from afpose_core.training.subjects import Subject
from afpose_core.training.trials import Trials


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument(
        "--model", nargs=3, action="append", required=True, metavar=("MODEL", "MESH", "UNITS")
    )
    parser.add_argument("--cases", type=int, default=1200, help="for each model")
    arguments, rows = parser.parse_args(), defaultdict(list)
    for folder, path, units in arguments.model:
        part = load_part(Path(path), units=units)
        manifest = SavedModel.load(folder).manifest
        (record,) = manifest.objects
        refiner = PoseEstimator.load(folder, meshes={record.name: part.mesh}).refiners[record.name]
        subject = Subject(part, ViewRange(**manifest.training["views"][record.name]))
        trials = Trials.from_subjects([subject], manifest.camera.as_camera())
        cases = HardCases(subject, trials).cases(arguments.cases)
        looked = look_at(refiner, cases, total=arguments.cases)
        errors = record.errors.model_copy(update={"sides": None})
        for route, found in cue_rows(looked, refiner.body, errors).items():
            rows[route] += found
    odds = general_scores() | {route: fit_odds(rows[route], None) for route in sorted(rows)}
    print(json.dumps({route: one.model_dump() for route, one in odds.items()}, indent=2))


if __name__ == "__main__":
    main()
