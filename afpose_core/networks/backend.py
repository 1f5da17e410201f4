"""Keras and TensorFlow, loaded quietly. Every module takes them from here."""

import os
import platform
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

__all__ = ["keras", "tf"]

STANDARD_ERROR = 2


@contextmanager
def _unheard() -> Iterator[None]:
    """TensorFlow's first lines come before it reads its log level, and from outside Python."""
    saved = os.dup(STANDARD_ERROR)
    with Path(os.devnull).open("wb") as nowhere:
        os.dup2(nowhere.fileno(), STANDARD_ERROR)
    try:
        yield
    finally:
        os.dup2(saved, STANDARD_ERROR)
        os.close(saved)


os.environ["KERAS_BACKEND"] = "tensorflow"
if platform.machine() == "x86_64":
    # TensorFlow leaves oneDNN off without AVX-512, although it is faster with AVX2 too.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
with ExitStack() as _stack:
    if os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") != "0":
        _stack.enter_context(_unheard())
    import keras
    import tensorflow as tf

    # Looking for a GPU logs an error on a computer that has none.
    tf.config.list_physical_devices("GPU")
