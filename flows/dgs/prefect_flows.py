"""Runs work inside a Prefect flow, on the server that `connected` has chosen."""

import time
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from uuid import UUID

from prefect import Flow, get_client
from prefect.events.worker import EventsWorker
from prefect.exceptions import ObjectNotFound
from prefect.runtime import flow_run
from prefect.states import Crashed

from dgs.engines import Search
from dgs.executor import PrefectExecutor
from dgs.progress import Progress
from dgs_core.errors import InfrastructureError
from dgs_core.search.threads import in_background
from dgs_core.secrets import reason_of
from dgs_core.stages import STAGE_NAMES
from dgs_core.store.history import History
from dgs_core.store.workspace import Workspace

MAX_CACHE_ENTRIES = 10_000
_SECONDS_FOR_LAST_EVENTS = 10

# prefect-dask sends a task's flow to the worker, so the flow must not hold its work itself.
_work: ContextVar[Callable[[], None]] = ContextVar("work")


def _do_the_work() -> None:
    _work.get()()


def in_flow(
    name: str,
    run_name: str,
    work: Callable[[str], None],
    workspace: Workspace,
    progress: Progress,
    *,
    is_subflow: bool = False,
) -> None:
    """`work` is given the flow run's id. Once it is done, a fault of Prefect's only warns."""
    begun: list[str] = []
    outcome: list[BaseException | None] = []

    def observed() -> None:
        begun.append(str(flow_run.id))
        try:
            work(begun[0])
        except BaseException as error:
            outcome.append(error)
            raise
        outcome.append(None)
        if not is_subflow:
            progress.phase("Updating Prefect")

    token = _work.set(observed)
    try:
        Flow(
            _do_the_work,
            name=name,
            flow_run_name=run_name.replace("{", "{{").replace("}", "}}"),
            result_storage=workspace.cache,
            persist_result=False,
            retries=0,
        )()
    except Exception as error:
        reason = reason_of(error)
        if not outcome:
            raise InfrastructureError(f"Prefect could not start the flow: {reason}") from error
        if outcome[0] is not None:
            raise outcome[0] from None
        progress.warn(f"Prefect's record of {run_name} is incomplete: {reason}")
    finally:
        _work.reset(token)
        if begun and not is_subflow:
            _wait_for_task_runs(begun[0])
            _trim_cache(workspace.cache)


def search_in_flow(
    history: History,
    search: Search,
    *,
    workspace: Workspace,
    pages: str,
    progress: Progress,
    is_subflow: bool = False,
) -> None:
    def work(flow_run_id: str) -> None:
        executor, forks = PrefectExecutor(pages), history.started.forks
        if history.openings and not history.ended:
            mark_if_killed(history.openings[-1].flow_run_id)
        if forks and not history.openings:
            for stage in STAGE_NAMES:
                if (forks[-1].step, stage, 0) in history.staged:
                    executor.show_as_kept(stage, f"step {forks[-1].step}", forks[-1].run_id)
        search(executor, flow_run_id)

    name = f"{history.started.task.brief.name} {history.settings.method} {history.run_id}"
    in_flow("dgs-search", name, work, workspace, progress, is_subflow=is_subflow)


def mark_if_killed(flow_run_id: str | None) -> None:
    """Otherwise Prefect would show the flow run of a killed process as running for ever."""
    if flow_run_id is None:
        return
    with suppress(ObjectNotFound), get_client(sync_client=True) as client:
        state = client.read_flow_run(UUID(flow_run_id)).state
        if state and state.is_running():
            client.set_flow_run_state(UUID(flow_run_id), Crashed(message="Killed."), force=True)


def _wait_for_task_runs(flow_run_id: str) -> None:
    """Task runs reach the server as events. A server stopped too early would lose the last."""
    # The worker is tied to one server, and the next run of this process may use another.
    drain = partial(EventsWorker.drain_all, timeout=_SECONDS_FOR_LAST_EVENTS, at_exit=False)
    # In a thread, since it only returns a coroutine where a notebook's loop is running.
    in_background(drain).result()
    unfinished = {
        "flow_runs": {"id": {"any_": [flow_run_id]}},
        "task_runs": {"state": {"type": {"any_": ["PENDING", "RUNNING"]}}},
    }
    deadline = time.monotonic() + _SECONDS_FOR_LAST_EVENTS
    with suppress(Exception), get_client(sync_client=True) as client:
        while time.monotonic() < deadline:
            if not client.request("POST", "/task_runs/count", json=unfinished).json():
                return
            time.sleep(0.2)


def _trim_cache(folder: Path) -> None:
    """The cache is disposable: what is missing is computed again."""
    with suppress(OSError):
        entries = list(folder.iterdir())
        if len(entries) > MAX_CACHE_ENTRIES:
            entries.sort(key=lambda entry: entry.stat().st_mtime)
            for entry in entries[:-MAX_CACHE_ENTRIES]:
                entry.unlink(missing_ok=True)
