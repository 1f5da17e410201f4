"""When a message or a call reached this process, which may be well before its callback runs."""

import time


def steady_time(system_ns: int) -> float:
    """Convert a time from the middleware to seconds of `time.monotonic`. Zero stands for now."""
    return time.monotonic() - (max(time.time_ns() - system_ns, 0) / 1e9 if system_ns else 0)
