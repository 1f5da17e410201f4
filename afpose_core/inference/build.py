"""The only place that knows what kind of model it has."""

import logging
from collections.abc import Mapping

from afpose_core.errors import ModelError
from afpose_core.geometry import Pose
from afpose_core.geometry.body import Body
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
from afpose_core.models.manifest import Ambiguities
from afpose_core.models.runtimes import Runtime
from afpose_core.models.storage import SavedModel

logger = logging.getLogger(__name__)


def build(
    model: SavedModel, bodies: Mapping[str, Body], runtime: Runtime, *, contours: bool
) -> tuple[Pipeline, Detector | None]:
    """Return a model's pipeline, and its detector if it has one."""
    manifest = model.manifest
    detector = Detector(model, runtime, bodies) if manifest.detector else None
    refiners: dict[str, BodyRefiner] = {}
    proposers: list[Proposer] = []
    modalities: dict[str, list[Modality]] = {}
    near_symmetries: dict[str, list[Pose]] = {}
    if detector and manifest.refiner:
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
        modalities = {name: [DepthModality()] for name in manifest.names}
    else:
        for record in manifest.objects:
            if (body := bodies[record.name]).mesh is None:
                raise ModelError(f"a model from import-mesh needs the mesh of {record.name}")
            surface, found = (
                SurfaceModality(contours=contours),
                record.ambiguities or Ambiguities.from_mesh(body.mesh, body.symmetries),
            )
            modalities[record.name] = [
                surface,
                ColourModality(body, found.shape_symmetries.as_symmetries(), surface),
            ]
            near_symmetries[record.name] = [
                Pose(x.rotation, x.apply(body.centre) - body.centre)
                for x in found.near_symmetries.as_symmetries().discrete
            ]
        proposers.append(TemplateProposer(bodies, threads=runtime.threads))
    scorers = {
        one.name: Scorer(one.errors.scores if one.errors else ()) for one in manifest.objects
    }
    return Pipeline(proposers, modalities, scorers, refiners, near_symmetries), detector


def refiner_modalities(
    refiner: BodyRefiner, errors: ErrorModel | None, *, contours: bool = True
) -> list[Modality]:
    """Return the evidence about a pose that a network proposed, in the order of the fit."""
    modalities: list[Modality] = [CorrespondenceModality(refiner, errors), DepthModality()]
    return [*modalities, ContourModality()] if contours else modalities
