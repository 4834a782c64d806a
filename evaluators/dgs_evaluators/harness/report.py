"""How a program's process tells the host that it is done, or why it failed."""

import os
import re
import sys
from collections.abc import Callable, Collection
from contextlib import suppress
from os import _exit, getpid
from traceback import walk_tb
from types import FrameType
from typing import BinaryIO, NoReturn

from .answers import ANSWER, FAILURE, UnsendableError, encode
from .slips import find_slip
from .wire import Job

FILENAME = "<program>"
MAX_MESSAGE = 300
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")


class Report:
    """Made in the scratch folder, before any of the program has run."""

    def __init__(self, job: Job, results: BinaryIO) -> None:
        self._job, self._results = job, results
        self._printed, self._pid = (sys.stdout, sys.stderr), getpid()
        self.scratch = os.path.realpath(".")

    def answer(self, value: object) -> None:
        self._results.writelines(encode(self._job["token"], ANSWER, value))

    def finish(self, tag: bytes, value: object) -> NoReturn:
        try:
            if getpid() == self._pid:  # not a fork that has run on to here
                self._results.writelines(encode(self._job["token"], tag, value))
                self._results.flush()
            for stream in self._printed:
                with suppress(Exception):
                    stream.flush()
        finally:
            _exit(0)

    def fail(
        self,
        kind: str,
        message: str,
        line: int | None = None,
        place: str | None = None,
        slip: tuple[str, str] | None = None,
    ) -> NoReturn:
        message = _ADDRESS.sub("", message[: 10 * MAX_MESSAGE]).replace(self.scratch, "<scratch>")
        where = f" (line {line})" if line else ""
        self.finish(FAILURE, [kind, message[:MAX_MESSAGE] + where, place, *(slip or ())])

    def fail_by(
        self,
        error: BaseException,
        task_file: Callable[[FrameType], str | None],
        program_files: Collection[str] = (FILENAME,),
    ) -> NoReturn:
        """`task_file` gives the path of a frame's file, if that is one of the task's."""
        line = place = None
        for frame, number in walk_tb(error.__traceback__):
            if frame.f_code.co_filename in program_files:
                line = number
            elif file := task_file(frame):
                place = f"{file}:{number}"
        if isinstance(error, UnsendableError):
            self.fail("illegal_answer", f"The answer is not plain data: it holds {error}")
        if isinstance(error, MemoryError):
            message = f"The program needed more than {self._job['memory_mb']} MB"
            self.fail("memory", message, line, place)
        if isinstance(error, SystemExit):
            self.fail("exit", "The program called exit", line, place)
        if line is None and isinstance(error, ValueError | AssertionError):
            self.fail("illegal_answer", describe(error), None, place)
        slip = None if line else find_slip(error, task_file)
        self.fail("exception", describe(error), line, place, slip)


def describe(error: BaseException) -> str:
    with suppress(BaseException):
        if text := str(error):
            return f"{type(error).__name__}: {text}"
    return type(error).__name__
