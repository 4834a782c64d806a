"""Work on a Dask cluster. A worker proves that it has the same task before it is trusted."""

from __future__ import annotations

import gc
import logging
import math
import secrets
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib.metadata import version
from typing import TYPE_CHECKING, Any, cast

from msgspec import Struct

from dgs.environment import prepare_environment
from dgs.equipment import Equipment, open_bench, task_of
from dgs_core.config import SandboxChoice, Settings
from dgs_core.errors import DgsError, InfrastructureError, InputError
from dgs_core.keys import digest
from dgs_core.protocols import Evaluator
from dgs_core.records import Evaluation
from dgs_core.search.threads import Halt
from dgs_core.secrets import reason_of
from dgs_evaluators.loading import Task

if TYPE_CHECKING:
    from distributed import Client, Future

_CONNECT_SECONDS = 10
_SECONDS_WITHOUT_WORKERS = 300
_POLL_SECONDS = 0.25
_IDLE_SECONDS = 60
_STRENGTH = ("auto", "none", "local", "docker")


def task_digest(task: Task, settings: Settings) -> str:
    """All of a task that a score depends on, wherever its files lie."""
    held = [task.file.held_data(part) for part in (task.parts.frame, task.parts.score)]
    tests = [(test.name, test.digest) for test in task.read_sets(settings.test)]
    return digest(task.brief.name, task.sources, held, task.train.digest, tests)


def stronger_sandbox(one: SandboxChoice, other: SandboxChoice) -> SandboxChoice:
    return max(one, other, key=_STRENGTH.index)


class Reference(Struct, frozen=True):
    """A task as the process in charge found it, and the weakest sandbox that may stand in."""

    contents: str
    seed: Evaluation
    sandbox: SandboxChoice
    version: str

    @classmethod
    def of(cls, contents: str, equipment: Equipment, *, for_workers: bool) -> Reference:
        sandbox = cast(SandboxChoice, equipment.bench.sandbox.kind)
        # Doing without confinement is a choice about one's own machine.
        floor = stronger_sandbox(sandbox, "local") if for_workers else sandbox
        return cls(contents, equipment.seed_evaluation, floor, version("dgs"))

    def check_task(self, contents: str) -> None:
        if version("dgs") != self.version:
            raise InputError(f"It has dgs {version('dgs')}. Install {self.version} there.")
        if contents != self.contents:
            raise InputError(
                "The task's files or instances differ from those that the work began with. "
                "Make them the same."
            )

    def check_seed(self, seed: Evaluation) -> None:
        if seed.instance_scores != self.seed.instance_scores:
            raise InputError(
                f"The seed heuristic's scores differ from those that the work began with "
                f"({seed.score!r}, against {self.seed.score!r}). Use the same libraries "
                "everywhere, and keep chance and the clock out of the task."
            )


class Cluster:
    """Dask runs a lost worker's work again elsewhere. Whatever it cannot is an outage."""

    def __init__(self, client: Client, address: str) -> None:
        self._client = client
        self._address = address
        self._some_done = threading.Condition()
        self._deserted_since = math.inf

    def submit(
        self, work: Callable[..., object], *arguments: object, retries: int = 0
    ) -> Future[Any]:
        """`work` is a function, or a Prefect task."""
        with self._talking():
            future = self._client.submit(work, *arguments, pure=False, retries=retries)
        # `distributed.wait` would need this client to be the whole process's default.
        future.add_done_callback(self._announce)
        return future

    def threads(self) -> int:
        with self._talking():
            threads = sum(self._client.nthreads().values())
        now = time.monotonic()
        self._deserted_since = math.inf if threads else min(self._deserted_since, now)
        if now - self._deserted_since > _SECONDS_WITHOUT_WORKERS:
            raise InfrastructureError(
                f"The Dask cluster at {self._address} has no workers. "
                f"Start some with `dask worker {self._address}`."
            )
        return int(threads)

    def first_done(self, futures: Sequence[Any]) -> Future[Any] | None:
        """Waits a moment at most, so that the caller can look around."""
        with self._some_done:
            return self._some_done.wait_for(
                lambda: next((future for future in futures if future.done()), None), _POLL_SECONDS
            )

    def result(self, future: Future[Any]) -> Any:
        with self._talking():
            return future.result()

    def _announce(self, _: object) -> None:
        with self._some_done:
            self._some_done.notify_all()

    @contextmanager
    def _talking(self) -> Iterator[None]:
        try:
            if self._client.status != "running":
                raise ConnectionError("the scheduler is gone")
            yield
        except InfrastructureError:
            raise
        except Exception as error:
            reason = reason_of(error)
            raise InfrastructureError(
                f"The Dask cluster at {self._address} failed: {type(error).__name__}: {reason}. "
                "Check that it is up, and that every worker has dgs installed."
            ) from error


