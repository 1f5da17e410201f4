"""A disk that fills up, as far as a test without privileges can have one."""

import resource
from contextlib import contextmanager


@contextmanager
def full_disk(room):
    """Make every write fail that would take a file beyond `room` bytes."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
