"""A training set from a bag with true poses."""

from collections import Counter
from pathlib import Path

from afpose_core.datasets import KnownObject
from afpose_core.datasets.bop_writer import BopWriter
from afpose_core.datasets.loading import load_every_split
from afpose_core.datasets.splits import split_of
from afpose_core.progress import progress_bar
from afpose_ros.bags.recording import Recording


def extract_dataset(
    recording: Recording, known: KnownObject, folder: Path, *, every: int, test_share: float
) -> dict[str, int]:
    """Write a BOP dataset of undistorted frames and registered depth. Return the counts."""
    total, writer = recording.playback.total, BopWriter(folder, known)
    skipped: Counter[str] = Counter()
    with progress_bar("make-dataset", total=total) as bar:
        for sample, _ in recording.samples():
            bar.update(sample.number + 1 - bar.n)
            if sample.number % every or sample.observe is None:
                continue
            if len(sample.truths) < len(recording.truths):
                skipped["frames_partly_labelled"] += 1
                continue
            seen = sample.observe()
            image, camera, depth = seen.undistorted()
            poses = [
                x.pose for x in sample.truths if camera.shows_some_of(x.pose.apply(known.mesh.hull))
            ]
            if not poses:
                skipped["frames_without_object"] += 1
                continue
            split = split_of(sample.number, total, test_share)
            writer.add(split, sample.number, image, camera, poses, depth, stamp=sample.stamp / 1e9)
    splits = writer.finish()
    if not splits:
        raise recording.bag.error(f"never shows {known.name}: check --units and the true poses")
    load_every_split(folder)
    return {**splits, **recording.counts, **skipped}
