"""How stable a stream of poses was: what a robot would have noticed, with or without a truth."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np

from afpose_core.arrays import Array
from afpose_core.geometry import Pose
from afpose_core.geometry.body import Body
from afpose_core.models.error_model import WRONG_ANGLE, WRONG_DIAMETERS


@dataclass(frozen=True, eq=False)
class TrajectoryPoint:
    """One frame of a trajectory. With no pose, it has no `instance` and no centred `pose`."""

    frame: str
    seconds: float
    instance: int | None = None
    pose: Pose | None = None


@dataclass
class Stability:
    """A trajectory for each true instance, or else for the instance that `~/pose` would be of.

    Where there is a truth, the poses are relative to it, so real motion does not count.
    """

    trajectories: dict[str, list[TrajectoryPoint]] = field(default_factory=dict)
    bodies: dict[str, Body] = field(default_factory=dict)

    def add(self, key: str, body: Body, point: TrajectoryPoint) -> tuple[float, str]:
        """Add a point, and return how bad it was and why, or zero."""
        earlier, self.bodies[key] = self.trajectories.setdefault(key, []), body
        earlier.append(point)
        if len(earlier) < 2 or earlier[-2].pose is None:
            return 0.0, ""
        if point.pose is None:
            return 1.0, "lost"
        if point.instance != earlier[-2].instance:
            return 1.0, "another instance"
        metres, radians = _sizes(
            body.nearest_equivalent(point.pose, earlier[-2].pose).log_from(earlier[-2].pose)
        )
        badness = max(metres / body.diameter / WRONG_DIAMETERS, radians / WRONG_ANGLE)
        return badness, f"moved {metres * 1000:.1f} mm, {np.degrees(radians):.1f} deg"

    def merge(self, other: Stability, prefix: str) -> None:
        for name, points in other.trajectories.items():
            self.trajectories[prefix + name] = [replace(x, frame=prefix + x.frame) for x in points]
        self.bodies |= {f"{prefix}{name}": body for name, body in other.bodies.items()}

    def summary(self) -> dict[str, Any]:
        figures = [
            _figures(points, self.bodies[name]) for name, points in self.trajectories.items()
        ]
        points = [point for points in self.trajectories.values() for point in points]
        waits = [one["first_pose_s"] for one in figures]
        residuals = np.array(
            [residual for one in figures for residual in one["residuals"]]
        ).reshape(-1, 2)
        jitter = np.sqrt(np.mean(residuals**2, axis=0)) if len(residuals) else None
        return {
            "share_with_pose": float(np.mean([one.pose is not None for one in points] or [False])),
            "first_pose_s": None if None in waits else max(waits, default=None),
            **{
                key: sum(one[key] for one in figures)
                for key in ("losses", "identity_changes", "jumps")
            },
            "longest_gap_s": max((one["longest_gap_s"] for one in figures), default=0.0),
            "jitter_mm": None if jitter is None else 1000 * float(jitter[0]),
            "jitter_deg": None if jitter is None else float(np.degrees(jitter[1])),
        }


def _figures(points: Sequence[TrajectoryPoint], body: Body) -> Mapping[str, Any]:
    held = [index for index, one in enumerate(points) if one.pose is not None]
    # A gap lasts from the last pose to the next one, or to the end.
    gaps = [
        points[min(after, len(points) - 1)].seconds - points[before].seconds
        for before, after in zip(held, [*held[1:], len(points)], strict=False)
        if after > before + 1
    ]
    steps = [_step(*pair, body) for pair in pairwise(points)]
    jumped = [step is not None and _is_jump(step, body) for step in steps]
    residuals = []
    for index, (first, second) in enumerate(pairwise(steps)):
        if first is not None and second is not None and not (jumped[index] or jumped[index + 1]):
            start, middle, end = (one.seconds for one in points[index : index + 3])
            share = (middle - start) / (end - start) if end > start else 0.5
            # How far a pose lies from the line between its neighbours, scaled to one pose's noise.
            off = (first - share * (first + second)) / np.sqrt(1 + share**2 + (1 - share) ** 2)
            residuals.append(_sizes(off))
    numbers = [points[index].instance for index in held]
    return {
        "first_pose_s": points[held[0]].seconds - points[0].seconds if held else None,
        "losses": len(gaps),
        "longest_gap_s": max(gaps, default=0.0),
        "identity_changes": sum(a != b for a, b in pairwise(numbers)),
        "jumps": sum(jumped),
        "residuals": residuals,
    }


def _step(first: TrajectoryPoint, second: TrajectoryPoint, body: Body) -> Array | None:
    if first.pose is None or second.pose is None or first.instance != second.instance:
        return None
    return body.nearest_equivalent(second.pose, first.pose).log_from(first.pose)


def _is_jump(step: Array, body: Body) -> bool:
    metres, radians = _sizes(step)
    return bool(metres > WRONG_DIAMETERS * body.diameter or radians > WRONG_ANGLE)


def _sizes(change: Array) -> tuple[float, float]:
    return float(np.linalg.norm(change[:3])), float(np.linalg.norm(change[3:]))
