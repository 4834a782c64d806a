"""The contract that every sandbox keeps."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from dgs_core.records import Failure
from dgs_evaluators.harness.wire import Foreign


@dataclass(frozen=True)
class Limits:
    """What one program may use on one workload."""

    cpu_seconds: float
    memory_mb: int


@dataclass(frozen=True)
class Workload:
    """A task's frame and instances, sent to a warm worker once.

    Attributes:
        digest: Equal for equal workloads.
        payload: `cloudpickle.dumps((frame, instances))`, with the task's own code by value.
            `frame(heuristic, instance)` returns the answer for one instance. The frame may have
            `task_classes`, from `harness.classes.by_outline`.
        size: The number of instances.
        function_name: What a program must define; the frame gets it as `heuristic`.
        shared: For a frame that computes the score itself, the positions and names of the
            arguments that a program may edit; it gets copies of the rest. None for other frames.
        foreign: Set for another tool's evaluator, whose payload is for `harness.foreign.unpack`.
    """

    digest: str
    payload: bytes
    size: int
    function_name: str
    shared: tuple[int | str, ...] | None = None
    foreign: Foreign | None = None


@dataclass(frozen=True)
class Outcome:
    """One answer for each instance asked for, or a failure.

    Attributes:
        answers: Untrusted: None, numbers, strings, lists, dicts and numeric arrays, of any value.
        location: For an exception, `file:line` of the innermost frame in the task's own code.
        slip: What `harness.slips.find_slip` made of it. A program can forge this and `location`.
        in_setup: Another tool's evaluator had not come to the program. This cannot be forged.
    """

    answers: tuple[Any, ...] = ()
    failure: Failure | None = None
    location: str | None = None
    slip: tuple[str, str] | None = None
    in_setup: bool = False
    cpu_seconds: float = 0.0
    output: str = ""


class Sandbox(Protocol):
    """Runs each program in a fresh process. Safe to call from several threads."""

    @property
    def kind(self) -> str:
        """`docker`, `local` or `none`."""

    @property
    def identity(self) -> str:
        """The kind, and the versions of Python and the packages inside."""

    def run(
        self, code: str, workload: Workload, limits: Limits, subset: Sequence[int] | None = None
    ) -> Outcome:
        """Raises `InfrastructureError` only for faults that the program did not cause."""

    def close(self) -> None:
        """End every process and container, running programs included."""
