"""The live line of the command line, as one output of a notebook's cell that updates itself."""

import contextvars
import threading
from typing import Any, Self

from dgs.attending import is_in_notebook
from dgs.cli.display import LiveDisplay
from dgs.cli.studies import StudyDisplay
from dgs_core.report.plain import printable
from dgs_core.store.history import History

_SECONDS_BETWEEN_UPDATES = 0.5


def display_for(*, of_study: bool) -> LiveDisplay:
    if is_in_notebook():
        return _StudyInCell() if of_study else _RunInCell()
    return StudyDisplay() if of_study else LiveDisplay()


class _InCell(LiveDisplay):
    """Plain text, so it needs no widgets and nothing in it is taken for markup."""

    def __enter__(self) -> Self:
        from IPython import display

        self._said: list[str] = []
        self._advice: list[str] = []
        show: Any = display.display
        self._output = show({"text/plain": ""}, raw=True, display_id=True)
        # The kernel tells by the context which cell a thread's output belongs to.
        self._updater = threading.Thread(
            target=contextvars.copy_context().run, args=[self._keep_updating], daemon=True
        )
        self._updater.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._updater.join()
        self._show([*self._said, *self._last_words()])

    def _last_words(self) -> list[str]:
        return []

    def _say(self, text: str) -> None:
        if text:
            self._said.append(printable(text))

    def _keep_updating(self) -> None:
        shown = None
        while not self._closed.wait(_SECONDS_BETWEEN_UPDATES):
            if (lines := [*self._said, *self._advice, self._line().plain]) != shown:
                self._show(shown := lines)

    def _show(self, lines: list[str]) -> None:
        self._output.update({"text/plain": "\n".join(lines)}, raw=True)


class _RunInCell(_InCell):
    def watch(self, history: History) -> None:
        super().watch(history)
        self._said.pop()  # the command line's advice
        self._advice = [
            f"Run {history.run_id}. Interrupting the kernel stops it, and dgs.resume() goes on."
        ]

    def _last_words(self) -> list[str]:
        if self._watched is None:
            return []
        self.phase(f"Run {self._watched[0].run_id}:")
        return [self._line().plain]


class _StudyInCell(_InCell, StudyDisplay):
    pass
