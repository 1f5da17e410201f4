"""Keeping what is slow to work out from one start to the next."""

import pickle
from collections.abc import Callable

import numpy as np

from afpose_core.compiling import source_digest
from afpose_core.files.cache import read_cached, trim_cached, write_cached
from afpose_core.files.fingerprints import fingerprint

MAX_FOLDER_BYTES = 10**9


def cached_result[Result](folder: str, inputs: object, make: Callable[[], Result]) -> Result:
    """Return what `make` gave for inputs of the same `fingerprint`, or else call it.

    A result may depend on much of the library, so any change to its source outdates them all.
    """
    key = f"{folder}/{fingerprint(inputs, source_digest(), np.__version__)}"
    if (stored := read_cached(key)) is None:
        write_cached(key, stored := pickle.dumps(make()))
        trim_cached(folder, max_bytes=MAX_FOLDER_BYTES)
    # A new result is unpickled too, so that kernels always get arrays of the same layout.
    result: Result = pickle.loads(stored)
    return result
