"""Finding objects in an image from any camera."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import lru_cache, partial
from itertools import compress
from typing import NamedTuple

import numpy as np

from afpose_core.arrays import Array
from afpose_core.geometry import Camera
from afpose_core.geometry.body import Body
from afpose_core.geometry.rotations import rotation_towards
from afpose_core.geometry.view import View
from afpose_core.inference.detection import Detection, Origin
from afpose_core.inference.neural.decoding import CentreDecoder, Decoder
from afpose_core.inference.neural.views import covering_views, whole_field
from afpose_core.models.runtimes import Runtime
from afpose_core.models.storage import SavedModel
from afpose_core.networks.inputs import network_input, shrink
from afpose_core.networks.locator import MAX_SIDE, SIDE_STEP, Locator
from afpose_core.observation import Observation

MAX_SECOND_PASSES = 16


class Box(NamedTuple):
    """A detection, the unit ray to the middle of its box, and the angle that the box spans."""

    detection: Detection
    ray: Array
    angle: float

    def overlaps(self, other: Box) -> bool:
        close = np.linalg.norm(self.ray - other.ray) < 0.4 * max(self.angle, other.angle)
        return bool(close) and self.detection.object == other.detection.object


class Detector:
    """Runs a model's detector on views of its training camera, or a locator on a `whole` field."""

    def __init__(
        self,
        model: SavedModel,
        runtime: Runtime,
        bodies: Mapping[str, Body],
        *,
        whole: Camera | None = None,
    ) -> None:
        architecture, camera = model.manifest.require_detector("detector")
        if whole is not None and isinstance(architecture, Locator):
            architecture, camera = replace(architecture, input_size=whole.known_size), whole
            manifest = model.manifest.model_copy(update={"detector": architecture})
            model = replace(model, manifest=manifest)
        self.run, self._names = runtime.load(model, "detector"), model.manifest.names
        self._one_at_a_time = threading.Lock()
        self._widened = lru_cache(maxsize=4)(partial(Detector, model, runtime, bodies))
        self.decoder = (
            CentreDecoder(architecture, camera, [bodies[name] for name in self._names])
            if isinstance(architecture, Locator)
            else Decoder(architecture, camera)
        )

    def suited_to(self, camera: Camera) -> Detector:
        """Return the detector that covers a camera's field with the least work."""
        if isinstance(self.decoder, CentreDecoder) and len(self.views(camera)) > 1:
            whole = whole_field(camera, self.decoder.reduced, side_step=SIDE_STEP)
            if whole is not None and max(whole.known_size) <= MAX_SIDE:
                return self._widened(whole=whole)
        return self

    def views(self, camera: Camera) -> tuple[View, ...]:
        return covering_views(camera, self.decoder.camera)

    def network_input(self, observation: Observation, view: View) -> Array:
        image, camera = observation.image, observation.camera
        if view.camera != camera and isinstance(self.decoder, CentreDecoder):
            # Warping to the full size first would cost as much as the network.
            view = replace(view, camera=self.decoder.reduced)
            if 1 / 2 <= (ratio := view.camera.fx / camera.fx) < 2 / 3:
                # Training shrinks frames like this, which is far quicker than the warp's filter.
                width, height = (round(ratio * side) for side in camera.known_size)
                image, camera = shrink(image, (width, height)), camera.resized((width, height))
        return network_input(view.from_frame(image, camera), self.decoder.architecture.input_size)

    def propose(self, observation: Observation, min_score: float) -> list[Detection]:
        """Return rough detections, best first, from one pass over each part of the image."""
        found = self.suited_to(observation.camera)._survey(observation, min_score)
        return [proposal.detection for proposal in found]

    def detect(self, observation: Observation, min_score: float) -> list[Detection]:
        """Return the detector's best poses, best first.

        Where the image takes several views, an object may straddle two, so each one found gets a
        second pass in a view of its own.
        """
        if len(self.views(observation.camera)) == 1:
            return self.propose(observation, min_score)
        confirmed = []
        for first in self._survey(observation, min_score / 2)[:MAX_SECOND_PASSES]:
            view = View(self.decoder.camera, rotation_towards(first.ray))
            confirmed += [
                s for s in self.run_view(observation, view, min_score) if first.overlaps(s)
            ]
        return [proposal.detection for proposal in distinct(confirmed)]

    def _survey(self, observation: Observation, min_score: float) -> list[Box]:
        views = self.views(observation.camera)
        found = [one for view in views for one in self.run_view(observation, view, min_score)]
        return found if len(views) == 1 else distinct(found)

    def run_view(self, observation: Observation, view: View, min_score: float) -> list[Box]:
        decoder, camera = self.decoder, observation.camera
        with self._one_at_a_time:
            outputs = self.run(self.network_input(observation, view))
        peaks, proposals = decoder.peaks(outputs, min_score), []
        middles = np.reshape([peak.middle for peak in peaks], (-1, 2))
        rays = view.camera.unproject(middles) @ view.camera_from_view.T
        # Padding, and the blank around a narrower camera's image, hold no objects.
        inside = camera.contains(camera.project(rays), margin=2)
        for peak, ray in zip(compress(peaks, inside), rays[inside], strict=True):
            if peak.pose.translation[2] > 0:
                name, pose = self._names[peak.kind], view.pose_in_camera(peak.pose)
                origin = Origin(view, peak.anchor)
                detection = Detection(name, peak.score, pose, origin=origin, evidence=("detector",))
                proposals.append(Box(detection, ray, peak.extent / view.camera.fx))
        return proposals


def distinct(proposals: Iterable[Box]) -> list[Box]:
    """Suppress the boxes that overlapping views found again."""
    kept: list[Box] = []
    for proposal in sorted(proposals, key=lambda one: -one.detection.score):
        if not any(proposal.overlaps(other) for other in kept):
            kept.append(proposal)
    return kept
