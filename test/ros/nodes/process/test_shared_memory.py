import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import psutil

from afpose_core.files.claims import SIGNATURE, claim
from afpose_ros.nodes.process.shared_memory import FOLDER, clear_shared_memory

NODE = """
import sys, rclpy
from afpose_ros.nodes.process.running import run_node

def work():
    node = rclpy.create_node("test")
    print(flush=True)
    sys.stdin.read()
    node.destroy_node()

run_node("test", work, None)
"""


@contextmanager
def running(script):
    """Yield a node's process and its segment's files, once it has listed them."""
    command, pipe = [sys.executable, script], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe) as process:
        process.stdout.readline()
        files = [Path(one.path) for one in psutil.Process(process.pid).open_files()]
        (listing,) = (path for path in files if path.match("/dev/shm/afpose_*"))
        locks = [path for path in files if path.match("/dev/shm/fastrtps_*_el")]
        deadline = time.monotonic() + 20
        while time.monotonic() < deadline and any(p.name not in listing.read_text() for p in locks):
            time.sleep(0.02)
        # The next node takes the same ports again.
        locks = [path for path in locks if "port" not in path.name]
        assert locks
        yield process, [listing, *locks, *(FOLDER / p.name.removesuffix("_el") for p in locks)]


def test_the_next_node_clears_a_killed_ones_segment_and_not_a_live_ones(tmp_path):
    (script := tmp_path / "node.py").write_text(NODE)
    with running(script) as (killed, left):
        killed.kill()
    with running(script) as (_, live):
        assert not any(path.exists() for path in left)
        clear_shared_memory(FOLDER)
        assert all(path.exists() for path in live)
    assert not any(path.exists() for path in live)


def test_only_what_is_listed_unchanged_and_unlocked_is_cleared(tmp_path):
    names = [f"fastrtps_{name}" for name in ("ours", "reused", "locked", "unlisted")]
    with claim(tmp_path / "fastrtps_locked_el"):
        lines = []
        for name in names:
            (tmp_path / name).touch()
            (lock := tmp_path / f"{name}_el").touch()
            lines.append(f"{lock.name} {lock.stat().st_ino} {lock.stat().st_mtime_ns}\n")
        os.utime(tmp_path / "fastrtps_reused_el", (1, 1))
        (tmp_path / "afpose_1").write_bytes(SIGNATURE + "".join(lines[:3]).encode())
        clear_shared_memory(tmp_path)
    assert {path.name.removesuffix("_el") for path in tmp_path.iterdir()} == set(names[1:])
