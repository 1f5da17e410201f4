"""Building the estimator of a command or a node from its settings."""

from collections.abc import Mapping
from pathlib import Path

from afpose_core.datasets.parts import load_part
from afpose_core.errors import SettingsError
from afpose_core.geometry import Mesh
from afpose_core.inference.estimator import PoseEstimator
from afpose_core.inference.picking import Picking
from afpose_core.models.runtimes import Runtime
from afpose_core.models.storage import SavedModel
from afpose_ros.parameters.groups import EstimatorParameters, ModelParameters, PickingParameters


def load_estimator(parameters: ModelParameters, name: str | None = None) -> PoseEstimator:
    """Load the model. A mesh among the parameters is that of the object `name`."""
    if parameters.model is None:
        raise SettingsError("set the parameter `model` to a model's folder")
    model = SavedModel.load(parameters.model)
    meshes = given_mesh(model, parameters.mesh, parameters.units, name)
    return build_estimator(model, parameters, meshes)


def build_estimator(
    model: SavedModel, parameters: EstimatorParameters, meshes: Mapping[str, Mesh | None]
) -> PoseEstimator:
    return PoseEstimator(
        model,
        runtime=runtime(parameters),
        min_score=parameters.min_score or None,
        meshes=meshes,
        contours=parameters.contours,
    )


def runtime(parameters: EstimatorParameters) -> Runtime:
    return Runtime(parameters.engine, parameters.precision, parameters.threads)


def picking_for(estimator: PoseEstimator, parameters: PickingParameters) -> Picking:
    picking = Picking.from_values(parameters.only, parameters.region, parameters.order)
    picking.check(estimator.bodies)
    return picking


def given_mesh(
    model: SavedModel, path: Path | None, units: str | None, name: str | None = None
) -> dict[str, Mesh | None]:
    """Return the estimator's `meshes`: this one for the object `name`, or the model's only one."""
    if path is None:
        return {}
    names = model.manifest.names
    if name is None and len(names) > 1:
        raise SettingsError(f"say with --object which of {', '.join(names)} the mesh is of")
    return {name or names[0]: load_part(path, units=units).mesh}
