"""How a study reports on itself: while it works, at its end, and when it ends early."""

from typing import Literal

from msgspec import Struct

from dgs.progress import Progress
from dgs_core.errors import DgsError
from dgs_core.reprs import brief_repr, message_only
from dgs_core.summary import RunSummary

CellStatus = Literal["finished", "capped", "stopped", "failed", "running", "pending"]


class CellSummary(Struct, frozen=True):
    """`capped` means cut short by the study's cap. `run` is None until the run has begun."""

    task: str
    method: str
    seed: int
    run_id: str
    status: CellStatus
    message: str
    run: RunSummary | None


class MeanScore(Struct, frozen=True):
    """The mean best training score over the `seeds` cells that finished. Higher is better."""

    task: str
    method: str
    score: float | None
    seeds: int


class StudySummary(Struct, frozen=True, kw_only=True):
    """What `study` returns.

    Attributes:
        study_id: The `study` of each of its runs, and the tag of their parent in MLflow.
        tokens_at_most: What counts against the cap: every run that the study has ever had, those
            under earlier settings included. Likewise `cost_usd_at_most`, None if it is unknown.
        analysis: The folder of its tables and figures, once it has finished.
        report: The path of its HTML report, likewise.
    """

    study_id: str
    name: str
    status: Literal["finished", "stopped", "failed"]
    message: str
    generator: str
    budget: int
    max_tokens: int | None
    max_cost: float | None
    tokens_at_most: int
    cost_usd_at_most: float | None
    means: tuple[MeanScore, ...]
    cells: tuple[CellSummary, ...]
    analysis: str | None = None
    report: str | None = None

    __repr__ = brief_repr("name status message generator means report")


class StudyFailed(DgsError):
    """Some cell failed, or was not reached. `study` is the summary; running it again goes on."""

    def __init__(self, study: StudySummary) -> None:
        super().__init__(study.message)
        self.study = study


class StudyInterrupted(KeyboardInterrupt):
    """Ctrl-C stopped a study. `study` is its summary; running it again goes on."""

    def __init__(self, study: StudySummary) -> None:
        super().__init__(f"Study {study.name} was interrupted.")
        self.study = study

    _render_traceback_ = message_only


def status_of(run: RunSummary | None, budget: int) -> CellStatus:
    if run is None:
        return "pending"
    # To the run itself, its share of the cap is an ending like any other.
    if run.status in ("finished", "failed") and "could pass --max-" in run.message:
        return "capped"
    return "pending" if run.status == "finished" and run.budget < budget else run.status


class StudyProgress(Progress):
    def note(self, text: str) -> None:
        """A line to keep: what the study will spend, or how one of its runs ended."""


class Schedule(Struct, frozen=True):
    """`source` names the study file and its machine. A schedule is paused when serving stops."""

    name: str
    cron: str
    timezone: str
    source: str
    active: bool
