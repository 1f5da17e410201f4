from collections import deque

import numpy as np

from afpose_core.datasets import load_dataset
from afpose_core.hardware import single_threaded_helpers
from afpose_core.matching.edges import depth_edges
from afpose_core.matching.pyramid import filled_depth


def test_the_same_depth_gives_the_same_edges_wherever_it_lies_in_memory(data):
    """Quantised depth has many equal gradients, so the last bit decides which is the peak."""
    frame = load_dataset(data / "bins", split="test", objects=[1]).frames[1]
    depth, held, results = frame.read_depth().astype(np.float32), deque(maxlen=5), set()
    with single_threaded_helpers():
        for size in np.random.default_rng(0).integers(10_000, 400_000, 60):
            # This shifts the addresses of the arrays that come after it.
            held.append(np.empty(size, np.float32))
            results.add(depth_edges(filled_depth(depth)[0], frame.camera.fx).tobytes())
    assert len(results) == 1
