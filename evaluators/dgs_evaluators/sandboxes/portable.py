"""The plain worker where forking is missing or unsafe: a new Python for each program."""

import json
import platform
import tempfile
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE, Popen
from typing import IO

import psutil

from dgs_core.errors import InfrastructureError
from dgs_evaluators.harness import wire
from dgs_evaluators.sandboxes.base import Workload
from dgs_evaluators.sandboxes.lanes import Transcript, start_python
from dgs_evaluators.sandboxes.libraries import HARNESS, Libraries, python_arguments

_TICK = 0.02


class OneShotLane:
    def __init__(self, libraries: Libraries) -> None:
        self._path = sorted({str(Path(path).parent) for path in libraries.paths})
        self._packages = libraries.packages
        self._closed = threading.Event()
        self._running = threading.Lock()

    def start(self) -> str:
        return platform.python_version()

    def run(self, job: wire.Job, workload: Workload) -> Transcript:
        arguments = python_arguments("run_once", str(HARNESS.parent), self._path)
        # A new process costs too much to pause a program just to see whether it can be spread.
        job = {**job, "pause_after": 10 * job["pause_after"]}
        with (
            self._running,
            tempfile.TemporaryDirectory(prefix="dgs-sandbox-", ignore_cleanup_errors=True) as cwd,
            start_python([*arguments, *self._packages], cwd=cwd, stderr=PIPE) as process,
            ThreadPoolExecutor(2) as readers,
        ):
            assert process.stdin and process.stdout and process.stderr
            try:
                output = readers.submit(_start_of, process.stderr)
                with suppress(OSError):
                    wire.send(process.stdin.write, wire.JOB, json.dumps(job).encode())
                    wire.send(process.stdin.write, wire.PAYLOAD, workload.payload)
                    process.stdin.flush()
                spent, reason = wire.read_start(process.stdout.read)
                results = readers.submit(process.stdout.read, wire.MAX_RESULT_BYTES + 1)
                stopped, used = ("", 0.0) if reason else self._watch(process, job, spent, results)
            except ChildProcessError as error:
                raise InfrastructureError(f"The plain worker failed: {error}.") from error
            finally:
                with suppress(psutil.Error):
                    for child in psutil.Process(process.pid).children(recursive=True):
                        child.kill()
                process.kill()
                with suppress(OSError):
                    process.stdin.close()
        ending: wire.Ending = {
            "status": process.returncode,
            "cpu_seconds": used,
            "stopped": "load" if reason else stopped,
            "detail": reason,
            "in_setup": False,
        }
        return Transcript(bytearray(results.result()), output.result(), ending)

    def close(self) -> None:
        self._closed.set()
        with self._running:
            pass

    def _watch(
        self, process: Popen[bytes], job: wire.Job, spent: float, results: Future[bytes]
    ) -> tuple[str, float]:
        """Why the program must be ended, if it must, and the CPU time it was last seen to use."""
        deadline = time.monotonic() + wire.wall_limit(wire.whole_limit(job))
        used, most = 0.0, None
        while not self._closed.is_set():
            with suppress(psutil.Error):
                # On Windows, a virtual environment's Python is a launcher for the real one.
                root = psutil.Process(process.pid)
                python = [root, *root.children()][-1] if psutil.WINDOWS else root
                used = max(sum(python.cpu_times()[:2]) - spent, used)
                resident = python.memory_info().rss
                most = most or resident + job["memory_mb"] * 2**20
                if resident > most:
                    return "memory", used
            if used > wire.whole_limit(job):
                return "cpu", used
            if time.monotonic() > deadline:
                return "wall", used
            if process.poll() is not None:
                return "", used
            if not results.done():
                wait([results], _TICK)
            elif len(results.result()) > wire.MAX_RESULT_BYTES:
                return "result", used
            else:
                time.sleep(_TICK / 10)
        raise InfrastructureError("The sandbox is closed.")


def _start_of(stream: IO[bytes]) -> bytes:
    start = stream.read(wire.MAX_OUTPUT_BYTES)
    while stream.read(2**16):
        pass
    return start
