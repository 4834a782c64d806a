"""`report`: a run or a study as one HTML file."""

import os
import warnings
from pathlib import Path

from dgs_core.errors import InputError
from dgs_core.store.workspace import StrPath, Workspace
from dgs_core.summary import RunName, run_name


def report(
    target: RunName, *, output: StrPath | None = None, workspace: StrPath | None = None
) -> Path:
    """Write one HTML file that works offline, and return its path. Nothing is run.

    Args:
        target: A study's name, or a run: its id, a unique prefix, `latest`, a packed file or an
            exported `.py` file.
        output: A file or a folder. By default `report.html` in the run's or the study's folder,
            or beside a packed file under its name. Only an earlier report is ever overwritten.
    """
    name, place = run_name(target), Workspace(workspace)
    # Not `study_names`, whose module would load NumPy for a run's report.
    studies = {folder.name for folder in place.path.glob("studies/*")}
    is_study = name.endswith(".toml") or name.strip().lower() in studies - {"latest"}
    if is_study or (studies and not _could_be_a_run(name, place)):
        return _of_study(name, output, place)
    return _of_run(name, output, place)


def _could_be_a_run(name: str, workspace: Workspace) -> bool:
    from dgs_core.audit.stored import is_pack

    typed = name.strip().lower()
    is_known = typed == "latest" or any(run.run_id.startswith(typed) for run in workspace.runs())
    return is_known or typed.endswith(".py") or is_pack(name)


def _of_run(name: str, output: StrPath | None, workspace: Workspace) -> Path:
    from dgs_core.audit.stored import open_run
    from dgs_core.export import origin_of
    from dgs_core.report.page import save
    from dgs_core.report.run import run_report

    run, program = origin_of(Path(name)) if name.lower().endswith(".py") else (name, None)
    stored = open_run(run, workspace)
    history = stored.history
    if program and history.best and history.best.id != program:
        warnings.warn(
            f"{name} holds program {program}, but run {run} has since found {history.best.id}. "
            "The report's verdict is on that one.",
            stacklevel=3,
        )
    usual = stored.folder.report if stored.folder else Path(name).with_suffix(".html")
    return save(run_report(stored), _destination(output, usual, history.run_id))


def _of_study(name: str, output: StrPath | None, workspace: Workspace) -> Path:
    from dgs.studies.analysis import examine_study, find_study
    from dgs.studies.record import StudyFolder
    from dgs_core.report.page import REPORT, save

    try:
        record = find_study(workspace, name)
    except InputError as error:
        raise InputError(f"{error} No run has that name either: `dgs runs` lists them.") from None
    usual = StudyFolder(workspace, record.name).path / REPORT
    return save(examine_study(workspace, record)[1], _destination(output, usual, record.name))


def _destination(output: StrPath | None, usual: Path, name: str) -> Path:
    if not output:
        return usual
    path = Path(output).expanduser()
    if path.is_dir() or os.fspath(output).endswith(("/", os.sep)):
        # A packed run's id is a stranger's text, and must not lead out of the folder.
        return path / f"{Path(name).name}.html"
    return path if path.suffix else path.with_suffix(".html")
