"""The schema of `model.json`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from afpose_core.arrays import Array
from afpose_core.errors import ModelError, SettingsError
from afpose_core.files.documents import Record
from afpose_core.geometry import Camera, Mesh, Pose, Symmetries
from afpose_core.geometry.body import Body
from afpose_core.geometry.near_symmetries import near_symmetries
from afpose_core.geometry.symmetry_search import find_symmetries
from afpose_core.models.error_model import ErrorModel
from afpose_core.networks.efficientpose import EfficientPose
from afpose_core.networks.graph import Network
from afpose_core.networks.locator import Locator
from afpose_core.networks.refiner import Refiner

if TYPE_CHECKING:
    from afpose_core.datasets import KnownObject

FORMAT_VERSION = 3
# A mesh whose bounds are off by this share of the diameter is another shape, or in another frame.
MESH_TOLERANCE = 0.04

Vector = tuple[float, float, float]
Matrix = Annotated[tuple[float, ...], Field(min_length=16, max_length=16)]


class CameraRecord(Record):
    """The pinhole camera that the detector was trained for."""

    fx: float
    fy: float
    cx: float
    cy: float
    width: PositiveInt
    height: PositiveInt

    @classmethod
    def from_camera(cls, camera: Camera) -> CameraRecord:
        width, height = camera.known_size
        return cls(
            fx=camera.fx, fy=camera.fy, cx=camera.cx, cy=camera.cy, width=width, height=height
        )

    def as_camera(self) -> Camera:
        return Camera(self.fx, self.fy, self.cx, self.cy, (self.width, self.height))


class AxisRecord(Record):
    axis: Vector
    offset_m: Vector


class SymmetriesRecord(Record):
    discrete: tuple[Matrix, ...] = ()
    continuous: tuple[AxisRecord, ...] = ()

    @classmethod
    def from_symmetries(cls, symmetries: Symmetries) -> SymmetriesRecord:
        return cls(
            discrete=tuple(
                tuple(pose.as_matrix().ravel().tolist()) for pose in symmetries.discrete
            ),
            continuous=tuple(
                AxisRecord(axis=axis.tolist(), offset_m=offset.tolist())
                for axis, offset in symmetries.continuous
            ),
        )

    def as_symmetries(self) -> Symmetries:
        return Symmetries(
            tuple(Pose.from_matrix(np.reshape(matrix, (4, 4))) for matrix in self.discrete),
            tuple((np.array(entry.axis), np.array(entry.offset_m)) for entry in self.continuous),
        )


class Ambiguities(Record):
    """Motions that are not an object's symmetries, and may leave it looking the same.

    `shape_symmetries` keep its shape, but not its print. `near_symmetries` keep most of its shape.
    """

    shape_symmetries: SymmetriesRecord
    near_symmetries: SymmetriesRecord

    @classmethod
    def from_mesh(cls, mesh: Mesh, symmetries: Symmetries) -> Ambiguities:
        of_shape = find_symmetries(mesh) if mesh.is_patterned else Symmetries()
        near = Symmetries(tuple(near_symmetries(mesh, of_shape or symmetries)))
        return cls(
            shape_symmetries=SymmetriesRecord.from_symmetries(of_shape),
            near_symmetries=SymmetriesRecord.from_symmetries(near),
        )


class ObjectRecord(Record):
    """An object that the model knows. Imported weights do not tell its size.

    The refiner's crops are turned so that the object's axis `up` points up in them. If its
    `ambiguities` are not stored, they are found when a search by mesh needs them.
    """

    name: Annotated[str, Field(min_length=1)]
    diameter_m: PositiveFloat | None = None
    bounds_m: tuple[Vector, Vector] | None = None
    symmetries: SymmetriesRecord = SymmetriesRecord()
    ambiguities: Ambiguities | None = None
    up: Vector = (0.0, 0.0, 1.0)
    errors: ErrorModel | None = None

    @classmethod
    def from_known(cls, known: KnownObject) -> ObjectRecord:
        return cls(
            name=known.name,
            diameter_m=known.diameter,
            bounds_m=known.mesh.bounds.tolist(),
            symmetries=SymmetriesRecord.from_symmetries(known.symmetries),
        )

    @property
    def centre(self) -> Array:
        return np.zeros(3) if self.bounds_m is None else np.asarray(np.mean(self.bounds_m, axis=0))

    def as_body(self, mesh: Mesh | None) -> Body | None:
        """Return the object with a mesh of it, unless neither tells its size."""
        symmetries, up = self.symmetries.as_symmetries(), np.array(self.up)
        if self.diameter_m is None:
            if mesh is None:
                return None
            return Body(self.name, mesh.centre, mesh.diameter, symmetries, up, mesh)
        if mesh is not None:
            self.check_mesh(mesh)
        return Body(self.name, self.centre, self.diameter_m, symmetries, up, mesh)

    def check_mesh(self, mesh: Mesh) -> None:
        bounds = mesh.bounds if self.bounds_m is None else np.array(self.bounds_m)
        if np.abs(mesh.bounds - bounds).max() > MESH_TOLERANCE * (self.diameter_m or mesh.diameter):
            given, known = (
                " to ".join(str(corner.round(1).tolist()) for corner in box * 1000)
                for box in (mesh.bounds, bounds)
            )
            raise SettingsError(
                f"the mesh spans {given} mm, but the model's {self.name} spans {known} mm: give "
                "the mesh that it was trained on, and check --mesh and --units"
            )


class Manifest(Record):
    """A model with no `detector` has no networks, and finds its meshes in depth.

    `bfloat16_checked` says that the networks gave float32's poses in that precision.
    """

    format_version: Literal[3] = 3
    objects: Annotated[tuple[ObjectRecord, ...], Field(min_length=1)]
    camera: CameraRecord | None = None
    detector: EfficientPose | Locator | None = None
    refiner: Refiner | None = None
    bfloat16_checked: bool = False
    training: dict[str, Any]

    @model_validator(mode="after")
    def _one_name_for_each_class(self) -> Manifest:
        classes = self.detector.classes if self.detector else len(self.names)
        if (self.detector is None) != (self.camera is None) or (self.refiner and not self.detector):
            raise ValueError("a model with networks needs both a detector and its camera")
        if isinstance(self.detector, Locator) and not self.refiner:
            raise ValueError("a detector that finds only centres needs a refiner")
        if not len(set(self.names)) == len(self.names) == classes:
            raise ValueError(
                f"the model has {classes} classes, and needs that many "
                f"different names, not: {', '.join(self.names)}"
            )
        if self.refiner and any(entry.diameter_m is None for entry in self.objects):
            raise ValueError("a model with a refiner needs each object's diameter_m")
        return self

    @property
    def names(self) -> list[str]:
        return [entry.name for entry in self.objects]

    @property
    def networks(self) -> dict[str, Network]:
        both: dict[str, Network | None] = {"detector": self.detector, "refiner": self.refiner}
        return {name: network for name, network in both.items() if network}

    def require_detector(self, purpose: str) -> tuple[EfficientPose | Locator, Camera]:
        if self.detector is None or self.camera is None:
            raise ModelError(
                f"a model from import-mesh has no networks, so it has no {purpose}: "
                "`afpose train` makes one that has"
            )
        return self.detector, self.camera.as_camera()

    def record(self, name: str) -> ObjectRecord:
        if name not in self.names:
            raise SettingsError(
                f"the model has no object {name!r}; its objects are: {', '.join(self.names)}"
            )
        return self.objects[self.names.index(name)]
