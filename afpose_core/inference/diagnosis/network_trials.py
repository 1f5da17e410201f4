"""Showing a frame to the networks again, as if the camera or its calibration differed."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from afpose_core.errors import CameraError
from afpose_core.geometry.body import Body
from afpose_core.geometry.depth import DepthImage
from afpose_core.inference.diagnosis import units
from afpose_core.inference.diagnosis.candidates import colour_score
from afpose_core.inference.diagnosis.causes import CUT_OFF_CURE, Cause, Diagnosis
from afpose_core.inference.diagnosis.inquiry import Inquiry
from afpose_core.inference.diagnosis.registration import misalignment
from afpose_core.inference.diagnosis.tiles import Tile, tiles
from afpose_core.inference.hypothesis import Hypothesis
from afpose_core.inference.neural.detector import Detector
from afpose_core.inference.picking import Picking
from afpose_core.inference.proposers.locator import CLEAR_SCORE
from afpose_core.inference.select import Selection
from afpose_core.observation import Observation
from afpose_core.steps import Steps

# The scores at which the networks may see the object, see some of it, and surely do.
SEEN, RECOGNISED, CONFIRMED = 0.3, 0.5, 0.9
# Depth and the image agree on the distance within this factor.
AGREEMENT = 1.08
# The trials of the image, each a zoom and a turn in degrees. The first only adds a border, since
# the locator drops an object whose centre is outside its picture.
PADDED = 0.85
VIEWS = (PADDED, 0), (1, 180), (1, 90), (1, 270), (0.4, 0), (2.7, 0)
# An object is cut off if its centre is within this many diameters of the border.
CUT_OFF_MARGIN = 0.2


def set_up_fault(inquiry: Inquiry, detector: Detector) -> Steps[Diagnosis | None]:
    """Return the fault without which a trained model finds its object, if there is one."""
    seen = [x for x in inquiry.selection.rejected if x.crops and colour_score(inquiry, x) > SEEN]
    if seen and inquiry.observation.depth:
        best = max(seen, key=lambda one: colour_score(inquiry, one))
        if fault := (yield from _depth_fault(inquiry, inquiry.observation.depth, best)):
            return fault
    if any(colour_score(inquiry, one) > CONFIRMED for one in seen):
        return None
    return (yield from _view_fault(inquiry, detector))


def _depth_fault(inquiry: Inquiry, depth: DepthImage, seen: Hypothesis) -> Steps[Diagnosis | None]:
    """Find what makes depth agree with a pose that the image shows."""
    observation = inquiry.observation
    if apart := (yield from misalignment(observation)):
        corrected = replace(observation, depth=apart.corrected)
        is_whole = colour_score(inquiry, seen) > CONFIRMED
        if (
            apart.is_clear
            or (apart.is_probable and is_whole)
            or (yield from _found(inquiry, corrected))
        ):
            return apart.diagnosis
    distance, ratio = float(seen.crops[0].belief.pose.translation[2]), _distance_ratio(depth, seen)
    return (yield from _scale_fault(inquiry, depth, seen.body, distance, ratio))


def _scale_fault(
    inquiry: Inquiry, depth: DepthImage, body: Body, distance: float, ratio: float
) -> Steps[Diagnosis | None]:
    """Depth puts the object `ratio` times as far away as the image's `distance`."""
    if not (error := max(ratio, 1 / ratio)) > AGREEMENT:
        return None
    if error > units.MAX_FOCAL_ERROR:
        factor = units.usual_factor(ratio, 0.08)
        if not (yield from _found(inquiry, inquiry.with_scale(depth=1 / factor))):
            return None
        return units.unit_fault(factor, body, depth, distance * ratio)
    if not (yield from _found(inquiry, inquiry.with_scale(focal=ratio))):
        return None
    given = inquiry.observation.camera.fx
    return Diagnosis(
        Cause.FOCAL_LENGTH,
        f"{body.name} was withheld: depth puts it {ratio:.2g} times as far away as the image does, "
        f"and they agree if the focal length is about {given * ratio:.0f} pixels, not {given:.0f}: "
        "check the camera's calibration, unless this is a copy of another size",
    )


def _view_fault(inquiry: Inquiry, detector: Detector) -> Steps[Diagnosis | None]:
    """Find a turn or a zoom of the image at which the networks recognise the object."""
    for zoom, degrees in VIEWS:
        for tile in tiles(inquiry.observation, detector.decoder.camera, zoom=zoom, degrees=degrees):
            yield
            if not detector.propose(tile.observation, CLEAR_SCORE):
                continue
            if found := (yield from _found(inquiry, tile.observation, min_score=RECOGNISED)):
                fault = yield from _fault_in_tile(inquiry, tile, found, zoom, degrees)
                if fault:
                    return fault
    return None


def _fault_in_tile(
    inquiry: Inquiry, tile: Tile, found: Hypothesis, zoom: float, degrees: float
) -> Steps[Diagnosis | None]:
    """Say what kept the networks from finding in the frame what they find in a tile."""
    camera, depth, body = inquiry.observation.camera, inquiry.observation.depth, found.body
    pixel, distance = tile.in_frame(found.pose.translation), found.pose.translation[2] * zoom
    ray = camera.unproject(pixel)
    if not inquiry.is_in_region(ray * distance / ray[2]):
        return None
    if not camera.contains(pixel, margin=-CUT_OFF_MARGIN * inquiry.span(body, distance)):
        return Diagnosis(Cause.CUT_OFF, f"{body.name} is partly outside the image: {CUT_OFF_CURE}")
    if found.score < CONFIRMED or zoom == PADDED:
        return None
    if degrees:
        return Diagnosis(
            Cause.UNTRAINED_VIEW,
            f"{body.name} is rolled further in the image than the model was trained for: turn the "
            "camera, or train with a larger --roll",
        )
    if depth is not None:
        reading = depth.measure(ray[None])[0, 2]
        ratio = float(reading + body.diameter / 5) / distance
        if fault := (yield from _scale_fault(inquiry, depth, body, distance, ratio)):
            return fault
    cause, how, cure = (
        (Cause.TOO_SMALL, "farther", "nearer") if zoom > 1 else (Cause.TOO_LARGE, "nearer", "back")
    )
    return Diagnosis(
        cause,
        f"{body.name} is about {distance:.2g} m away, {how} than the model was trained for: move "
        f"the camera {cure}, or train for that --distance",
    )


def _found(
    inquiry: Inquiry, observation: Observation, *, min_score: float = CONFIRMED
) -> Steps[Hypothesis | None]:
    """Search an altered frame, and return a pose. If it has depth, that must support the pose."""
    selection = Selection((), min_score, Picking(inquiry.selection.picking.only))
    try:
        yield from inquiry.pipeline.search(observation, selection, slowly=False)
    except CameraError:
        # The altered field of view is too wide to cover.
        return None
    usable = (x for x in selection.accepted if not observation.depth or "depth" in x.evidence)
    return next(usable, None)


def _distance_ratio(depth: DepthImage, seen: Hypothesis) -> float:
    """Return how many times as far the readings are as the refiner's points, or 1 if unknown."""
    crop = seen.crops[0]
    ranges = np.linalg.norm(crop.belief.pose.apply(crop.points.points), axis=1)
    ratios = np.linalg.norm(depth.measure(crop.points.unit_rays()), axis=1) / ranges
    ratios = ratios[np.isfinite(ratios)]
    return float(np.median(ratios)) if len(ratios) else 1.0
