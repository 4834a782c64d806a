"""What a workspace keeps of a study: which runs are its cells. The journals hold the rest."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from statistics import fmean

import msgspec
from msgspec import Struct

from dgs.studies.design import Caps
from dgs.studies.summary import CellSummary, MeanScore, StudySummary, status_of
from dgs_core.errors import DamagedRunError
from dgs_core.store.files import only_writer, write_atomically
from dgs_core.store.workspace import Workspace
from dgs_core.summary import RunSummary

FORMAT = 1


class CellRecord(Struct, frozen=True):
    """A borrowed run is one that another study finished and paid for. It is only ever read."""

    task: str
    method: str
    seed: int
    run_id: str
    is_borrowed: bool = False


class StudyRecord(Struct, frozen=True, kw_only=True):
    """`cells` is the grid as last run. `earlier_runs` left it, and still count against the caps."""

    format: int = FORMAT
    study_id: str
    name: str
    file: str
    generator: str
    budget: int
    caps: Caps
    cells: tuple[CellRecord, ...]
    earlier_runs: tuple[str, ...]
    flow_run_id: str | None = None

    @property
    def run_ids(self) -> list[str]:
        """The study's own runs."""
        own = (cell.run_id for cell in self.cells if not cell.is_borrowed)
        return list(dict.fromkeys([*own, *self.earlier_runs]))


class _Version(Struct):
    format: int


class StudyFolder:
    def __init__(self, workspace: Workspace, name: str) -> None:
        self.path = workspace.path / "studies" / name
        self.analysis = self.path / "analysis"
        self._file = self.path / "study.json"

    def read(self) -> StudyRecord | None:
        try:
            text = self._file.read_bytes()
            if (stored := msgspec.json.decode(text, type=_Version).format) != FORMAT:
                raise DamagedRunError(
                    f"{self._file} has format {stored}, and this dgs reads format {FORMAT}. "
                    "Upgrade dgs."
                )
            return msgspec.json.decode(text, type=StudyRecord)
        except FileNotFoundError:
            return None
        except msgspec.DecodeError as error:
            raise DamagedRunError(
                f"{self._file} is damaged ({error}). Restore it, or give the study another name."
            ) from None

    def write(self, record: StudyRecord) -> None:
        write_atomically(self._file, msgspec.json.format(msgspec.json.encode(record)))

    def locked(self) -> AbstractContextManager[None]:
        """Two processes would each spend what is left under the cap."""
        return only_writer(self.path / "lock", f"Study {self.path.name}")


def study_names(workspace: Workspace) -> list[str]:
    return sorted(file.parent.name for file in workspace.path.glob("studies/*/study.json"))


def stored_runs(workspace: Workspace, run_ids: Iterable[str]) -> dict[str, RunSummary]:
    """Those that have begun."""
    folders = map(workspace.run_folder, run_ids)
    return {run.run_id: run.summary(verify=False) for run in folders if run.journal.exists()}


def cost_of(runs: Iterable[RunSummary]) -> float | None:
    costs = [run.cost_usd_at_most for run in runs]
    return None if None in costs else math.fsum(cost or 0.0 for cost in costs)


def summarise(
    workspace: Workspace, record: StudyRecord, ending: str = "", faults: Mapping[str, str] = {}
) -> StudySummary:
    """`ending` says why it stopped early, and `faults` why runs failed, by their ids."""
    runs = stored_runs(workspace, record.run_ids)
    shown = runs | stored_runs(workspace, (c.run_id for c in record.cells if c.is_borrowed))
    cells = [
        _cell(c, shown.get(c.run_id), record.budget, faults.get(c.run_id)) for c in record.cells
    ]
    finished = sum(cell.status == "finished" for cell in cells)
    has_failed = any(cell.status == "failed" for cell in cells)
    return StudySummary(
        study_id=record.study_id,
        name=record.name,
        status="finished" if finished == len(cells) else "failed" if has_failed else "stopped",
        message=f"{finished} of {len(cells)} cells are finished. {ending}".strip(),
        generator=record.generator,
        budget=record.budget,
        max_tokens=record.caps.max_tokens,
        max_cost=record.caps.max_cost,
        tokens_at_most=sum(run.tokens_at_most for run in runs.values()),
        cost_usd_at_most=cost_of(runs.values()),
        means=_means(cells),
        cells=tuple(cells),
    )


def _cell(cell: CellRecord, run: RunSummary | None, budget: int, fault: str | None) -> CellSummary:
    status = "failed" if fault else status_of(run, budget)
    message = fault or (run.message if run and status != "pending" else "")
    if status == "capped":
        message = "The study's cap cut it short."
    return CellSummary(cell.task, cell.method, cell.seed, cell.run_id, status, message, run)


def _means(cells: Iterable[CellSummary]) -> tuple[MeanScore, ...]:
    scores: dict[tuple[str, str], list[float]] = defaultdict(list)
    for cell in cells:
        best = cell.run.best if cell.run and cell.status == "finished" else None
        scores[cell.task, cell.method] += [best.score] if best else []
    return tuple(
        MeanScore(task, method, fmean(found) if found else None, len(found))
        for (task, method), found in scores.items()
    )
