"""Emptying a rendered bin, by taking the first part of each answer."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from afpose_core.datasets.frames import Instance, KnownObject
from afpose_core.evaluation.metrics import is_wrong
from afpose_core.geometry import Pose
from afpose_core.inference.detection import Detection
from afpose_core.synthetic.scene import Scene
from afpose_core.synthetic.sets import Rig, SensedFrame

POINTS = 300


@dataclass(frozen=True, eq=False)
class PickAttempt:
    """A frame, its detections in the camera's frame, and the truth of each that is not wrong."""

    frame: SensedFrame
    detections: Sequence[Detection]
    truths: Sequence[Instance | None]

    @property
    def taken(self) -> Instance | None:
        return self.truths[0] if self.truths else None


def empty_bin(
    scene: Scene,
    view: Pose,
    rig: Rig,
    objects: Mapping[int, KnownObject],
    locate: Callable[[SensedFrame], Sequence[Detection]],
) -> Iterator[PickAttempt]:
    """Go on until an answer has no pose, or its first is wrong. Nothing else moves at a pick."""
    rng = np.random.default_rng(0)
    while True:
        detections = locate(frame := rig.capture(scene, view, rng))
        truths = [true_instance(one, frame.instances, objects) for one in detections]
        yield (attempt := PickAttempt(frame, detections, truths))
        if attempt.taken is None:
            return
        scene = scene.without(frame.items[frame.instances.index(attempt.taken)])


def true_instance(
    detection: Detection, instances: Sequence[Instance], objects: Mapping[int, KnownObject]
) -> Instance | None:
    """Return the nearest instance for which a detection is not wrong."""
    known = next(one for one in objects.values() if one.name == detection.object)
    centre, points = known.mesh.centre, known.mesh.sample_points(POINTS)
    distances = {
        one: float(np.linalg.norm(one.pose.apply(centre) - detection.pose.apply(centre)))
        for one in instances
        if one.object_id == known.id
    }
    for one in sorted(distances, key=distances.__getitem__):
        if distances[one] > known.diameter:
            break
        if not is_wrong(detection.pose, one.pose, points, known.symmetries, known.diameter):
            return one
    return None
