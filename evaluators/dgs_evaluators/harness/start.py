"""The entry points. They set up the import path, so NumPy is loaded only after that."""

import json
import mmap
import os
import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from io import FileIO
from pathlib import Path

from . import scratch, wire


def serve() -> None:
    """Be a warm worker until the host goes away."""
    requests, replies = _take_standard_streams()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # If the host ignores it, `wait` would fail.
    with suppress(EOFError, BrokenPipeError), ExitStack() as cleanup:
        setup: wire.Setup = json.loads(_receive(requests).read())
        if setup["kind"] == "docker":
            _enter_scratch(Path.cwd())
        else:
            _enter_scratch(cleanup.enter_context(_own_folders(setup["libraries"])))
        try:
            from .worker import Worker

            worker = Worker(setup, requests, replies)
        except Exception as error:
            wire.send(replies.write, wire.REFUSED, f"{type(error).__name__}: {error}".encode())
            return
        wire.send(replies.write, wire.READY, sys.version.split()[0].encode())
        worker.serve(partial(_receive, requests))


@contextmanager
def _own_folders(libraries: list[str]) -> Iterator[Path]:
    """Stand in for an image: a scratch folder, and links to just the packages that are allowed."""
    folder = Path(tempfile.mkdtemp(prefix="dgs-sandbox-")).resolve()
    links, writable = folder / "libraries", folder / "scratch"
    writable.mkdir()
    try:
        links.mkdir()
        for name, path in {Path(path).name: path for path in libraries}.items():
            (links / name).symlink_to(path)
        sys.path.append(str(links))
        yield writable
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        scratch.empty(writable)
        shutil.rmtree(folder)


def run_once() -> None:
    """Run one program, where there is no safe fork. The host watches the limits."""
    requests, replies = _take_standard_streams()
    os.dup2(2, 1)
    _enter_scratch(Path.cwd())
    from . import foreign, preload, program, workload

    preload.common(sys.argv[1:])
    program.make_seedless_generators_repeatable()
    program.hide_harness()
    job: wire.Job = json.loads(_receive(requests).read())
    preload.scipy_for_program(job["code"])
    try:
        loaded = (foreign.unpack if job["foreign"] else workload.load)(_receive(requests))
    except Exception as error:
        replies.write(wire.start_message(error))
        return

    def exit_with_host() -> None:
        with suppress(OSError):
            requests.read(1)
        os._exit(1)

    threading.Thread(target=exit_with_host, daemon=True).start()
    replies.write(wire.start_message())
    results = os.fdopen(replies.fileno(), "wb")
    if isinstance(loaded, dict):
        foreign.run(job, loaded, results, begin_stage=lambda: None)
    program.run(job, *loaded, results)


def _take_standard_streams() -> tuple[FileIO, FileIO]:
    """Move the host's pipes aside. Reading standard input then fails, and printing is lost."""
    requests, replies = FileIO(os.dup(0), "r"), FileIO(os.dup(1), "w")
    null = os.open(os.devnull, os.O_WRONLY)
    os.dup2(null, 0)
    os.dup2(null, 1)
    os.close(null)
    sys.stdout = open(1, "w", 1, "utf-8", "backslashreplace", closefd=False)  # noqa: SIM115
    return requests, replies


def _enter_scratch(path: Path) -> None:
    os.chdir(path)
    tempfile.tempdir = os.environ["HOME"] = os.environ["TMPDIR"] = str(path)


def _receive(requests: FileIO) -> mmap.mmap:
    """A message's body, in a mapping of its own: once closed, no copy of it is left in memory."""
    header = bytearray(wire.HEADER.size)
    _fill(requests, memoryview(header))
    body = mmap.mmap(-1, wire.HEADER.unpack(header)[1])
    with memoryview(body) as view:
        _fill(requests, view)
    return body


def _fill(requests: FileIO, view: memoryview) -> None:
    filled = 0
    while filled < len(view):
        size = requests.readinto(view[filled:])
        if not size:
            raise EOFError
        filled += size
