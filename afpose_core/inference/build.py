"""The only place that knows what kind of model it has."""

import logging
from collections.abc import Mapping
from functools import partial

from afpose_core.errors import ModelError
from afpose_core.geometry.body import Body
from afpose_core.inference.ambiguity import SimilarPoses
from afpose_core.inference.diagnosis import mesh_trials, network_trials
from afpose_core.inference.diagnosis.inquiry import Inquiry, Trials
from afpose_core.inference.fit import Modality
from afpose_core.inference.modalities.colour import ColourModality
from afpose_core.inference.modalities.contours import ContourModality
from afpose_core.inference.modalities.correspondences import CorrespondenceModality
from afpose_core.inference.modalities.depth import DepthModality
from afpose_core.inference.modalities.surface import SurfaceModality
from afpose_core.inference.neural.detector import Detector
from afpose_core.inference.neural.refiner import BodyRefiner
from afpose_core.inference.pipeline import Pipeline, Proposer
from afpose_core.inference.proposers.efficientpose import EfficientPoseProposer
from afpose_core.inference.proposers.locator import LocatorProposer
from afpose_core.inference.proposers.templates import TemplateProposer
from afpose_core.inference.score import Scorer
from afpose_core.models.error_model import ErrorModel
from afpose_core.models.runtimes import Runtime
from afpose_core.models.storage import SavedModel
from afpose_core.steps import Steps

logger = logging.getLogger(__name__)


def build(
    model: SavedModel, bodies: Mapping[str, Body], runtime: Runtime, *, contours: bool
) -> tuple[Pipeline, Trials, Detector | None]:
    """Return a model's pipeline, its trials for a frame with no pose, and any detector."""
    manifest = model.manifest
    detector = Detector(model, runtime, bodies) if manifest.detector else None
    refiners: dict[str, BodyRefiner] = {}
    proposers: list[Proposer] = []
    modalities: dict[str, list[Modality]] = {}
    trials: Trials = mesh_trials.set_up_fault
    meshed = {name: body for name, body in bodies.items() if body.mesh is not None}
    if detector and manifest.refiner:
        trials = partial(network_trials.set_up_fault, detector=detector)
        run = runtime.load(model, "refiner")
        proposers.append(LocatorProposer(detector, bodies))
        for kind, record in enumerate(manifest.objects):
            refiners[record.name] = BodyRefiner(manifest.refiner, run, bodies[record.name], kind)
            modalities[record.name] = refiner_modalities(
                refiners[record.name], record.errors, contours=contours
            )
    elif detector:
        logger.warning(
            "%s has no refiner, so its score cannot show whether the object is there", model.folder
        )
        proposers.append(EfficientPoseProposer(detector, bodies))
        trials = _no_trials
        # Its class score cannot be weighed against a probability, so it searches alone.
        modalities, meshed = {name: [DepthModality()] for name in manifest.names}, {}
    elif missing := bodies.keys() - meshed.keys():
        raise ModelError(f"a model from import-mesh needs the mesh of {min(missing)}")
    if meshed:
        proposers.append(
            TemplateProposer(meshed, threads=runtime.threads, is_backup=bool(detector))
        )
    similar = {x: SimilarPoses(body, manifest.record(x).ambiguities) for x, body in meshed.items()}
    surface = SurfaceModality(contours=contours)
    in_depth: dict[str, list[Modality]] = {
        name: [surface, ColourModality(poses, surface)] for name, poses in similar.items()
    }
    scorers = {
        one.name: Scorer(one.errors.scores if one.errors else ()) for one in manifest.objects
    }
    return Pipeline(proposers, modalities, in_depth, scorers, refiners, similar), trials, detector


def _no_trials(_: Inquiry) -> Steps[None]:
    """A class score cannot confirm that a changed frame shows the object."""
    yield from ()


def refiner_modalities(
    refiner: BodyRefiner, errors: ErrorModel | None, *, contours: bool = True
) -> list[Modality]:
    """Return the evidence about a pose that a network proposed, in the order of the fit."""
    modalities: list[Modality] = [CorrespondenceModality(refiner, errors), DepthModality()]
    return [*modalities, ContourModality()] if contours else modalities
