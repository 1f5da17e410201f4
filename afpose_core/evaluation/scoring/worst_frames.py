"""Keeping the worst frames of a run, and drawing them."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from afpose_core.arrays import Image
from afpose_core.drawing.overlay import ESTIMATE_COLOUR, TRUTH_COLOUR, draw_outline
from afpose_core.evaluation.scoring.instances import InstanceResult
from afpose_core.evaluation.scoring.samples import Sample
from afpose_core.geometry.view import View
from afpose_core.observation import Observation

KEPT = 8
CLOSE_UP_PIXELS = 360


@dataclass
class WorstFrames:
    """A frame is drawn only if it is among the worst when they are asked for.

    Misses, which are infinitely bad, crowd out no more than half of the others.
    """

    _entries: list[tuple[float, str, Callable[[], Image] | Image]] = field(default_factory=list)

    def offer(self, badness: float, caption: str, draw: Callable[[], Image] | Image) -> None:
        self._entries.append((badness, caption, draw))
        self._entries.sort(key=lambda entry: -entry[0])
        misses = sum(entry[0] == math.inf for entry in self._entries)
        del self._entries[max(KEPT // 2, KEPT - (len(self._entries) - misses)) : misses]
        del self._entries[KEPT:]

    def offer_instance(self, sample: Sample, row: InstanceResult) -> None:
        if sample.observe is None:
            return
        errors, result = row.errors, "missed"
        if errors:
            result = f"{errors.translation_mm:.0f} mm, {errors.rotation_deg:.1f} deg"
        caption = f"{row.known.name} {result}: {row.frame}"
        self.offer(row.distance, caption, partial(_outlined, sample.observe, row))

    def merge(self, other: WorstFrames, prefix: str) -> None:
        for badness, caption, draw in other._entries:
            self.offer(badness, f"{prefix}{caption}", draw)

    def pictures(self) -> list[tuple[str, Image]]:
        """Return captioned frames, worst first. After this, nothing here needs the input."""
        drawn = [(b, caption, x() if callable(x) else x) for b, caption, x in self._entries]
        self._entries = list(drawn)
        return [(caption, image) for _, caption, image in drawn]


def _outlined(observe: Callable[[], Observation], row: InstanceResult) -> Image:
    """Draw the part of the frame around an instance: its truth in white, its estimate in yellow."""
    seen, mesh = observe(), row.known.mesh
    outlines = [(row.truth.pose, TRUTH_COLOUR)]
    outlines += [(row.detection.pose, ESTIMATE_COLOUR)] if row.detection else []
    centre = row.truth.pose.apply(mesh.centre)
    view = View.from_target(centre, span=2.2 * row.known.diameter, pixels=CLOSE_UP_PIXELS)
    canvas = seen.seen_by(view).copy()
    for pose, colour in outlines:
        draw_outline(canvas, view.camera, view.pose_in_view(pose), mesh, colour)
    return canvas
