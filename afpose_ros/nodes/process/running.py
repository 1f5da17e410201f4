"""What every node's executable does around its node."""

import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any

import rclpy
from rclpy.exceptions import ParameterException
from rclpy.logging import get_logger
from rclpy.signals import SignalHandlerOptions

from afpose_core.errors import AfposeError
from afpose_core.files.inputs import guarding_inputs
from afpose_core.private_folders import is_writable, private_folder
from afpose_ros.nodes.process.dds import use_large_shared_memory
from afpose_ros.nodes.process.parameters import usage
from afpose_ros.nodes.process.shared_memory import track_shared_memory
from afpose_ros.nodes.process.stopping import interrupt_on_signals, is_stopping
from afpose_ros.parameters.declaration import Parameters

USER_ERROR, INTERRUPTED = 2, 130


class _RosLog(logging.Handler):
    def __init__(self, name: str) -> None:
        super().__init__()
        self._logger = get_logger(name)

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            self._logger.warning(_loggable(record.getMessage()))
        else:
            self._logger.info(_loggable(record.getMessage()))


def _loggable(text: str) -> str:
    """Escape a file name's bytes that are not UTF-8, on which ROS's logger raises."""
    return text.encode(errors="backslashreplace").decode()


def _ensure_log_folder() -> None:
    """ROS does not start without one, and a container's user may have no home."""
    home = os.environ.get("ROS_HOME") or "~/.ros"
    usual = Path(os.path.expanduser(os.environ.get("ROS_LOG_DIR") or f"{home}/log"))  # noqa: PTH111
    if not is_writable(usual) and (folder := private_folder("log")):
        os.environ["ROS_LOG_DIR"] = str(folder)


def run_node(
    name: str,
    work: Callable[[], None],
    parameters: type[Parameters],
    *,
    interrupted_status: int = 0,
) -> None:
    """Run `work` inside ROS. A user's mistake ends it with one line and exit status 2."""
    if {"-h", "--help"} & set(sys.argv):
        print(usage(Path(sys.argv[0]).stem, parameters))
        return
    interrupt_on_signals()
    use_large_shared_memory()
    track_shared_memory()
    _ensure_log_folder()
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    for library in map(logging.getLogger, ("afpose_core", "afpose_ros")):
        library.addHandler(_RosLog(name))
        library.setLevel(logging.INFO)
    files = [Path(value) for option, value in pairwise(sys.argv) if option == "--params-file"]
    try:
        with guarding_inputs(files):
            work()
    except KeyboardInterrupt:
        sys.exit(interrupted_status)
    except (RuntimeError, SystemError):
        # An interrupt that lands inside a compiled extension comes out as one of these.
        if not is_stopping():
            raise
        sys.exit(interrupted_status)
    except (AfposeError, OSError, ParameterException) as error:
        get_logger(name).error(_loggable(str(error)))
        sys.exit(USER_ERROR)
    finally:
        rclpy.try_shutdown()


@contextmanager
def destroying(node: Any) -> Iterator[Any]:
    try:
        yield node
    finally:
        node.destroy_node()
