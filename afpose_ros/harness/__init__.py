"""Driving a real node from outside, for the demo, the benchmark and the tests."""
