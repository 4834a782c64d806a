"""The one live line on standard error. Off a terminal, it is printed now and then instead."""

import threading
import time
from datetime import timedelta
from typing import Self

from rich.console import Console
from rich.live import Live
from rich.text import Text

from dgs.progress import Progress
from dgs_core.export import format_score
from dgs_core.methods import makes_edits
from dgs_core.plurals import counted
from dgs_core.report.plain import printable
from dgs_core.report.words import spend
from dgs_core.store.history import History

_SECONDS_BETWEEN_LOG_LINES = 15


def _share_done(history: History) -> float:
    """Free edits go on after the last sample, until the evaluations are spent."""
    settings = history.settings
    samples = len(history.curve) / settings.budget
    evaluations = history.evaluations / (settings.max_evals or settings.budget)
    if not makes_edits(settings):
        return max(samples, evaluations) if settings.max_evals else samples
    return evaluations if settings.max_evals else min(samples, evaluations)


class LiveDisplay(Progress):
    def __init__(self) -> None:
        self._phase = ""
        self._watched: tuple[History, float, float] | None = None
        self._console = Console(stderr=True)
        self._live = Live(console=self._console, get_renderable=self._line, transient=True)
        self._closed = threading.Event()

    def __enter__(self) -> Self:
        if self._console.is_terminal:
            self._live.start()
        else:
            threading.Thread(target=self._log, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._live.stop()

    def phase(self, text: str) -> None:
        self._phase = text

    def watch(self, history: History) -> None:
        self._watched = history, _share_done(history), time.monotonic()
        self._say(f"Run {history.run_id}. Ctrl-C stops it, and `dgs resume` goes on.")

    def warn(self, text: str) -> None:
        self._say(f"dgs: {text}")

    def _say(self, text: str) -> None:
        self._console.print(Text(printable(text)), soft_wrap=True)

    def _log(self) -> None:
        while not self._closed.wait(_SECONDS_BETWEEN_LOG_LINES):
            self._say(self._line().plain)

    def _line(self) -> Text:
        return Text(printable("  ".join(self._parts())))

    def _parts(self) -> list[str]:
        if self._watched is None:
            return [self._phase]
        history, done_at_start, start = self._watched
        samples, budget = len(history.curve), history.settings.budget
        best = format_score(history.best.score) if history.best else "none"
        parts = [f"{self._phase} {samples}/{budget}"]
        if edits := max(len(history.candidates) - samples, 0):
            parts.append(f"+ {counted(edits, 'free edit')}")
        parts.append(f"best {best} (seed {format_score(history.started.seed_evaluation.score)})")
        parts += [f"valid {history.valid / samples:.0%}"] if samples else []
        accounts = history.accounts
        is_paid = history.settings.llm.model is not None
        parts.append(spend(accounts.tokens, accounts.cost_usd) if is_paid else "built-in, no cost")
        parts += (
            [f"{counted(accounts.unanswered, 'call')} unanswered"] if accounts.unanswered else []
        )
        if done_at_start < (done := _share_done(history)) < 1:
            pace = (time.monotonic() - start) / (done - done_at_start)
            parts.append(f"{timedelta(seconds=round(pace * (1 - done)))} left")
        return parts
