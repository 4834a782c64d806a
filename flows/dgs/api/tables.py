"""Results as pandas tables, and a run's programs as source and as functions."""

from __future__ import annotations

import linecache
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any

from dgs.api.scoring import FileScore
from dgs.studies.summary import StudySummary
from dgs_core.errors import InputError
from dgs_core.offline.result import GpUcbResult
from dgs_core.records import Candidate
from dgs_core.store.history import History
from dgs_core.store.workspace import StrPath, Workspace
from dgs_core.summary import RunName, RunSummary, run_name

if TYPE_CHECKING:
    import pandas as pd

    from dgs_core.audit.lineage import Ancestor

# Each column, with the attribute that fills it where that has another name. An attribute that is
# a dict gives a column for each key.
_RUN_RESULTS = (
    "generator samples valid evaluations score=best.score seed_score test_score=best.test_scores "
    "seed_test_score=seed_test_scores llm_calls tokens cost_usd best=best.id path=best.path"
)
_RUN = f"run_id started status task method seed budget {_RUN_RESULTS} parent_run_id study"
_CELL = "task method seed status run_id message " + " ".join(
    f"{column.partition('=')[0]}=run.{column.rpartition('=')[2]}" for column in _RUN_RESULTS.split()
)
_FAILURE = "failure=error.kind message=error.message"
_FILE = f"file valid score set_score=set_scores {_FAILURE} instance_scores"
_PROGRAM = (
    f"step id operator parents score predicted_score {_FAILURE} dropped idea code model tokens "
    "cost_usd run_id"
)
_REGRET = "representation mean final found_best curve"
_TYPES = {
    **dict.fromkeys(("samples", "llm_calls", "tokens"), "Int64"),
    "started": "datetime64[us, UTC]",
}


def table(
    result: RunSummary
    | StudySummary
    | GpUcbResult
    | Sequence[RunSummary]
    | Sequence[FileScore]
    | Sequence[Ancestor],
) -> pd.DataFrame:
    """A row for each run, scored file, ancestor, cell of a study, or representation."""
    from dgs_core.audit.lineage import Ancestor

    if isinstance(result, StudySummary):
        return _frame(result.cells, _CELL)
    if isinstance(result, GpUcbResult):
        return _frame(result.regrets, _REGRET)
    records = result if isinstance(result, list | tuple) else [result]
    for kind, columns in ((RunSummary, _RUN), (FileScore, _FILE), (Ancestor, _PROGRAM)):
        if all(isinstance(record, kind) for record in records):
            return _frame(records, columns)
    raise InputError(
        f"There is no table of {result!r:.60}. Give what run, runs, eval, lineage, study or gp_ucb "
        "returned. For the programs of a run, use dgs.programs(run)."
    )


def programs(run: RunName, *, workspace: StrPath | None = None) -> pd.DataFrame:
    """A row for each candidate of a run, valid or not, in the order of their steps."""
    from dgs_core.audit.lineage import describe
    from dgs_core.audit.stored import open_run

    stored = open_run(run_name(run), Workspace(workspace))
    candidates = stored.history.candidates.values()
    return _frame((describe(stored.history, stored.blobs, each) for each in candidates), _PROGRAM)


def code(
    run: RunName, program: str | int | None = None, *, workspace: StrPath | None = None
) -> str:
    """A program's source. `program` is an id, a prefix or a step's number; by default, the best."""
    history, candidate = _find(run, program, workspace)
    return history.text_of(candidate)


def load(
    run: RunName, program: str | int | None = None, *, workspace: StrPath | None = None
) -> Callable[..., Any]:
    """The heuristic that `code` defines. It runs in this process, outside the sandbox."""
    history, candidate = _find(run, program, workspace)
    source, module = history.text_of(candidate), ModuleType(f"dgs_{history.run_id}_{candidate.id}")
    # So that tracebacks, `inspect` and `dgs.task` find its lines.
    module.__file__ = file = f"{module.__name__}.py"
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    sys.modules[module.__name__] = module
    exec(compile(source, file, "exec", dont_inherit=True), vars(module))
    name = history.started.task.brief.function_name
    if not callable(heuristic := getattr(module, name, None)):
        raise InputError(
            f"Program {candidate.id} defines no function to load. Read it with dgs.code()."
        )
    return heuristic  # type: ignore[no-any-return]


def _find(
    run: RunName, program: str | int | None, workspace: StrPath | None
) -> tuple[History, Candidate]:
    from dgs_core.audit.lineage import find_program
    from dgs_core.audit.stored import open_run

    history = open_run(run_name(run), Workspace(workspace)).history
    candidate = find_program(history, None if program is None else str(program))
    if candidate.program is None:
        raise InputError(
            f"The reply of step {candidate.step} held no program. dgs.lineage() shows it."
        )
    return history, candidate


def _frame(records: Iterable[object], columns: str) -> pd.DataFrame:
    import pandas as pd

    listed, series = list(records), {}
    for column in columns.split():
        name, path = column.partition("=")[0], column.rpartition("=")[2]
        values, kind = [_reached(record, path) for record in listed], _type_of(name)
        if path.endswith(("test_scores", "set_scores")):
            by_set: list[Mapping[str, float | None]] = [value or {} for value in values]
            for key in dict.fromkeys(key for scores in by_set for key in scores):
                label = name if key == "test" and "test" in name else f"{name}:{key}"
                series[label] = pd.Series([row.get(key) for row in by_set], dtype=kind)
        else:
            series[name] = pd.Series(values, dtype=kind)
    return pd.DataFrame(series)


def _type_of(column: str) -> str | None:
    """A column keeps its type even where every value is missing."""
    return "float" if column.endswith(("score", "cost_usd")) else _TYPES.get(column)


def _reached(record: Any, path: str) -> Any:
    for attribute in path.split("."):
        record = None if record is None else getattr(record, attribute)
    return record
