"""Stopping a node's process on Ctrl-C or SIGTERM."""

import signal
import sys
import threading
from collections.abc import Callable
from typing import Any

import rclpy

SIGNALS = (signal.SIGINT, signal.SIGTERM)
RETRY_SECONDS = 0.01

_stopping = threading.Event()


def is_stopping() -> bool:
    return _stopping.is_set()


def interrupt_on_signals() -> None:
    """Make the first signal raise `KeyboardInterrupt`, and ignore later ones."""
    _handle_with(_interrupt)
    sys.unraisablehook = _interrupt_again


def spin_until_stopped(node: Any) -> None:
    """Run the callbacks of a node that has a timer, and return between two of them on a signal.

    An interrupt inside rclpy could leave one of its locks held, and the clean-up would then hang.
    """
    _handle_with(_note_stop)
    executor = rclpy.get_global_executor()
    executor.add_node(node)
    try:
        while not is_stopping():
            executor.spin_once()
    finally:
        executor.remove_node(node)


def _handle_with(handler: Callable[..., None] | signal.Handlers) -> None:
    for number in SIGNALS:
        signal.signal(number, handler)


def _note_stop(*_: object) -> None:
    """Under launch, Ctrl-C arrives twice, and the second must not break the clean-up."""
    _handle_with(signal.SIG_IGN)
    _stopping.set()


def _interrupt(*_: object) -> None:
    _note_stop()
    raise KeyboardInterrupt


def _interrupt_again(dropped: "sys.UnraisableHookArgs") -> None:
    """Python drops an exception that lands in a finaliser, or in a callback from C."""
    if dropped.exc_type is KeyboardInterrupt:
        signal.signal(signal.SIGALRM, _interrupt)
        signal.setitimer(signal.ITIMER_REAL, RETRY_SECONDS)
    else:
        sys.__unraisablehook__(dropped)
