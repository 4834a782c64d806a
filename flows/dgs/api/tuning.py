"""`tune`: better constants for a heuristic of your own, with no generator."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from dgs.api.searching import given_values, launch_of
from dgs.attending import attended
from dgs.errors import RunFailed
from dgs.progress import Progress
from dgs_core.config import SandboxChoice, TestSets
from dgs_core.errors import InputError
from dgs_core.records import Failure, Program, TaskBrief
from dgs_core.store.workspace import StrPath, Workspace
from dgs_core.summary import RunSummary
from dgs_core.text_files import read_text

if TYPE_CHECKING:
    from dgs_core.store.history import History

_USUAL_EVALUATIONS = 100


class Tuned(Struct, frozen=True):
    """`path` holds the best version, which is the given one if none beat it.

    Attributes:
        evaluations: All that were spent, the given file's own included.
        test_scores_before: The given file's, to compare with those of `run.best`.
    """

    score_before: float
    score: float
    evaluations: float
    path: str
    test_scores_before: dict[str, float | None]
    run: RunSummary


@attended
def tune(
    task: StrPath,
    heuristic: StrPath,
    *,
    max_evals: float | None = None,
    sandbox: SandboxChoice | None = None,
    timeout: float | None = None,
    train: Sequence[StrPath] | None = None,
    test: Sequence[StrPath] | None = None,
    test_sets: TestSets | None = None,
    seed: int | None = None,
    concurrency: int | None = None,
    set: Mapping[str, Any] | None = None,
    engine: str | None = None,
    workspace: StrPath | None = None,
    progress: Progress | None = None,
) -> Tuned:
    """Search the numbers in a file, which is left as it is. By default, for 100 evaluations.

    Raises:
        InputError: The file is no heuristic for the task, fails, or has no number that may move.
    """
    from dgs.launch import new_run_id, start
    from dgs_core.changes import check_for_tuning
    from dgs_core.configure import to_settings

    values = {"max_evals": _USUAL_EVALUATIONS} | given_values(
        set,
        task=os.fspath(task),
        max_evals=max_evals,
        sandbox=sandbox,
        timeout=timeout,
        train=train,
        test=test,
        test_sets=test_sets,
        seed=seed,
        concurrency=concurrency,
    )
    check_for_tuning(values)
    settings = to_settings(values | {"method": "tune", "budget": 1})
    text, run_id = read_text(Path(heuristic)), new_run_id()
    folder = Workspace(workspace).run_folder(run_id)
    launch = launch_of(values, workspace, progress, engine or "inline", None)
    try:
        run = start(settings, launch, run_id=run_id, given=partial(_tunable, text, heuristic))
    except RunFailed:
        failed = next(iter(folder.history().candidates.values()), None)
        if not failed or not failed.failure:
            raise
        raise InputError(
            f"{heuristic} fails as it stands ({failed.failure.kind}): {failed.failure.message}\n"
            "Mend it until `dgs eval` gives it a score, then tune it."
        ) from None
    return tuned_of(run, folder.history())


def tuned_of(run: RunSummary, history: History) -> Tuned:
    """For a tuning run that has a winner."""
    (first,) = history.committed[0].candidates
    assert run.best and first.score is not None, "or the run has failed"
    before = {name: result.score for name, result in history.tested[first.id].items()}
    return Tuned(first.score, run.best.score, run.evaluations, run.best.path or "", before, run)


def _tunable(text: str, file: StrPath, brief: TaskBrief) -> Program:
    from dgs_core.edits.constants import constants_of
    from dgs_core.export import without_header
    from dgs_core.extraction import complete_program

    program = complete_program(without_header(text), brief)
    if isinstance(program, Failure):
        raise InputError(f"{file}: {program.message}")
    if not constants_of(program.code):
        raise InputError(
            f"{file} has no number to tune. Indices, tolerances, 0, 1 and all outside any evolve "
            "blocks stay as they are: write a weight that may move as 1.0."
        )
    return Program(program.code, f"The heuristic in {Path(file).name}.")
