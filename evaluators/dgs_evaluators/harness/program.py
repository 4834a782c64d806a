"""Runs one program on its instances, in a process that is used for nothing else."""

import os
import random
import re
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from os import _exit
from time import process_time
from traceback import walk_tb
from types import CodeType, FrameType, ModuleType
from typing import Any, BinaryIO, NoReturn

import numpy as np

from . import classes, guard, shield
from .answers import ANSWER, DONE, FAILURE, UnsendableError, encode
from .slips import find_slip
from .wire import Job

FILENAME = "<program>"
MAX_MESSAGE = 300
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_entropy = random.Random(0)


def make_seedless_generators_repeatable() -> None:
    """Generators made without a seed draw it from a stream that restarts at each instance."""
    seed = random.Random.seed

    def repeatable(self: random.Random, a: Any = None, version: int = 2) -> None:
        seed(self, _entropy.getrandbits(128) if a is None else a, version)

    random.Random.seed = repeatable  # type: ignore[method-assign]
    random.seed = vars(random)["_inst"].seed
    vars(np.random.bit_generator)["randbits"] = _entropy.getrandbits


def hide_harness() -> None:
    for name in [name for name in sys.modules if name.partition(".")[0] == __package__]:
        del sys.modules[name]
    sys.modules["__main__"] = ModuleType("__main__")


def run(
    job: Job, frame: Callable[[Any, Any], Any], instances: Sequence[Any], results: BinaryIO
) -> NoReturn:
    """Write a record for each answer, then one that says how it ended, and exit."""
    scratch = os.path.realpath(".")
    printed = (sys.stdout, sys.stderr)

    def finish(tag: bytes, value: object) -> NoReturn:
        try:
            results.writelines(encode(job["token"], tag, value))
            results.flush()
            for stream in printed:
                with suppress(Exception):
                    stream.flush()
        finally:
            _exit(0)

    def fail(
        kind: str,
        message: str,
        line: int | None = None,
        place: str | None = None,
        slip: tuple[str, str] | None = None,
    ) -> NoReturn:
        message = _ADDRESS.sub("", message[: 10 * MAX_MESSAGE]).replace(scratch, "<scratch>")
        where = f" (line {line})" if line else ""
        finish(FAILURE, [kind, message[:MAX_MESSAGE] + where, place, *(slip or ())])

    def trip(offence: str, stack: list[FrameType]) -> NoReturn:
        lines = (frame.f_lineno for frame in stack if frame.f_code.co_filename == FILENAME)
        fail("forbidden", f"The program {offence}", next(lines, None))

    try:
        known = getattr(frame, "task_classes", None)
        source, given = classes.without_repeats(job["code"], known) if known else (job["code"], {})
        code = compile(source, FILENAME, "exec", dont_inherit=True)
    except SyntaxError as error:
        fail("syntax", f"SyntaxError: {error.msg}", error.lineno)
    except (ValueError, RecursionError, MemoryError) as error:
        fail("syntax", _describe(error))
    if offence := guard.static_offence(code):
        trip(offence, [])

    # Freed when memory runs out, so that there is room to say so.
    reserve = bytes(4 * 2**20)
    guard.arm(scratch, trip)
    pause_at = process_time() + job["pause_after"]
    try:
        for index in job["indices"]:
            heuristic = _start_afresh(code, given).get(job["function_name"])
            if not callable(heuristic):
                fail("exception", f"The program defines no function {job['function_name']!r}")
            if job["shared"] is not None:
                drawn = "random" in job["code"] or "rvs" in job["code"]
                heuristic = shield.with_own_randomness(heuristic, drawn=drawn)
                heuristic = shield.on_copies(heuristic, job["shared"])
            results.writelines(encode(job["token"], ANSWER, frame(heuristic, instances[index])))
            if process_time() > pause_at:
                break
    except BaseException as error:
        del reserve
        kind, message, line, place = _diagnose(error, job)
        fail(kind, message, line, place, None if line else find_slip(error, _task_file))
    finish(DONE, None)


def _start_afresh(code: CodeType, given: dict[str, type]) -> dict[str, Any]:
    """So that an answer does not depend on the instances that came before it."""
    _entropy.seed(0)
    random.seed(0)
    np.random.seed(0)
    np.seterr(all="ignore")
    module = sys.modules["program"] = ModuleType("program")
    vars(module).update(given)
    exec(code, vars(module))
    return vars(module)


def _diagnose(error: BaseException, job: Job) -> tuple[str, str, int | None, str | None]:
    """The kind of failure, its message, the program's line and the task's."""
    line = place = None
    for frame, number in walk_tb(error.__traceback__):
        if frame.f_code.co_filename == FILENAME:
            line = number
        elif (file := _task_file(frame)) and frame.f_code.co_name != "<module>":  # as from `eval`
            place = f"{file}:{number}"
    if isinstance(error, UnsendableError):
        return "illegal_answer", f"The answer is not plain data: it holds {error}", None, None
    if isinstance(error, MemoryError):
        return "memory", f"The program needed more than {job['memory_mb']} MB", line, place
    if isinstance(error, SystemExit):
        return "exit", "The program called exit", line, place
    if line is None and isinstance(error, ValueError | AssertionError):
        return "illegal_answer", _describe(error), None, place
    return "exception", _describe(error), line, place


def _task_file(frame: FrameType) -> str | None:
    """A task arrives by value, so unlike a library's, its globals belong to no module."""
    name = str(frame.f_globals.get("__name__"))
    module = getattr(sys.modules.get(name), "__dict__", None)
    if module is frame.f_globals or name.startswith(f"{__package__}."):
        return None
    return frame.f_globals.get("__file__")


def _describe(error: BaseException) -> str:
    with suppress(BaseException):
        if text := str(error):
            return f"{type(error).__name__}: {text}"
    return type(error).__name__
