"""Carrying a pose through the frames between two passes of the refiner."""

from dataclasses import replace

import numpy as np

from afpose_core.arrays import Array
from afpose_core.geometry import Pose
from afpose_core.geometry.body import Body
from afpose_core.geometry.rotations import rotation_towards
from afpose_core.geometry.view import View
from afpose_core.inference.detection import CARRIED, Detection
from afpose_core.inference.neural.refiner import Correspondences
from afpose_core.observation import Observation
from afpose_core.solving.appearance import COARSE_STEPS, Appearance, Picture
from afpose_core.solving.covariances import covariance_at_offset
from afpose_core.solving.depth import sensor_noise
from afpose_core.solving.solver import Belief, solve

# Past these, the keyframe's score no longer holds for what the camera sees.
MAX_CHANGED_SHARE, MAX_TILT, MAX_ZOOM = 0.08, np.radians(4), 0.05
# How far an object may move from one frame to the next, in diameters and radians.
USUAL_TRANSLATION, USUAL_ROTATION = 0.15, 0.05
# Each of the refiner's cells is sampled at these offsets from its middle, in cells.
CORNERS = np.array([(-1, -1), (1, -1), (-1, 1), (1, 1)]) / 4
MAX_POINTS, DEPTH_POINTS = 500, 40
# Depth has changed if half of the points have moved by this many times its noise.
MAX_DEPTH_CHANGE = 2.0


class Keyframe:
    """A verified detection, and how the object looked then, in one camera's frame.

    While it still looks the same, after a small motion, the same score holds for the moved pose.
    """

    max_seconds = 0.8
    """How long a pose may be carried without a refit."""

    def __init__(
        self,
        body: Body,
        observation: Observation,
        detection: Detection,
        crop: Correspondences,
        velocity: Array,
    ) -> None:
        self._body, self._detection, self._view = body, detection, crop.view
        self._first = self._last = pose = body.centred(detection.pose)
        self.velocity = velocity
        self._last_stamp = observation.stamp
        view, cells = crop.view, crop.points
        in_view = view.pose_in_view(pose)
        depths = in_view.apply(cells.points)[:, 2]
        cell = len(crop.crop) / len(crop.mask) / view.camera.fx
        step = 1 + 2 * (len(CORNERS) * len(depths) > MAX_POINTS)
        rays = (cells.rays[:, None] + CORNERS * cell).reshape(-1, 2)[::step]
        seen = (
            np.column_stack([rays, np.ones(len(rays))]) * depths.repeat(len(CORNERS))[::step, None]
        )
        self._points = in_view.inverse().apply(seen)
        pixels = rays * view.camera.fx + view.camera.cx
        self._colours = Picture.from_crop(view, crop.crop).colours(pixels)
        self._depth_residuals = self._residuals(observation, pose)
        self._direction = pose.direction_to_camera()
        stds = np.repeat([USUAL_TRANSLATION * body.diameter, USUAL_ROTATION], 3)
        self._motion_information = np.diag(stds**-2.0)

    @property
    def ray(self) -> Array:
        """The direction in which the object was last seen."""
        return np.asarray(self._last.translation / np.linalg.norm(self._last.translation))

    def carried(
        self, observation: Observation, camera_rotation: Array | None = None
    ) -> Detection | None:
        """Return the detection in a later frame, unless the refiner must run again.

        It is expected to have kept its velocity, unless a `camera_rotation` says where it went.
        """
        known = self._detection
        if known.covariance is None:
            return None
        seconds = observation.stamp - self._last_stamp
        usual = (
            self._last
            if camera_rotation is None
            else Pose.from_rotation(camera_rotation) @ self._last
        )
        start = usual.retract(self.velocity * seconds) if camera_rotation is None else usual
        towards = rotation_towards(self._view.camera_from_view.T @ start.translation)
        view = View(self._view.camera, self._view.camera_from_view @ towards)
        picture = Picture.from_crop(view, observation.seen_by(view))
        evidence = Appearance(self._points, self._colours, picture)
        found = solve(
            [Belief(usual, self._motion_information), evidence], start, min_steps=COARSE_STEPS + 1
        )
        pose = found.pose
        zoom = np.log(np.linalg.norm(pose.translation) / np.linalg.norm(self._first.translation))
        is_similar_view = abs(
            zoom
        ) < MAX_ZOOM and pose.direction_to_camera() @ self._direction > np.cos(MAX_TILT)
        if not is_similar_view or evidence.changed_share(pose) > MAX_CHANGED_SHARE:
            return None
        if not self._has_same_depth(observation, pose):
            return None
        if seconds > 0:
            self.velocity = pose.log_from(self._last) / seconds
        self._last, self._last_stamp = pose, observation.stamp
        placed = self._body.uncentred(pose)
        covariance = known.covariance + covariance_at_offset(
            found.covariance, placed.translation - pose.translation
        )
        return replace(
            known, pose=placed, covariance=covariance, evidence=(*known.evidence, CARRIED)
        )

    def _residuals(self, observation: Observation, pose: Pose) -> Array | None:
        """Return how far beyond some of the points the depth readings lie, if there is depth."""
        if observation.depth is None:
            return None
        placed = pose.apply(self._points[:: max(1, len(self._points) // DEPTH_POINTS)])
        return np.asarray((observation.depth.measure(placed) - placed)[:, 2])

    def _has_same_depth(self, observation: Observation, pose: Pose) -> bool:
        before, after = self._depth_residuals, self._residuals(observation, pose)
        if before is None or after is None:
            return before is after
        tolerance = MAX_DEPTH_CHANGE * sensor_noise(float(pose.translation[2]))
        is_same = (np.abs(after - before) < tolerance) | (np.isnan(before) & np.isnan(after))
        return bool(is_same.mean() > 0.5)
