"""A shallow EfficientPose, which TensorFlow traces many times as fast as the real one.

It is for tests in which the network's depth is not the point. As a program, this is `afpose` with
that network. A Dask worker can preload it.
"""

import sys

from afpose_core.networks import efficientnet, efficientpose
from afpose_ros.cli.main import executable

STAGES = ((3, 1, 8, 1, 2), (3, 1, 16, 2, 2), (3, 1, 24, 1, 2), (3, 1, 32, 1, 2))
SCALING = efficientpose.SCALINGS[0]._replace(width=16, cells=1, head_depth=2)


def make_shallow(replace=setattr):
    replace(efficientnet, "STAGES", STAGES)
    replace(efficientnet, "OUTPUT_STAGES", (1, 2, 3))
    replace(efficientpose, "SCALINGS", (SCALING,))


def dask_setup(worker):
    make_shallow()


if __name__ == "__main__":
    make_shallow()
    sys.exit(executable())
