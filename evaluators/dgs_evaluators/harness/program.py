"""Runs one program on its instances, in a process that is used for nothing else."""

import random
import sys
from collections.abc import Callable, Sequence
from time import process_time
from types import CodeType, FrameType, ModuleType
from typing import Any, BinaryIO, NoReturn

import numpy as np

from . import chance, classes, guard, shield
from .answers import DONE
from .report import FILENAME, Report, describe
from .wire import Job


def make_seedless_generators_repeatable() -> None:
    """Generators made without a seed draw it from a stream that restarts at each instance."""
    chance.tame_python()
    chance.tame_numpy(np.random)


def restart_generators() -> None:
    chance.entropy.seed(0)
    random.seed(0)
    np.random.seed(0)


def hide_harness() -> None:
    for name in [name for name in sys.modules if name.partition(".")[0] == __package__]:
        del sys.modules[name]
    sys.modules["__main__"] = ModuleType("__main__")


def run(
    job: Job, frame: Callable[[Any, Any], Any], instances: Sequence[Any], results: BinaryIO
) -> NoReturn:
    """Write a record for each answer, then one that says how it ended, and exit."""
    report = Report(job, results)
    fail = report.fail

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
        fail("syntax", describe(error))
    if offence := guard.static_offence(code):
        trip(offence, [])

    # Freed when memory runs out, so that there is room to say so.
    reserve = bytes(4 * 2**20)
    guard.arm(report.scratch, trip)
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
            report.answer(frame(heuristic, instances[index]))
            if process_time() > pause_at:
                break
    except BaseException as error:
        del reserve
        report.fail_by(error, _task_file)
    report.finish(DONE, None)


def _start_afresh(code: CodeType, given: dict[str, type]) -> dict[str, Any]:
    """So that an answer does not depend on the instances that came before it."""
    restart_generators()
    np.seterr(all="ignore")
    module = sys.modules["program"] = ModuleType("program")
    vars(module).update(given)
    exec(code, vars(module))
    return vars(module)


def _task_file(frame: FrameType) -> str | None:
    """A task arrives by value, so unlike a library's, its globals belong to no module."""
    name = str(frame.f_globals.get("__name__"))
    module = getattr(sys.modules.get(name), "__dict__", None)
    if module is frame.f_globals or name.startswith(f"{__package__}."):
        return None
    # Text that the task hands to `eval` has the task's globals, but lines of its own.
    return None if frame.f_code.co_name == "<module>" else frame.f_globals.get("__file__")
