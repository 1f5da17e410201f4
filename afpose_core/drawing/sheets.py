"""One labelled sheet of a detection's saliency."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from afpose_core.arrays import Array, Image
from afpose_core.drawing.figures import captioned, figure
from afpose_core.drawing.heatmaps import coloured, heat_over
from afpose_core.drawing.overlay import draw_detections
from afpose_core.geometry.view import View
from afpose_core.inference.detection import Detection
from afpose_core.inference.estimator import PoseEstimator
from afpose_core.observation import Observation

PANEL_WIDTH, CLOSE_UP_DIAMETERS = 400, 1.4
TASK_NAMES = {"rotation": "rotation", "translation": "translation", "refiner": "whole pose"}


def saliency_sheet(
    title: str,
    estimator: PoseEstimator,
    observation: Observation,
    detection: Detection,
    maps: Mapping[str, Mapping[str, Array]],
) -> Image:
    """Draw a row for each method's maps, beside the frame with its pose, and a colour scale."""
    camera, body = observation.camera, estimator.body(detection.object)
    overlay = draw_detections(observation.image, camera, [detection], estimator.model.manifest)
    centre = detection.pose.apply(body.centre)
    view = View.from_target(centre, span=CLOSE_UP_DIAMETERS * body.diameter, pixels=PANEL_WIDTH)
    width, height = camera.known_size
    wide = round(PANEL_WIDTH * width / height)
    view = replace(
        view, camera=view.camera.cropped((PANEL_WIDTH - wide) // 2, 0, (wide, PANEL_WIDTH))
    )
    columns, panels = 1 + max(map(len, maps.values())), []
    for method, by_task in maps.items():
        row = [(f"{title}: {detection.label}", overlay)]
        for task, heatmap in by_task.items():
            picture = heat_over(observation.image, heatmap)
            # The refiner's maps end at its crop, so they are shown close up.
            if "refiner" in by_task:
                picture = view.from_frame(picture, camera)
            row.append((f"{method}: {TASK_NAMES[task]}", picture))
        panels += row + [("", np.zeros((1, 1, 3), np.uint8))] * (columns - len(row))
    sheet = figure(panels, columns=columns, width=PANEL_WIDTH)
    scale = coloured(np.linspace(0, 255, sheet.shape[1]).astype(np.uint8)[None].repeat(12, axis=0))
    return np.vstack(
        [sheet, captioned("From the least effect on the pose, to the most in each map", scale)]
    )
