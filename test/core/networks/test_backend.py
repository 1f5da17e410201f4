import os
import subprocess
import sys

SCRIPT = """
from afpose_core.networks.backend import tf
sums = tf.nn.conv2d(tf.ones((1, 32, 32, 48)), tf.ones((3, 3, 48, 48)), 1, "VALID")
print("sum", int(sums[0, 0, 0, 0]))
"""


def test_a_convolution_does_not_use_the_slow_reference_kernel_of_onednn():
    environment = {key: value for key, value in os.environ.items() if not key.startswith("TF_")}
    printed = subprocess.check_output(
        [sys.executable, "-c", SCRIPT], env=environment | {"ONEDNN_VERBOSE": "1"}, text=True
    )
    assert "sum 432" in printed
    assert "convolution,ref" not in printed
