"""The three ways into a session: a new run, a resumed one, and a fork."""

import dataclasses
import secrets
import time
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from typing import cast

from msgspec.structs import replace

from dgs.cluster import ClusterEvaluator, open_cluster
from dgs.engines import Engine, open_engine
from dgs.environment import prepare_environment
from dgs.equipment import Equipment, check_same_results, check_unchanged, equip, settled, task_of
from dgs.progress import Progress
from dgs.session import Session
from dgs.task_config import announce
from dgs_core.audit.forks import fork_point, inherited_entries
from dgs_core.changes import forked_epoch, resumed_epoch
from dgs_core.config import SandboxChoice, Settings
from dgs_core.configure import Values
from dgs_core.errors import InputError
from dgs_core.methods import is_tuning, uses_encoder
from dgs_core.protocols import Evaluator
from dgs_core.records import Program, TaskBrief
from dgs_core.search.threads import Halt, in_background
from dgs_core.stages import ENCODE, moment
from dgs_core.store.events import FORMAT, Epoch, Started
from dgs_core.store.history import History
from dgs_core.store.journal import Entry, JournalReader, create_journal
from dgs_core.store.workspace import RunFolder, Workspace
from dgs_core.summary import RunSummary
from dgs_evaluators.loading import Task

_CHECKING = "Checking the task and the sandbox (a first use of Docker builds its image)"


class Facilities:
    """Makes what a run works with. A study's subclass shares it among many runs."""

    def halt(self) -> Halt:
        return Halt()

    def task(self, settings: Settings) -> Task:
        return task_of(settings)

    def equip(
        self,
        task: Task,
        settings: Settings,
        base_url: str | None,
        sandbox: SandboxChoice,
        *,
        trusted: bool,
    ) -> AbstractContextManager[Equipment]:
        return equip(task, settings, base_url, sandbox, trusted=trusted)

    def engine(
        self, name: str, workspace: Workspace, progress: Progress, meanwhile: Callable[[], object]
    ) -> AbstractContextManager[Engine]:
        return open_engine(name, workspace, progress, meanwhile)


@dataclass(frozen=True)
class Launch:
    """How a run executes. None of this changes its result.

    Attributes:
        engine: None for a stored run's own, or else Prefect.
        base_url: The endpoint as given, with any secret that it holds.
        dask: The scheduler of a cluster that takes the evaluations.
    """

    workspace: Workspace
    progress: Progress
    engine: str | None = None
    base_url: str | None = None
    dask: str | None = None
    facilities: Facilities = dataclasses.field(default_factory=Facilities)


def new_run_id() -> str:
    # A letter first, so that no shell, spreadsheet or YAML file takes it for a number.
    return secrets.choice("abcdf") + secrets.token_hex(6)[:11]


def start(
    settings: Settings,
    launch: Launch,
    *,
    run_id: str | None = None,
    study: str | None = None,
    given: Callable[[TaskBrief], Program] | None = None,
) -> RunSummary:
    """`given` makes a program from a user's file, to start from in place of the task's own."""
    if is_tuning(settings) and given is None:
        raise InputError(
            f"The method {settings.method} needs a heuristic of yours. Use `dgs tune TASK FILE`."
        )
    prepare_environment()
    launch.progress.phase(_CHECKING)
    task = launch.facilities.task(settings)
    settings = settled(settings, task)
    folder = launch.workspace.run_folder(run_id or new_run_id())
    trusted = settings.llm.model is None and given is None
    starts = (given(task.brief),) if given else task.brief.starts
    with launch.facilities.equip(
        task, settings, launch.base_url, settings.sandbox, trusted=trusted
    ) as equipment:
        announce(task, settings, equipment.seed_evaluation, launch.progress)
        if not equipment.can_split:
            launch.progress.warn(
                "The seed's score on an instance changes when others are left out, so every "
                "program is evaluated in full. Keep no state between instances, and give each its "
                "own random seed."
            )
        record = equipment.task_record(launch.workspace.blobs)
        if settings.max_evals and settings.max_evals < 1 + record.probe_share:
            raise InputError(
                f"--max-evals {settings.max_evals:g} does not cover one program and the probe of "
                "its behaviour. Give at least 2, or add --encoder ngrams."
            )
        record = replace(record, brief=replace(record.brief, starts=starts))
        epochs = (Epoch(0, ENCODE.name, settings),)
        started = Started(
            FORMAT, folder.run_id, epochs, record, equipment.seed_evaluation, study=study
        )
        with folder.locked():
            return _run(folder, settings, equipment, launch, lambda: _create(folder, started, ()))


