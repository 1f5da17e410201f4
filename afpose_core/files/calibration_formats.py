"""The syntaxes of calibration files. Each is read into keys and values."""

import re
from pathlib import Path
from typing import Any

import cv2
import yaml

from afpose_core.files.documents import as_mapping


def read_document(path: Path) -> dict[Any, Any]:
    """Read YAML or JSON, OpenCV's dialects, or `ost.txt`. Call it within `reading`."""
    data = path.read_bytes()
    if re.search(rb"^(\xef\xbb\xbf)?%YAML:|opencv[-_](matrix|storage)", data):
        return _opencv(data.decode("utf-8-sig", "replace"))
    if re.search(rb"(?im)^\s*camera matrix\s*$", data):
        return _ost(data.decode("utf-8-sig", "replace"))
    # `ros2 topic echo` ends each message with `---`, and goes on until it is stopped.
    return as_mapping(next(filter(None, yaml.load_all(data, Loader=yaml.CSafeLoader)), None))


def _opencv(text: str) -> dict[Any, Any]:
    # OpenCV tells its syntaxes by their first characters, and people edit those.
    if not (text := text.strip()).startswith(("<", "{")):
        text = "%YAML:1.0\n" + re.sub(r"(?m)^%YAML.*$", "", text)
    try:
        storage = cv2.FileStorage(text + "\n", cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
        return as_mapping(_plain(storage.root()))
    except (cv2.error, SystemError) as error:
        raise ValueError(f"OpenCV cannot parse it: {error.__cause__ or error}") from error


def _plain(node: cv2.FileNode) -> Any:
    if node.isMap():
        return {key: _plain(node.getNode(key)) for key in node.keys()}  # noqa: SIM118
    if node.isSeq():
        return [_plain(node.at(index)) for index in range(node.size())]
    return None if node.isNone() else node.string() if node.isString() else node.real()


def _ost(text: str) -> dict[Any, Any]:
    """Return each camera's section, with the size from the `[image]` section before it."""
    sections: dict[str, dict[str, list[float]]] = {"image": {}}
    section, values = sections["image"], list[float]()
    for line in filter(None, (line.partition("#")[0].strip() for line in text.splitlines())):
        if line.startswith("["):
            name = line.strip("[]")
            section = sections[name] = {} if name == "image" else dict(sections["image"])
        elif line[0].isalpha():
            values = section[line] = []
        else:
            values.extend(map(float, line.split()))
    return sections
