"""How a run that did not finish is reported. Either way, all that it did is on record."""

from dgs_core.errors import DgsError
from dgs_core.reprs import message_only
from dgs_core.summary import RunSummary


class RunFailed(DgsError):
    """The run ended early, or with no valid program. `run` is its summary."""

    def __init__(self, run: RunSummary) -> None:
        super().__init__(run.message)
        self.run = run


class Interrupted(KeyboardInterrupt):
    """Ctrl-C stopped a run, which can be resumed. `run` is its summary."""

    _render_traceback_ = message_only

    def __init__(self, run: RunSummary) -> None:
        super().__init__(f"Run {run.run_id} was interrupted.")
        self.run = run
