"""Once the node is ready, its first frame compiles nothing."""

import subprocess
import sys

import pytest

from afpose_core.models.conversions import import_meshes
from support import CAT_MODEL, DEMO_MODEL
from support.synthetic import PART

# It runs in a new process, where no other test has loaded anything.
PROGRAM = """
import sys
from pathlib import Path
from numba.core.dispatcher import Dispatcher
from afpose_core import PoseEstimator, Tracker
from afpose_core.datasets import load_dataset
from afpose_core.geometry.cloud_images import PointCloud, cloud_image
from afpose_core.observation import Observation
from afpose_ros.nodes.pose.warm_up import warm_up_node
from support.clouds import points_of
from support.scenes import eye, on_table, photograph
from support.synthetic import CAMERA

heap = [on_table(x, y, 9 * x) for x, y in ((0, 0), (0.11, 0.02), (-0.1, 0.05), (0, 0.09))]
blank, table = photograph(eye(), [])
empty = Observation.from_image(blank, CAMERA, depth=table)
if len(sys.argv) > 2:
    frame = load_dataset(Path(sys.argv[2]), split="test").frames[0]
    image, depth, camera = frame.read_image(), frame.read_depth(), frame.camera
else:
    (image, depth), camera = photograph(eye(), heap), CAMERA
warm_up_node(estimator := PoseEstimator.load(sys.argv[1]), expects_depth=True)
compile = Dispatcher.compile
Dispatcher.compile = lambda self, types: print(self.py_func.__name__) or compile(self, types)
assert Tracker(estimator).update(image, camera, 0, depth)
tracker = Tracker(estimator)
assert not tracker.observe(empty, afresh=True)
assert tracker.reason
cloud_image(PointCloud(points_of(depth, camera).reshape(1, -1, 3).astype("f")))
"""


@pytest.mark.parametrize("kind", ["import-mesh", "trained", "trained, with no mesh"])
def test_the_first_frame_compiles_nothing(request, tmp_path, monkeypatch, kind):
    if kind == "import-mesh":
        words = [import_meshes([PART], tmp_path / "model").folder]
    elif kind == "trained":
        words = [DEMO_MODEL]
    else:
        words = [CAT_MODEL, request.getfixturevalue("data") / "linemod"]
    monkeypatch.setenv("PYTHONPATH", str(request.config.rootpath / "test"), prepend=":")
    (script := tmp_path / "first_frame.py").write_text(PROGRAM)
    assert subprocess.check_output([sys.executable, script, *words], text=True).split() == []
