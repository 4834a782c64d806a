"""What a new run inherits when it leaves its parent at one stage of one step."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from dgs_core.errors import InputError, unknown_name
from dgs_core.plurals import counted
from dgs_core.stages import ENCODE, GENERATE, STAGE_NAMES, moment
from dgs_core.store.events import Committed, Decided, Fork, Staged
from dgs_core.store.history import History
from dgs_core.store.journal import Entry


def fork_point(parent: History, step: int, stage: str | None) -> Fork:
    name = (stage or ENCODE.name).strip().lower().replace("_", "-").replace(" ", "-")
    if name not in STAGE_NAMES:
        raise unknown_name("stage", stage or "", STAGE_NAMES)
    steps = len(parent.committed)
    last = steps if name == ENCODE.name else steps - 1
    if not 0 <= step <= last:
        raise InputError(
            f"--from-step is {step}, but run {parent.run_id} has "
            f"{counted(steps, 'step')}, counted from 0. "
            f"Choose from 0 to {last}."
        )
    return Fork(parent.run_id, step, name)


def inherited_entries(parent: Iterable[Entry], fork: Fork) -> Iterator[Entry]:
    """The parent's results from before the fork. Its reservations stay behind, and so its costs."""
    start = moment(fork.step, fork.stage)
    for entry in parent:
        match event := entry.event:
            case Staged() if moment(event.step, event.stage) < start:
                yield replace(entry, event=replace(event, seconds=0.0, cached=True))
            case Decided() if moment(event.step, GENERATE.name) <= start:
                yield entry
            case Committed() if event.step < fork.step:
                yield entry
