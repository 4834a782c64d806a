"""Finds the finished runs of a study, and has them analysed and reported."""

from __future__ import annotations

import warnings
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from dgs.studies.design import study_name
from dgs.studies.record import StudyFolder, StudyRecord, study_names, summarise
from dgs.studies.summary import status_of
from dgs_core.errors import InputError, unknown_name
from dgs_core.report.words import spend
from dgs_core.store.events import Ended
from dgs_core.store.history import History
from dgs_core.store.journal import JournalReader
from dgs_core.store.workspace import RunFolder, Workspace

if TYPE_CHECKING:
    from dgs_core.analysis.report import Analysis, Findings


def find_study(workspace: Workspace, name: str) -> StudyRecord:
    if not (names := study_names(workspace)):
        raise InputError(
            f"There are no studies in {workspace.path}. Start one with `dgs study`, "
            "or name another folder with --workspace."
        )
    wanted = study_name(Path(name).name.removesuffix(".toml"))
    if (record := StudyFolder(workspace, wanted).read()) is None:
        raise unknown_name("study", name, names)
    return record


def analyse_study(workspace: Workspace, record: StudyRecord) -> Analysis:
    """Write the tables, the figures and the report."""
    from dgs_core.analysis.report import write_analysis
    from dgs_core.report.page import REPORT, save

    findings, report = examine_study(workspace, record)
    if findings is None:
        raise InputError(f"No cell of study {record.name} has finished. Run the study to go on.")
    folder = StudyFolder(workspace, record.name)
    analysis = write_analysis(findings, folder.analysis)
    try:
        return replace(analysis, report=save(report, folder.path / REPORT))
    except InputError as error:
        warnings.warn(f"The study has no report. {error}", stacklevel=3)
        return analysis


def examine_study(workspace: Workspace, record: StudyRecord) -> tuple[Findings | None, str]:
    """What its finished cells show, if it has any, and its report. Nothing is written."""
    from dgs_core.analysis.outcomes import Grid, outcome_of
    from dgs_core.analysis.report import findings_of
    from dgs_core.report.study import StudyCell, StudyPage

    labels, summary = _short_labels(record), summarise(workspace, record)
    cells = [
        StudyCell(c.task, labels[c.method], c.seed, c.run_id, c.status, c.message, c.run)
        for c in summary.cells
    ]
    for cell in cells:
        # It may have been taken up again since it finished.
        is_changed = cell.run and (cell.status != "finished" or cell.run.budget != record.budget)
        if is_changed and (then := _as_finished(workspace.run_folder(cell.run_id), record.budget)):
            assert then.ended, "That is where it was cut"
            cell.run = then.ended.summary
            cell.status, cell.message = "finished", cell.run.message
    spent = spend(summary.tokens_at_most, summary.cost_usd_at_most)
    page = StudyPage(record.name, record.generator, record.budget, spent, cells, workspace.blobs)
    outcomes = []
    for cell in (cell for cell in cells if cell.status == "finished"):
        if history := _as_finished(workspace.run_folder(cell.run_id), record.budget):
            outcomes.append(outcome_of(history, cell.task, cell.method, cell.seed))
            page.add(cell, history)
    grid = Grid(
        name=record.name,
        generator=record.generator,
        budget=record.budget,
        tasks=tuple(dict.fromkeys(cell.task for cell in record.cells)),
        methods=tuple(labels.values()),
        cells=len(record.cells),
        outcomes=outcomes,
    )
    findings = findings_of(grid) if outcomes else None
    return findings, page.render(findings)


def _short_labels(record: StudyRecord) -> dict[str, str]:
    """A user's method goes without its folder, unless only that tells two apart."""
    short = {cell.method: Path(cell.method).name for cell in record.cells}
    uses = Counter(short.values())
    return {method: name if uses[name] == 1 else method for method, name in short.items()}


def _as_finished(folder: RunFolder, budget: int) -> History | None:
    """The run when it finished at this budget. It may have been extended since."""
    entries = []
    for entry in JournalReader(folder.journal).read() if folder.journal.exists() else ():
        entries.append(entry)
        run = entry.event.summary if isinstance(entry.event, Ended) else None
        if run and run.budget == budget and status_of(run, budget) == "finished":
            return History(entries)
    return None
