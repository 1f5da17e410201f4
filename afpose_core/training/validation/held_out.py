"""A model's accuracy on real frames that its networks did not see."""

from typing import Any

from afpose_core.datasets import Dataset
from afpose_core.evaluation.datasets.samples import dataset_samples
from afpose_core.evaluation.evaluate import evaluate_samples
from afpose_core.inference.estimator import PoseEstimator
from afpose_core.models.storage import SavedModel

# Where a manifest's `training` keeps the figures.
HELD_OUT_KEY = "held_out_accuracy"
# Each figure's title and decimals.
FIGURES = {
    "instances": ("Instances", 0),
    "missed": ("Missed", 0),
    "wrong": ("Wrong", 0),
    "add": ("ADD", 3),
    "mte_mm": ("MTE mm", 1),
    "mre_deg": ("MRE deg", 2),
}


def held_out_accuracy(model: SavedModel, held_out: Dataset) -> dict[str, dict[str, Any]]:
    """Return the `FIGURES` of each object that a model knows, from colour and the mesh.

    An object is judged only in frames that label it, since others may show it with no label.
    """
    objects = [one for one in held_out.objects.values() if one.name in model.manifest.names]
    estimator = PoseEstimator(model, meshes={one.name: one.mesh for one in objects})
    accuracy = {}
    for known in objects:
        samples = [
            sample
            for sample in dataset_samples(held_out, vsd=False)
            if any(truth.name == known.name for truth in sample.truths)
        ]
        if samples:
            scored = {known.name: known}
            evaluation = evaluate_samples(estimator.detect, samples, scored, total=len(samples))
            summary = evaluation.summary()
            accuracy[known.name] = {name: summary[name] for name in FIGURES}
    return accuracy
