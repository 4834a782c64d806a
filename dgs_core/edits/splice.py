"""Adds a term of one program to another's score, or takes one away."""

import ast
import math
from collections.abc import Sequence
from random import Random
from textwrap import indent

from dgs_core.edits.source import Replacement, source_of
from dgs_core.edits.sums import Sum, function_in, product_text, sum_without, sums_of
from dgs_core.edits.transplant import Scope, Transplant, Untransplantable, free_names

# From this length on, a new term takes an old one's place, so that programs stay readable.
MAX_TERMS = 7
_ATTEMPTS = 8


def splice(random: Random, host: str, donor: str, function_name: str) -> tuple[str, str] | None:
    """The child's code and the term that it gained. None if no term could be carried over."""
    places, supplies = sums_of(host, function_name), sums_of(donor, function_name)
    for _ in range(_ATTEMPTS if places and supplies else 0):
        try:
            return _graft(random, _draw(random, places), _draw(random, supplies), function_name)
        except Untransplantable:
            continue
    return None


def prune(random: Random, code: str, function_name: str) -> tuple[str, str] | None:
    """The child's code and the term that it lost. None if no sum has two."""
    places = [total for total in sums_of(code, function_name) if len(total.terms) > 1]
    if not places:
        return None
    total = _draw(random, places)
    source = total.source
    dropped = random.choice(total.terms[1:])
    child = source.edited([Replacement(*source.span(total.node), sum_without(total, dropped))])
    return _without_unused(child, free_names(dropped.node), function_name), ast.unparse(
        dropped.node
    )


def _draw(random: Random, sums: Sequence[Sum]) -> Sum:
    return random.choices(sums, [total.promise for total in sums])[0]


def _scope(total: Sum, function_name: str) -> tuple[ast.FunctionDef, Scope]:
    function = function_in(total.source.tree, function_name)
    assert function, "it holds the sum"
    return function, Scope(total.source, function, total.statement)


def _graft(random: Random, place: Sum, supply: Sum, function_name: str) -> tuple[str, str]:
    source, term = place.source, random.choice(supply.terms)
    margin = source.indentation(place.statement)
    function, scope = _scope(place, function_name)
    transplant = Transplant(_scope(supply, function_name)[1], scope)
    factors = [transplant.carried(factor) for factor in term.factors]
    present = [list(map(ast.dump, other.factors)) for other in place.terms]
    if margin is None or not factors or not term.weight or list(map(ast.dump, factors)) in present:
        raise Untransplantable
    added = product_text(term.weight * _strength(random), factors)
    start, end = source.span(place.node)
    if len(place.terms) < MAX_TERMS:
        change, lost = Replacement(end, end, f" {added}"), []
    else:
        dropped = random.choice(place.terms[1:])
        change = Replacement(start, end, f"{sum_without(place, dropped)} {added}")
        lost = free_names(dropped.node)
    here = source.lines(place.statement)[0]
    top = source.lines(function)[0] if not function.decorator_list else None
    if top is None and transplant.module:
        raise Untransplantable
    changes = [
        *(Replacement(top or 0, top or 0, f"{ast.unparse(s)}\n\n\n") for s in transplant.module),
        *(Replacement(here, here, indent(f"{ast.unparse(s)}\n", margin)) for s in transplant.local),
        change,
    ]
    return _without_unused(source.edited(changes), lost, function_name), added


def _strength(random: Random) -> float:
    """A term that suited its own program may need another size, or sign, beside other terms."""
    return random.choice((1, 1, -1)) * math.exp(random.uniform(math.log(0.15), math.log(1.5)))


def _without_unused(code: str, names: Sequence[str], function_name: str) -> str:
    """Deletes the assignments of these names, and of those behind them, that nothing reads."""
    pending = list(names)
    while pending:
        name, source = pending.pop(), source_of(code)
        uses = [n for n in source.nodes if isinstance(n, ast.Name) and n.id == name]
        statement = source.parents[uses[0]] if len(uses) == 1 else None
        if (
            isinstance(statement, ast.Assign)
            and statement.targets == uses
            and source.indentation(statement) is not None
            and len(getattr(source.parents[statement], "body", ())) > 1
            and statement in getattr(source.parents[statement], "body", ())
        ):
            code = source.edited([Replacement(*source.lines(statement), "")])
            pending += free_names(statement.value)
    return code
