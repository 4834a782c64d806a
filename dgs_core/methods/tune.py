"""What `dgs tune` runs: the constants of one given program, and no generator."""

from collections.abc import Iterator
from dataclasses import replace

from dgs_core.methods.editor import Editor
from dgs_core.methods.plus.race import race_against
from dgs_core.methods.plus.trial import ThriftyTrial
from dgs_core.operators import TUNE
from dgs_core.records import Action
from dgs_core.search.context import Context, Proposal

# Even the shortest race costs a step's time.
_MOST_STEPS_PER_EVALUATION = 8


def tune(context: Context) -> Iterator[Proposal]:
    # The loop puts the given program in this sample's place.
    yield Proposal(Action("i1"))
    context.barrier()
    editor = Editor(context)
    while context.step < _MOST_STEPS_PER_EVALUATION * (context.settings.max_evals or 1):
        best = context.archive.pool(1)
        if not best or not editor.can_apply(TUNE, best[0]):
            return
        trial = ThriftyTrial(None, race_against(context, best[0]))
        yield replace(editor.propose(TUNE, best[0]), trial=trial)
