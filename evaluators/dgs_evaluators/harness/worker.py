"""A warm Linux worker: it holds the libraries and workloads, and forks for each program."""

import fcntl
import gc
import json
import mmap
import os
import resource
import signal
import socket
import sys
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import BinaryIO, NamedTuple, NoReturn

from . import confine, foreign, preload, program, scratch, wire, workload
from .family import Family, can_be_followed
from .supervise import Supervisor

_MAX_OPEN_FILES = 64


class _Rules(NamedTuple):
    limit_files: Callable[[], None]
    limit_calls: Callable[[], None]


class Worker:
    """Made in the scratch folder, with the libraries' folder last on `sys.path`."""

    def __init__(self, setup: wire.Setup, requests: BinaryIO, replies: BinaryIO) -> None:
        self._requests, self._replies = requests, replies
        self._confined = setup["kind"] != "none"
        self._scratch = Path.cwd()
        self._payloads: dict[str, mmap.mmap] = {}
        self._supervisor = Supervisor(requests, replies, self._scratch)
        self._prctl = confine.open_prctl()
        self._kind, self._libraries = setup["kind"], [sys.path[-1], *setup["libraries"]]
        self._rules = self._make_rules(family=False)
        self._check_confinement()
        # Closes this process's memory and descriptors to others, and prevents core dumps.
        self._prctl(confine.PR_SET_DUMPABLE, 0)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
        preload.common(setup["packages"])
        program.make_seedless_generators_repeatable()
        program.hide_harness()

    def serve(self, receive: Callable[[], mmap.mmap]) -> NoReturn:
        while True:
            with receive() as message:
                job: wire.Job = json.loads(message.read())
            for digest in self._payloads.keys() - job["keep"]:
                self._payloads.pop(digest).close()
            if job["digest"] not in self._payloads:
                self._payloads[job["digest"]] = receive()
                if job["foreign"]:
                    preload.modules(job["foreign"]["imports"])
                else:
                    preload.scipy_for_workload(self._payloads[job["digest"]])
            preload.scipy_for_program(job["code"])
            gc.freeze()  # A collection in the child would copy every page that it visits.
            ending = json.dumps(self._run(job)).encode()
            scratch.empty(self._scratch)
            self._replies.write(wire.HEADER.pack(wire.END, len(ending)) + ending)

    def _make_rules(self, *, family: bool) -> _Rules:
        files: Callable[[], None] = lambda: None  # noqa: E731
        calls = files
        if self._kind == "local":
            files = confine.file_rules(self._scratch, map(Path, self._libraries), family=family)
        if self._confined:
            calls = confine.system_call_filter(family=family)
        return _Rules(files, calls)

    def _check_confinement(self) -> None:
        """A kernel that refuses it must show when the sandbox is chosen, not during a run."""
        if (pid := os.fork()) == 0:
            try:
                self._rules.limit_files()
                self._rules.limit_calls()
                os._exit(0)
            finally:
                os._exit(1)
        if os.waitpid(pid, 0)[1]:
            raise OSError("the kernel refused the Landlock or seccomp rules")

    @cached_property
    def _for_families(self) -> tuple[_Rules, confine.Gate | None]:
        """Made when another tool's evaluator first comes."""
        self._prctl(confine.PR_SET_CHILD_SUBREAPER, 1)
        gate = confine.Gate(can_open=can_be_followed()) if self._confined else None
        return self._make_rules(family=True), gate

    def _run(self, job: wire.Job) -> wire.Ending:
        (results, results_end), (output, output_end) = os.pipe(), os.pipe()
        gate = self._for_families[1] if job["foreign"] else None
        line, line_end = socket.socketpair() if job["foreign"] else (None, None)
        worker, pid = os.getpid(), os.fork()
        if pid == 0:
            try:
                self._become_program(job, worker, results_end, output_end, line_end)
            finally:
                os._exit(1)
        spent, stopped, detail, family = 0.0, "", "", None
        try:
            os.close(results_end)
            os.close(output_end)
            if line and line_end:
                line_end.close()
                family = Family(pid, line, job, gate.signal_calls if gate else frozenset())
            spent, detail = wire.read_start(partial(os.read, results))
            if detail:
                stopped = "load"
            else:
                stopped = self._supervisor.watch(pid, results, output, spent, job, family)
        except ChildProcessError:
            stopped = "killed"
        finally:
            os.kill(pid, signal.SIGKILL)
            _, status, usage = os.wait4(pid, 0)
            seconds = usage.ru_utime + usage.ru_stime
            if family:
                seconds += family.end_orphans()
                family.close()
            os.close(results)
            os.close(output)
        status = os.waitstatus_to_exitcode(status)
        is_mute = self._confined and not (family and family.has_signalled)
        if not stopped and is_mute and status in (-signal.SIGKILL, -signal.SIGTERM):
            # It sent no signal, so the machine ran out of memory or somebody ended it.
            grown_mb = (usage.ru_maxrss - resource.getrusage(resource.RUSAGE_SELF).ru_maxrss) / 1024
            stopped = "memory" if grown_mb > min(job["memory_mb"] / 2, 1024) else "killed"
        return {
            "status": status,
            "cpu_seconds": max(seconds - spent, 0.0),
            "stopped": stopped,
            "detail": detail,
            "in_setup": family is not None and not family.stage,
        }

    def _become_program(
        self, job: wire.Job, worker: int, results: int, output: int, line: socket.socket | None
    ) -> None:
        self._prctl(confine.PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() != worker:
            return
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        os.dup2(output, 1)
        os.dup2(output, 2)
        sizes = os.open("/proc/self/statm", os.O_RDONLY)
        rules, gate = self._for_families if line else (self._rules, None)
        rules.limit_files()
        kept = [results, sizes, *([line.detach()] if line else [])]
        for number, copy in enumerate([fcntl.fcntl(one, fcntl.F_DUPFD, 16) for one in kept], 3):
            os.dup2(copy, number, inheritable=False)
        os.closerange(3 + len(kept), 1024)
        try:
            loaded = (foreign.unpack if line else workload.load)(self._payloads[job["digest"]])
        except Exception as error:
            os.write(3, wire.start_message(error))
            return
        # Unmapped, the other workloads are not in this process at all.
        for payload in self._payloads.values():
            payload.close()
        mapped = int(os.read(4, 100).split()[0]) * mmap.PAGESIZE
        os.close(4)
        _lower_limit(resource.RLIMIT_AS, mapped + job["memory_mb"] * 2**20)
        _lower_limit(resource.RLIMIT_FSIZE, wire.MAX_SCRATCH_BYTES)
        _lower_limit(resource.RLIMIT_NOFILE, _MAX_OPEN_FILES)
        begin_stage = self._found_family(job, socket.socket(fileno=5), gate) if line else None
        rules.limit_calls()
        os.write(3, wire.start_message())
        stream = os.fdopen(3, "wb", buffering=2**16)
        if isinstance(loaded, dict):
            assert begin_stage
            foreign.run(job, loaded, stream, begin_stage)
        program.run(job, *loaded, stream)

    def _found_family(
        self, job: wire.Job, line: socket.socket, gate: confine.Gate | None
    ) -> Callable[[], None]:
        """Let this process start others. Returns what tells the worker that a stage begins."""
        os.setsid()
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGCHLD])
        # Ends a busy process even if the worker is killed.
        _lower_limit(resource.RLIMIT_CPU, int(wire.whole_limit(job)) + 60)
        _lower_limit(resource.RLIMIT_CORE, 0)
        self._prctl(confine.PR_SET_DUMPABLE, 1)  # or the worker could not measure its memory
        if gate:
            gate.enter(line)

        def begin_stage() -> None:
            line.send(b"s")
            line.recv(1)

        return begin_stage


def _lower_limit(what: int, value: int) -> None:
    ceiling = resource.getrlimit(what)[1]
    if ceiling != resource.RLIM_INFINITY:
        value = min(value, ceiling)
    resource.setrlimit(what, (value, value))
