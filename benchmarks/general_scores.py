"""Print afpose_core/models/general_scores.json: the weights for a model that has none of its own.

Each model must have been trained from a mesh. Its hard cases are renders of that mesh.
"""

import json
from argparse import ArgumentParser
from collections import defaultdict
from pathlib import Path

from afpose_core.datasets.parts import load_part
from afpose_core.evaluation.scoring.instances import judged_points
from afpose_core.geometry.viewpoints import ViewRange
from afpose_core.inference.estimator import PoseEstimator
from afpose_core.models.error_model import general_weights
from afpose_core.models.storage import SavedModel
from afpose_core.training.synthesis.subjects import Subject
from afpose_core.training.validation.error_fitting import fit_weights
from afpose_core.training.validation.error_measuring import feature_rows, match_cases
from afpose_core.training.validation.hard_cases import HardCases
from afpose_core.training.validation.renders import ValidationRenders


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
        validation = ValidationRenders.from_subjects([subject], manifest.camera.as_camera())
        cases = HardCases(subject, validation).cases(arguments.cases)
        matched = match_cases(refiner, cases, total=arguments.cases)
        errors = record.errors.model_copy(update={"viewpoints": None})
        for needs, found in feature_rows(matched, refiner, errors, judged_points(part)).items():
            rows[needs] += found
    weights = {frozenset(one.needs): one for one in general_weights()}
    weights |= {needs: fit_weights(found, None, needs=needs) for needs, found in rows.items()}
    print(json.dumps([one.model_dump() for one in weights.values()], indent=2))


if __name__ == "__main__":
    main()