def resume(folder: RunFolder, changes: Values, launch: Launch) -> RunSummary:
    with folder.locked(), ExitStack() as stack:
        history = folder.history()
        epoch = resumed_epoch(history, changes)
        if epoch is None and history.ended and history.ended.status == "finished":
            return folder.located(history.ended)
        settings = epoch.settings if epoch else history.settings
        # The sandbox that `auto` chose stays, so that a dead engine never means a weaker one.
        sandbox = settings.sandbox
        if sandbox == "auto" and history.openings and history.openings[-1].sandbox != "none":
            sandbox = cast(SandboxChoice, history.openings[-1].sandbox)
        equipment = _equip_again(stack, history, settings, sandbox, launch)
        return _run(folder, settings, equipment, _with_engine_of(history, launch), epoch=epoch)


def fork(
    parent_folder: RunFolder, step: int, stage: str | None, changes: Values, launch: Launch
) -> RunSummary:
    entries = list(JournalReader(parent_folder.journal).read())
    parent = History(entries)
    point = fork_point(parent, step, stage)
    epoch = forked_epoch(parent, point, changes)
    folder = launch.workspace.run_folder(new_run_id())
    with ExitStack() as stack:
        equipment = _equip_again(stack, parent, epoch.settings, epoch.settings.sandbox, launch)
        earlier = [e for e in parent.epochs if moment(e.step, e.stage) < moment(step, point.stage)]
        started = replace(
            parent.started,
            run_id=folder.run_id,
            epochs=(*(earlier or parent.epochs[:1]), epoch),
            task=equipment.task_record(launch.workspace.blobs),
            forks=(*parent.started.forks, point),
            study=None,
        )
        started = replace(started, task=replace(started.task, brief=parent.started.task.brief))
        inherited = inherited_entries(entries, point)
        with folder.locked():
            launch = _with_engine_of(parent, launch)
            return _run(
                folder,
                epoch.settings,
                equipment,
                launch,
                lambda: _create(folder, started, inherited),
            )


def _equip_again(
    stack: ExitStack, history: History, settings: Settings, sandbox: SandboxChoice, launch: Launch
) -> Equipment:
    prepare_environment()
    launch.progress.phase(_CHECKING)
    task, recorded = launch.facilities.task(settings), history.started.task
    check_unchanged(recorded, task, launch.workspace.blobs)
    trusted = not settings.llm.model and history.is_trusted
    equipment = stack.enter_context(
        launch.facilities.equip(task, settings, launch.base_url, sandbox, trusted=trusted)
    )
    check_same_results(recorded, history.started.seed_evaluation, equipment)
    return equipment


def _with_engine_of(history: History, launch: Launch) -> Launch:
    engine = launch.engine or (history.openings[-1].engine if history.openings else None)
    return dataclasses.replace(launch, engine=engine)


def _create(folder: RunFolder, started: Started, inherited: Iterable[Entry]) -> None:
    create_journal(folder.journal, [Entry(time.time(), started), *inherited])


def _run(
    folder: RunFolder,
    settings: Settings,
    equipment: Equipment,
    launch: Launch,
    create: Callable[[], None] = lambda: None,
    epoch: Epoch | None = None,
) -> RunSummary:
    """The journal is created only once the engine is up, so that a false start leaves no run."""
    name, halt = launch.engine or "prefect", launch.facilities.halt()

    def load_encoder() -> None:
        """Only where there is time to fill. Otherwise it loads beside the first evaluation."""
        if uses_encoder(settings):
            in_background(equipment.encoder.load, halt, daemon=False)

    with ExitStack() as stack:
        evaluator: Evaluator = equipment.evaluator
        if launch.dask is not None:
            launch.progress.phase("Connecting to Dask")
            cluster = stack.enter_context(open_cluster(launch.dask))
            evaluator = ClusterEvaluator(cluster, equipment, settings, halt)
        engine = stack.enter_context(
            launch.facilities.engine(name, launch.workspace, launch.progress, load_encoder)
        )
        create()
        session = Session(launch.workspace, folder, equipment, evaluator, launch.progress, halt)
        return session.run(engine, name, epoch)
