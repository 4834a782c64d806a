"""`study` and `analyse`, and `schedule` with `schedules` and `unschedule`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from dgs.api.searching import given_values
from dgs.attending import attended
from dgs.studies.summary import Schedule, StudyProgress, StudySummary
from dgs_core.store.workspace import StrPath, Workspace

if TYPE_CHECKING:
    from dgs.studies.design import Request
    from dgs_core.analysis.report import Analysis


@attended
def study(
    file: StrPath,
    *,
    name: str | None = None,
    tasks: StrPath | Sequence[StrPath] | None = None,
    seeds: int | str | Sequence[int] | None = None,
    set: Mapping[str, Any] | None = None,
    engine: str | None = None,
    dask: str | None = None,
    workspace: StrPath | None = None,
    progress: StudyProgress | None = None,
    **settings: Any,
) -> StudySummary:
    """Finish whatever is missing of a study's tasks, methods and seeds, and analyse it.

    `file` is a study file, or one of the paper's studies: main, controls, ablations or operators.
    Further keywords are settings, such as `llm`, `base_url`, `budget` or `encoder`, and win over
    the file. `max_cost` and `max_tokens` are totals for the study.

    Raises:
        InputError: Before anything is spent.
        StudyFailed: A cell failed, or the cap left some unfinished. The others are kept.
    """
    from dgs.studies.conduct import Study

    request = _request(file, name, tasks, seeds, _values(set, settings), engine, dask, workspace)
    return Study(request, progress or StudyProgress()).run()


def analyse(study: str, *, workspace: StrPath | None = None) -> Analysis:
    """Write a study's tables and figures from the cells that have finished. Nothing is run."""
    from dgs.studies.analysis import analyse_study, find_study

    home = Workspace(workspace)
    return analyse_study(home, find_study(home, study))


@attended
def schedule(
    file: StrPath,
    *,
    cron: str,
    timezone: str = "UTC",
    name: str | None = None,
    tasks: StrPath | Sequence[StrPath] | None = None,
    seeds: int | str | Sequence[int] | None = None,
    set: Mapping[str, Any] | None = None,
    engine: str | None = None,
    dask: str | None = None,
    workspace: StrPath | None = None,
    progress: StudyProgress | None = None,
    **settings: Any,
) -> Schedule:
    """Serve a study as a Prefect deployment, until Ctrl-C or until the schedule is removed.

    Each firing is a fresh study, with the whole cap to itself. The other arguments are `study`'s.
    """
    from dgs.studies.schedules import serve

    request = _request(file, name, tasks, seeds, _values(set, settings), engine, dask, workspace)
    return serve(request, cron, timezone, progress or StudyProgress())


def schedules(*, workspace: StrPath | None = None) -> list[Schedule]:
    """Those on the server at PREFECT_API_URL, or else on the workspace's."""
    from dgs.studies.schedules import listed

    return listed(Workspace(workspace))


def unschedule(name: str, *, workspace: StrPath | None = None) -> Schedule:
    """Remove a schedule. The studies that it ran are kept."""
    from dgs.studies.schedules import remove

    return remove(name, Workspace(workspace))


def _values(assigned: Mapping[str, Any] | None, settings: Mapping[str, Any]) -> dict[str, Any]:
    from dgs_core.configure import full_name

    # None leaves a setting as it is, but does not excuse a mistyped name.
    for name, value in settings.items():
        if value is None:
            full_name(name)
    return given_values(assigned, **settings)


def _request(
    file: StrPath,
    name: str | None,
    tasks: StrPath | Sequence[StrPath] | None,
    seeds: int | str | Sequence[int] | None,
    values: dict[str, Any],
    engine: str | None,
    dask: str | None,
    workspace: StrPath | None,
) -> Request:
    from dgs.engines import engine_named
    from dgs.studies.design import Request, study_source, task_sources

    return Request(
        study_source(file),
        str(Workspace(workspace).path),
        values,
        name,
        list(seeds) if isinstance(seeds, Sequence) and not isinstance(seeds, str) else seeds,
        engine_named(engine or "prefect"),
        dask,
        None if tasks is None else task_sources(tasks),
    )
