"""The folder that holds a user's runs, and how runs in it are named and found."""

from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import AbstractContextManager
from pathlib import Path

from msgspec.structs import replace

from dgs_core.errors import DgsError, InputError
from dgs_core.store.blobs import BlobFolder
from dgs_core.store.events import Ended
from dgs_core.store.files import only_writer
from dgs_core.store.history import History
from dgs_core.store.journal import JournalReader, last_event
from dgs_core.summary import RunSummary

StrPath = str | os.PathLike[str]


def by_prefix(what: str, prefix: str, names: Iterable[str], *, listed_by: str) -> str:
    wanted = prefix.strip().lower()
    matches = sorted(name for name in names if wanted and name.startswith(wanted))
    if len(matches) == 1:
        return matches[0]
    if not matches:
        raise InputError(f"No {what} is named {prefix!r}. {listed_by}")
    raise InputError(f"{prefix!r} could be {what} {' or '.join(matches[:5])}. Type more of it.")


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.run_id = path.name
        self.journal = path / "journal.jsonl"
        self.winner = path / "best.py"
        self.report = path / "report.html"
        self._lock = path / "lock"

    def history(self) -> History:
        return History(JournalReader(self.journal).read())

    def summary(self, *, verify: bool = True) -> RunSummary:
        """Without `verify`, a run that has ended is summarised from its last line alone."""
        ended = None if verify else last_event(self.journal)
        if not isinstance(ended, Ended):
            # Asked first, so that a run that ends in between is not taken for a killed one.
            running = self.is_locked()
            history = self.history()
            if history.ended is None:
                if running:
                    return history.summarise("running", "Running.")
                return history.summarise("stopped", "The process was killed.")
            ended = history.ended
        return self.located(ended)

    def located(self, ended: Ended) -> RunSummary:
        """The journal holds no path, since a workspace may be moved."""
        summary = replace(ended.summary, report=str(self.report) if self.report.exists() else None)
        if summary.best and ended.exported:
            return replace(summary, best=replace(summary.best, path=str(self.winner)))
        return summary

    def locked(self) -> AbstractContextManager[None]:
        return only_writer(self._lock, f"Run {self.run_id}")

    def is_locked(self) -> bool:
        from filelock import FileLock, Timeout

        try:
            with FileLock(self._lock, timeout=0):
                return False
        except OSError as error:
            # Any other error is a workspace that we may only read.
            return isinstance(error, Timeout)


class Workspace:
    def __init__(self, path: StrPath | None = None) -> None:
        chosen = path or os.environ.get("DGS_WORKSPACE") or "dgs-workspace"
        self.path = Path(chosen).expanduser().resolve()
        if self.path.is_file():
            raise InputError(f"The workspace {self.path} is a file. Give --workspace a folder.")
        self.blobs = BlobFolder(self.path / "blobs")
        self.cache = self.path / "cache"
        self.prefect = self.path / "prefect"
        self.tracking = self.path / "tracking"

    def run_folder(self, run_id: str) -> RunFolder:
        return RunFolder(self.path / "runs" / run_id)

    def runs(self) -> list[RunFolder]:
        return [RunFolder(path.parent) for path in sorted(self.path.glob("runs/*/journal.jsonl"))]

    def find(self, name: str) -> RunFolder:
        """A run by its id, a unique prefix of it, or `latest`: the one started last."""
        runs = {run.run_id: run for run in self.runs()}
        if not runs:
            raise InputError(
                f"There are no runs in {self.path}. Start one with `dgs run tsp`, "
                "or name another folder with --workspace."
            )
        if name.strip().lower() == "latest":
            return max(runs.values(), key=start_time)
        return runs[by_prefix("run", name, runs, listed_by="`dgs runs` lists them.")]


def start_time(run: RunFolder) -> float:
    try:
        return next(JournalReader(run.journal).read()).time
    except (DgsError, StopIteration):
        # One damaged run must not hide the others.
        return run.journal.stat().st_mtime
