"""Finding objects in an image from any camera, with EfficientPose."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from afpose_core.arrays import Array, Image
from afpose_core.geometry import Camera
from afpose_core.geometry.rotations import rotation_towards
from afpose_core.geometry.view import View
from afpose_core.inference.decoding import Decoder
from afpose_core.inference.detection import Detection, Origin
from afpose_core.inference.views import covering_views
from afpose_core.models.manifest import Manifest
from afpose_core.networks.graph import Runner
from afpose_core.networks.inputs import network_input

MAX_SECOND_LOOKS = 16


class Sighting(NamedTuple):
    """A detection, the unit ray to the middle of its box, and the angle that the box spans."""

    detection: Detection
    ray: Array
    angle: float

    def is_same(self, other: "Sighting") -> bool:
        close = np.linalg.norm(self.ray - other.ray) < 0.4 * max(self.angle, other.angle)
        return bool(close) and self.detection.object == other.detection.object


class Detector:
    def __init__(self, manifest: Manifest, run: Runner) -> None:
        self.run, self._names = run, manifest.names
        self.decoder = Decoder(manifest.detector, manifest.camera.as_camera())

    def network_input(self, image: Image, camera: Camera, view: View) -> Array:
        return network_input(view.from_frame(image, camera), self.decoder.architecture.input_size)

    def propose(self, image: Image, camera: Camera, min_score: float) -> list[Detection]:
        """Return rough detections, best first, from one look at each part of the image."""
        return [sighting.detection for sighting in self._survey(image, camera, min_score)]

    def detect(self, image: Image, camera: Camera, min_score: float) -> list[Detection]:
        """Return the detector's best poses, best first.

        Where the image takes several views, an object may straddle two, so each one found gets a
        second look from a view of its own.
        """
        if len(covering_views(camera, self.decoder.camera)) == 1:
            return self.propose(image, camera, min_score)
        confirmed = []
        for first in self._survey(image, camera, min_score / 2)[:MAX_SECOND_LOOKS]:
            view = View(self.decoder.camera, rotation_towards(first.ray))
            confirmed += [s for s in self._look(image, camera, view, min_score) if first.is_same(s)]
        return [sighting.detection for sighting in _distinct(confirmed)]

    def _survey(self, image: Image, camera: Camera, min_score: float) -> list[Sighting]:
        views = covering_views(camera, self.decoder.camera)
        found = [one for view in views for one in self._look(image, camera, view, min_score)]
        return found if len(views) == 1 else _distinct(found)

    def _look(self, image: Image, camera: Camera, view: View, min_score: float) -> list[Sighting]:
        decoder, outputs = self.decoder, self.run(self.network_input(image, camera, view))
        sightings = []
        for score, kind, anchor in decoder.winners(outputs, min_score):
            pose = decoder.pose(outputs, anchor)
            corners = decoder.boxes(outputs, np.array([anchor])).reshape(2, 2) / decoder.factor
            ray = view.camera_from_view @ view.camera.unproject(corners.mean(axis=0))
            # Padding, and the blank around a narrower camera's image, hold no objects.
            if pose.translation[2] > 0 and camera.contains(camera.project(ray), margin=2):
                origin, name = Origin(view, anchor), self._names[kind]
                detection = Detection(name, score, view.pose_in_camera(pose), origin=origin)
                angle = float(np.ptp(corners, axis=0).max() / view.camera.fx)
                sightings.append(Sighting(detection, ray, angle))
        return sightings


def _distinct(sightings: Iterable[Sighting]) -> list[Sighting]:
    kept: list[Sighting] = []
    for sighting in sorted(sightings, key=lambda one: -one.detection.score):
        if not any(sighting.is_same(other) for other in kept):
            kept.append(sighting)
    return kept
