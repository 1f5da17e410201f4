"""Carrying a pose through the frames between two passes of the refiner."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from afpose_core.arrays import Array
from afpose_core.geometry import Pose
from afpose_core.geometry.body import Body
from afpose_core.geometry.rotations import rotation_towards
from afpose_core.geometry.view import View
from afpose_core.inference.detection import CARRIED, Detection
from afpose_core.inference.refining import Look
from afpose_core.observation import Observation
from afpose_core.solving.appearance import COARSE_STEPS, Appearance, Picture
from afpose_core.solving.covariances import moved
from afpose_core.solving.solver import Belief, solve

# Past these, the refiner's verdict is no longer about what the camera sees.
MAX_CHANGED_SHARE, MAX_TILT, MAX_ZOOM = 0.08, np.radians(4), 0.05
# How far an object may move from one frame to the next, in diameters and radians.
USUAL_SHIFT, USUAL_TURN = 0.15, 0.05
# Each cell gives these points, in cells from its middle.
CORNERS = np.array([(-1, -1), (1, -1), (-1, 1), (1, 1)]) / 4
MAX_POINTS = 500


class Keyframe:
    """A verified detection, and how the object looked then, in one camera's frame.

    While it still looks the same, after a small motion, the same score holds for the moved pose.
    """

    def __init__(
        self,
        body: Body,
        observation: Observation,
        detection: Detection,
        look: Look,
        earlier: Keyframe | None,
    ) -> None:
        self._had_depth = observation.depth is not None
        self._body, self._detection, self._view = body, detection, look.view
        self._first = self._last = pose = body.centred(detection.pose)
        self._speed: Array = earlier._speed if earlier else np.zeros(6)
        self._last_stamp = observation.stamp
        view, cells = look.view, look.points
        in_view = view.pose_in_view(pose)
        depths = in_view.apply(cells.points)[:, 2]
        cell = len(look.crop) / len(look.mask) / view.camera.fx
        step = 1 + 2 * (len(CORNERS) * len(depths) > MAX_POINTS)
        rays = (cells.rays[:, None] + CORNERS * cell).reshape(-1, 2)[::step]
        seen = (
            np.column_stack([rays, np.ones(len(rays))]) * depths.repeat(len(CORNERS))[::step, None]
        )
        self._points = in_view.inverse().apply(seen)
        pixels = rays * view.camera.fx + view.camera.cx
        self._colours = Picture.from_crop(view, look.crop).colours(pixels)
        self._eye = pose.towards_eye()
        deviations = np.repeat([USUAL_SHIFT * body.diameter, USUAL_TURN], 3)
        self._inertia = np.diag(deviations**-2.0)

    @property
    def ray(self) -> Array:
        """The direction in which the object was last seen."""
        return np.asarray(self._last.translation / np.linalg.norm(self._last.translation))

    def carried(self, observation: Observation, swing: Array | None = None) -> Detection | None:
        """Return the detection in a later frame, unless the refiner should look again.

        It is expected to have kept its speed, or else to have turned about the camera by `swing`.
        """
        known = self._detection
        if self._had_depth != (observation.depth is not None) or known.covariance is None:
            return None
        seconds = observation.stamp - self._last_stamp
        usual = self._last if swing is None else Pose.from_rotation(swing) @ self._last
        start = usual.changed(self._speed * seconds) if swing is None else usual
        turn = rotation_towards(self._view.camera_from_view.T @ start.translation)
        view = View(self._view.camera, self._view.camera_from_view @ turn)
        picture = Picture.from_crop(view, observation.seen_by(view))
        evidence = Appearance(self._points, self._colours, picture)
        found = solve([Belief(usual, self._inertia), evidence], start, min_steps=COARSE_STEPS + 1)
        pose = found.pose
        zoom = np.log(np.linalg.norm(pose.translation) / np.linalg.norm(self._first.translation))
        is_alike = abs(zoom) < MAX_ZOOM and pose.towards_eye() @ self._eye > np.cos(MAX_TILT)
        if not is_alike or evidence.changed_share(pose) > MAX_CHANGED_SHARE:
            return None
        if seconds > 0:
            self._speed = pose.change_from(self._last) / seconds
        self._last, self._last_stamp = pose, observation.stamp
        placed = self._body.uncentred(pose)
        covariance = known.covariance + moved(
            found.covariance, placed.translation - pose.translation
        )
        return replace(
            known, pose=placed, covariance=covariance, evidence=(*known.evidence, CARRIED)
        )
