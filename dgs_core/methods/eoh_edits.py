"""The control for `dgs-plus`: EoH with the same free edits, but no surrogate and no early stop."""

from collections.abc import Iterator

from dgs_core.methods.editor import Editor
from dgs_core.methods.eoh import eoh, no_survivors
from dgs_core.methods.selection import arrivals, draw_by_rank
from dgs_core.search.context import Context, Proposal


def eoh_with_edits(context: Context) -> Iterator[Proposal]:
    """Edits take the evaluations that the samples leave over, spread evenly among them."""
    survivors, editor = no_survivors(), Editor(context)
    samples, arrived = eoh(context, survivors), arrivals(context)
    while True:
        settings, random = context.settings, context.random("edit")
        for child in arrived():
            if child.sample is None:
                survivors.add(child)
        population = survivors.best(settings.search.population)
        left = settings.budget - context.samples
        steps = (settings.max_evals or 0) - context.archive.evaluations - len(context.window)
        (parent,) = draw_by_rank(random, population, 1) if population else ("",)
        edits = [
            name for name in settings.search.edits if parent and editor.can_apply(name, parent)
        ]
        if edits and random.random() * steps > left:
            yield editor.propose(random.choice(edits), parent)
        elif left > 0:
            yield next(samples)
        else:
            return
