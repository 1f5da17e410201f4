import os
import subprocess
import sys

import pytest

PROGRAM = """
import contextlib, signal, sys
from afpose_ros.nodes.process.running import run_node

def work():
    if sys.argv[1] == "stopped":
        with contextlib.suppress(KeyboardInterrupt):
            signal.raise_signal(signal.SIGTERM)
    raise RuntimeError("as from an extension")

run_node("test", work, None)
"""


@pytest.mark.parametrize(("case", "status"), [("stopped", 0), ("running", 1)])
def test_an_extensions_error_is_a_clean_exit_only_after_a_signal(tmp_path, case, status):
    (script := tmp_path / "node.py").write_text(PROGRAM)
    result = subprocess.run([sys.executable, script, case], capture_output=True, text=True)
    assert result.returncode == status
    assert ("as from an extension" in result.stderr) == bool(status)


def test_a_node_starts_without_a_home(tmp_path):
    (script := tmp_path / "node.py").write_text(PROGRAM)
    environment = os.environ | {"HOME": os.devnull, "TMPDIR": str(tmp_path)}
    environment |= {"ROS_HOME": "", "ROS_LOG_DIR": ""}
    subprocess.run([sys.executable, script, "stopped"], env=environment, check=True)
    assert any(tmp_path.glob("afpose-*/log/*"))
