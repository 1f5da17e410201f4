"""Keeping a mesh's templates from one start to the next."""

import pickle

import numpy as np

from afpose_core.compiling import source_digest
from afpose_core.files.cache import read_cached, trim_cached, write_cached
from afpose_core.files.fingerprints import fingerprint
from afpose_core.geometry.body import Body
from afpose_core.matching import Templates

FOLDER, MAX_BYTES = "templates", 10**9


def cached_templates(body: Body) -> Templates:
    """Templates depend on much of the library, so any change to its source outdates them."""
    key = f"{FOLDER}/{fingerprint(body, source_digest(), np.__version__)}"
    if (stored := read_cached(key)) is None:
        write_cached(key, stored := pickle.dumps(Templates.from_body(body)))
        trim_cached(FOLDER, max_bytes=MAX_BYTES)
    # New templates are unpickled too, so that kernels always get arrays of the same layout.
    templates: Templates = pickle.loads(stored)
    return templates
