"""Takes one run from wherever its journal stands to its end."""

import platform
import time
from collections.abc import Callable
from concurrent.futures import wait
from contextlib import closing, suppress
from importlib.metadata import version
from typing import Literal

from dgs.engines import Engine
from dgs.equipment import Equipment
from dgs.errors import Interrupted, RunFailed
from dgs.progress import Progress
from dgs_core.audit.stored import StoredRun
from dgs_core.errors import DgsError, InfrastructureError, InputError
from dgs_core.export import winner_file
from dgs_core.gains import gain_over
from dgs_core.methods import method_named
from dgs_core.protocols import Evaluator
from dgs_core.search.context import Context, NoValidProgram
from dgs_core.search.loop import SearchLoop
from dgs_core.search.recorder import Executor, LiveRecorder, cache_key
from dgs_core.search.services import LiveServices, evaluation_job
from dgs_core.search.threads import Halt, in_background
from dgs_core.stages import TEST
from dgs_core.store.blobs import blob_name
from dgs_core.store.events import Drawn, Ended, Epoch, Opened, Tested
from dgs_core.store.files import write_atomically, writing
from dgs_core.store.history import SEED, History
from dgs_core.store.journal import JournalWriter
from dgs_core.store.workspace import RunFolder, Workspace
from dgs_core.summary import RunSummary

# After Ctrl-C, how long replies that are already paid for get to arrive.
_GRACE_SECONDS = 10


