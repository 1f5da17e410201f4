"""Looking along the image's border for a part that is too far outside it to be proposed."""

import cv2
import numpy as np

from afpose_core.comparison.frame import DenseFrame
from afpose_core.comparison.pixels import OUT_OF_VIEW
from afpose_core.geometry import Pose
from afpose_core.inference.diagnosis.causes import CUT_OFF_CURE, Cause, Diagnosis
from afpose_core.inference.diagnosis.inquiry import Inquiry
from afpose_core.inference.hypothesis import Hypothesis
from afpose_core.matching import FramePyramid, TemplateSearch
from afpose_core.steps import Steps

# The frame is given a margin with no readings, of this share of its larger side.
MARGIN = 0.1
# In diameters: how far from the border a part is sought, and how near it the centre must be.
BAND, NEAR = 0.5, 0.25
EFFORT, POSES, FITS = 0.4, 100, 4
# A part is cut off if this share of it is outside, and the rest scores these log odds.
MIN_SHARE, MIN_LOG_ODDS = 0.2, -1.0


def part_at_the_border(inquiry: Inquiry) -> Steps[Diagnosis | None]:
    level = DenseFrame.from_observation(inquiry.observation).finest
    margin = round(MARGIN * max(level.depth.shape))
    depth = np.pad(level.depth, margin)
    image = cv2.copyMakeBorder(level.image, margin, margin, margin, margin, cv2.BORDER_REPLICATE)
    camera = level.camera.cropped(-margin, -margin, (depth.shape[1], depth.shape[0]))
    pyramid = yield from FramePyramid.from_pinhole(image, camera, depth)
    for body in inquiry.wanted:
        span = inquiry.span(body, float(np.quantile(inquiry.readings, 0.3)))
        middle, inset = np.zeros(depth.shape, bool), margin + round(BAND * span)
        middle[inset:-inset, inset:-inset] = True
        search = TemplateSearch(pyramid, inquiry.templates(body), effort=EFFORT)
        poses = yield from search.best_poses(explained=middle, count=POSES)
        is_near = ~level.camera.contains(level.camera.project(poses.centres), margin=-NEAR * span)
        for index in np.flatnonzero(is_near)[np.argsort(-poses.scores[is_near])[:FITS]]:
            yield
            start = Pose(poses.rotations[index], poses.centres[index])
            one = inquiry.pipeline.fit(inquiry.observation, Hypothesis.from_depth_pose(body, start))
            if one.reason or not one.agreement or not inquiry.is_in_region(one.pose.translation):
                continue
            counts = one.agreement.depth.pixels.counts
            share = counts[OUT_OF_VIEW] / counts.sum()
            if share > MIN_SHARE and inquiry.log_odds(one) > MIN_LOG_ODDS:
                sentence = f"about {share:.0%} of {body.name} is outside the image: {CUT_OFF_CURE}"
                return Diagnosis(Cause.CUT_OFF, sentence)
    return None
