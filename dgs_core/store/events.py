"""The events of a journal. A change that released versions cannot read needs a new FORMAT."""

from typing import Literal

from msgspec import Raw, Struct

from dgs_core.config import Settings
from dgs_core.gains import Gain
from dgs_core.records import Action, Candidate, Evaluation, TaskBrief, Usage
from dgs_core.summary import RunSummary

FORMAT = 1


class _Event(Struct, frozen=True, tag=str.lower, tag_field="type"):
    pass


class Epoch(Struct, frozen=True):
    """Settings that hold from one stage of one step on. Forks and extensions add epochs."""

    step: int
    stage: str
    settings: Settings


class TaskRecord(Struct, frozen=True):
    """The task as it was, so that a later change can be named.

    Attributes:
        sources: The blob of each of its source files.
        instances: The digest of the training set, and of each test file.
        weights: Each training instance's weight in the score.
        instance_shares: What each costs, as a share of an evaluation, if the method needs to know.
            Empty too where the instances cannot be scored apart.
        probe_share: Likewise, what the encoder takes to see a program's behaviour.
    """

    brief: TaskBrief
    sources: dict[str, str]
    instances: dict[str, str]
    weights: tuple[float, ...]
    instance_shares: tuple[float, ...] = ()
    probe_share: float = 0.0


class Fork(Struct, frozen=True):
    """Where a run left its parent: everything before this stage of this step is the parent's."""

    run_id: str
    step: int
    stage: str


class Started(_Event, frozen=True):
    """`forks` leads from the first run of this one's descent to its parent."""

    format: int
    run_id: str
    epochs: tuple[Epoch, ...]
    task: TaskRecord
    seed_evaluation: Evaluation
    forks: tuple[Fork, ...] = ()
    study: str | None = None


class Opened(_Event, frozen=True):
    """A process took the run up: at its start, and at each resume."""

    engine: str
    sandbox: str
    sandbox_identity: str
    versions: dict[str, str]
    epoch: Epoch | None = None
    flow_run_id: str | None = None


class Staged(_Event, frozen=True):
    """A stage's result. `call` tells apart a step's calls of the generator, or its evaluations.

    `task_run` is the address of its page in Prefect.
    """

    step: int
    stage: str
    call: int
    result: Raw
    seconds: float
    cached: bool
    task_run: str | None


class Decided(_Event, frozen=True):
    step: int
    action: Action
    prompt: str
    temperature_offset: float = 0.0


class Reserved(_Event, frozen=True):
    """A paid call is about to be made. Until it is settled it counts at this ceiling."""

    step: int
    call: int
    ceiling: Usage


class Unanswered(_Event, frozen=True):
    """A paid call brought no reply. It is no sample."""

    step: int
    call: int
    reason: str
    maybe_billed: bool


class Committed(_Event, frozen=True):
    step: int
    candidates: tuple[Candidate, ...]


class Tested(_Event, frozen=True):
    """`gain` is over the seed, which is tested first."""

    program: str
    test_set: str
    evaluation: Evaluation
    seconds: float
    gain: Gain | None = None


class Drawn(_Event, frozen=True):
    """`picture` is the blob of a PNG: the program's solution of the first training instance."""

    program: str
    picture: str


class Ended(_Event, frozen=True):
    """The process let go of the run. With the summary here, a listing reads one line a run."""

    status: Literal["finished", "stopped", "failed"]
    summary: RunSummary
    exported: str | None = None


Event = (
    Started | Opened | Staged | Decided | Reserved | Unanswered | Committed | Tested | Drawn | Ended
)
