"""YAML, JSON and NumPy files."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pydantic
import yaml

from afpose_core.arrays import Array
from afpose_core.errors import FileFormatError
from afpose_core.files.inputs import note_input


class Record(pydantic.BaseModel):
    """A checked part of a file. An unknown key is an error, so that a typo is not ignored."""

    model_config = pydantic.ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


@contextmanager
def reading(source: Path | str) -> Iterator[None]:
    """Turn a failure to open, parse or pick apart a file into one error that names it.

    A `Path` is noted as an input, which no output may then replace.
    """
    try:
        if isinstance(source, Path):
            note_input(source)
        yield
    except OSError as error:
        raise FileFormatError(f"cannot read {source}: {error.strerror or error}") from error
    except KeyError as error:
        raise FileFormatError(f"{source} has no entry {error}") from error
    except pydantic.ValidationError as error:
        raise FileFormatError(f"{source} is invalid: {describe_faults(error)}") from error
    except (yaml.YAMLError, ValueError, TypeError, IndexError, AttributeError) as error:
        raise FileFormatError(f"{source} is malformed: {' '.join(str(error).split())}") from error


def describe_faults(error: pydantic.ValidationError) -> str:
    faults = (f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors())
    return "; ".join(fault.removeprefix(": ") for fault in faults)


def read_yaml(path: Path) -> dict[Any, Any]:
    with reading(path):
        return as_mapping(yaml.load(path.read_bytes(), Loader=yaml.CSafeLoader))


def read_json(path: Path) -> dict[Any, Any]:
    with reading(path):
        return as_mapping(json.loads(path.read_bytes()))


def map_array(path: Path) -> Array:
    """Open a `.npy` file, within `reading`, without loading its values or unpickling anything."""
    return np.asarray(np.lib.format.open_memmap(path, "r"))


def write_json(path: Path, document: object) -> None:
    path.write_text(json.dumps(document, indent=2, allow_nan=False) + "\n", encoding="utf-8")


def as_mapping(document: object) -> dict[Any, Any]:
    if not isinstance(document, dict):
        raise ValueError("it is empty" if document is None else "it holds no keys and values")
    return document
