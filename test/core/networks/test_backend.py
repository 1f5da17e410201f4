import os
import subprocess
import sys

SCRIPT = """
from afpose_core.networks.backend import tf
sums = tf.nn.conv2d(tf.ones((1, 32, 32, 48)), tf.ones((3, 3, 48, 48)), 1, "VALID")
print("sum", int(sums[0, 0, 0, 0]))
raise SystemExit("heard")
"""


def test_tensorflow_loads_without_a_word_and_avoids_the_slow_reference_convolution_of_onednn():
    environment = {key: value for key, value in os.environ.items() if not key.startswith("TF_")}
    environment["ONEDNN_VERBOSE"] = "1"
    run = subprocess.run(
        [sys.executable, "-c", SCRIPT], env=environment, capture_output=True, text=True
    )
    assert run.stderr == "heard\n"
    assert "sum 432" in run.stdout
    assert "convolution,ref" not in run.stdout