class Session:
    """The caller holds the run's lock, and the journal exists."""

    def __init__(
        self,
        workspace: Workspace,
        folder: RunFolder,
        equipment: Equipment,
        evaluator: Evaluator,
        progress: Progress,
        halt: Halt,
    ) -> None:
        self._workspace = workspace
        self._folder = folder
        self._equipment = equipment
        self._evaluator = evaluator
        self._progress = progress
        self._halt = halt
        self._journal = JournalWriter(folder.journal)
        self._history = History(self._journal.earlier_entries)
        self._recorder = LiveRecorder(self._journal, self._history, workspace.blobs)

    def run(self, engine: Engine, engine_name: str, epoch: Epoch | None) -> RunSummary:
        def search(executor: Executor, flow_run_id: str | None) -> None:
            self._recorder.executor = executor
            sandbox = self._equipment.bench.sandbox
            versions = {"dgs": version("dgs"), "python": platform.python_version()}
            opened = Opened(
                engine_name, sandbox.kind, sandbox.identity, versions, epoch, flow_run_id
            )
            self._see_through(lambda: self._search(opened))

        with closing(self._journal):
            try:
                engine(self._history, search)
            except KeyboardInterrupt:
                raise Interrupted(self._summary("Interrupted.")) from None
            except DgsError as error:
                raise RunFailed(self._summary(str(error))) from error
        return self._summary("")

    def _summary(self, message: str) -> RunSummary:
        ended = self._history.ended
        if ended and (ended.status != "finished" or not message):
            return self._folder.located(ended)
        return self._history.summarise("stopped", message)

    def _see_through(self, search: Callable[[], str]) -> None:
        """The search runs in a thread, so that Ctrl-C never lands in the middle of a write."""
        future = in_background(search)
        try:
            self._end("finished", future.result())
        except NoValidProgram as error:
            self._end_early("failed", f"{error} {self._example_failure()}")
            raise
        except Exception as error:
            self._end_early("stopped", str(error) or type(error).__name__)
            raise
        except BaseException as interruption:
            self._halt.set(interruption)
            self._progress.phase("Stopping: waiting for replies that are paid for")
            try:
                self._equipment.bench.sandbox.close()
                wait([future], _GRACE_SECONDS)
            finally:
                self._end_early("stopped", "Interrupted.")
            raise KeyboardInterrupt from interruption

    def _search(self, opened: Opened) -> str:
        history, equipment = self._history, self._equipment
        self._recorder.append(opened)
        self._progress.phase("Searching")
        self._progress.watch(history)
        services = LiveServices(
            equipment.generator,
            equipment.encoder,
            self._evaluator,
            self._workspace.blobs,
            self._recorder,
            self._halt,
        )
        method = method_named(history.settings.method)
        loop = SearchLoop(method, Context(self._recorder, services, self._halt))
        ending = loop.run()
        if history.best is None or history.best.program is None:
            raise NoValidProgram(f"{ending} No program was valid.")
        programs = {SEED: equipment.bench.task.brief.template}
        programs[history.best.id] = history.best.program.code
        self._draw(programs)
        if history.is_tuning:
            # What matters there is the gain over the given program.
            (given,) = history.committed[0].candidates
            programs[given.id] = history.text_of(given)
        try:
            self._test(programs)
        except InputError as error:
            # Mending the task would bar a resume, and the winner stands without its test scores.
            return f"{ending} The test sets are broken: {error} Then use `dgs eval --split test`."
        return ending

    def _draw(self, programs: dict[str, str]) -> None:
        try:
            for program, code in programs.items():
                self._halt.check()
                is_new = program not in self._history.pictures
                if is_new and (picture := self._equipment.evaluator.picture(code)):
                    self._recorder.append(Drawn(program, self._workspace.blobs.put(picture)))
        except InputError as error:
            self._progress.warn(f"The report has no picture. {error}")

    def _test(self, programs: dict[str, str]) -> None:
        """Only now, with the winner chosen, are the test sets made and used."""
        settings, bench = self._history.settings, self._equipment.bench
        for instances in self._equipment.test_files or bench.task.test_sets(settings.test_sets):
            self._progress.phase(f"Testing on {instances.name}")
            evaluator = bench.evaluator(settings, instances)
            for program, code in programs.items():
                self._halt.check()
                if instances.name not in self._history.tested[program]:
                    self._test_one(program, code, instances.name, evaluator)

    def _test_one(self, program: str, code: str, test_set: str, evaluator: Evaluator) -> None:
        start, job = time.perf_counter(), evaluation_job(evaluator, code)
        evaluation, _ = self._recorder.executor.run(
            TEST, f"{test_set}: {program}", cache_key(TEST, job.inputs), lambda _: job.compute()
        )
        seconds, seed = time.perf_counter() - start, self._history.tested[SEED].get(test_set)
        gain = gain_over(seed, evaluation, evaluator.weights) if seed else None
        self._recorder.append(Tested(program, test_set, evaluation, seconds, gain))

    def _example_failure(self) -> str:
        failed = next((c for c in reversed(self._history.candidates.values()) if c.failure), None)
        if failed is None or failed.failure is None:
            return ""
        return (
            f"For example, step {failed.step} ({failed.failure.kind}): {failed.failure.message}\n"
            f"Its reply began: {self._history.reply(failed.step).text[:300]!r}"
        )

    def _export(self, text: bytes) -> None:
        winner = self._folder.winner
        found = blob_name(winner.read_bytes()) if winner.exists() else None
        if found and found not in (self._history.exported, blob_name(text)):
            with writing(winner):
                kept = winner.replace(winner.with_name(f"best.edited-{found[:8]}.py"))
            self._progress.warn(f"best.py had been edited. Your version is now {kept}.")
        write_atomically(winner, text)

    def _end_early(self, status: Literal["stopped", "failed"], message: str) -> None:
        # On a full disk this fails too, and the fault that came first is the one to report.
        with suppress(InfrastructureError):
            self._end(status, message)

    def _end(self, status: Literal["finished", "stopped", "failed"], message: str) -> None:
        with self._recorder.changed:
            summary = self._history.summarise(status, message)
            best, exported = self._history.best, None
            if summary.best and best and best.program:
                text = winner_file(summary, summary.best, best.program).encode()
                self._export(text)
                exported = blob_name(text)
            self._recorder.append(Ended(status, summary, exported))
            # A reply that comes later than this would contradict the summary.
            self._journal.close()
        self._report()

    def _report(self) -> None:
        from dgs_core.report.page import save
        from dgs_core.report.run import run_report

        folder = self._folder
        try:
            winner = folder.winner.read_bytes() if folder.winner.is_file() else None
            stored = StoredRun(self._history, self._workspace.blobs, winner, folder)
            save(run_report(stored), folder.report)
        except DgsError as error:
            self._progress.warn(f"The run has no report. {error}")
