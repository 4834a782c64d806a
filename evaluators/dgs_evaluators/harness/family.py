"""The processes of another tool's evaluator, which may start more than one. The worker's view.

The kernel asks the worker before each fork and each signal, so there are never more processes than
the limit, and no signal leaves the family. Orphans become the worker's children.
"""

import errno
import fcntl
import mmap
import os
import re
import select
import signal
import socket
import struct
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from . import wire

_REQUEST = struct.Struct("=QIIiIQ6Q")  # id, pid, flags, call, architecture, address, arguments
_RESPONSE = struct.Struct("=QqiI")  # id, value, error, flags
_RECEIVE, _RESPOND, _CONTINUE = 0xC0502100, 0xC0182101, 1
_PROPORTIONAL = re.compile(rb"Pss_(?:Anon|Shmem):\s*(\d+)")


def can_be_followed() -> bool:
    return Path(f"/proc/self/task/{os.getpid()}/children").exists()


class _Member(NamedTuple):
    is_asleep: bool
    group: int
    seconds: float
    children_seconds: float
    threads: int
    resident: int


class Family:
    """The process `pid` and its descendants.

    Attributes:
        stage: How many stages have begun. The first process announces each, over `line`.
        has_signalled: A fatal signal may have come from within.
        is_crowded: A fork has been refused.
    """

    def __init__(
        self, pid: int, line: socket.socket, job: wire.Job, signal_calls: frozenset[int]
    ) -> None:
        assert job["foreign"]
        self._pid, self._line, self._signal_calls = pid, line, signal_calls
        self._most_stages, self._most_bytes = job["foreign"]["stages"], job["memory_mb"] * 2**20
        self._most_bytes += _look_at(os.getpid()).resident  # the libraries
        self._gate: int | None = None
        self._own_seconds: dict[int, float] = {}
        self._reaped_seconds = 0.0
        self.descriptors = [line.fileno()]
        self.stage = 0
        self.has_signalled = self.is_crowded = False

    def attend(self, descriptor: int) -> None:
        """Answer what has come in on one of the `descriptors`."""
        if descriptor == self._gate:
            self._judge(descriptor)
            return
        message, passed = b"", list[int]()
        with suppress(OSError):
            message, passed, _, _ = socket.recv_fds(self._line, 1, 1)
        if passed:
            self._gate = passed[0]
            self.descriptors.append(self._gate)
        elif message and self.stage < self._most_stages:
            self.stage += 1
            with suppress(OSError):
                self._line.send(message, socket.MSG_DONTWAIT)
        else:
            self.descriptors.remove(descriptor)

    def census(self) -> tuple[float, bool, int]:
        """CPU seconds so far, whether all are asleep, and the number of threads."""
        members = self._members()
        self._own_seconds |= {pid: member.seconds for pid, member in members.items()}
        # Children that are never waited for show in the first sum, and brief ones in the second.
        inherited = sum(member.seconds + member.children_seconds for member in members.values())
        seconds = max(sum(self._own_seconds.values()), inherited + self._reaped_seconds)
        is_asleep = all(member.is_asleep for member in members.values())
        return seconds, is_asleep, sum(member.threads for member in members.values())

    def is_too_large(self) -> bool:
        """Each process has the memory limit to itself. This holds all of them to it together."""
        resident = {pid: member.resident for pid, member in self._members().items()}
        if len(resident) < 2 or sum(resident.values()) <= self._most_bytes:
            return False
        for pid in resident:
            with suppress(OSError):  # Counts a page that forks share only once.
                shares = _PROPORTIONAL.findall(Path(f"/proc/{pid}/smaps_rollup").read_bytes())
                resident[pid] = 1024 * sum(map(int, shares))
        return sum(resident.values()) > self._most_bytes

    def end_orphans(self) -> float:
        """End and reap all but the first process, which has ended. Returns their CPU seconds."""
        while orphans := set(_children(os.getpid())) - {self._pid}:
            for pid in orphans:
                os.kill(pid, signal.SIGKILL)
            for pid in orphans:
                self._reap(pid, 0)
        return self._reaped_seconds

    def close(self) -> None:
        self._line.close()
        if self._gate is not None:
            os.close(self._gate)

    def _judge(self, gate: int) -> None:
        poll = select.poll()
        poll.register(gate)
        if any(event & select.POLLHUP for _, event in poll.poll(0)):  # The last process has gone.
            self.descriptors.remove(gate)
            return
        with suppress(OSError):  # The caller has been ended meanwhile.
            request = _REQUEST.unpack(fcntl.ioctl(gate, _RECEIVE, bytes(_REQUEST.size)))
            number, call, members = request[0], request[3], self._members()
            if call in self._signal_calls:
                target = struct.unpack("i", struct.pack("I", request[6] % 2**32))[0]
                # The first process leads a session, so no group of the family's holds a stranger.
                groups = {-member.group for member in members.values()} - {-1}
                error = 0 if target in {0, *members, *groups} else errno.ESRCH
                self.has_signalled |= not error
            else:
                self.is_crowded |= len(members) >= wire.MAX_PROCESSES
                error = errno.EAGAIN if self.is_crowded else 0
            fcntl.ioctl(
                gate, _RESPOND, _RESPONSE.pack(number, 0, -error, 0 if error else _CONTINUE)
            )

    def _members(self) -> dict[int, _Member]:
        orphans = set(_children(os.getpid())) - {self._pid}
        pending = [self._pid, *(pid for pid in orphans if not self._reap(pid, os.WNOHANG))]
        members = {}
        while pending:
            pid = pending.pop()
            with suppress(OSError):
                members[pid] = _look_at(pid)
                pending += _children(pid)
        return members

    def _reap(self, pid: int, options: int) -> bool:
        ended, _, usage = os.wait4(pid, options)
        self._reaped_seconds += usage.ru_utime + usage.ru_stime if ended else 0
        return bool(ended)


def _children(pid: int) -> list[int]:
    found: list[int] = []
    with suppress(OSError):
        for thread in Path(f"/proc/{pid}/task").iterdir():
            with suppress(OSError):
                found += map(int, (thread / "children").read_bytes().split())
    return found


def _look_at(pid: int) -> _Member:
    state, *rest = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2].split()
    fields, ticks = [0, *map(int, rest[:21])], os.sysconf("SC_CLK_TCK")
    return _Member(
        is_asleep=state in b"STZ",
        group=fields[2],
        seconds=sum(fields[11:13]) / ticks,
        children_seconds=sum(fields[13:15]) / ticks,
        threads=fields[17],
        resident=fields[21] * mmap.PAGESIZE,
    )
