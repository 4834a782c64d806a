"""Adds a term of one program to another's score, or takes one away."""

import ast
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from random import Random
from textwrap import indent

from dgs_core.edits.scopes import Scope, Untransplantable, free_names
from dgs_core.edits.source import Replacement, Source, source_of
from dgs_core.edits.sums import Sum, product_text, sums_of, without
from dgs_core.edits.transplant import Transplant
from dgs_core.extraction.syntax import Rejected, check_compiles

# From this length on, a new term takes an old one's place, so that programs stay readable.
MAX_TERMS = 7
_ATTEMPTS = 8


def splice(random: Random, host: str, donor: str, function_name: str) -> tuple[str, str] | None:
    """The child's code and the term that it gained. None if no term could be carried over."""
    places, supplies = sums_of(host, function_name), sums_of(donor, function_name)
    if not places or not supplies:
        return None
    return _first_sound(
        host, lambda: _graft(random, _draw(random, places), _draw(random, supplies))
    )


def prune(random: Random, code: str, function_name: str) -> tuple[str, str] | None:
    """The child's code and the term that it lost. None if it has none to spare."""
    places = prunable(code, function_name)
    return _first_sound(code, lambda: _cut(random, _draw(random, places))) if places else None


def prunable(code: str, function_name: str) -> list[Sum]:
    """Sums of several terms, and lines such as `score += term` that may go altogether."""
    return [total for total in sums_of(code, function_name) if len(total.terms) > 1 or _step(total)]


def _step(total: Sum) -> ast.stmt | None:
    """What to delete to lose a `score += weight * term`: it, or the `if` that holds only it."""
    if not isinstance(total.statement, ast.AugAssign) or not total.terms[0].is_weighted:
        return None
    outer = total.source.parents[total.statement]
    step: ast.stmt = total.statement
    if isinstance(outer, ast.If) and [*outer.body, *outer.orelse] == [step]:
        step = outer
    return step if _is_spare(total.source, step) else None


def _first_sound(parent: str, edit: Callable[[], tuple[str, str]]) -> tuple[str, str] | None:
    for _ in range(_ATTEMPTS):
        try:
            child, term = edit()
            check_compiles(child)
        except (Untransplantable, Rejected, ValueError):  # the last: what `ast` cannot write out
            continue
        if source_of(child).frame == source_of(parent).frame:
            return child, term
    return None


def _draw(random: Random, sums: Sequence[Sum]) -> Sum:
    return random.choices(sums, [total.promise for total in sums])[0]


def _cut(random: Random, total: Sum) -> tuple[str, str]:
    if len(total.terms) == 1 and (step := _step(total)):
        dropped, change = total.terms[0], Replacement(*total.source.lines(step), "")
    else:
        dropped = random.choice(total.terms[1:])
        change = without(total, dropped)
    child = _without_unused(total.source.edited([change]), free_names(dropped.node))
    return child, ast.unparse(dropped.node)


def _graft(random: Random, place: Sum, supply: Sum) -> tuple[str, str]:
    source, term = place.source, random.choice(supply.terms)
    margin = source.indentation(place.statement)
    scope = Scope(source, place.function, place.node)
    transplant = Transplant(Scope(supply.source, supply.function, supply.node), scope)
    factors = [transplant.carried(factor) for factor in term.factors]
    present = [list(map(ast.dump, other.factors)) for other in place.terms]
    if margin is None or not factors or list(map(ast.dump, factors)) in present:
        raise Untransplantable
    # In a loop, a term that does not vary with it is a whole array, or the same for every option.
    if not 0 < abs(term.weight) < 1e100 or (scope.loops and not transplant.varying):
        raise Untransplantable
    # A lambda's variable does not exist yet on the lines before it.
    is_in_lambda = any(isinstance(outer, ast.Lambda) for outer in source.ancestors(place.node))
    if is_in_lambda and transplant.varying & {n for s in transplant.local for n in free_names(s)}:
        raise Untransplantable
    added = product_text(term.weight * place.sense * supply.sense * _strength(random), factors)
    end, lost = source.span(place.node)[1], []
    change = Replacement(end, end, f" {added}")
    if len(place.terms) >= MAX_TERMS:
        dropped = random.choice(place.terms[1:])
        change, lost = without(place, dropped), free_names(dropped.node)
        change = change._replace(text=f"{change.text} {added}")
    here, top = source.lines(place.statement)[0], source.lines(place.function)[0]
    if place.function.decorator_list and transplant.module:
        raise Untransplantable
    changes = [
        *(Replacement(top, top, f"{ast.unparse(s)}\n\n\n") for s in transplant.module),
        *(Replacement(here, here, indent(f"{ast.unparse(s)}\n", margin)) for s in transplant.local),
        change,
    ]
    return _without_unused(source.edited(changes), lost), added


def _strength(random: Random) -> float:
    """A term that suited its own program may need another size, or sign, beside other terms."""
    return random.choice((1, 1, -1)) * math.exp(random.uniform(math.log(0.15), math.log(1.5)))


def _is_spare(source: Source, statement: ast.stmt) -> bool:
    """It has its lines to itself, and is not all of its block."""
    blocks = (getattr(source.parents[statement], field, ()) for field in ("body", "orelse"))
    is_alone = any(block == [statement] for block in blocks)
    return not is_alone and source.indentation(statement) is not None


def _without_unused(code: str, names: Sequence[str]) -> str:
    """Deletes the assignments of these names, and of those behind them, that nothing reads."""
    source = source_of(code)
    mentions = Counter(node.id for node in source.nodes if isinstance(node, ast.Name))
    assignments = defaultdict[str, list[ast.Assign]](list)
    for node in source.nodes:
        match node:
            case ast.Assign([ast.Name(name)], value) if source.may_change(value):
                assignments[name].append(node)
    pending, cuts = list(names), []
    while pending:
        name = pending.pop()
        if mentions[name] == len(assignments[name]) == 1:
            statement = assignments[name].pop()
            if _is_spare(source, statement):
                cuts.append(Replacement(*source.lines(statement), ""))
                mentions.subtract(n.id for n in ast.walk(statement) if isinstance(n, ast.Name))
                pending += free_names(statement.value)
    return source.edited(cuts)
