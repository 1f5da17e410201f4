"""Where a model looks, over many frames."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np

from afpose_core.arrays import Array, Image, Mask
from afpose_core.datasets import Dataset, Frame
from afpose_core.drawing.heatmaps import coloured, full_range
from afpose_core.geometry import Camera, Pose
from afpose_core.geometry.board import Board
from afpose_core.inference.detection import Detection
from afpose_core.markers.boards.survey import Posed
from afpose_core.markers.detection.sheets import Sheet
from afpose_core.markers.removal.masks import REGIONS, regions
from afpose_core.saliency.explainer import Explainer
from afpose_core.saliency.regions import region_scores


@dataclass
class Attention:
    """Grad-CAM's region scores and mean maps, gathered over frames."""

    scores: dict[str, list[dict[str, float]]] = field(default_factory=lambda: defaultdict(list))
    totals: dict[str, Array] = field(default_factory=dict)

    def add(self, maps: dict[str, Array], parts: dict[str, Mask]) -> None:
        for task, heatmap in maps.items():
            self.scores[task].append(region_scores(heatmap, parts))
            total = self.totals.setdefault(task, np.zeros(heatmap.shape))
            total += cv2.resize(heatmap, total.shape[::-1])

    def mean_scores(self) -> dict[str, dict[str, float | None]]:
        return {
            task: {name: _mean([one[name] for one in frames if name in one]) for name in REGIONS}
            for task, frames in self.scores.items()
        }

    def pictures(self) -> list[tuple[str, Image]]:
        return [(f"Mean {task} map", coloured(full_range(x))) for task, x in self.totals.items()]


def earliest_maps(
    explainer: Explainer, image: Image, camera: Camera, found: Detection, tasks: Sequence[str]
) -> dict[str, Array]:
    """Return the detector's maps, since only it sees the scene, and the pose's for other tasks."""
    maps = explainer.explain(image, camera, found, method="detector-grad-cam")
    if rest := [task for task in tasks if task not in maps and explainer.estimator.refiners]:
        maps |= explainer.explain(image, camera, found, tasks=rest)
    return {task: maps[task] for task in tasks if task in maps}


def evenly(frames: Sequence[Posed], count: int) -> list[Posed]:
    indices = np.linspace(0, len(frames) - 1, min(count, len(frames)))
    return [frames[round(index)] for index in indices]


def frame_regions(
    dataset: Dataset, frame: Frame, pose: Pose, board: Board | None
) -> dict[str, Mask]:
    mask = dataset.object_pixels(frame)
    if board is None:
        return {"object": mask, "other": ~mask}
    return regions(Sheet.from_board(board, pose, frame.camera), mask)


def _mean(values: Sequence[float]) -> float | None:
    return float(np.mean(values)) if values else None
