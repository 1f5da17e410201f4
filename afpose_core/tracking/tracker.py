"""Following objects through the streams of one or more cameras."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import count

import numpy as np

from afpose_core.arrays import Array, Image
from afpose_core.geometry import Camera, Pose
from afpose_core.geometry.depth import DepthImage
from afpose_core.inference.detection import CARRIED, Detection
from afpose_core.inference.estimator import Expected, PoseEstimator
from afpose_core.inference.findings import Findings
from afpose_core.inference.picking import EVERYTHING, Order, Picking
from afpose_core.observation import Observation
from afpose_core.steps import Steps, advanced
from afpose_core.tracking.association import associate
from afpose_core.tracking.clock import FRAME_SECONDS, Clock
from afpose_core.tracking.following import Follower
from afpose_core.tracking.frozen_depth import FROZEN, FrozenDepthMonitor
from afpose_core.tracking.reasons import StreamReasons
from afpose_core.tracking.skipping import SkippedInstances
from afpose_core.tracking.thumbnails import thumbnail
from afpose_core.tracking.track import Track

# An instance that has not been seen for this long is gone, and its number is free.
MEMORY_SECONDS = 5.0
# After a longer pause between two frames, the last poses are not followed.
MAX_PAUSE_SECONDS = 1.0
# A pause in which frames were dropped counts as at most this long. Otherwise the extra work that
# follows a pause would make the next one longer still.
BUSY_PAUSE_SECONDS = 0.1
# The time between searches for new instances. The shorter one applies in a frame in which the
# refiner did not run, so that searches tend to fall on frames with time to spare.
SEARCH_SECONDS, IDLE_SEARCH_SECONDS = 0.5, 0.45
# While a network finds nothing, the slower search by mesh starts this often.
BACKUP_SECONDS = 2.0
UNWANTED = "what was tracked is outside the region, or `only` does not name it"


@dataclass
class _Stream:
    follower: Follower
    reasons: StreamReasons
    depth: FrozenDepthMonitor = field(default_factory=lambda: FrozenDepthMonitor(forgiven=1))
    searched_at: float = -np.inf
    backup_at: float = -np.inf
    search: tuple[Steps[Findings], Observation] | None = None
    findings: Findings | None = None


class Tracker:
    """Refines each instance from its last pose, and searches only for new or lost ones.

    An instance keeps its number while it is hidden, and has no pose meanwhile. Observations with
    a `fixed_from_camera` are fused, and their poses are in that frame. If `independent`, each
    frame is estimated by itself, and only the numbers last. `targets` has one instance for each
    object, which stays the same until it is gone.

    After each frame, `warnings` names any fault of the cameras that it shows, and `reason` says
    why there is no pose, if there is none. If the frame was searched, `rejected` has the candidates
    that were withheld, in the camera's frame.
    """

    def __init__(self, estimator: PoseEstimator, *, independent: bool = False) -> None:
        self.estimator, self.independent = estimator, independent
        self.reset()

    def reset(self) -> None:
        self.tracks: list[Track] = []
        self.targets: dict[str, int] = {}
        self.warnings: list[str] = []
        self._last: _Stream | None = None
        self._has_pose = False
        self._skipped = SkippedInstances(self.estimator)
        self._streams: dict[str, _Stream] = {}
        self._clock = Clock()

    @property
    def reason(self) -> str:
        """Reading it after each frame takes the tests of the set-up a few steps further."""
        if self._last is None or self._has_pose:
            return ""
        return self.warnings[0] if self.warnings else self._last.reasons.reason or UNWANTED

    @property
    def rejected(self) -> Sequence[Detection]:
        return self._last.findings.rejected if self._last and self._last.findings else ()

    def update(
        self,
        image: Image,
        camera: Camera,
        stamp: float,
        depth: Array | DepthImage | None = None,
        *,
        camera_pose: Pose | None = None,
        only: Iterable[str] = (),
        region: Sequence[float] | None = None,
        order: Order = "score",
    ) -> list[Detection]:
        """Return the instances in a frame, in `order`. `stamp` is its time in seconds.

        `PoseEstimator.estimate` describes the other arguments.
        """
        observation = Observation.from_image(image, camera, stamp=stamp, depth=depth)
        picking = Picking.from_values(only, region, order)
        return self.observe(replace(observation, fixed_from_camera=camera_pose), picking=picking)

    def observe(
        self,
        observation: Observation,
        *,
        afresh: bool = False,
        picking: Picking = EVERYTHING,
        is_behind: bool = False,
    ) -> list[Detection]:
        """Return the instances that this frame or another camera's fresh one shows, in order.

        `afresh` searches the whole frame, answers from it alone, and chooses new `targets`.
        `is_behind` says that the caller has dropped frames since the last one, for lack of time.
        """
        self.estimator.check(observation)
        picking.check(self.estimator.bodies)
        source = observation.source
        if (pause := self._clock.since_last_frame(source, observation.stamp)) < 0:
            self.reset()
        self._clock.advance(source, observation.stamp)
        if source not in self._streams:
            reasons = StreamReasons(search_is_slow=self.estimator.search_is_slow)
            self._streams[source] = _Stream(Follower(self.estimator), reasons)
        stream = self._streams[source]
        observation, before = stream.depth.checked(observation), self._expire(source)
        if afresh:
            self._forget_views()
        stream.findings = None
        if is_behind and pause <= MEMORY_SECONDS:
            pause = min(pause, BUSY_PAUSE_SECONDS)
        # After an endless pause nothing is followed, and the whole frame is searched.
        found = self._find(stream, observation, before, np.inf if afresh else pause, picking)
        stream.reasons.add(None if found else stream.findings, self._clock.now, in_full=afresh)
        if stream.depth.is_frozen:
            found = [replace(one, depth_fault=FROZEN) for one in found]
        for name in dict.fromkeys(one.object for one in found):
            self._assign([one for one in found if one.object == name], observation, before)
        wanted = self._keep_wanted(picking, observation.fixed_from_camera)
        shown = [
            track.detection if source in track.seen_by else replace(track.detection, origin=None)
            for track in wanted
            if track.seen_by and not track.is_withheld
        ]
        shown = self._skipped.put_last(shown)
        for detection in shown:
            self.targets.setdefault(detection.object, detection.instance)
        self.warnings, self._last, self._has_pose = self._warnings(source), stream, bool(shown)
        return shown

    def skip(self, name: str) -> Detection | None:
        """Pass over an object's target until it moves, or nothing else is left. Return it."""
        instance = self.targets.pop(name, None)
        for track in self.tracks:
            if (track.body.name, track.detection.instance) == (name, instance):
                self._skipped.add(track.detection)
                return track.detection
        return None

    def _forget_views(self) -> None:
        self.targets = {}
        for track in self.tracks:
            track.seen_by.clear()
            track.forget_poses()
        for stream in self._streams.values():
            stream.search = None

    def _keep(self, tracks: list[Track]) -> None:
        known = {(track.body.name, track.detection.instance) for track in tracks}
        self.tracks, self.targets = tracks, dict(known & self.targets.items())

    def _keep_wanted(self, picking: Picking, fixed_from_camera: Pose | None) -> list[Track]:
        """Forget the tracks that are not wanted, and return the others in order."""
        self._keep([x for x in self.tracks if not picking.why_unwanted(x.body, x.centre)])
        back = (fixed_from_camera or Pose.identity()).inverse()
        rank = picking.in_camera(fixed_from_camera).rank
        return sorted(self.tracks, key=lambda x: rank(x.detection, back.apply(x.centre)))

    def _expire(self, source: str) -> list[Track]:
        """Forget what is too old, and return the tracks that this camera's last frame showed."""
        clock = self._clock
        self._keep([one for one in self.tracks if clock.now - one.seen_at <= MEMORY_SECONDS])
        before = [track for track in self.tracks if source in track.seen_by]
        fresh = {one for one in self._streams if one != source and clock.is_fresh(one, source)}
        for track in self.tracks:
            track.seen_by &= fresh
        return before

    def _find(
        self,
        stream: _Stream,
        observation: Observation,
        before: Sequence[Track],
        pause: float,
        picking: Picking,
    ) -> list[Detection]:
        """Follow the tracks, and search at once, in steps or not at all, as needed."""
        estimator, now = self.estimator, self._clock.now
        follows = pause <= MAX_PAUSE_SECONDS and not self.independent and estimator.can_follow
        found = stream.follower.follow(observation, self.tracks, before) if follows else []
        has_changed = len(found) != len(before)
        is_idle = all(CARRIED in one.evidence for one in found)
        wait = IDLE_SEARCH_SECONDS if is_idle else SEARCH_SECONDS
        is_due = has_changed or now - stream.searched_at >= wait
        if found and (estimator.search_is_slow or not has_changed):
            if is_due and stream.search is None:
                steps = estimator.locate_in_steps(observation, known=[*found], picking=picking)
                stream.search = steps, observation
            return found + self._search_on(stream, observation, found, pause)
        slowly, stream.searched_at = estimator.search_is_slow or not follows, now
        findings = estimator.locate(observation, known=found, picking=picking, slowly=slowly)
        stream.findings = findings
        if slowly or found or findings.detections or observation.depth is None:
            stream.search, stream.backup_at = None, now
            return found + findings.detections
        if stream.search is None and now - stream.backup_at >= BACKUP_SECONDS:
            steps = estimator.locate_in_steps(observation, picking=picking)
            stream.search, stream.backup_at = (steps, observation), now
        return self._search_on(stream, observation, found, pause)

    def _search_on(
        self, stream: _Stream, observation: Observation, found: Sequence[Detection], pause: float
    ) -> list[Detection]:
        """Go on with the search of an earlier frame, and look in this one for what it has found."""
        if stream.search is None:
            return []
        steps, searched = stream.search
        if (earlier := advanced(steps, max(1, round(pause / FRAME_SECONDS)))) is None:
            return []
        stream.searched_at, stream.search = self._clock.now, None
        if searched is observation:
            return earlier.detections
        here, there = (x.fixed_from_camera or Pose.identity() for x in (observation, searched))
        expected = [Expected(x.object, here.inverse() @ there @ x.pose) for x in earlier.detections]
        again = self.estimator.locate(observation, expected=expected, known=found, search=False)
        return again.detections

    def _assign(
        self, found: Sequence[Detection], observation: Observation, before: Sequence[Track]
    ) -> None:
        """Give one object's detections to its tracks, or to new ones."""
        body, now = self.estimator.body(found[0].object), self._clock.now
        tracks = [track for track in self.tracks if track.body.name == body.name]
        pairs = associate(found, tracks, observation, now, in_last_frame=before)
        taken = {track.detection.instance for track in tracks}
        free = (number for number in count() if number not in taken)
        place, background = observation.fixed_from_camera, thumbnail(observation.image)
        for index, detection in enumerate(one.seen_from(place) if place else one for one in found):
            if index in pairs:
                track = tracks[pairs[index]]
            else:
                self.tracks.append(track := Track(body, detection, next(free)))
            if self.independent:
                track.forget_poses()
            track.background = background
            track.update(detection, observation, now)

    def _warnings(self, source: str) -> list[str]:
        warnings = [FROZEN] * self._streams[source].depth.is_frozen
        for other, seconds in self._clock.offsets(source).items():
            warnings.append(
                f"the stamps of {_named(other)} are {seconds:.0f} s ahead of those of "
                f"{_named(source)}, so their views are not combined: synchronise their clocks"
            )
        apart: dict[tuple[str, str], float] = {}
        for track in self.tracks:
            apart |= track.disagreement.distances(lasting=not track.is_withheld)
        for (first, second), metres in apart.items():
            warnings.append(
                f"{_named(first)} and {_named(second)} see the same object about "
                f"{float(f'{1000 * metres:.1g}'):.0f} mm apart: check their extrinsic calibration"
            )
        return warnings


def _named(source: str) -> str:
    return f"the camera {source}" if source else "the default camera"
