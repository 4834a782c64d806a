"""A short search with the built-in generator alone: no sandbox, no journal."""

from random import Random

from dgs_core.extraction import extract
from dgs_core.generators.builtin import BuiltInGenerator
from dgs_core.records import Program, Request

OPERATORS = ("m1", "m2", "e1", "e2", "s1")


def search(brief, calls, evaluate, samples, start=None):
    """The seed's score and the best child's. Any invalid child or warning fails the test.

    With a `start`, its score stands for the seed's, and every child descends from it.
    """

    def score(code):
        module = {}
        exec(code, module)
        return evaluate(module[brief.function_name])

    generator, random = BuiltInGenerator(brief, calls), Random(0)
    first = start or Program(brief.template)
    seed_score = score(first.code)
    pool = {seed_score: first}
    for step in range(samples):
        operator = "i1" if step < 10 and not start else OPERATORS[step % len(OPERATORS)]
        count = min({"i1": 0, "m1": 1, "m2": 1, "s1": 3}.get(operator, 2), len(pool))
        chosen = random.sample(sorted(pool)[-4:], count)
        parents = tuple(pool[key] for key in sorted(chosen, reverse=True))
        child = extract(generator.generate(Request("", operator, parents, step, 1)), brief, parents)
        pool.setdefault(score(child.code), child)
    return seed_score, max(pool)
