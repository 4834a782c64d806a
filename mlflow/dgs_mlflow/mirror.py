"""Projects one journal onto one MLflow run. Doing any of it twice changes nothing.

Metrics carry the journal's timestamps, on which MLflow merges repeats, and artifacts overwrite.
"""

from collections.abc import Iterator
from itertools import chain

from mlflow.entities import Metric, Param, Run

from dgs_core.configure import values_of
from dgs_core.records import BUILT_IN
from dgs_core.stages import SCORE_ACTIONS
from dgs_core.store.events import Committed, Ended, Tested
from dgs_core.store.history import SEED, History
from dgs_core.store.journal import Entry, JournalReader
from dgs_core.store.workspace import RunFolder, Workspace
from dgs_mlflow.artifacts import run_artifacts, step_artifacts
from dgs_mlflow.link import Link, write_link
from dgs_mlflow.store import Store, allowed_name, as_tags

_MIRRORED = "dgs.mirrored_entries"
_STATUS = {"finished": "FINISHED", "stopped": "KILLED", "failed": "FAILED"}
_STEPS_IN_A_BATCH = 50


class Mirror:
    def __init__(self, workspace: Workspace, folder: RunFolder) -> None:
        self._blobs = workspace.blobs
        self._folder = folder
        self._reader = JournalReader(folder.journal)
        self._history = History([next(self._reader.read())])
        self._entries_read = 1
        self._run: Run | None = None

    def update(self, store: Store) -> None:
        """Send what is new. After a failure, start again with a new `Mirror`."""
        run = self._run = self._run or self._open(store)
        mirrored = int(run.data.tags.get(_MIRRORED, 0))
        metrics: list[Metric] = []
        commits: list[Committed] = []
        is_behind = False
        for entry in self._reader.read():
            self._history.apply(entry)
            self._entries_read += 1
            if self._entries_read <= mirrored:
                continue
            is_behind = True
            metrics += self._metrics(entry)
            commits += [entry.event] if isinstance(entry.event, Committed) else []
            if len(commits) == _STEPS_IN_A_BATCH:
                self._send(store, run, metrics, commits)
                metrics, commits = [], []
        if is_behind:
            self._send(store, run, metrics, commits, end_time=entry.time)

    def _open(self, store: Store) -> Run:
        history = self._history
        task, settings = history.started.task.brief.name, history.settings
        name = f"{task} {settings.method} {history.run_id}"
        run = store.run_tagged("dgs.run_id", history.run_id, name, history.start_time)
        tags = {"dgs.generator": settings.llm.model or BUILT_IN}
        if history.started.forks:
            fork = history.started.forks[-1]
            tags["dgs.forked_from"] = f"run {fork.run_id}, step {fork.step}, {fork.stage}"
        if study := history.started.study:
            parent = store.run_tagged("dgs.study", study, study, history.start_time)
            store.client.set_terminated(parent.info.run_id)
            tags["mlflow.parentRunId"] = parent.info.run_id
        # MLflow's parameters cannot change: settings.json has those that a resume altered.
        params = [
            Param(allowed_name(key), str(value)) for key, value in values_of(settings).items()
        ]
        store.client.log_batch(run.info.run_id, params=params, tags=as_tags(tags))
        write_link(self._folder, Link(run.info.run_id, store.artifacts_address(run)))
        return run

    def _send(
        self,
        store: Store,
        run: Run,
        metrics: list[Metric],
        commits: list[Committed],
        end_time: float | None = None,
    ) -> None:
        history, run_id = self._history, run.info.run_id
        candidates = chain.from_iterable(commit.candidates for commit in commits)
        files = {
            n: f for c in candidates for n, f in step_artifacts(history, self._blobs, c).items()
        }
        store.log_artifacts(run, files | run_artifacts(history))
        tags = {"dgs.best_program": history.best.id} if history.best else {}
        if history.openings:
            tags["dgs.sandbox"] = history.openings[-1].sandbox
            tags["dgs.prefect_flow_run"] = history.openings[-1].flow_run_id or "none: run inline"
        store.client.log_batch(run_id, metrics, tags=as_tags(tags))
        if history.ended and end_time:
            store.client.set_terminated(run_id, _STATUS[history.ended.status], int(end_time * 1000))
        else:
            store.client.update_run(run_id, status="RUNNING")
        # Last, so that whatever an outage cuts short is sent again.
        store.client.set_tag(run_id, _MIRRORED, self._entries_read)

    def _metrics(self, entry: Entry) -> Iterator[Metric]:
        step, values = len(self._history.committed) - 1, {}
        match event := entry.event:
            case Committed():
                values = self._step_metrics(event)
            case Tested():
                prefix = "seed_test" if event.program == SEED else "test"
                values = {f"{prefix}/{event.test_set}": event.evaluation.score}
            case Ended():
                values = {f"seconds/{stage}": s for stage, s in event.summary.seconds.items()}
        for name, value in values.items():
            if value is not None:
                yield Metric(allowed_name(name), float(value), int(entry.time * 1000), max(step, 0))

    def _step_metrics(self, commit: Committed) -> dict[str, float | None]:
        history = self._history
        scores = [candidate.score for candidate in commit.candidates if candidate.score is not None]
        values = {
            "score": max(scores, default=None),
            "best_score": history.best.score if history.best else None,
            "valid_rate": history.valid / len(history.curve),
            "evaluations": history.evaluations,
        }
        if commit.step == 0:
            values["seed_score"] = history.started.seed_evaluation.score
        if history.settings.llm.model:
            values |= {"tokens": history.accounts.tokens, "cost_usd": history.accounts.cost_usd}
        if scored := history.result(SCORE_ACTIONS, commit.step):
            values["predicted_score"] = scored.chosen.predicted_score
            for term in ("value", "utility", "utility_bonus", "transition_bonus"):
                values[f"acquisition/{term}"] = getattr(scored.chosen, term)
        return values
