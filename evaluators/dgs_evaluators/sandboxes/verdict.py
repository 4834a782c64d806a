"""Turns what a program's processes sent, which is untrusted, into one outcome."""

import re
import signal
from typing import Any, get_args

from dgs_core.errors import InfrastructureError, InputError
from dgs_core.records import Failure, FailureKind
from dgs_evaluators.harness import answers, wire
from dgs_evaluators.sandboxes.base import Limits, Outcome
from dgs_evaluators.sandboxes.lanes import Transcript

_MAX_MESSAGE = 400
# Would act on a terminal, or cannot be stored as UTF-8.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_OVERSIZED = Failure(
    "oversized_result",
    f"The answers take more than {wire.MAX_RESULT_BYTES >> 20} MB, or more than "
    f"{answers.MAX_JSON_BYTES >> 20} MB outside arrays",
)


class Tally:
    """Adds up consecutive runs of instances as if one process had done them all, in order."""

    def __init__(self, limits: Limits, job: wire.Job) -> None:
        self._limits, self._token = limits, job["token"]
        self._most_seconds = wire.whole_limit(job)
        self._in_setup = False
        self._output = b""
        self._location: str | None = None
        self._slip: tuple[str, str] | None = None
        self._result_bytes = self._json_bytes = 0
        self.answers: list[Any] = []
        self.cpu_seconds = 0.0
        self.failure: Failure | None = None

    def add(self, transcript: Transcript, *, at_least: int, at_most: int) -> None:
        """Take in a run that owes between `at_least` and `at_most` answers."""
        if self.failure:
            return
        self.cpu_seconds += transcript.ending["cpu_seconds"]
        self._in_setup = transcript.ending["in_setup"]
        self._result_bytes += len(transcript.results)
        self._output = (self._output + transcript.output)[: wire.MAX_OUTPUT_BYTES]
        try:
            self.failure = self._past_limit(transcript.ending) or self._read(
                transcript, range(at_least, at_most + 1)
            )
        except ValueError:
            self.failure = Failure("forbidden", "The program tampers with the harness's results")

    def outcome(self, order: list[int]) -> Outcome:
        """`order` gives the position among `answers` of each instance that was asked for."""
        return Outcome(
            answers=() if self.failure else tuple(self.answers[position] for position in order),
            failure=self.failure,
            location=self._location,
            slip=self._slip,
            in_setup=self._in_setup,
            cpu_seconds=self.cpu_seconds,
            output=_printable(self._output.decode(errors="replace")),
        )

    def _past_limit(self, ending: wire.Ending) -> Failure | None:
        stopped, limits = ending["stopped"], self._limits
        if stopped == "load":
            raise InputError(
                f"The task could not be loaded in the sandbox: {ending['detail']}. Besides NumPy, "
                "SciPy and the standard library, it may use only the packages that it names. "
                "Add the missing one to PACKAGES in the task file."
            )
        if stopped == "killed":
            raise InfrastructureError("Something outside the sandbox ended a running program.")
        if stopped == "cpu" or self.cpu_seconds > self._most_seconds:
            return Failure("timeout", f"The program used more than {limits.cpu_seconds:g} CPU s")
        if stopped == "wall":
            return Failure("timeout", "The program waited for too long without computing")
        if stopped == "memory":
            return Failure("memory", f"The program needed more than {limits.memory_mb} MB")
        if stopped == "threads":
            return Failure("forbidden", f"The program runs more than {wire.MAX_THREADS} threads")
        if stopped == "processes":
            message = f"The program runs more than {wire.MAX_PROCESSES} processes"
            return Failure("forbidden", message)
        if stopped == "scratch":
            return Failure(
                "memory", f"The program wrote more than {wire.MAX_SCRATCH_BYTES >> 20} MB of files"
            )
        if stopped == "result" or self._result_bytes > wire.MAX_RESULT_BYTES:
            return _OVERSIZED
        return None

    def _read(self, transcript: Transcript, owed: range) -> Failure | None:
        before = len(self.answers)
        for tag, text, arrays in answers.split(self._token, transcript.results):
            self._json_bytes += len(text)
            if self._json_bytes > answers.MAX_JSON_BYTES:
                return _OVERSIZED
            count = len(self.answers) - before
            match tag, answers.decode(text, arrays):
                case answers.ANSWER, answer if count < owed[-1]:
                    self.answers.append(answer)
                case answers.DONE, None if count in owed:
                    return None
                case answers.FAILURE, [kind, str(message), str() | None as place, *slip] if (
                    kind in get_args(FailureKind)
                ):
                    self._location = place and _printable(place[:4096])
                    self._slip = (str(slip[0]), str(slip[1])[:4096]) if len(slip) == 2 else None
                    return Failure(kind, " ".join(_printable(message[:_MAX_MESSAGE]).split()))
                case _:
                    raise ValueError("unexpected record")
        status = transcript.ending["status"]
        if status >= 0:
            return Failure("exit", f"The program ended its process with status {status}")
        name = {member.value: member.name for member in signal.Signals}.get(-status, -status)
        return Failure("crash", f"The program crashed with signal {name}")


def _printable(text: str) -> str:
    return _UNPRINTABLE.sub("\ufffd", text.replace("\r\n", "\n"))
