"""Reading stored runs. A run is named by its id, a unique prefix, `latest`, or a packed file."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from dgs.attending import attended
from dgs_core.config import SandboxChoice
from dgs_core.errors import DamagedRunError, InputError
from dgs_core.store.workspace import StrPath, Workspace
from dgs_core.summary import RunName, RunSummary, run_name

if TYPE_CHECKING:
    from dgs_core.audit.lineage import Ancestor
    from dgs_core.audit.replay import Replay
    from dgs_core.audit.surrogate_versions import SurrogateVersion


def runs(*, workspace: StrPath | None = None) -> list[RunSummary]:
    """Every run, oldest first. One that cannot be read is left out, with a warning."""
    summaries = []
    for folder in Workspace(workspace).runs():
        try:
            summaries.append(folder.summary(verify=False))
        except DamagedRunError as error:
            warnings.warn(f"Run {folder.run_id} is left out. {error}", stacklevel=2)
    return sorted(summaries, key=lambda summary: summary.started)


def show(run: RunName, *, workspace: StrPath | None = None) -> RunSummary:
    from dgs_core.audit.stored import is_pack, open_run

    name, place = run_name(run), Workspace(workspace)
    if not is_pack(name):
        return place.find(name).summary()
    history = open_run(name, place).history
    return history.ended.summary if history.ended else history.summarise("stopped", "Killed.")


def lineage(
    run: RunName, program: str | int | None = None, *, workspace: StrPath | None = None
) -> list[Ancestor]:
    """A program's ancestry, ancestors first.

    Args:
        run: May also be an exported `.py` file, whose header names its run and program.
        program: An id, a unique prefix or a step's number. By default, the best program.
    """
    from dgs_core.audit.lineage import ancestry, describe, find_program
    from dgs_core.audit.stored import open_run
    from dgs_core.export import origin_of
    from dgs_mlflow.link import artifact_folder

    name, place = run_name(run), Workspace(workspace)
    if name.lower().endswith(".py"):
        name, exported = origin_of(Path(name))
        program = exported if program is None else program
    stored = open_run(name, place)
    history = stored.history
    target = find_program(history, None if program is None else str(program))
    artifacts = artifact_folder(stored.folder)
    return [
        replace(describe(history, stored.blobs, ancestor), mlflow=artifacts(ancestor.step))
        for ancestor in ancestry(history, target)
    ]


@attended
def replay(
    run: RunName,
    *,
    evaluate: bool = False,
    task: StrPath | None = None,
    train: Sequence[StrPath] | None = None,
    sandbox: SandboxChoice | None = None,
    workspace: StrPath | None = None,
) -> Replay:
    """Recompute every surrogate and decision from the recorded replies. Nothing is written.

    Args:
        evaluate: Run the programs again too, in the sandbox.
        task: With `train`, where the task's files are now. A packed run's own paths are not used.
    """
    from dgs_core.audit import replay as replaying
    from dgs_core.audit.stored import open_run

    if not evaluate and (task or train or sandbox):
        raise InputError("--task, --train and --sandbox serve to run programs. Add --evaluate.")
    try:
        stored = open_run(run_name(run), Workspace(workspace))
    except DamagedRunError as error:
        return replaying.Replay(False, 0, replaying.Divergence(None, "journal", str(error)))
    if not evaluate:
        return replaying.replay(stored)
    from dgs.equipment import bench_for_replay

    with bench_for_replay(stored, task, train, sandbox) as bench:
        return replaying.replay(stored, bench)


def pack(run: RunName, output: StrPath | None = None, *, workspace: StrPath | None = None) -> Path:
    """Write one file that `show`, `lineage` and `replay` read anywhere. By default `RUN.dgs`."""
    from dgs_core.audit import stored

    opened = stored.open_run(run_name(run), Workspace(workspace))
    return stored.pack(opened, Path(output) if output else None)


def surrogate(run: RunName, step: int, *, workspace: StrPath | None = None) -> SurrogateVersion:
    """Load the surrogates that chose a step's action."""
    from dgs_core.audit.stored import open_run
    from dgs_core.audit.surrogate_versions import SurrogateVersion

    return SurrogateVersion(open_run(run_name(run), Workspace(workspace)), step)
