"""The syntaxes of calibration files. Each is read into keys and values."""

import json
import re
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import yaml

from afpose_core.arrays import Array
from afpose_core.files.documents import as_mapping, map_array

MAX_MEGABYTES = 20


def read_document(path: Path) -> dict[Any, Any]:
    """Read YAML or JSON, OpenCV's dialects, `ost.txt` or a bare matrix, within `reading`."""
    if path.stat().st_size > MAX_MEGABYTES * 1e6:
        raise ValueError(f"a calibration may have up to {MAX_MEGABYTES} MB")
    if path.suffix.lower() == ".npy":
        return {"k": map_array(path).tolist()}
    data = path.read_bytes()
    text = data.decode(json.detect_encoding(data), "replace")
    if matrix := bare_numbers(text):
        return {"k": matrix}
    if re.search(rb"^(\xef\xbb\xbf)?%YAML:|opencv[-_](matrix|storage)", data):
        return _opencv(text)
    if re.search(rb"(?im)^\s*camera matrix\s*$", data):
        return _ost(text)
    # `ros2 topic echo` ends each message with `---`, and goes on until it is stopped.
    document = next(filter(None, yaml.load_all(data, Loader=yaml.CSafeLoader)), None)
    if isinstance(document, str | list):
        raise ValueError("it holds no keys and values, and is not a matrix of numbers alone")
    return as_mapping(document)


def bare_numbers(text: str) -> list[float]:
    """Return the numbers in a text that otherwise holds only brackets, separators and comments."""
    text = re.sub(r"#.*", "", text)
    # With semicolons or tabs between the cells, a spreadsheet may write decimal commas.
    if re.fullmatch(r"\s*(([-+\deE]+(,[-+\deE]+)?)([;\t\r\n]\s*|\Z))+", text):
        text = text.replace(",", ".") if re.search(r"[;\t].*[;\t]", text) else text
    try:
        return [float(word) for word in re.findall(r'[^\s,;"\[\]]+', text)]
    except ValueError:
        return []


def numbers(value: Any) -> Array:
    """Flatten a list, rows of lists, or a matrix with its `data`."""
    value = value["data"] if isinstance(value, dict) else value
    return np.array([] if value is None else value, float).ravel()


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
