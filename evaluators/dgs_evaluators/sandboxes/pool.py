"""Shares the cores among programs, and spreads a heavy program over those that are idle."""

import math
import secrets
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import pairwise
from operator import methodcaller

from dgs_core.errors import InfrastructureError
from dgs_evaluators.harness import wire
from dgs_evaluators.sandboxes.base import Limits, Outcome, Workload
from dgs_evaluators.sandboxes.lanes import Lane, Transcript
from dgs_evaluators.sandboxes.verdict import Tally

# CPU seconds of work that pay for one more process, and for starting one more lane.
_SHARE_SECONDS = 0.015
_LANE_SECONDS = 0.5
# A program that runs alone for this long is paused, to see whether it can be spread.
_FIRST_PAUSE_SECONDS = 0.1


class Pool:
    """A `Sandbox` of up to `cores` lanes, started as they are needed."""

    def __init__(
        self, kind: str, new_lane: Callable[[], Lane], *, cores: int, pins: Sequence[str]
    ) -> None:
        self.kind = kind
        self._new_lane, self._cores = new_lane, cores
        self._lock = threading.Lock()
        self._closed = False
        self._lanes: set[Lane] = set()
        self._idle: list[Lane] = []
        self._busy = 0  # cores that are taken, whether or not their lane has started
        self._line: deque[threading.Event] = deque()
        self._cpu_seconds = 0.0
        self._seconds_per_instance: dict[str, float] = {}
        lane, python = self._start_lane()
        self._idle.append(lane)
        self.identity = " ".join((kind, f"python=={python}", *pins))

    def run(
        self, code: str, workload: Workload, limits: Limits, subset: Sequence[int] | None = None
    ) -> Outcome:
        asked = range(workload.size) if subset is None else [int(index) for index in subset]
        # Tasks often list instances by size. In this order, any stretch has some of each.
        indices = sorted(set(asked), key=lambda index: f"{index:032b}"[::-1])
        if indices and not 0 <= min(indices) <= max(indices) < workload.size:
            raise IndexError(f"The subset names an instance outside 0 to {workload.size - 1}.")
        job: wire.Job = {
            "code": code,
            "function_name": workload.function_name,
            "shared": workload.shared,
            "digest": workload.digest,
            "indices": indices,
            "cpu_seconds": limits.cpu_seconds,
            "memory_mb": limits.memory_mb,
            "pause_after": math.inf,
            "token": secrets.randbits(64),
            "keep": [],
            "foreign": workload.foreign,
        }
        tally = Tally(limits, job)
        self._wait_for_core()
        try:
            self._run_all(job, workload, tally)
        finally:
            self._release_core()
        position = {index: place for place, index in enumerate(indices)}
        return tally.outcome([position[index] for index in asked])

    def close(self) -> None:
        with self._lock:
            self._closed = True
            lanes = list(self._lanes)
            while self._line:
                self._line.popleft().set()
        # Side by side, as removing a container is slow. At the interpreter's exit, in turn.
        with suppress(RuntimeError), ThreadPoolExecutor(self._cores) as closers:
            closers.map(methodcaller("close"), lanes)
        for lane in lanes:
            lane.close()

    def _run_all(self, job: wire.Job, workload: Workload, tally: Tally) -> None:
        indices = job["indices"]
        usual = cost = self._seconds_per_instance.get(workload.digest, 0.0)
        while not tally.failure and (rest := indices[len(tally.answers) :]):
            step = job.copy()
            step["indices"] = rest
            step["cpu_seconds"] -= tally.cpu_seconds
            if extra := self._take_idle_cores(len(rest) - 1, cost * len(rest)):
                self._spread(step, workload, tally, extra + 1)
            else:
                if self._cores > 1:
                    step["pause_after"] = max(_FIRST_PAUSE_SECONDS, tally.cpu_seconds)
                tally.add(self._run_on_lane(step, workload), at_least=1, at_most=len(rest))
            cost = tally.cpu_seconds / max(len(tally.answers), 1)
        with self._lock:
            self._cpu_seconds += tally.cpu_seconds
            if not tally.failure:
                self._seconds_per_instance[workload.digest] = (usual + cost) / 2 if usual else cost

    def _spread(self, job: wire.Job, workload: Workload, tally: Tally, width: int) -> None:
        """Run consecutive shares side by side. Releases the `width - 1` extra cores."""
        edges = [len(job["indices"]) * share // width for share in range(width + 1)]
        shares: list[wire.Job] = [
            {**job, "indices": job["indices"][start:stop]} for start, stop in pairwise(edges)
        ]

        def run_extra(share: wire.Job) -> Transcript:
            try:
                return self._run_on_lane(share, workload)
            finally:
                self._release_core()

        helpers = ThreadPoolExecutor(width - 1)
        others = helpers.map(run_extra, shares[1:])
        # Not waited for here, so that Ctrl-C is prompt.
        helpers.shutdown(wait=False)
        transcripts = [self._run_on_lane(shares[0], workload), *others]
        for share, transcript in zip(shares, transcripts, strict=True):
            count = len(share["indices"])
            tally.add(transcript, at_least=count, at_most=count)

    def _run_on_lane(self, job: wire.Job, workload: Workload) -> Transcript:
        with self._lock:
            self._refuse_if_closed()
            lane = self._idle.pop() if self._idle else None
        lane = lane or self._start_lane()[0]
        try:
            transcript = lane.run(job, workload)
        except BaseException:
            # What ended this lane has probably ended the idle ones, and a retry should succeed.
            with self._lock:
                stale, self._idle = self._idle, []
            for each in (lane, *stale):
                self._discard(each)
            self._refuse_if_closed()
            raise
        with self._lock:
            self._refuse_if_closed()
            self._idle.append(lane)
        return transcript

    def _start_lane(self) -> tuple[Lane, str]:
        lane = self._new_lane()
        try:
            with self._lock:
                self._refuse_if_closed()
                self._lanes.add(lane)
            return lane, lane.start()
        except BaseException:
            self._discard(lane)
            raise

    def _discard(self, lane: Lane) -> None:
        lane.close()
        with self._lock:
            self._lanes.discard(lane)

    def _wait_for_core(self) -> None:
        turn = threading.Event()
        with self._lock:
            self._refuse_if_closed()
            if self._busy < self._cores:
                self._busy += 1
                return
            self._line.append(turn)
        try:
            turn.wait()
        except BaseException:
            with self._lock:
                if not turn.is_set():
                    self._line.remove(turn)
                    raise
            self._release_core()
            raise

    def _take_idle_cores(self, most: int, seconds: float) -> int:
        with self._lock:
            affordable = max(len(self._lanes), int((self._cpu_seconds + seconds) / _LANE_SECONDS))
            free = min(self._cores, affordable) - self._busy
            taken = max(min(most, free, int(seconds / _SHARE_SECONDS) - 1), 0)
            self._busy += taken
            return taken

    def _release_core(self) -> None:
        with self._lock:
            if self._line:
                self._line.popleft().set()
            else:
                self._busy -= 1

    def _refuse_if_closed(self) -> None:
        if self._closed:
            raise InfrastructureError("The sandbox is closed.")
