"""A run at a glance: what `run`, `resume`, `rerun`, `show` and `runs` return."""

import os
from typing import Literal

from msgspec import Struct

from dgs_core.gains import Gain
from dgs_core.records import Failure
from dgs_core.reprs import brief_repr

Status = Literal["finished", "stopped", "failed", "running"]


class Best(Struct, frozen=True):
    """The winner.

    Attributes:
        test_scores: None where it failed that set; `test_failures` says why.
        test_gains: Over the seed, on each set where both have a score.
        warning: Why it may be no better than what you had. Empty if there is no such reason.
    """

    id: str
    step: int
    generator: str
    score: float
    idea: str
    test_scores: dict[str, float | None]
    test_failures: dict[str, Failure]
    path: str | None
    test_gains: dict[str, Gain] = {}
    warning: str = ""

    __repr__ = brief_repr("id score test_scores warning path")


class RunSummary(Struct, frozen=True, kw_only=True):
    """Higher scores are better.

    Attributes:
        message: Why the run ended.
        generator: `built-in` or the model; in a fork that changed it, each one, joined by ` + `.
        samples: Candidates asked of the generator, valid or not, and the task's starting
            heuristics. A fork's include its parent's.
        valid: The samples that did not fail.
        free_edits: Candidates that were made from their parents' code, and took no sample.
        dropped: Candidates of either kind that were not evaluated in full, by the reason.
        llm_calls: Replies bought by this run. Like `tokens` and `cost_usd`, a fork's own.
        tokens: As reported by the endpoint; None if it never reported any.
        cost_usd: None if a price, or any reply's usage, is unknown.
        unanswered_calls: Attempts that brought no reply.
        tokens_at_most: What counts against the cap: `tokens`, plus the ceiling of each call that
            may have been billed without its usage being reported. Likewise `cost_usd_at_most`.
        curve: The best score after each sample and the free edits that follow it.
        seconds: Wall-clock time by stage, summed over steps.
        report: The path of its HTML report.
    """

    run_id: str
    status: Status
    message: str
    started: str
    task: str
    method: str
    generator: str
    sandbox: str
    seed: int
    budget: int
    samples: int
    valid: int
    failures: dict[str, int]
    free_edits: int = 0
    dropped: dict[str, int] = {}
    evaluations: float
    llm_calls: int
    unanswered_calls: int
    tokens: int | None
    tokens_at_most: int
    cost_usd: float | None
    cost_usd_at_most: float | None
    seed_score: float | None
    seed_test_scores: dict[str, float | None]
    curve: tuple[float | None, ...]
    seconds: dict[str, float]
    best: Best | None
    parent_run_id: str | None
    study: str | None
    report: str | None = None

    __repr__ = brief_repr("run_id status task method generator samples seed_score best")


# A run's id, a unique prefix of it, `latest`, a file that stands for it, or its summary.
RunName = str | os.PathLike[str] | RunSummary


def run_name(run: RunName) -> str:
    return run.run_id if isinstance(run, RunSummary) else os.fspath(run)
