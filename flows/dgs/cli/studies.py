"""`dgs study`, `dgs analyse` and `dgs schedule`."""

import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import dgs
from dgs.cli import INTERRUPTED
from dgs.cli.commands import Output
from dgs.cli.display import LiveDisplay
from dgs.cli.text import command, table
from dgs_core.errors import InputError
from dgs_core.export import format_score
from dgs_core.plurals import counted
from dgs_core.records import BUILT_IN
from dgs_core.report.words import spend
from dgs_core.store.history import History

_FAILURES_SHOWN = 10


class StudyDisplay(LiveDisplay, dgs.StudyProgress):
    def note(self, text: str) -> None:
        self._say(text)

    def phase(self, text: str) -> None:
        self._phase, self._watched = text, None

    def watch(self, history: History) -> None:
        self._watched = history, len(history.curve), time.monotonic()

    def _say(self, text: str) -> None:
        # A schedule that waits has no phase, and nothing to repeat in a log.
        if text:
            super()._say(text)


def study(**options: Any) -> Output:
    with StudyDisplay() as display:
        try:
            summary, status = dgs.study(progress=display, **options), 0
        except dgs.StudyFailed as failed:
            summary, status = failed.study, 1
        except dgs.StudyInterrupted as interrupted:
            summary, status = interrupted.study, INTERRUPTED
    return Output(summary, describe_study(summary, options["workspace"]), status)


def analyse(study: str, workspace: str | None) -> Output:
    from dgs_core.analysis.formats import cells

    found = dgs.analyse(study, workspace=workspace)
    header, *ranks = cells(found.tables["ranks"])
    lines = [found.note, "", "Average rank; lower is better", *table([header, *ranks], "  ")]
    data: dict[str, object] = {
        "note": found.note,
        "folder": str(found.folder),
        "files": found.files,
    }
    data["report"] = found.report and str(found.report)
    return Output(data, "\n".join([*lines, "", *_written(found.folder, found.report)]))


def _written(folder: object, report: object) -> list[str]:
    return [f"Tables and figures: {folder}", *([f"Report: {report}"] if report else [])]


def schedule(
    file: str | None, cron: str | None, list: bool, remove: str | None, **options: Any
) -> Output:
    is_serving = file is not None or cron is not None
    if is_serving + list + (remove is not None) != 1 or (is_serving and None in (file, cron)):
        raise InputError("Give a study file with --cron EXPR, or --list, or --remove NAME.")
    if list:
        found = dgs.schedules(workspace=options["workspace"])
        return Output(found, list_schedules(found))
    if remove is not None:
        gone = dgs.unschedule(remove, workspace=options["workspace"])
    else:
        with StudyDisplay() as display:
            gone = dgs.schedule(str(file), cron=str(cron), progress=display, **options)
    return Output(gone, f"The schedule {gone.name} is removed. The studies that it ran are kept.")


def describe_study(study: dgs.StudySummary, workspace: str | None) -> str:
    is_free = study.generator == BUILT_IN
    lines = [
        f"Study {study.name} {study.status}. {study.message}",
        f"Programs by {'the built-in generator' if is_free else study.generator}, "
        f"{counted(study.budget, 'sample')} a run",
    ]
    if study.tokens_at_most:
        lines.append(
            f"Spent in all, at most: {spend(study.tokens_at_most, study.cost_usd_at_most)}"
        )
    lines += ["", "Mean best training score (seeds finished); higher is better", *_means(study)]
    failed = [cell for cell in study.cells if cell.status == "failed"]
    lines += [""] if failed else []
    for cell in failed[:_FAILURES_SHOWN]:
        reason = cell.message.partition("\n")[0]
        lines.append(f"Failed: {cell.task}, {cell.method}, seed {cell.seed}. {reason}")
    lines.append("")
    if study.status != "finished":
        counts = Counter(cell.status for cell in study.cells if cell.status != "finished")
        left = ", ".join(f"{count} {status}" for status, count in counts.items())
        lines.append(f"Left: {left}. Run the study again to go on.")
    if study.analysis:
        lines += _written(study.analysis, study.report)
    elif any(cell.status == "finished" for cell in study.cells):
        lines.append(f"To analyse what is finished: {command(f'analyse {study.name}', workspace)}")
    return "\n".join([*lines, f"To list its runs: {command('runs', workspace)}"])


def _means(study: dgs.StudySummary) -> list[str]:
    methods = list(dict.fromkeys(mean.method for mean in study.means))
    rows: dict[str, list[str]] = {}
    for mean in study.means:
        shown = f"{format_score(mean.score)} ({mean.seeds})" if mean.seeds else "-"
        rows.setdefault(mean.task, [mean.task]).append(shown)
    grid: list[Sequence[str]] = [["", *(Path(method).name for method in methods)], *rows.values()]
    # The longer side goes down the page.
    return table(list(zip(*grid, strict=True)) if len(methods) > max(len(rows), 4) else grid, "  ")


def list_schedules(schedules: Sequence[dgs.Schedule]) -> str:
    if not schedules:
        return "No schedules. Make one with: dgs schedule FILE --cron EXPR"
    rows = [
        (
            found.name,
            found.cron,
            found.timezone,
            "active" if found.active else "paused",
            found.source,
        )
        for found in schedules
    ]
    return "\n".join(table([("NAME", "CRON", "TIME ZONE", "STATE", "STUDY"), *rows]))