@contextmanager
def open_cluster(address: str) -> Iterator[Cluster]:
    """Leaving it cancels whatever is still under way."""
    prepare_environment()
    try:
        from distributed.comm.addressing import get_address_host_port
        from prefect_dask.client import PrefectDaskClient
    except ImportError:
        raise InputError("--dask needs Dask. Install it with: pip install prefect-dask") from None
    try:
        if not get_address_host_port(address)[0]:
            raise ValueError(address)
    except ValueError:
        raise InputError(
            f"--dask {address} is not a scheduler's address. Give one like tcp://localhost:8786."
        ) from None
    with ExitStack() as stack:
        for name in ("distributed", "distributed.client"):
            logger = logging.getLogger(name)
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL + 1)
        try:
            client = PrefectDaskClient(  # type: ignore[no-untyped-call]
                address, timeout=_CONNECT_SECONDS, set_as_default=False
            )
        except Exception as error:
            raise InfrastructureError(
                f"No Dask scheduler answers at {address}. "
                "Start one with `dask scheduler`, or leave --dask out."
            ) from error
        yield Cluster(stack.enter_context(client), address)


@cache
def _keep_the_profiler_from_deadlocking() -> None:
    """Dask samples `sys._current_frames`, where a collection can hang Python before 3.11.9."""
    if sys.version_info[:3] >= (3, 11, 9):
        return
    sample, lock = sys._current_frames, threading.Lock()

    def without_collecting() -> dict[int, Any]:
        with lock:
            was_enabled = gc.isenabled()
            gc.disable()
            try:
                return sample()
            finally:
                if was_enabled:
                    gc.enable()

    sys._current_frames = without_collecting


@contextmanager
def halted_when_cancelled() -> Iterator[Halt]:
    """On a worker. Dask cannot stop a running task, which would go on spending for nobody."""
    from distributed import get_worker

    _keep_the_profiler_from_deadlocking()
    worker, halt, is_over = get_worker(), Halt(), threading.Event()
    task = worker.state.tasks[worker.get_current_task()]

    def watch() -> None:
        while not is_over.wait(_POLL_SECONDS):
            if task.state == "cancelled" or worker.status.name in ("closing", "closed"):
                halt.set(InfrastructureError("Interrupted."))
                return

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield halt
    finally:
        is_over.set()


class ClusterEvaluator:
    """Scores a run's programs on the workers, which need its task's files but not its workspace."""

    def __init__(
        self, cluster: Cluster, equipment: Equipment, settings: Settings, halt: Halt
    ) -> None:
        self.fingerprint = equipment.evaluator.fingerprint
        self.weights = equipment.evaluator.weights
        self.cpu_limit = equipment.evaluator.cpu_limit
        self._cluster, self._halt = cluster, halt
        contents = task_digest(equipment.bench.task, settings)
        reference = Reference.of(contents, equipment, for_workers=True)
        self._station = _Station(secrets.token_hex(8), settings, reference)

    def evaluate(self, code: str, subset: Sequence[int] | None = None) -> Evaluation:
        indices = None if subset is None else [int(index) for index in subset]
        # A worker that is shut down gently loses its sandbox first, and reports that.
        future = self._cluster.submit(_evaluate, self._station, code, indices, retries=2)
        while self._cluster.first_done([future]) is None:
            self._halt.check()
            self._cluster.threads()
        return cast(Evaluation, self._cluster.result(future))


class _Station(Struct, frozen=True):
    """What a worker needs to score one run's programs."""

    key: str
    settings: Settings
    reference: Reference


class _WarmEvaluators:
    """A worker keeps a run's sandbox open until the run has left it idle for a while."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._open: dict[str, tuple[ExitStack, Evaluator]] = {}
        self._users: dict[str, int] = {}
        self._timers: dict[str, threading.Timer] = {}

    @contextmanager
    def use(self, station: _Station) -> Iterator[Evaluator]:
        key = station.key
        with self._lock:
            if key not in self._open:
                self._open[key] = _checked_evaluator(station)
            self._users[key] = self._users.get(key, 0) + 1
        try:
            yield self._open[key][1]
        finally:
            with self._lock:
                self._users[key] -= 1
                if earlier := self._timers.get(key):
                    earlier.cancel()
                timer = self._timers[key] = threading.Timer(_IDLE_SECONDS, self._expire, [key])
                timer.daemon = True
                timer.start()

    def _expire(self, key: str) -> None:
        with self._lock:
            if self._users.get(key) == 0:
                del self._users[key], self._timers[key]
                self._open.pop(key)[0].close()


def _checked_evaluator(station: _Station) -> tuple[ExitStack, Evaluator]:
    settings, reference = station.settings, station.reference
    task = task_of(settings)
    reference.check_task(task_digest(task, settings))
    with ExitStack() as stack:
        bench = stack.enter_context(open_bench(task, reference.sandbox, trusted=False))
        evaluator = bench.evaluator(settings)
        reference.check_seed(evaluator.check_seed())
        return stack.pop_all(), evaluator


_warm = _WarmEvaluators()


def _evaluate(station: _Station, code: str, subset: Sequence[int] | None) -> Evaluation:
    from distributed import get_worker

    _keep_the_profiler_from_deadlocking()
    try:
        with _warm.use(station) as evaluator:
            return evaluator.evaluate(code, subset)
    except DgsError as error:
        raise InfrastructureError(f"Dask worker {get_worker().address}: {error}") from None
