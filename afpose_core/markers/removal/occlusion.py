"""Finding what lies over a board: whatever is neither its paper nor its ink."""

from dataclasses import dataclass

import cv2
import numba
import numpy as np
from scipy.spatial import KDTree

from afpose_core.arrays import Array, Image, Mask, image_size
from afpose_core.geometry.board import grown
from afpose_core.markers.detection.quads import (
    around,
    as_grey,
    connected_to,
    edge_tones,
    located,
    polygon_mask,
    sampled,
    side_lengths,
)

# The colours of paper and ink at a pixel are the medians of this many points on nearby edges.
NEIGHBOURS = 31
# A larger board is examined at this many pixels to a marker's side.
MAX_SIDE = 64
# Blur may leave too little of a smaller marker's edge to tell whether something hides it.
MIN_SIDE = 13
# An edge is too blurred for that if less than this share of its contrast lies at its middle.
MIN_SHARPNESS = 0.45
MIN_PAPER_TOLERANCE = 0.02


@dataclass(frozen=True, eq=False)
class _Edges:
    """Points along squares' sides (n, 4, m), with their ink, paper and visibility."""

    quads: Array
    pixels: Array
    ink: Array
    paper: Array
    clear: Mask
    hidden: Mask
    sharp: bool

    @classmethod
    def from_quads(cls, image: Image, quads: Array) -> "_Edges":
        ink, paper = edge_tones(image, quads)
        steps = (paper - ink).mean(axis=3)
        in_view, usual = np.isfinite(steps), np.zeros((4, 1))
        for side in range(4):
            if in_view[:, side].any():
                usual[side] = np.quantile(steps[:, side][in_view[:, side]], 0.75)
        # A side is as deep as its neighbours are long.
        deep = np.roll(side_lengths(quads), 1, axis=1)[..., None] > MIN_SIDE
        near = sampled(as_grey(image), located(quads, around((-0.03, 0.03))))
        sharp = np.nansum(np.diff(near)[..., 0], axis=(0, 2)) > MIN_SHARPNESS * np.nansum(
            steps, axis=(0, 2)
        )
        hidden = (
            sharp[:, None] & (steps < 0.08 * usual) & deep & (usual > max(8, 0.4 * usual.max()))
        )
        clear = steps > np.maximum(0.3 * usual, 2)
        return cls(
            quads,
            located(quads, around((0.0,)))[..., 0, :],
            ink,
            paper,
            clear,
            hidden,
            bool(sharp.any()),
        )


def occluders(image: Image, squares: Array, solids: Array, band: Mask) -> Mask:
    """Return the things over a board's `band`, given its markers' and solids' corners.

    Glare and shadow change a marker's tones too, but its edge still shows through them.
    """
    size = image_size(image)
    squares, solids = (_in_view(quads, size) for quads in (squares, solids))
    if not len(squares):
        return np.zeros_like(band)
    side = float(np.median(side_lengths(squares)))
    if side > 1.5 * MAX_SIDE and min(size) * MAX_SIDE > 8 * side:
        scale = MAX_SIDE / side
        small = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        squares, solids = ((quads + 0.5) * scale - 0.5 for quads in (squares, solids))
        found = occluders(small, squares, solids, _resized(band, image_size(small)))
        return _resized(found, size)
    large = solids[side_lengths(solids).mean(axis=1) > side]
    groups = [_Edges.from_quads(image, quads) for quads in (squares, large) if len(quads)]
    if sum(edges.clear.sum() for edges in groups) < 4:
        return np.zeros_like(band)

    pixels = cv2.GaussianBlur(image, (3, 3), 0.7).astype(np.float32)
    black, white = _colours(groups, band, side)
    grey, black_grey, white_grey = (_grey(x) for x in (pixels, black, white))
    contrast = np.maximum(white_grey - black_grey, 8)
    tone = (grey - black_grey) / contrast
    residuals = _colour_residuals(pixels, black, white, tone)
    # Lenses and JPEG put coloured fringes on sharp edges.
    gradient = cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, _disc(3))
    width = max(3, round(0.06 * side) | 1)
    found = _opened(residuals > 0.08 * contrast + 5 + 0.25 * gradient, width)
    inked = polygon_mask(np.concatenate([squares, solids]), size)
    found = connected_to(found, _opened(found, 2 * width + 1) | ~band | ~_dilated(inked, width + 4))
    found |= _dilated(found, 5) & (residuals > 0.08 * contrast + 5) & (tone < 0.75)
    if groups[-1].sharp:
        found |= _on_paper(grey / np.maximum(white_grey, 1), gradient / contrast, band, inked, side)
    for edges in groups:
        # Nothing reaches into a square whose whole edge shows.
        intact = polygon_mask(edges.quads[edges.clear.all(axis=(1, 2))], size)
        found |= _over_edges(edges, tone, found, inked, width) & ~intact
    return _closed(found, width + 2)


