"""What this computer's processor can do, and sharing it."""

import ctypes
import platform
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
from threadpoolctl import threadpool_limits

M_TRIM_THRESHOLD, M_TOP_PAD, M_MMAP_MAX = -1, -2, -4


def cpu_features() -> set[str]:
    info = Path("/proc/cpuinfo")
    flags = (
        re.search(r"^(?:flags|Features)\s*:(.*)", info.read_text(), re.M) if info.exists() else None
    )
    return set(flags[1].split()) if flags else set()


def has_fast_bfloat16() -> bool:
    """Tell whether the CPU multiplies bfloat16 natively. Emulating it is slower than float32."""
    return bool({"avx512_bf16", "amx_bf16"} & cpu_features())


def keep_freed_memory() -> None:
    """Have glibc reuse large blocks. Faulting them in anew costs a third of a training step."""
    if platform.libc_ver()[0] == "glibc":
        for option, value in ((M_TRIM_THRESHOLD, 2**31 - 1), (M_TOP_PAD, 2**28), (M_MMAP_MAX, 0)):
            ctypes.CDLL(None).mallopt(option, value)


@contextmanager
def single_threaded_helpers() -> Iterator[None]:
    """Keep BLAS and OpenCV to one thread. Their idle threads spin on cores that a network needs."""
    before = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        with threadpool_limits(1, user_api="blas"):
            yield
    finally:
        cv2.setNumThreads(before)
