"""The state of a training stage, in one file that is replaced atomically."""

import io
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from afpose_core.errors import TrainingError
from afpose_core.networks.backend import keras


@dataclass
class Progress:
    steps: int = 0
    seconds: float = 0.0


def save_checkpoint(path: Path, variables: Sequence[keras.Variable], progress: Progress) -> None:
    """Replace the checkpoint. Raises `FloatingPointError` instead if a variable is not finite."""
    arrays = [variable.numpy() for variable in variables]
    if not all(np.isfinite(array).all() for array in arrays):
        raise FloatingPointError("a weight is not finite")
    unfinished = path.with_suffix(".tmp")
    # An archive whose file fails under it raises again when it is collected.
    archive = io.BytesIO()
    np.savez(archive, *arrays, steps=progress.steps, seconds=progress.seconds)
    try:
        with unfinished.open("wb") as file:
            file.write(archive.getbuffer())
            file.flush()
            os.fsync(file.fileno())
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)


def load_checkpoint(path: Path, variables: Sequence[keras.Variable]) -> Progress:
    try:
        with np.load(path) as saved:
            for index, variable in enumerate(variables):
                variable.assign(saved[f"arr_{index}"])
            return Progress(int(saved["steps"]), float(saved["seconds"]))
    except (OSError, BadZipFile, EOFError, KeyError, ValueError) as error:
        raise TrainingError(
            f"the checkpoint {path} is damaged: delete it to train this stage again ({error})"
        ) from error
