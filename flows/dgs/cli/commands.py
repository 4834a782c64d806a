"""Each command: a call of the Python API, and its result as data and as text."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import dgs
from dgs.api.tuning import tuned_of
from dgs.cli import text
from dgs_core.plurals import counted
from dgs_core.store.workspace import Workspace


class Output(NamedTuple):
    data: object
    text: str
    status: int = 0


def _assigned(assignments: list[str] | None) -> dict[str, Any]:
    from dgs_core.configure import parse_assignments

    return parse_assignments(assignments or ())


def _search(search: Callable[..., dgs.RunSummary], set: list[str] | None, **options: Any) -> Output:
    from dgs.cli.display import LiveDisplay

    with LiveDisplay() as display:
        run = search(set=_assigned(set), progress=display, **options)
    return Output(run, _described(run, run.run_id, options["workspace"]))


def _described(run: dgs.RunSummary, name: str, workspace: str | None) -> str:
    tuned = None
    if run.method == "tune" and run.best:
        from dgs_core.audit.stored import open_run

        tuned = tuned_of(run, open_run(name, Workspace(workspace)).history)
    return text.describe_run(run, workspace, tuned)


def _eval(
    task: str, files: list[str], set: list[str] | None, workspace: str | None, **options: Any
) -> Output:
    scores = dgs.eval(task, *files, set=_assigned(set), **options)
    return Output(scores, text.describe_scores(scores), int(not all(s.valid for s in scores)))


def _tune(set: list[str] | None, **options: Any) -> Output:
    from dgs.cli.display import LiveDisplay

    with LiveDisplay() as display:
        tuned = dgs.tune(set=_assigned(set), progress=display, **options)
    return Output(tuned, text.describe_tuned(tuned))


def _new(name: str, workspace: str | None) -> Output:
    from dgs.cli.checkup import describe_new

    path = dgs.new(name)
    return Output({"path": str(path)}, describe_new(path))


def _doctor(set: list[str] | None, workspace: str | None, **options: Any) -> Output:
    from dgs.cli.checkup import describe

    checkup = dgs.doctor(set=_assigned(set), **options)
    return Output(checkup, describe(checkup), checkup.exit_status)


def _runs(workspace: str | None) -> Output:
    runs = dgs.runs(workspace=workspace)
    return Output(runs, text.list_runs(runs))


def _show(run: str, workspace: str | None) -> Output:
    summary = dgs.show(run, workspace=workspace)
    return Output(summary, _described(summary, run, workspace))


def _lineage(format: str, full: bool, **options: Any) -> Output:
    from dgs.cli.lineage import as_mermaid, as_tree

    ancestors = dgs.lineage(**options)
    drawn = as_mermaid(ancestors) if format == "mermaid" else as_tree(ancestors, full=full)
    return Output(ancestors, drawn)


def _replay(**options: Any) -> Output:
    replay = dgs.replay(**options)
    if found := replay.divergence:
        place = found.stage if found.step is None else f"step {found.step}, {found.stage}"
        return Output(replay, f"Diverged at {place}: {found.message}", 1)
    recomputed = ", ".join(("decisions", "prompts", "programs", *replay.recomputed))
    steps = "its one step" if replay.steps == 1 else f"all {replay.steps} steps"
    return Output(replay, f"Identical in {steps}. Recomputed: {recomputed}.")


def _study(set: list[str] | None, **options: Any) -> Output:
    from dgs.cli.studies import study

    return study(set=_assigned(set), **options)


def _analyse(**options: Any) -> Output:
    from dgs.cli.studies import analyse

    return analyse(**options)


def _schedule(set: list[str] | None, **options: Any) -> Output:
    from dgs.cli.studies import schedule

    return schedule(set=_assigned(set), **options)


def _gp_ucb(set: list[str] | None, **options: Any) -> Output:
    from dgs.cli.offline import gp_ucb

    return gp_ucb(set=_assigned(set), **options)


def _written_by(write: Callable[..., Path], **options: Any) -> Output:
    path = write(**options)
    return Output({"path": str(path.resolve())}, f"Wrote {path}.")


def _mirror(runs: list[str], workspace: str | None) -> Output:
    mirrored = dgs.mirror(*runs, workspace=workspace)
    return Output({"runs": mirrored}, f"MLflow is up to date with {counted(len(mirrored), 'run')}.")


def _ui(workspace: str | None) -> Output:
    pages = dgs.ui(workspace=workspace)
    return Output(pages, text.describe_pages(pages, workspace))


def _stop(workspace: str | None) -> Output:
    stopped = dgs.stop(workspace=workspace)
    said = f"Stopped {' and '.join(stopped)}." if stopped else "No server was running."
    return Output({"stopped": stopped}, said)


def _completion(workspace: str | None, **options: Any) -> Output:
    script = dgs.completion(**options)
    return Output({"script": script}, script)


COMMANDS: dict[str, Callable[..., Output]] = {
    "run": partial(_search, dgs.run),
    "resume": partial(_search, dgs.resume),
    "rerun": partial(_search, dgs.rerun),
    "eval": _eval,
    "tune": _tune,
    "runs": _runs,
    "show": _show,
    "lineage": _lineage,
    "replay": _replay,
    "study": _study,
    "analyse": _analyse,
    "schedule": _schedule,
    "gp-ucb": _gp_ucb,
    "pack": partial(_written_by, dgs.pack),
    "report": partial(_written_by, dgs.report),
    "new": _new,
    "doctor": _doctor,
    "completion": _completion,
    "mirror": _mirror,
    "ui": _ui,
    "stop": _stop,
}
