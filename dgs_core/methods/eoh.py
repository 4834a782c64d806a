"""Evolution of Heuristics (Liu et al., 2024): one batch of children for each operator in turn."""

from collections.abc import Iterator
from itertools import chain, cycle

from dgs_core.methods.selection import batch, ranked_action
from dgs_core.operators import build_prompt
from dgs_core.search.archive import Ranking
from dgs_core.search.context import Context, Proposal

_INSTRUCTIONS = {
    "e2": "Find the idea that these heuristics share. Design a new heuristic that builds on that "
    "idea, but differs in form from both."
}


def eoh(context: Context, survivors: Ranking | None = None) -> Iterator[Proposal]:
    survivors = survivors or no_survivors()
    for operator in chain(["i1"], cycle(["e1", "e2", "m1", "m2"])):
        size = context.settings.search.population
        population = survivors.best(size)
        count = 2 * size if operator == "i1" else size
        proposals = (_propose(context, operator, population) for _ in range(count))
        for child in (yield from batch(context, proposals)):
            survivors.add(child)


def no_survivors() -> Ranking:
    return Ranking(lambda score: round(score, 5))


def _propose(context: Context, operator: str, population: tuple[str, ...]) -> Proposal:
    action = ranked_action(context.random("parents"), operator, population)
    parents = [context.archive.programs[parent] for parent in action.parents]
    instruction = _INSTRUCTIONS.get(action.operator)
    return Proposal(action, build_prompt(context.task.brief, action.operator, parents, instruction))
