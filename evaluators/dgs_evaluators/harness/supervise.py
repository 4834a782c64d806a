"""Watches a program's process from outside: relays what it writes and ends it at a limit."""

import mmap
import os
import select
import signal
import time
from functools import partial
from pathlib import Path
from typing import BinaryIO

from . import wire
from .family import Family
from .scratch import is_overfull

_TICK = 0.05
_MIN_IDLE_SECONDS = 2.0
_FULL_PIPE_BYTES = 2**15
_HAS_ENDED = os.WEXITED | os.WNOHANG | os.WNOWAIT


class Supervisor:
    def __init__(self, requests: BinaryIO, replies: BinaryIO, scratch: Path) -> None:
        self._requests, self._replies, self._scratch = requests, replies, scratch
        # Later programs must not find this one's answers in their memory.
        buffer = mmap.mmap(-1, 2**20, flags=mmap.MAP_PRIVATE)
        buffer.madvise(mmap.MADV_DONTFORK)
        self._buffer = memoryview(buffer)

    def watch(
        self,
        pid: int,
        results: int,
        output: int,
        spent: float,
        job: wire.Job,
        family: Family | None,
    ) -> str:
        """Return why the process must be ended, or "" once it has ended. It is not reaped.

        Args:
            spent: CPU seconds that the process took before the program began.
            family: For another tool's evaluator, whose processes count together.
        """
        room = {results: wire.MAX_RESULT_BYTES, output: wire.MAX_OUTPUT_BYTES}
        pipes = {results: wire.RESULT, output: wire.OUTPUT}
        given = job["foreign"]["room"] if job["foreign"] else 0
        census = family.census if family else partial(_census, pid)
        limit = max(job["cpu_seconds"], wire.SETUP_SECONDS) if family else job["cpu_seconds"]
        checked, used, wall, idle, stage = time.monotonic(), 0.0, 0.0, 0.0, 0
        was_blocked = False
        while True:
            if (family or not pipes) and os.waitid(os.P_PID, pid, _HAS_ENDED):
                if not pipes:
                    return "scratch" if is_overfull(self._scratch, given) else ""
                if family:
                    family.end_orphans()  # They hold the pipes open.
            host, others = self._requests.fileno(), family.descriptors if family else []
            if not pipes and not others:
                signal.sigtimedwait([signal.SIGCHLD], _TICK)
            waited = _TICK if pipes or others else 0
            for ready in select.select([host, *pipes, *others], [], [], waited)[0]:
                if ready == host:
                    raise EOFError  # During a job the host says nothing, so it has gone.
                if family and ready not in pipes:
                    family.attend(ready)
                    continue
                size = os.readv(ready, [self._buffer])
                if not size:
                    del pipes[ready]
                elif room[ready] > 0:
                    self._relay(pipes[ready], min(size, room[ready]))
                room[ready] -= size
                was_blocked |= size >= _FULL_PIPE_BYTES
            if room[results] < 0:
                return "result"
            if family and family.is_crowded:
                return "processes"
            if family and family.stage > stage:
                stage, spent, limit = family.stage, census()[0], job["cpu_seconds"]
                used = wall = idle = 0.0
            now = time.monotonic()
            if now - checked < _TICK:
                continue
            # A long gap is a suspended machine or a stopped host, not the program's doing.
            step, checked = min(now - checked, 1.0), now
            seconds, is_asleep, threads = census()
            before, used = used, seconds - spent
            if int(wall + step) > int(wall):
                self._relay(wire.OUTPUT, 0)  # Tells the host that the worker is alive.
            wall += step
            # Waiting for a core, or for a full pipe to be read, is not the program's choice.
            if is_asleep and used - before < step / 20 and not was_blocked:
                idle += step
            was_blocked = False
            if used > limit:
                return "cpu"
            if idle > max(limit, _MIN_IDLE_SECONDS) or wall > wire.wall_limit(limit):
                return "wall"
            if threads > wire.MAX_THREADS:
                return "threads"
            if family and family.is_too_large():
                return "memory"
            if is_overfull(self._scratch, given):
                return "scratch"

    def _relay(self, tag: bytes, size: int) -> None:
        pieces = [memoryview(wire.HEADER.pack(tag, size)), self._buffer[:size]]
        written = os.writev(self._replies.fileno(), pieces)
        for piece in pieces:
            while written < len(piece):
                written += os.write(self._replies.fileno(), piece[written:])
            written -= len(piece)


def _census(pid: int) -> tuple[float, bool, int]:
    """CPU seconds so far, whether the process is asleep, and the number of its threads."""
    cpu_clock = (~pid << 3) | 2  # Linux's id for the CPU clock of a whole process
    fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2].split()
    return time.clock_gettime(cpu_clock), fields[0] == b"S", int(fields[17])
