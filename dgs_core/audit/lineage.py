"""A program's ancestry, with everything that is known about each step of it."""

from difflib import unified_diff

from msgspec import Struct

from dgs_core.acquisitions import from_csv
from dgs_core.errors import DgsError
from dgs_core.records import Candidate, Failure, Reply, Usage
from dgs_core.reprs import brief_repr
from dgs_core.stages import (
    SCORE_ACTIONS,
    STAGE_NAMES,
    TRAIN_TRANSITION,
    TRAIN_UTILITY,
    Acquisition,
)
from dgs_core.store.blobs import Blobs
from dgs_core.store.history import History
from dgs_core.store.workspace import by_prefix

RUNNERS_UP = 3
_NO_REPLY = Reply("", "", Usage(0, 0, 0.0))


class Surrogates(Struct, frozen=True):
    """The blobs of the surrogate version that chose a step. The step is its version number."""

    version: int
    representation: str
    utility: str
    transition: str
    full_update: bool


class Ancestor(Struct, frozen=True, kw_only=True):
    """One candidate, valid or not. The task's seed is step -1.

    Attributes:
        run_id: The run that made it: an earlier one, for what a fork inherited.
        dropped: Why it has neither a score nor an error; see `Evaluation`.
        diff: From its first, and best, parent.
        acquisition: None where no surrogate chose the action.
        prefect: By stage, the page of its task run.
        mlflow: The step's folder of artifacts, once the run is mirrored.
    """

    id: str
    run_id: str
    step: int
    operator: str
    parents: tuple[str, ...]
    score: float | None
    predicted_score: float | None
    instance_scores: tuple[float, ...]
    error: Failure | None
    dropped: str | None
    idea: str
    code: str | None
    diff: str | None
    output: str
    prompt: str
    reply: str
    model: str
    tokens: int | None
    cost_usd: float | None
    surrogates: Surrogates | None
    acquisition: Acquisition | None
    runners_up: tuple[Acquisition, ...]
    prefect: dict[str, str]
    mlflow: str | None = None

    __repr__ = brief_repr("id step operator parents score error idea")


def find_program(history: History, name: str | None) -> Candidate:
    """By a prefix of its id, by its step's number, or the best one."""
    if name is None or name.lower() == "best":
        if history.best is None:
            raise DgsError(
                f"Run {history.run_id} has no valid program. To see why one failed, name its "
                f"step: dgs lineage {history.run_id} 0"
            )
        return history.best
    if name.isdecimal() and len(name) < 10 and (step := history.committed.get(int(name))):
        return step.candidates[0]
    hint = f"Give a program's id, or a step from 0 to {len(history.committed) - 1}."
    return history.candidates[by_prefix("program", name, history.candidates, listed_by=hint)]


def ancestry(history: History, program: Candidate) -> list[Candidate]:
    """The program and all that it descends from, ancestors first."""
    found, unvisited = {program.id: program}, [program]
    while unvisited:
        for parent in unvisited.pop().action.parents:
            if parent not in found:
                found[parent] = history.candidate(parent)
                unvisited.append(found[parent])
    return sorted(found.values(), key=lambda candidate: candidate.step)


def describe(history: History, blobs: Blobs, candidate: Candidate) -> Ancestor:
    step, program, evaluation = candidate.step, candidate.program, candidate.evaluation
    decided = history.decided.get(step)
    reply = _NO_REPLY if step < 0 else history.reply(step, candidate.sample or 0)
    scored = None if history.start_at(step) else history.result(SCORE_ACTIONS, step)
    others = from_csv(blobs.get(scored.table), best=RUNNERS_UP + 1) if scored else []
    runners_up = [row for row in others if scored and row.action != scored.chosen.action]
    return Ancestor(
        id=candidate.id,
        run_id=history.maker_of(step),
        step=step,
        operator=candidate.action.operator,
        parents=candidate.action.parents,
        score=candidate.score,
        predicted_score=scored.chosen.predicted_score if scored else None,
        instance_scores=evaluation.instance_scores if evaluation else (),
        error=candidate.failure,
        dropped=candidate.dropped,
        idea=program.idea if program else "",
        code=program.code if program else None,
        diff=_diff(history, candidate),
        output=evaluation.output if evaluation else "",
        prompt=decided.prompt if decided else "",
        reply=reply.text,
        model=reply.model,
        tokens=reply.usage.tokens if reply.usage else None,
        cost_usd=reply.usage.cost_usd if reply.usage else None,
        surrogates=_surrogates(history, step),
        acquisition=scored.chosen if scored else None,
        runners_up=tuple(runners_up[:RUNNERS_UP]),
        prefect=_task_runs(history, step),
    )


def _diff(history: History, candidate: Candidate) -> str | None:
    if candidate.program is None or not candidate.action.parents:
        return None
    parent = history.candidate(candidate.action.parents[0])
    before, after = history.text_of(parent).splitlines(), candidate.program.code.splitlines()
    return "\n".join(unified_diff(before, after, parent.id, candidate.id, lineterm=""))


def _surrogates(history: History, step: int) -> Surrogates | None:
    utility = history.result(TRAIN_UTILITY, step)
    transition = history.result(TRAIN_TRANSITION, step)
    if utility is None or transition is None:
        return None
    return Surrogates(
        step, utility.representation, utility.utility, transition.transition, utility.full
    )


def _task_runs(history: History, step: int) -> dict[str, str]:
    stages = (history.staged.get((step, stage, 0)) for stage in STAGE_NAMES)
    return {staged.stage: staged.task_run for staged in stages if staged and staged.task_run}
