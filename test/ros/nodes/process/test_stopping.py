import signal
import subprocess
import sys

import pytest

START = """
import signal, sys, time
from rclpy.node import Node
from afpose_ros.nodes.process.running import destroying, run_node
from afpose_ros.nodes.process.stopping import spin_until_stopped

def stop():
    signal.raise_signal(int(sys.argv[1]))

class Finalised:
    def __del__(self):
        stop()
"""
IN_A_JOB = """
def work():
    Finalised()
    time.sleep(600)
"""
IN_A_CALLBACK = """
def work():
    with destroying(Node("test")) as node:
        node.create_timer(0.01, lambda: ({}, print("finished")))
        spin_until_stopped(node)
        stop()
        print("cleaned up")
"""


def run(tmp_path, work, number):
    (script := tmp_path / "node.py").write_text(
        f'{START}{work}\nrun_node("test", work, None, interrupted_status=130)'
    )
    command = [sys.executable, script, str(number.value)]
    return subprocess.run(command, capture_output=True, text=True, timeout=30)


def test_a_signal_that_lands_in_a_finaliser_still_stops_a_job(tmp_path):
    result = run(tmp_path, IN_A_JOB, signal.SIGINT)
    assert result.returncode == 130
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize(
    ("action", "number"), [("stop()", signal.SIGINT), ("Finalised()", signal.SIGTERM)]
)
def test_a_spinning_node_finishes_its_callback_and_then_stops(tmp_path, action, number):
    result = run(tmp_path, IN_A_CALLBACK.format(action), number)
    assert (result.returncode, result.stdout) == (0, "finished\ncleaned up\n")
