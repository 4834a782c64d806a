"""`run`, `resume` and `rerun`."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dgs.attending import attended
from dgs.progress import Progress
from dgs_core.config import SandboxChoice, TestSets
from dgs_core.store.workspace import StrPath, Workspace
from dgs_core.summary import RunName, RunSummary, run_name

if TYPE_CHECKING:
    from dgs.launch import Launch

# One model, several of equal weight, or each with its weight.
Models = str | Sequence[str] | Mapping[str, float]


@attended
def run(
    task: StrPath,
    *,
    method: str | None = None,
    llm: Models | None = None,
    base_url: str | None = None,
    budget: int | None = None,
    max_evals: float | None = None,
    max_tokens: int | None = None,
    max_cost: float | None = None,
    encoder: str | None = None,
    sandbox: SandboxChoice | None = None,
    timeout: float | None = None,
    train: Sequence[StrPath] | None = None,
    test: Sequence[StrPath] | None = None,
    test_sets: TestSets | None = None,
    seed: int | None = None,
    concurrency: int | None = None,
    config: StrPath | None = None,
    set: Mapping[str, Any] | None = None,
    engine: str | None = None,
    dask: str | None = None,
    workspace: StrPath | None = None,
    progress: Progress | None = None,
) -> RunSummary:
    """Search for a heuristic. Without `llm`, the built-in generator writes the programs.

    `set` holds any setting by name. It wins over the other arguments, and those over `config`.

    Raises:
        InputError: Before anything is spent.
        RunFailed: The run stopped early, or found no valid program.
    """
    from dgs.launch import start
    from dgs.task_config import with_task_config
    from dgs_core.configure import check_felt, read_config, to_settings

    values = read_config(Path(config)) if config else {}
    values |= given_values(
        set,
        task=os.fspath(task),
        method=method,
        llm=llm,
        base_url=base_url,
        budget=budget,
        max_evals=max_evals,
        max_tokens=max_tokens,
        max_cost=max_cost,
        encoder=encoder,
        sandbox=sandbox,
        timeout=timeout,
        train=train,
        test=test,
        test_sets=test_sets,
        seed=seed,
        concurrency=concurrency,
    )
    values = with_default_endpoint(with_task_config(values))
    settings = to_settings(values)
    check_felt(values, settings.method)
    return start(settings, launch_of(values, workspace, progress, engine, dask))


@attended
def resume(
    run: RunName,
    *,
    budget: int | None = None,
    max_evals: float | None = None,
    max_tokens: int | None = None,
    max_cost: float | None = None,
    llm: Models | None = None,
    base_url: str | None = None,
    encoder: str | None = None,
    sandbox: SandboxChoice | None = None,
    set: Mapping[str, Any] | None = None,
    engine: str | None = None,
    dask: str | None = None,
    workspace: StrPath | None = None,
    progress: Progress | None = None,
) -> RunSummary:
    """Finish a stopped run, or extend a finished one. The caps are totals for the whole run."""
    folder = Workspace(workspace).find(run_name(run))
    from dgs import launch

    changes = given_values(
        set,
        budget=budget,
        max_evals=max_evals,
        max_tokens=max_tokens,
        max_cost=max_cost,
        llm=llm,
        base_url=base_url,
        encoder=encoder,
        sandbox=sandbox,
    )
    return launch.resume(folder, changes, launch_of(changes, workspace, progress, engine, dask))


@attended
def rerun(
    run: RunName,
    *,
    from_step: int,
    stage: str | None = None,
    budget: int | None = None,
    max_evals: float | None = None,
    max_tokens: int | None = None,
    max_cost: float | None = None,
    llm: Models | None = None,
    base_url: str | None = None,
    encoder: str | None = None,
    sandbox: SandboxChoice | None = None,
    set: Mapping[str, Any] | None = None,
    engine: str | None = None,
    dask: str | None = None,
    workspace: StrPath | None = None,
    progress: Progress | None = None,
) -> RunSummary:
    """Fork a run, keeping its first `from_step` steps and that step's stages before `stage`."""
    folder = Workspace(workspace).find(run_name(run))
    from dgs.launch import fork

    changes = given_values(
        set,
        budget=budget,
        max_evals=max_evals,
        max_tokens=max_tokens,
        max_cost=max_cost,
        llm=llm,
        base_url=base_url,
        encoder=encoder,
        sandbox=sandbox,
    )
    changes = with_default_endpoint(changes)
    launch = launch_of(changes, workspace, progress, engine, dask)
    return fork(folder, from_step, stage, changes, launch)


def given_values(assigned: Mapping[str, Any] | None, /, **arguments: Any) -> dict[str, Any]:
    from dgs_core.configure import named, relative_to

    given = {name: value for name, value in arguments.items() if value is not None}
    if "llm" in given:
        # Under that name, a dict of weights would be taken for the group of settings.
        given["model"] = given.pop("llm")
    return relative_to(Path.cwd(), named(given) | named(assigned or {}))


def with_default_endpoint(values: dict[str, Any]) -> dict[str, Any]:
    url = os.environ.get("OPENAI_BASE_URL")
    return {"llm.base_url": url} | values if url and values.get("llm.model") else values


def launch_of(
    values: Mapping[str, Any],
    workspace: StrPath | None,
    progress: Progress | None,
    engine: str | None,
    dask: str | None,
) -> Launch:
    from dgs.engines import engine_named
    from dgs.launch import Launch

    return Launch(
        Workspace(workspace),
        progress or Progress(),
        engine and engine_named(engine),
        values.get("llm.base_url"),
        dask,
    )
