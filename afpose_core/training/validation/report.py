"""What a newly trained model makes of real frames and renders that it has not seen."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from afpose_core.errors import TrainingError
from afpose_core.evaluation.breakdown import breakdown
from afpose_core.evaluation.evaluate import evaluate_samples
from afpose_core.evaluation.reports.writing import summary_table
from afpose_core.files.tables import figure_text, markdown_table
from afpose_core.inference.estimator import PoseEstimator
from afpose_core.models.error_model import WRONG_DIAMETERS
from afpose_core.models.storage import SavedModel
from afpose_core.training.validation.held_out import FIGURES, HELD_OUT_KEY
from afpose_core.training.validation.renders import ValidationRenders

RENDERS_EACH, DIAGNOSIS_RENDERS = 100, 40
MIN_FOUND = 0.1
# The networks need about this many steps before they find anything.
FEW_STEPS = 500


@dataclass(frozen=True, eq=False)
class TrainingReport:
    estimator: PoseEstimator
    validation: ValidationRenders
    summary: dict[str, Any]
    found: dict[str, float]

    @classmethod
    def from_renders(cls, model: SavedModel, validation: ValidationRenders) -> TrainingReport:
        estimator, total = PoseEstimator(model), RENDERS_EACH * len(validation.objects)
        samples = validation.samples(total)
        evaluation = evaluate_samples(estimator.detect, samples, validation.objects, total=total)
        found = dict.fromkeys(validation.objects, 0.0)
        for row in evaluation.rows:
            found[row.known.name] += (row.distance < WRONG_DIAMETERS) / RENDERS_EACH
        for name, real in model.manifest.training.get(HELD_OUT_KEY, {}).get("after", {}).items():
            found[name] = max(found[name], real["add"] or 0)
        return cls(estimator, validation, evaluation.summary(), found)

    def text(self) -> str:
        training = self.estimator.model.manifest.training
        renders = (
            "These figures are from synthetic renders, not from photographs. They have other light "
            "and backgrounds than training's, and half are partly hidden. Real images may score "
            f"lower or higher.\n\n{summary_table(self.summary)}"
        )
        real = [_held_out_text(training[HELD_OUT_KEY])] if HELD_OUT_KEY in training else []
        gaps = [
            f"No recording shows {name} from: {'; '.join(views)}. Its front is the side in the "
            "first labelled frame. Record any of these views that the robot will have.\n"
            for name, views in training.get("missing_views", {}).items()
            if views
        ]
        return "\n".join([*real, *gaps, renders])

    def require_finds(self) -> None:
        if lost := [name for name, share in self.found.items() if share < MIN_FOUND]:
            raise TrainingError(
                f"the model finds {', '.join(lost)} in under {MIN_FOUND:.0%} of the renders. It is "
                f"kept in {self.estimator.model.folder}. {self._likely_cause(lost)}"
            )

    def _likely_cause(self, lost: list[str]) -> str:
        steps = min(self.estimator.model.manifest.training.get("steps", {}).values(), default=0)
        if steps < FEW_STEPS:
            return f"A network had only {steps} steps: train for longer, or on a less busy computer"
        samples = self.validation.samples(DIAGNOSIS_RENDERS * len(self.found))
        own = (one for one in samples if any(truth.name in lost for truth in one.truths))
        shares = breakdown(self.estimator, own, self.validation.objects)
        if shares["from the true centre"] < 2 * MIN_FOUND:
            return (
                "The refiner cannot tell its pose: check --symmetry, narrow --elevation and "
                "--roll, or train for longer"
            )
        if shares["handed over"] < 2 * MIN_FOUND:
            return "The detector misses it: narrow --distance, or raise robust.detector_share"
        return "Its poses are too unsure to publish: narrow the views, or train for longer"


def _held_out_text(accuracy: dict[str, Any]) -> str:
    rows = [
        [
            f"{name}, {when}" if name in accuracy["before"] else name,
            *(figure_text(figures[key], digits) for key, (_, digits) in FIGURES.items()),
        ]
        for name in accuracy["after"]
        for when in ("before", "after")
        if (figures := accuracy[when].get(name))
    ]
    labels = (
        "They are model-labelled, so an error that all the labels share does not show."
        if accuracy["model_labelled"]
        else "Their labels are the dataset's."
    )
    table = markdown_table(["Object", *(title for title, _ in FIGURES.values())], rows)
    return (
        "These figures are from real frames that this training kept from the networks, using "
        f"colour and the mesh. {labels}\n\n{table}"
    )
