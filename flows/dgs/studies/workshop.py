"""Runs a study's cells, one at a time, on tasks and sandboxes that stay warm in between."""

import dataclasses
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext
from functools import partial

import msgspec
from msgspec import Struct

from dgs import launch
from dgs.cluster import Reference, halted_when_cancelled, stronger_sandbox, task_digest
from dgs.engines import Engine
from dgs.equipment import Equipment, settled
from dgs.errors import RunFailed
from dgs.launch import Facilities, Launch
from dgs.progress import Progress
from dgs.studies.plan import CARRIED_OVER, method_digest
from dgs.studies.record import StudyFolder
from dgs.studies.score_cache import ScoreCache
from dgs_core.config import SandboxChoice, Settings
from dgs_core.configure import values_of
from dgs_core.encoders import BEHAVIOUR
from dgs_core.errors import DgsError, InfrastructureError, InputError
from dgs_core.keys import digest
from dgs_core.methods import makes_edits, probes_behaviour
from dgs_core.protocols import Encoder
from dgs_core.search.threads import Halt
from dgs_core.secrets import scrub
from dgs_core.store.workspace import Workspace
from dgs_evaluators.loading import Task

_WARM_SANDBOXES = 6


class Order(Struct, frozen=True):
    """One run to finish. It may cross the network, so it holds no secret.

    Attributes:
        settings: With the run's share of the study's caps, as totals for the run.
        procedure: The digest of its method.
        pages: Where Prefect's pages are, or None for the inline engine.
    """

    workspace: str
    study_name: str
    study_id: str
    run_id: str
    label: str
    settings: Settings
    reference: Reference
    procedure: str
    pages: str | None


class Fault(Struct, frozen=True):
    """`is_outage` says that the cause lies outside the cell, and may well hit the next."""

    message: str
    is_outage: bool


class Workshop(Facilities):
    def __init__(self, halt: Halt | None = None) -> None:
        self._halt = halt
        self._order: Order | None = None
        self._warm: dict[str, tuple[ExitStack, Equipment]] = {}
        self._encoders: dict[str, Encoder] = {}
        self._scores = ScoreCache()

    def finish(self, order: Order, progress: Progress, base_url: str | None) -> Fault | None:
        """Start the run or resume it, so that doing this twice does no harm."""
        workspace, self._order = Workspace(order.workspace), order
        folder, engine = workspace.run_folder(order.run_id), "prefect" if order.pages else "inline"
        how = Launch(workspace, progress, engine, base_url, facilities=self)
        try:
            if method_digest(order.settings.method) != order.procedure:
                raise InputError(
                    f"{order.settings.method} differs from the file that the study began with. "
                    "Make them the same, or run the study again."
                )
            if folder.journal.exists():
                values = values_of(order.settings)
                launch.resume(folder, {key: values[key] for key in CARRIED_OVER}, how)
            else:
                launch.start(order.settings, how, run_id=order.run_id, study=order.study_id)
        except Exception as error:
            cause = error.__cause__ if isinstance(error, RunFailed) else error
            if is_outage := isinstance(cause, InfrastructureError):
                self.close()
            kind = "" if isinstance(error, DgsError) else f"Unexpected {type(error).__name__}: "
            return Fault(scrub(f"{kind}{error}", base_url), is_outage)
        return None

    def close(self) -> None:
        while self._warm:
            self._warm.popitem()[1][0].close()

    def halt(self) -> Halt:
        return self._halt or Halt()

    def task(self, settings: Settings) -> Task:
        for _, equipment in self._warm.values():
            if equipment.bench.task.source == settings.task:
                return equipment.bench.task
        task = super().task(settings)
        if self._order:
            self._order.reference.check_task(task_digest(task, settings))
        return task

    def equip(
        self,
        task: Task,
        settings: Settings,
        base_url: str | None,
        sandbox: SandboxChoice,
        *,
        trusted: bool,
    ) -> AbstractContextManager[Equipment]:
        if self._order:
            sandbox = stronger_sandbox(sandbox, self._order.reference.sandbox)
        settings = settled(settings, task)
        is_probing = probes_behaviour(settings)
        key = digest(task.source, settings.llm, settings.encoder, is_probing, makes_edits(settings))
        stack, equipment = self._warm.pop(key, None) or (ExitStack(), None)
        if equipment is None or sandbox not in ("auto", equipment.bench.sandbox.kind):
            stack.close()
            made = super().equip(task, settings, base_url, sandbox, trusted=trusted)
            equipment = stack.enter_context(made)
        self._warm[key] = stack, equipment
        if len(self._warm) > _WARM_SANDBOXES:
            self._warm.pop(next(iter(self._warm)))[0].close()
        if self._order:
            self._order.reference.check_seed(equipment.seed_evaluation)
        # A model is loaded once for all tasks. Behaviour is each task's own.
        shared = {} if settings.encoder == BEHAVIOUR else self._encoders
        encoder = shared.setdefault(settings.encoder, equipment.encoder)
        return nullcontext(dataclasses.replace(equipment, encoder=encoder))

    def engine(
        self, name: str, workspace: Workspace, progress: Progress, meanwhile: Callable[[], object]
    ) -> AbstractContextManager[Engine]:
        if self._order is None or self._order.pages is None:
            return nullcontext(lambda history, search: search(self._scores, None))
        from dgs.prefect_flows import search_in_flow

        pages = self._order.pages
        engine = partial(search_in_flow, workspace=workspace, pages=pages, progress=progress)
        return nullcontext(partial(engine, is_subflow=True))


def finish_on_worker(encoded: str, label: str) -> Fault | None:
    """`label` names the task run in Prefect."""
    from distributed import get_worker

    order = msgspec.json.decode(encoded, type=Order)
    record = StudyFolder(Workspace(order.workspace), order.study_name).read()
    if record is None or record.study_id != order.study_id:
        fault: Fault | None = Fault(
            f"It does not see the workspace {order.workspace}. Share that folder, at that path.",
            is_outage=True,
        )
    else:
        with halted_when_cancelled() as halt, closing(Workshop(halt)) as workshop:
            fault = workshop.finish(order, Progress(), None)
    return fault and Fault(f"Dask worker {get_worker().address}: {fault.message}", fault.is_outage)
