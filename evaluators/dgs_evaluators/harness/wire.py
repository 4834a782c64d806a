"""The messages between the host, a worker and the process that runs one program."""

import struct
import time
from collections.abc import Callable
from typing import TypedDict

HEADER = struct.Struct("<cQ")  # tag, length
# Host to worker.
SETUP, JOB, PAYLOAD = b"s", b"j", b"p"
# Worker to host. RESULT and OUTPUT carry the program's bytes; only END is the worker's own word.
READY, REFUSED, RESULT, OUTPUT, END = b"y", b"n", b"r", b"o", b"e"
_START = struct.Struct("<dH")  # CPU seconds so far, length of the reason for not starting

MAX_OUTPUT_BYTES = 4096
MAX_RESULT_BYTES = 512 * 2**20
MAX_SCRATCH_BYTES = 64 * 2**20
MAX_THREADS = 128
# For other tools' evaluators.
MAX_PROCESSES = 32
SETUP_SECONDS = 120.0
ENTRY_BYTES = 16 * 2**10  # the least that a file counts as, so that empty ones are bounded too


class Setup(TypedDict):
    """How a worker starts.

    Attributes:
        kind: `docker`, `local` or `none`.
        libraries: Files and folders that make up the importable packages, outside an image.
        packages: Imported once, before any program.
    """

    kind: str
    libraries: list[str]
    packages: list[str]


class Foreign(TypedDict):
    """What sets a job for another tool's evaluator apart.

    Attributes:
        imports: Modules of the allowed packages, which the worker may import beforehand.
        room: The bytes that the evaluator's own files take in the scratch folder.
        stages: How often it may start the time limit afresh. Until it does, it is setting up.
    """

    imports: list[str]
    room: int
    stages: int


class Job(TypedDict):
    """One program on some instances.

    Attributes:
        shared: The arguments that are not copied, or None if the score needs no shield.
        pause_after: CPU seconds after which no further instance is begun.
        token: Marks the harness's records, so that a program's own writes cannot pass for them.
        keep: The workloads that the worker should hold. One that is new follows as a PAYLOAD.
    """

    code: str
    function_name: str
    shared: tuple[int | str, ...] | None
    digest: str
    indices: list[int]
    cpu_seconds: float
    memory_mb: int
    pause_after: float
    token: int
    keep: list[str]
    foreign: Foreign | None


class Ending(TypedDict):
    """How a program's process ended.

    Attributes:
        status: The exit status, or minus the signal.
        stopped: Why it was ended from outside, or could not begin; empty if it ended by itself.
        in_setup: Another tool's evaluator had not come to the program yet.
    """

    status: int
    cpu_seconds: float
    stopped: str
    detail: str
    in_setup: bool


def send(write: Callable[[bytes], object], tag: bytes, body: bytes = b"") -> None:
    write(HEADER.pack(tag, len(body)))
    write(body)


def start_message(error: Exception | None = None) -> bytes:
    """The first thing that a program's process writes, before any of the program has run."""
    reason = f"{type(error).__name__}: {error}"[:500].encode(errors="replace") if error else b""
    return _START.pack(time.process_time(), len(reason)) + reason


def read_start(read: Callable[[int], bytes]) -> tuple[float, str]:
    """The CPU seconds that loading the workload took, and why it failed, if it did."""
    start = read(_START.size)
    if not start:
        raise ChildProcessError("the process ended before its program began")
    seconds, size = _START.unpack(start)
    return seconds, read(size).decode()


def whole_limit(job: Job) -> float:
    """CPU seconds for all of the job: with another tool's evaluator, its setup and every stage."""
    limit, foreign = job["cpu_seconds"], job["foreign"]
    return max(limit, SETUP_SECONDS) + foreign["stages"] * limit if foreign else limit


def wall_limit(cpu_seconds: float) -> float:
    """The backstop in wall-clock seconds, far enough out that load does not reach it."""
    return 60 + 20 * cpu_seconds