def _colours(groups: list[_Edges], band: Mask, side: float) -> tuple[Array, Array]:
    """Return the colours that ink and paper have at each pixel."""
    places = np.concatenate([edges.pixels[edges.clear] for edges in groups])
    colours = np.concatenate([np.hstack([e.ink[e.clear], e.paper[e.clear]]) for e in groups])
    size = image_size(band)
    coarse = np.maximum(np.array(size) / max(side / 2, 12), 1).round().astype(int)
    axes = ((np.arange(n) + 0.5) * full / n for n, full in zip(coarse, size, strict=True))
    count = min(NEIGHBOURS, len(places))
    _, nearest = KDTree(places).query(np.dstack(np.meshgrid(*axes)), count)
    medians = np.sort(colours.T[:, nearest], axis=3)[..., count // 2]
    black, white = (cv2.resize(cv2.merge(list(x)), size) for x in (medians[:3], medians[3:]))
    return black, white


@numba.njit(cache=True, nogil=True, fastmath=True)  # type: ignore[untyped-decorator]
def _colour_residuals(pixels: Array, black: Array, white: Array, tone: Array) -> Array:
    """Return how far each colour is from a mix of ink and paper."""
    residuals = np.empty_like(tone)
    for y, x in np.ndindex(tone.shape):
        grey, square, along, power = 0.0, 0.0, 0.0, 3e-3
        for channel in range(3):
            grey += (white[y, x, channel] - black[y, x, channel]) / 3
        for channel in range(3):
            paper = white[y, x, channel] - black[y, x, channel]
            error = pixels[y, x, channel] - black[y, x, channel] - paper * tone[y, x]
            square += error * error
            along += error * (paper - grey)
            power += (paper - grey) ** 2
        # Video keeps colour at a lower resolution, so the paper's tint bleeds into the ink.
        bled = min(max(along / power, -0.6), 0.6)
        residuals[y, x] = np.sqrt(abs(square - bled * (2 * along - bled * power)))
    return residuals


def _on_paper(lightness: Array, gradient: Array, band: Mask, inked: Mask, side: float) -> Mask:
    """Find what is lighter or darker than the paper, by more than this paper itself varies."""
    reach = max(2, round(0.05 * side))
    bare = band & ~_dilated(inked, 2 * reach + 1)
    even = bare & (gradient < 0.1) & (np.abs(lightness - 1) < 0.3)
    if even.sum() < 20:
        return _opened(bare & (lightness < 0.5), 3)
    middle = np.median(lightness[even])
    median_deviation = float(np.median(np.abs(lightness[even] - middle)))
    excess = np.abs(lightness - middle) - max(MIN_PAPER_TOLERANCE, 7 * median_deviation)
    found = _opened(bare & (excess > 0.5 * gradient), 3) | _opened(bare & (excess > 0.35), 3)
    # Beside a dark thing, what is light is paper.
    light, dark = (_dilated(found & x, 2 * reach + 3) for x in (lightness > 0.8, lightness <= 0.8))
    return np.asarray(~inked & (light & ((excess > 0) | ~bare) | dark & (lightness <= 0.8)))


def _over_edges(edges: _Edges, tone: Array, known: Mask, inked: Mask, width: int) -> Mask:
    """Find the white, grey and black things that hide a part of a square's edge."""
    size = image_size(tone)
    found = np.zeros_like(known)
    for index in np.flatnonzero(edges.hidden.any(axis=(1, 2))):
        reach = grown(edges.quads[index], 0.25)
        corner = np.clip(reach.min(axis=0), 0, size).astype(int)
        right, bottom = np.clip(reach.max(axis=0) + 2, 0, size).astype(int)
        window = np.s_[corner[1] : bottom, corner[0] : right]
        tones, extent = tone[window], image_size(tone[window])
        points = (edges.pixels[index][edges.hidden[index]] - corner).round().astype(np.int32)
        points = points.clip(0, np.subtract(extent, 1))
        if known[window][points[:, 1], points[:, 0]].all():
            continue
        own = polygon_mask(edges.quads[index, None] - corner, extent)
        levels = tones[points[:, 1], points[:, 0]]
        if len(pale := points[levels > 0.3]):
            # Such a thing cannot be told from the marker's white cells, nor from the paper.
            light = _opened(own & (tones > 0.25), width if len(pale) > 2 else 3)
            thing = connected_to(light, _dilated(_marked(pale, extent), 5))
            bulge = 2 * width + 3 if len(pale) <= 6 else 6 * width + 1
            thing &= _dilated(_hull(pale, extent), bulge) | _opened(
                light & (tones < 0.75), width + 2
            )
            beside = _dilated(thing, 4 * width + 1) & ~inked[window] & (tones > 0.25)
            found[window] |= _dilated(thing, 3) | beside
        if len(dark := points[levels <= 0.3]):
            found[window] |= _dilated(_hull(dark, extent), 2 * width + 1) & (tones < 0.5)
    return found


def _in_view(quads: Array, size: tuple[int, int]) -> Array:
    seen = (quads.max(axis=1) > 0) & (quads.min(axis=1) < size) & (np.abs(quads) < 1e4).all(axis=1)
    return np.asarray(quads[seen.all(axis=1)])


def _grey(colours: Array) -> Array:
    return cv2.transform(colours, np.full((1, 3), 1 / 3))


def _disc(width: int) -> Array:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (width, width))


def _opened(mask: Mask, width: int) -> Mask:
    return cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, _disc(width)) > 0


def _closed(mask: Mask, width: int) -> Mask:
    return cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_CLOSE, _disc(width)) > 0


def _dilated(mask: Mask, width: int) -> Mask:
    return cv2.dilate(mask.view(np.uint8), _disc(width)) > 0


def _resized(mask: Mask, size: tuple[int, int]) -> Mask:
    return cv2.resize(mask * np.uint8(255), size) > 127


def _marked(points: Array, size: tuple[int, int]) -> Mask:
    mask = np.zeros(size[::-1], bool)
    mask[points[:, 1], points[:, 0]] = True
    return mask


def _hull(points: Array, size: tuple[int, int]) -> Mask:
    return polygon_mask(cv2.convexHull(points).reshape(1, -1, 2), size)
