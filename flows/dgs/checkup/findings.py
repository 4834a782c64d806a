"""What a checkup finds."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from msgspec import Struct

from dgs_core.errors import DgsError

Status = Literal["ok", "warning", "failed"]


class Check(Struct, frozen=True):
    """Unless all is well, the message names the place, the cause and the fix."""

    name: str
    status: Status
    message: str


class Checkup(Struct):
    """The checks in the order made. One that rests on a failed check is left out.

    A figure is None where the checks did not get that far. Higher scores are better.

    Attributes:
        exit_status: 0 if no check failed, 2 if the task or other input is wrong, and else 1.
        evaluation_seconds: The wall-clock time of a usual program on the training set.
        evaluation_cpu_seconds: Its CPU time, which is what `timeout` limits.
        run_seconds: A rough figure for the whole run, less any wait for an LLM.
        tokens: Like `cost_usd`, a rough figure for the whole run.
    """

    task: str | None = None
    exit_status: int = 0
    checks: list[Check] = []
    sandbox: str | None = None
    seed_score: float | None = None
    seed_test_scores: dict[str, float | None] = {}
    evaluation_seconds: float | None = None
    evaluation_cpu_seconds: float | None = None
    timeout: float | None = None
    run_seconds: float | None = None
    tokens: int | None = None
    cost_usd: float | None = None

    @property
    def ok(self) -> bool:
        return self.exit_status == 0

    def __getitem__(self, name: str) -> Check:
        return {check.name: check for check in self.checks}[name]


class Note:
    """Enters one check's outcome."""

    def __init__(self, checkup: Checkup, name: str) -> None:
        self._checkup, self._name = checkup, name

    def ok(self, message: str) -> None:
        self._checkup.checks.append(Check(self._name, "ok", message))

    def warn(self, message: str) -> None:
        self._checkup.checks.append(Check(self._name, "warning", message))


@contextmanager
def checking(checkup: Checkup, name: str) -> Iterator[Note]:
    """An error inside fails the check, with the message and the status that a run would give."""
    try:
        yield Note(checkup, name)
    except DgsError as error:
        checkup.checks.append(Check(name, "failed", str(error)))
        checkup.exit_status = max(checkup.exit_status, error.exit_status)
