"""Finding a capture's image files, and the depth file that belongs to each."""

import logging
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from afpose_core.errors import FileFormatError, SettingsError
from afpose_core.files.depth_images import DEPTH_SUFFIXES, holds_depth
from afpose_core.files.documents import reading
from afpose_core.files.images import IMAGE_SUFFIXES

COLOUR_FOLDERS = ("rgb", "color", "colour", "gray", "images")
COLOUR_WORD = re.compile(r"colou?r|rgb", re.IGNORECASE)
DEPTH_WORD = re.compile(r"depth", re.IGNORECASE)
DEPTH_FOLDER = re.compile(r"(aligned_)?depths?", re.IGNORECASE)
NUMBER = re.compile(r"[0-9]+")

logger = logging.getLogger(__name__)


class FrameFiles(NamedTuple):
    """A frame's picture and its depth. It has at least one of them."""

    image: Path | None
    depth: Path | None

    @property
    def path(self) -> Path:
        return self.image or self.depth or Path()


def find_frames(
    paths: Sequence[Path], depth: Path | None = None, *, needs_depth: bool = False
) -> list[FrameFiles]:
    """List the frames in some files, in the order given, and in folders, in natural order.

    `depth` is a folder or one file. Without it, depth is sought beside the images that `paths`
    lists. Images that could be depth are taken for depth without colour if `depth` holds them too,
    or if there is no other depth and the caller `needs_depth`.
    """
    named = None if depth is None else _depth_files(depth)
    groups: list[tuple[list[Path], list[Path]]] = []
    for is_folder, run in groupby(paths, Path.is_dir):
        listed = list(run)
        groups += map(_in_folder, listed) if is_folder else [_sorted_out(listed)]
    frames = []
    for images, beside in groups:
        is_wanted = set(images) <= set(named) if named else needs_depth and not beside
        if images and is_wanted and holds_depth(images[0]):
            logger.info("Taking %s and the files with it for depth without colour", images[0])
            images, beside = [], images
        if depth and depth.is_file() and len(images) == len(groups) == 1:
            partners = {images[0]: depth}
        else:
            partners = _partners(images, beside if named is None else named)
        if partners and not depth:
            logger.info("Taking depth from %s", beside[0].parent)
        elif images and beside and not depth:
            logger.warning("Not using %s: no image has its name or its number", beside[0])
        frames += [FrameFiles(image, partners.get(image)) for image in images]
        frames += [] if images else [FrameFiles(None, path) for path in beside]
    if depth and not any(frame.depth for frame in frames):
        raise SettingsError(
            f"{depth} holds no depth for these images: no PNG, TIFF or .npy file has the name or "
            f"the number of {frames[0].path.name}"
        )
    return frames


def natural_order(path: Path) -> list[tuple[str, int]]:
    """Sort `2.png` before `10.png`."""
    parts = re.findall(r"([^0-9]*)([0-9]*)", path.stem.lower())
    return [(text, int(digits or -1)) for text, digits in parts]


def _listed(folder: Path, suffixes: Sequence[str]) -> list[Path]:
    with reading(folder):
        paths = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    return sorted((path for path in paths if path.suffix.lower() in suffixes), key=natural_order)


def _depth_files(path: Path) -> list[Path]:
    if not path.exists():
        raise FileFormatError(f"the depth {path} does not exist")
    return _listed(path, DEPTH_SUFFIXES) if path.is_dir() else [path]


def _in_folder(folder: Path) -> tuple[list[Path], list[Path]]:
    """Return the pictures and the depth in a folder, or in its `rgb` and `depth` folders."""
    with reading(folder):
        inner = {path.name.lower(): path for path in sorted(folder.iterdir()) if path.is_dir()}
    source = next((inner[name] for name in COLOUR_FOLDERS if name in inner), folder)
    images, depths = _sorted_out(_listed(source, (*IMAGE_SUFFIXES, ".npy")))
    if "depth" in inner:
        depths = _listed(inner["depth"], DEPTH_SUFFIXES)
    if not images and not depths:
        raise FileFormatError(f"{folder} holds no PNG, JPEG, TIFF or .npy images, and is no bag")
    # Beside files that are named as colour or as depth, the others are masks, previews and poses.
    images = [path for path in images if not DEPTH_WORD.search(path.stem)] or images
    return _preferring(COLOUR_WORD, images), _preferring(DEPTH_WORD, depths)


def _preferring(word: re.Pattern[str], paths: list[Path]) -> list[Path]:
    return [path for path in paths if word.search(path.stem)] or paths


def _sorted_out(paths: list[Path]) -> tuple[list[Path], list[Path]]:
    """Divide files into pictures and depth, by their names. One file checks each kind of name."""
    verdicts: dict[str, bool] = {}
    depths = []
    for path in paths:
        if (
            path.suffix.lower() == ".npy"
            or DEPTH_WORD.search(path.stem)
            or DEPTH_FOLDER.fullmatch(path.parent.name)
        ):
            if (pattern := NUMBER.sub("0", str(path))) not in verdicts:
                verdicts[pattern] = holds_depth(path) or path.suffix.lower() == ".npy"
            depths += [path] * verdicts[pattern]
    taken = set(depths)
    return [path for path in paths if path not in taken], depths


def _numbers(path: Path) -> tuple[int, ...]:
    return tuple(map(int, NUMBER.findall(path.stem)))


def _longest_number(path: Path) -> tuple[int, ...]:
    """A timestamp's fraction is part of its number."""
    numbers = re.findall(r"[0-9]+(?:\.[0-9]+)?", path.stem)
    return tuple(map(int, NUMBER.findall(max(reversed(numbers), key=len, default=""))))


# What two names may share to be of one frame, from the surest sign to the weakest.
MATCHES: tuple[Callable[[Path], Hashable], ...] = (
    lambda path: path.stem,
    lambda path: (DEPTH_WORD.sub("", COLOUR_WORD.sub("", path.stem)).strip("._- "),),
    _numbers,
    _longest_number,
)


def _partners(images: list[Path], depths: list[Path]) -> dict[Path, Path]:
    """Pair files by the surest sign that pairs any."""
    pictures = {image.resolve() for image in images} if depths else set()
    depths = [path for path in depths if path.resolve() not in pictures]
    for key in MATCHES:
        candidates: dict[Hashable, list[Path]] = defaultdict(list)
        for path in depths:
            candidates[key(path)].append(path)
        pairs = {one: _only(candidates[key(one)], one) for one in images if key(one) in candidates}
        partners = {image: depth for image, depth in pairs.items() if depth and key(image)}
        claims: dict[Path, Path] = {}
        for image, depth in partners.items():
            if (other := claims.setdefault(depth, image)).stem != image.stem:
                raise SettingsError(f"{depth} could be the depth of {other} or of {image}")
        if partners:
            return partners
    return {}


def _only(candidates: list[Path], image: Path) -> Path | None:
    """Choose among files with an image's number, which may be masks or other forms of its depth."""
    if len(candidates) > 1:
        candidates = _preferring(DEPTH_WORD, list(filter(holds_depth, candidates)))
    if len({path.stem for path in candidates}) > 1:
        raise SettingsError(f"the depth of {image} could be {candidates[0]} or {candidates[-1]}")
    return min(candidates, key=_preference, default=None)


def _preference(path: Path) -> int:
    return (*DEPTH_SUFFIXES, path.suffix.lower()).index(path.suffix.lower())
