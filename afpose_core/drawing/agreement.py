"""One labelled sheet of where a frame's depth and edges agree with poses of a mesh."""

import textwrap
from collections.abc import Sequence

import cv2
import numpy as np

from afpose_core.arrays import Array, Image
from afpose_core.comparison import pixels
from afpose_core.comparison.agreement import Agreement
from afpose_core.comparison.frame import DenseFrame
from afpose_core.comparison.projection import window_of
from afpose_core.drawing.figures import PAPER, captioned, figure
from afpose_core.drawing.overlay import Colour, backdrop, draw_detections, draw_rejected
from afpose_core.inference.detection import Detection
from afpose_core.inference.estimator import PoseEstimator
from afpose_core.inference.hypothesis import Hypothesis
from afpose_core.inference.shape import compared
from afpose_core.observation import Observation

PANEL_WIDTH, LETTERS_PER_LINE, OPACITY = 400, 170, 0.6
# The close-ups show this share of the object's size around it.
SURROUNDINGS = 0.15
# These stay apart for readers who confuse red and green.
BLUE, SKY, YELLOW, RED = (0, 114, 230), (120, 200, 240), (240, 228, 66), (235, 70, 0)
PURPLE, WHITE = (204, 121, 200), (255, 255, 255)
DEPTH_KEY = (
    ("on the surface", BLUE, (pixels.CONFIRMED,)),
    ("near it", SKY, (pixels.SMOOTHED, pixels.NEAR)),
    ("in front of it", YELLOW, (pixels.HIDDEN,)),
    ("behind it: seen through", RED, (pixels.SEEN_THROUGH,)),
    ("no reading", PURPLE, (pixels.NO_READING,)),
    ("outside the image", WHITE, (pixels.OUT_OF_VIEW,)),
)
EDGE_KEY = ("in the image", BLUE), ("only in depth", YELLOW), ("in neither", RED)
# An edge of the frame counts from this strength.
MIN_SUPPORT = 0.4


def agreement_sheet(
    title: str, estimator: PoseEstimator, observation: Observation, poses: Sequence[Detection]
) -> Image:
    """Draw a row for each published or rejected pose: in the frame, against depth, and on edges."""
    rows, manifest, camera = [], estimator.model.manifest, observation.camera
    for one in poses:
        overlay, agreement = backdrop(observation), _agreement(estimator, observation, one)
        if one.reason:
            draw_rejected(overlay, camera, [one], manifest)
        else:
            overlay = draw_detections(overlay, camera, [one], manifest)
        depth, edges = _close_ups(agreement, overlay.shape[0] / overlay.shape[1])
        panels = [(f"{title}: {one.label}", overlay), ("Depth", depth), ("Edges", edges)]
        rows.append(figure(panels, columns=len(panels), width=PANEL_WIDTH))
        if one.reason:
            lines = textwrap.wrap(f"Rejected: {one.reason}", LETTERS_PER_LINE)
            rows += [captioned(line, rows[0][:0]) for line in lines]
    width = rows[0].shape[1]
    rows.append(_legend("Depth is", [entry[:2] for entry in DEPTH_KEY], width))
    return np.vstack([*rows, _legend("The mesh's edge shows", EDGE_KEY, width)])


def _agreement(estimator: PoseEstimator, observation: Observation, found: Detection) -> Agreement:
    """Compare as the score does: after a fit, in which depth may lie a little beside the image."""
    body = estimator.body(found.object)
    centred = body.centred(found.pose)
    fitted = estimator.pipeline.fit(observation, Hypothesis.from_depth_pose(body, centred))
    if fitted.agreement and body.is_same_pose(fitted.agreement.pose, centred, share=0.5):
        return fitted.agreement
    return Agreement(compared(DenseFrame.from_observation(observation), body, centred), centred)


def _close_ups(agreement: Agreement, aspect: float) -> tuple[Image, Image]:
    """Return the pictures of the depth and of the edges, `aspect` times as high as wide."""
    drawn, states = agreement.depth.projection, agreement.depth.pixels.states
    width = max(states.shape[1], len(states) / aspect) * (1 + 2 * SURROUNDINGS)
    shape = round(width * aspect), round(width)
    corner = drawn.corner - np.subtract(shape, states.shape)[::-1] // 2
    grey = cv2.cvtColor(window_of(drawn.level.image, corner, shape), cv2.COLOR_RGB2GRAY)
    plain = cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB)
    depth, states = plain.copy(), window_of(states, corner - drawn.corner, shape)
    for _, colour, kinds in DEPTH_KEY:
        chosen = np.isin(states, kinds)
        depth[chosen] = (1 - OPACITY) * depth[chosen] + OPACITY * np.array(colour)
    scale = PANEL_WIDTH / shape[1]
    edges = cv2.resize(plain, None, fx=scale, fy=scale)
    places: Array = (drawn.level.camera.project(agreement.edges.points) - corner + 0.5) * scale
    in_depth = agreement.depth.on_depth_edges > MIN_SUPPORT
    verdicts = np.select([agreement.on_image_edges > MIN_SUPPORT, in_depth], [0, 1], 2)
    for place, verdict in zip(places.astype(int).tolist(), verdicts, strict=True):
        cv2.circle(edges, place, 2, EDGE_KEY[verdict][1], cv2.FILLED)
    return cv2.resize(depth, None, fx=scale, fy=scale, interpolation=cv2.INTER_NEAREST), edges


def _legend(title: str, entries: Sequence[tuple[str, Colour]], width: int) -> Image:
    band, cell = np.full((8, width, 3), PAPER, np.uint8), width // (len(DEPTH_KEY) + 1)
    legend = captioned(title, band)
    for number, (name, colour) in enumerate(entries, 1):
        swatch = np.full((len(band), cell - 8, 3), colour, np.uint8)
        legend[:, number * cell :][:, : cell - 8] = captioned(name, swatch)
    return legend
