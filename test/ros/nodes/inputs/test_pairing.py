"""Pairing images with depth, against a simulated clock."""

from collections import deque

import numpy as np
import pytest

from afpose_ros.messages import SECOND
from afpose_ros.nodes.inputs.pairing import MAX_WAIT_SECONDS, DepthPairing, Timing

TICK = 0.005


def simulate(images, depths, *, needs_depth=False):
    """Each message is a stamp and a time of arrival, in seconds.

    Return for each image the index of its depth, how long it waited, and any complaint.
    """
    events = [(at, "image", n, stamp) for n, (stamp, at) in enumerate(images)]
    events += [(at, "depth", n, stamp) for n, (stamp, at) in enumerate(depths)]
    events, pairing, held, results = deque(sorted(events)), DepthPairing(), deque(), []
    for now in np.arange(events[0][0], events[-1][0] + MAX_WAIT_SECONDS + 0.1, TICK):
        while events and events[0][0] <= now:
            at, kind, number, stamp = events.popleft()
            timing = Timing(round(stamp * SECOND), at)
            if kind == "image":
                pairing.add_image(timing)
                held.append(timing)
            else:
                pairing.add_depth(number, timing)
        while held and not pairing.is_worth_waiting(held[0], now, needs_depth=needs_depth):
            found = pairing.take(image := held.popleft())
            fault = "" if found else pairing.why_unpaired(image)
            results.append((found and found.message, now - image.at, fault))
    return tuple(map(list, zip(*results, strict=True)))


def stream(rate, seconds, lag=0.0):
    return [(n / rate, n / rate + lag) for n in range(round(seconds * rate))]


@pytest.mark.parametrize("needs_depth", [False, True])
@pytest.mark.parametrize("stamps", ["equal", "offset", "counted", "constant"])
@pytest.mark.parametrize("seed", range(3))
def test_each_trigger_gets_its_own_depth_as_soon_as_that_comes(seed, stamps, needs_depth):
    rng = np.random.default_rng(seed)
    times, lags = rng.uniform(1.01, 4, 50).cumsum(), rng.uniform(-0.5, 0.5, 50)
    own = {"counted": np.arange(50) / 30, "constant": np.zeros(50)}.get(stamps, times)
    offsets = rng.uniform(-0.02, 0.02, 50) * (stamps == "offset")
    paired, waits, _ = simulate(
        zip(own, times, strict=True),
        zip(own + offsets, times + lags, strict=True),
        needs_depth=needs_depth,
    )
    assert paired == list(range(50))
    assert np.allclose(waits, lags.clip(0), atol=2 * TICK)


@pytest.mark.parametrize("lag", [-0.5, 0.5])
def test_triggers_may_follow_each_other_faster_than_depth_lags(lag):
    times = np.random.default_rng(0).uniform(0.15, 0.6, 50).cumsum()
    assert simulate([(t, t) for t in times], [(t, t + lag) for t in times])[0] == list(range(50))


def test_a_trigger_whose_depth_is_lost_takes_no_others_and_says_so():
    paired, _, faults = simulate([(0, 0), (0.03, 1), (0.06, 5)], [(0, 0.1), (0.06, 5.1)])
    assert paired == [0, None, 1]
    assert faults[1].startswith("none came")


def test_a_slow_camera_stops_waiting_for_depth_that_has_stopped_and_takes_it_up_again():
    images = [(t, t) for t in range(0, 60, 3)]
    depths = [(t, t + 0.3) for t in range(0, 60, 3) if not 9 <= t < 30]
    paired, waits, _ = simulate(images, depths)
    assert max(waits[5:10]) < 2 * TICK
    assert None not in paired[13:]


def test_a_stream_waits_only_for_its_depths_lag():
    paired, waits, _ = simulate(stream(30, 3), stream(30, 3, 0.08))
    assert paired[10:] == list(range(10, 90))
    assert max(waits) < 0.08 + 2 * TICK


def test_a_stream_keeps_its_rate_when_depth_is_slower_or_stops():
    paired, waits, faults = simulate(stream(30, 6), stream(6, 3, 0.02))
    assert paired[15:85:5] == list(range(3, 17))
    assert not any(faults[15:90])
    assert set(paired[95:]) == {None}
    assert max(waits[15:]) < 0.15
    assert max(waits[120:]) < 2 * TICK
    assert faults[-1]


def test_a_stream_goes_without_late_depth_and_says_so_unless_the_model_needs_it():
    paired, waits, faults = simulate(stream(30, 4), stream(30, 4, 0.3))
    assert (set(paired[20:]), max(waits[20:]) < 2 * TICK) == ({None}, True)
    assert all("too late for a stream" in fault for fault in faults[20:])
    paired, *_ = simulate(stream(30, 4), stream(30, 4, 0.3), needs_depth=True)
    assert paired[20:] == list(range(20, 120))
