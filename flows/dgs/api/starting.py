"""`new` and `doctor`: starting a task of one's own, and checking it."""

import os
import shlex
import sys
from collections.abc import Mapping, Sequence
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from dgs.api.searching import Models, given_values, with_default_endpoint
from dgs.attending import attended
from dgs.checkup.findings import Checkup
from dgs_core.config import SandboxChoice, TestSets
from dgs_core.errors import InputError
from dgs_core.store.workspace import StrPath

_STARTER = Path(__file__).parents[1] / "starter_task.py"
_OWN_PACKAGES = ("dgs", "dgs_core", "dgs_evaluators", "dgs_mlflow")


def new(name: StrPath) -> Path:
    """Write a working, commented task to NAME.py, or for `NAME/` to NAME/task.py.

    Raises:
        InputError: The file exists, or its name would hide a built-in task or a module.
    """
    path = _task_path(os.fspath(name))
    text = _STARTER.read_text(encoding="utf-8").replace("my_task.py", as_typed(path))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        if os.path.lexists(path):
            raise InputError(f"{path} exists, and is left as it is. Choose another name.") from None
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another place.") from None
    return path.resolve()


def as_typed(path: Path) -> str:
    """The path as a word of a command that is given in the current folder."""
    path = path.resolve()
    text = str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
    return shlex.quote(f"./{text}" if text.startswith("-") else text)


def _task_path(name: str) -> Path:
    from dgs_evaluators.loading import BUILT_IN_TASKS

    # Unlike pathlib's, this call takes an unknown ~user.
    path = Path(os.path.expanduser(name.strip()))  # noqa: PTH111
    if name.strip().endswith(("/", os.sep)) and name.isprintable():
        return path / "task.py"
    stem = path.name[:-3] if path.name.lower().endswith(".py") else path.name
    if not stem.strip(".") or not name.isprintable():
        raise InputError(f"{name!r} is no name for a task. Give one such as `deliveries`.")
    if stem in BUILT_IN_TASKS:
        raise InputError(f"{stem} is a built-in task. Choose another name, such as my_{stem}.")
    if _is_a_module(stem):
        raise InputError(
            f"{stem}.py would hide Python's module `{stem}` from the task and from every script "
            f"in its folder. Choose another name, such as {stem}_task."
        )
    return path.with_name(f"{stem}.py")


def _is_a_module(name: str) -> bool:
    installed = [entry for entry in sys.path if entry.endswith("-packages")]
    return name.isidentifier() and (
        name in (*sys.stdlib_module_names, *_OWN_PACKAGES, "__init__", "__main__")
        or PathFinder.find_spec(name, installed) is not None
    )


@attended
def doctor(
    task: StrPath | None = None,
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
    concurrency: int | None = None,
    config: StrPath | None = None,
    set: Mapping[str, Any] | None = None,
) -> Checkup:
    """Check what `run` would need with these options, and say what it would take.

    No completion is requested, no server started and no workspace written. Without a task, only
    the sandboxes, the encoder and the endpoint are checked.

    Raises:
        InputError: An option is wrong. A fault in the task is a failed check instead.
    """
    from dgs.checkup.examination import examine
    from dgs.task_config import with_task_config
    from dgs_core.configure import check_felt, read_config, to_settings

    values = {"task": ""} | (read_config(Path(config)) if config else {})
    values |= given_values(
        set,
        task=None if task is None else os.fspath(task),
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
        concurrency=concurrency,
    )
    values = with_default_endpoint(with_task_config(values) if values["task"] else values)
    settings = to_settings(values)
    check_felt(values, settings.method)
    return examine(settings, values.get("llm.base_url"))
