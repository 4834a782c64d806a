"""Runs a method again on its recorded replies, and compares everything with the record."""

from collections.abc import Callable
from functools import cache
from typing import Protocol

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from dgs_core.audit.stored import StoredRun
from dgs_core.config import Settings
from dgs_core.encoders import BEHAVIOUR, make_encoder
from dgs_core.errors import DamagedRunError
from dgs_core.methods import method_named
from dgs_core.protocols import Encoder, Evaluator, Trial
from dgs_core.records import Evaluation, Failure, Reply, Request
from dgs_core.search.context import Context
from dgs_core.search.loop import SearchLoop
from dgs_core.search.recorder import Job, StepEvent
from dgs_core.search.services import evaluation_job, trial_job
from dgs_core.search.threads import Halt
from dgs_core.stages import ENCODE, EVALUATE, GENERATE, Result, Stage
from dgs_core.store.accounts import Call
from dgs_core.store.blobs import blob_name
from dgs_core.store.events import Decided
from dgs_core.store.history import History


class Divergence(Struct, frozen=True):
    """The first place where the record and the recomputation differ."""

    step: int | None
    stage: str
    message: str


class Replay(Struct, frozen=True):
    """
    Attributes:
        steps: How many steps agree with the record.
        recomputed: The stages that were computed again. The others were taken from the record.
    """

    identical: bool
    steps: int
    divergence: Divergence | None
    recomputed: tuple[str, ...] = ()


class Bench(Protocol):
    """The task and a sandbox, for a replay that runs the programs again."""

    def evaluator(self, settings: Settings) -> Evaluator: ...

    def encoder(self, settings: Settings) -> Encoder: ...


class _Diverged(Exception):
    def __init__(self, step: int | None, stage: str, message: str) -> None:
        self.divergence = Divergence(step, stage, message)


def _first_difference(recorded: object, recomputed: object, path: str = "") -> str:
    if isinstance(recorded, dict) and isinstance(recomputed, dict):
        key = next(k for k in recorded | recomputed if recorded.get(k) != recomputed.get(k))
        return _first_difference(recorded.get(key), recomputed.get(key), f"{path}.{key}")
    if isinstance(recorded, tuple) and isinstance(recomputed, tuple):
        for index, (old, new) in enumerate(zip(recorded, recomputed, strict=False)):
            if old != new:
                return _first_difference(old, new, f"{path}[{index}]")
    return f"{path[1:]} is {recorded!r:.120} on record, but {recomputed!r:.120} now."


def _compare(step: int | None, stage: str, recorded: object, recomputed: object) -> None:
    if recorded != recomputed:
        old, new = msgspec.to_builtins(recorded), msgspec.to_builtins(recomputed)
        raise _Diverged(step, stage, _first_difference(old, new))


def _outcome(result: object) -> object:
    """Without what may differ between two honest evaluations: time taken and text printed."""
    if not isinstance(result, Evaluation):
        return result
    failure = Failure(result.failure.kind, "") if result.failure else None
    return replace(result, cpu_seconds=0.0, output="", failure=failure)


class _Checker:
    """A recorder that writes nothing, and uses no cache."""

    def __init__(self, history: History, taken_as_recorded: set[str]) -> None:
        self.history = history
        self.recomputed: dict[str, None] = {}
        self._taken_as_recorded = taken_as_recorded

    def stage(
        self, stage: Stage[Result], step: int, prepare: Callable[[], Job[Result]], call: int = 0
    ) -> Result:
        recorded = self.history.result(stage, step, call)
        if recorded is None:
            raise _Diverged(step, stage.name, "The record lacks this stage.")
        if stage.name not in self._taken_as_recorded:
            self.recomputed[stage.name] = None
            _compare(step, stage.name, _outcome(recorded), _outcome(prepare().compute()))
        return recorded

    def keep(self, recorded: StepEvent | None, make: Callable[[], StepEvent]) -> StepEvent:
        made = make()
        _compare(made.step, "decide" if isinstance(made, Decided) else "commit", recorded, made)
        return made


class _Offline:
    """Services with no endpoint. What a stage stores is only hashed, to be compared."""

    def __init__(self, run: StoredRun, bench: Bench | None) -> None:
        self.blobs = self
        self.get = run.blobs.get
        self.put = blob_name
        self.encoder = cache(self._encoder)
        self._evaluators: dict[bytes, Evaluator] = {}
        self._settings, self._bench = run.history.settings, bench

    def _encoder(self, name: str) -> Encoder:
        if name == BEHAVIOUR and self._bench:
            return self._bench.encoder(self._settings)
        return make_encoder(name)

    def order(self, call: Call, request: Request) -> Job[Reply]:
        raise _Diverged(call[0], GENERATE.name, "The record lacks this step.")

    def evaluation(self, settings: Settings, code: str, trial: Trial | None) -> Job[Evaluation]:
        assert self._bench, "without one, evaluations are taken as recorded"
        # Making one packs the instances.
        if (key := msgspec.json.encode(settings)) not in self._evaluators:
            self._evaluators[key] = self._bench.evaluator(settings)
        evaluator = self._evaluators[key]
        if trial is None:
            return evaluation_job(evaluator, code)
        # Only behaviour decides an evaluation, so a pack's model is not loaded here either.
        name = BEHAVIOUR if settings.encoder == BEHAVIOUR else "ngrams"
        return trial_job(evaluator, self.encoder(name), code, trial)


def replay(run: StoredRun, bench: Bench | None = None) -> Replay:
    """With a bench, the programs are run again too."""
    history = run.history
    taken_as_recorded = set() if bench else {EVALUATE.name}
    if history.started.task.probe_share and not bench:
        taken_as_recorded.add(ENCODE.name)
    encoders = {epoch.settings.encoder for epoch in history.epochs}
    if run.folder is None and encoders - {"ngrams", BEHAVIOUR}:
        # A file from elsewhere does not get to name a model for us to download and load.
        taken_as_recorded.add(ENCODE.name)
    checker = _Checker(history, taken_as_recorded)
    context = Context(checker, _Offline(run, bench), Halt())
    try:
        _check_blobs(run)
        method = method_named(history.settings.method, built_in_only=run.folder is None)
        loop = SearchLoop(method, context)
        loop.run(len(history.committed))
        _check_ending(run)
    except _Diverged as diverged:
        steps = len({candidate.step for candidate in context.archive.candidates})
        return Replay(False, steps, diverged.divergence, tuple(checker.recomputed))
    return Replay(True, len(history.committed), None, tuple(checker.recomputed))


def _check_blobs(run: StoredRun) -> None:
    first_use = {name: step for step, name in reversed(list(run.blob_names()))}
    for name, step in reversed(first_use.items()):
        try:
            run.blobs.get(name)
        except DamagedRunError as error:
            raise _Diverged(step, "blobs", str(error)) from None


def _check_ending(run: StoredRun) -> None:
    history, ended = run.history, run.history.ended
    if ended is None:
        return
    summary = history.summarise(ended.status, ended.summary.message)
    if summary.best and ended.summary.best:
        # Like the message, it only puts figures into words, and those change between versions.
        summary = replace(summary, best=replace(summary.best, warning=ended.summary.best.warning))
    _compare(None, "summary", ended.summary, summary)
    if ended.exported and run.winner is not None and blob_name(run.winner) != ended.exported:
        raise _Diverged(None, "export", "best.py was edited after the run wrote it.")
