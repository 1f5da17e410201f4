"""Deciding what `inpaint` cleans, copies and leaves out of a bag, before any work."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, is_dataclass
from itertools import islice
from typing import Any

from afpose_core.errors import BagError, ImageError
from afpose_ros.bags.reading import CLOUD_TYPE, IMAGE_TYPES, VIDEO_TYPE, Bag
from afpose_ros.bags.rewriting import unlisted_files
from afpose_ros.encodings import decode_image, is_depth
from afpose_ros.point_clouds import has_colour

SAMPLED_MESSAGES = 12
PICTURE_TYPE = re.compile(r"image|rgbd|frame|camera", re.IGNORECASE)
STORAGE_FILE = re.compile(r"\.(mcap|db3|bag)(\.|$)")
UNCHECKED = "was copied unchecked, with any markers in it"


@dataclass(frozen=True)
class TopicOptions:
    """The topics to clean, or else all. `copy` and `leave_out` name topics or unlisted files."""

    topics: Sequence[str] = ()
    copy: Sequence[str] = ()
    leave_out: Sequence[str] = ()


@dataclass
class TopicSelection:
    """Whatever is not named here is copied. `notes` mention all of that which may show markers."""

    cleaned: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def select(bag: Bag, options: TopicOptions) -> TopicSelection:
    files = unlisted_files(bag.path)
    named = [bag.named(topic, *IMAGE_TYPES) for topic in options.topics]
    copy, leave_out = (
        {_known(bag, name, files) for name in names} for names in (options.copy, options.leave_out)
    )
    if twice := (copy & leave_out) | ((copy | leave_out) & {*named}):
        raise BagError(f"{min(twice)} is named by two of --topic, --copy and --leave-out")
    selection = TopicSelection(left_out=sorted(leave_out))
    selection.notes += [f"{name} is left out, as asked" for name in selection.left_out]
    for name in sorted({*files} - leave_out):
        if STORAGE_FILE.search(name) and name not in copy:
            raise _undecided(bag, name, "a recording that metadata.yaml does not list")
        selection.notes.append(f"{name} is not listed in metadata.yaml, and {UNCHECKED}")
    for topic in sorted(t for t in {*bag.types} - leave_out if bag.count([t])):
        pictures, obstacle = _contents(bag, topic)
        wanted = topic in named if named else pictures and topic not in copy
        if wanted and not pictures:
            raise bag.error(f"has no colour or mono images on {topic}")
        if wanted and obstacle:
            raise _undecided(bag, topic, obstacle)
        if wanted:
            selection.cleaned.append(topic)
        elif pictures or obstacle:
            selection.notes.append(f"{topic} ({obstacle or 'images'}) {UNCHECKED}")
    if not selection.cleaned:
        raise bag.error("has no colour or mono images to clean")
    return selection


def _known(bag: Bag, name: str, files: Sequence[str]) -> str:
    return name if name in files else bag.named(name, *bag.types.values())


def _undecided(bag: Bag, name: str, what: str) -> BagError:
    return BagError(
        f"{bag.path} has {name}, which cannot be cleaned: {what}. Pass --copy {name} to keep it "
        f"with its markers, or --leave-out {name}"
    )


def _contents(bag: Bag, topic: str) -> tuple[bool, str]:
    """Tell whether a topic holds a camera's pictures, and why it cannot be cleaned, if so."""
    kind = bag.types[topic]
    if kind in IMAGE_TYPES:
        return _images(bag, topic)
    if VIDEO_TYPE.search(kind) and _holds(bag, kind, ("uint8", "byte", "octet")):
        return True, f"video, as {kind}"
    defined = bag.fields(kind) is not None
    # RViz's markers have room for a texture, which is nearly always empty.
    if (
        defined
        and _holds(bag, kind, IMAGE_TYPES)
        and any(map(_has_picture, _first(bag, topic, SAMPLED_MESSAGES)))
    ):
        return True, f"images inside {kind}"
    if not defined and PICTURE_TYPE.search(kind):
        return False, f"{kind}, which the bag does not define"
    if kind == CLOUD_TYPE:
        is_coloured = any(map(has_colour, _first(bag, topic, 1)))
        return False, "a point cloud with colours" if is_coloured else ""
    return False, ""


def _images(bag: Bag, topic: str) -> tuple[bool, str]:
    messages, faults = _first(bag, topic, SAMPLED_MESSAGES), []
    if messages and all(map(is_depth, messages)):
        # Infrared cameras use the encodings of depth too.
        return False, "" if "depth" in topic.lower() else "taken to be depth"
    for message in messages:
        try:
            decode_image(message)
        except ImageError as error:
            faults.append(str(error))
    if not messages:
        return True, "its messages are damaged"
    return True, faults[0] if 2 * len(faults) > len(messages) else ""


def _first(bag: Bag, topic: str, count: int) -> list[Any]:
    messages = []
    for _, _, data in islice(bag.raw_messages([topic]), count):
        try:
            messages.append(bag.decode(topic, data))
        except ImageError:
            continue
    return messages


def _has_picture(value: Any) -> bool:
    if getattr(value, "__msgtype__", "") in IMAGE_TYPES:
        return len(value.data) > 0 and not is_depth(value)
    parts = (
        vars(value).values() if is_dataclass(value) else value if isinstance(value, list) else ()
    )
    return any(map(_has_picture, parts))


def _holds(bag: Bag, kind: str, wanted: Sequence[str]) -> bool:
    """Tell whether a type has a field of a wanted type, at any depth. An unknown one may."""
    if (fields := bag.fields(kind)) is None:
        return True
    names = set(re.findall(r"'([\w/]+)'", repr([layout for _, layout in fields])))
    return any(name in wanted or ("/" in name and _holds(bag, name, wanted)) for name in names)
