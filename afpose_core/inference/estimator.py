"""The library's front door: an image and its camera in, poses out."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from afpose_core.arrays import Array, Image
from afpose_core.errors import NoDepthError
from afpose_core.geometry import Camera, Mesh, Pose
from afpose_core.geometry.body import UNKNOWN_DIAMETER, Body
from afpose_core.geometry.depth import DepthImage
from afpose_core.inference.build import build
from afpose_core.inference.detection import Detection
from afpose_core.inference.diagnosis.inquiry import Inquiry
from afpose_core.inference.diagnosis.registration import withhold_if_misaligned
from afpose_core.inference.findings import Findings
from afpose_core.inference.neural.detector import Detector
from afpose_core.inference.neural.refiner import BodyRefiner
from afpose_core.inference.picking import EVERYTHING, Order, Picking
from afpose_core.inference.select import Placement, Selection
from afpose_core.models.runtimes import Runtime
from afpose_core.models.storage import SavedModel
from afpose_core.observation import Observation
from afpose_core.steps import Steps, finished

# The default `min_score`: for a probability, and for the class score of a model without a refiner.
MIN_PROBABILITY, MIN_CLASS_SCORE = 0.9, 0.5


class Expected(NamedTuple):
    """An object by name, and the pose near which to look for it."""

    object: str
    pose: Pose


class PoseEstimator:
    """Estimates poses from single frames, and keeps nothing between them. It serves one thread.

    `meshes`, by object name, replace those in the model's folder, and `None` there means no mesh.
    """

    def __init__(
        self,
        model: SavedModel,
        *,
        runtime: Runtime | None = None,
        min_score: float | None = None,
        meshes: Mapping[str, Mesh | None] | None = None,
        contours: bool = True,
    ) -> None:
        self.model, self.min_score = model, min_score
        sized = model.bodies(meshes or {})
        # An object of unknown size is taken to be of a usual one.
        self.bodies = {
            name: sized.get(name) or Body(name, np.zeros(3), UNKNOWN_DIAMETER)
            for name in model.manifest.names
        }
        self.pipeline, self._trials, self._detector = build(
            model, self.bodies, runtime or Runtime(), contours=contours
        )

    @classmethod
    def load(
        cls,
        path: Path | str,
        *,
        runtime: Runtime | None = None,
        min_score: float | None = None,
        meshes: Mapping[str, Mesh | None] | None = None,
        contours: bool = True,
    ) -> PoseEstimator:
        model = SavedModel.load(path)
        return cls(model, runtime=runtime, min_score=min_score, meshes=meshes, contours=contours)

    def estimate(
        self,
        image: Image,
        camera: Camera,
        depth: Array | DepthImage | None = None,
        *,
        camera_pose: Pose | None = None,
        only: Iterable[str] = (),
        region: Sequence[float] | None = None,
        order: Order = "score",
    ) -> list[Detection]:
        """Return every instance in an RGB `uint8` image, in `order`. `depth` is in metres.

        With `camera_pose`, the optical frame's pose in the robot's frame, poses are in the latter.
        `only` names the objects to seek, and `region`, two corners in the poses' frame, where.
        """
        observation = Observation.from_image(image, camera, depth=depth)
        observation = replace(observation, fixed_from_camera=camera_pose)
        picking = Picking.from_values(only, region, order)
        found = self.locate(observation, picking=picking).detections
        return [one.seen_from(camera_pose) for one in found] if camera_pose else found

    def detect(self, observation: Observation) -> list[Detection]:
        return self.locate(observation).detections

    def locate(
        self,
        observation: Observation,
        *,
        expected: Sequence[Expected] = (),
        known: Sequence[Detection] = (),
        search: bool = True,
        min_score: float | None = None,
        picking: Picking = EVERYTHING,
        slowly: bool = True,
    ) -> Findings:
        """Look near each `expected` pose, and then `search` the whole frame.

        Instances that are `known` already are not found again. `min_score` is for this call alone.
        Unless `slowly`, a search that takes longer than a stream's frame is left out.
        """
        return finished(
            self.locate_in_steps(
                observation,
                expected=expected,
                known=known,
                search=search,
                min_score=min_score,
                picking=picking,
                slowly=slowly,
            )
        )

    def locate_in_steps(
        self,
        observation: Observation,
        *,
        expected: Sequence[Expected] = (),
        known: Sequence[Detection] = (),
        search: bool = True,
        min_score: float | None = None,
        picking: Picking = EVERYTHING,
        slowly: bool = True,
    ) -> Steps[Findings]:
        """Do what `locate` does, with pauses in the search, so that a stream need not wait."""
        self.check(observation)
        threshold = self.threshold if min_score is None else min_score
        picking.check(self.bodies)
        picking = picking.in_camera(observation.fixed_from_camera)
        selection = Selection(map(self.placement, known), threshold, picking)
        for one in expected:
            self.pipeline.follow(observation, self.placement(one), selection)
        if search:
            yield from self.pipeline.search(observation, selection, slowly=slowly)
            yield from withhold_if_misaligned(observation, selection)
        return Findings(Inquiry(observation, selection, self.pipeline, self.bodies, self._trials))

    def check(self, observation: Observation) -> None:
        """Refuse a frame that no proposer can use."""
        if not self.pipeline.proposers_for(observation):
            raise NoDepthError(
                "a model from import-mesh needs depth, and this frame has none: give it a depth "
                "image or topic, or use `afpose train` for a model that works from colour"
            )

    def body(self, name: str) -> Body:
        return self.bodies[name]

    def placement(self, instance: Detection | Expected) -> Placement:
        body = self.bodies[instance.object]
        return Placement(body, body.centred(instance.pose))

    def is_among(self, instance: Detection | Expected, others: Iterable[Detection]) -> bool:
        """Tell whether a pose is of the same instance as one of some others."""
        own = self.placement(instance)
        return any(
            self.placement(one).is_in_line_with(own.body, own.pose.translation) for one in others
        )

    @property
    def threshold(self) -> float:
        if self.min_score is not None:
            return self.min_score
        return MIN_PROBABILITY if self.can_follow else MIN_CLASS_SCORE

    @property
    def can_follow(self) -> bool:
        """Whether it can check an expected pose against a frame."""
        return any(one.can_follow for one in self.pipeline.proposers)

    @property
    def needs_depth(self) -> bool:
        return self.pipeline.needs_depth

    @property
    def search_is_slow(self) -> bool:
        return all(one.is_slow for one in self.pipeline.proposers)

    @property
    def detector(self) -> Detector:
        """The detector, for those who explain or time the networks."""
        self.model.manifest.require_detector("detector")
        assert self._detector is not None
        return self._detector

    @property
    def refiners(self) -> Mapping[str, BodyRefiner]:
        return self.pipeline.refiners
