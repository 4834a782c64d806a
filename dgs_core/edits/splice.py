"""Adds a term of one program to another's score."""

import ast
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from random import Random
from textwrap import indent

from dgs_core.edits.constants import constants_of
from dgs_core.edits.scopes import Scope, Untransplantable, free_names
from dgs_core.edits.source import Replacement, Source, source_of
from dgs_core.edits.sums import Sum, product_text, sums_of, without
from dgs_core.edits.transplant import Transplant
from dgs_core.extraction.syntax import Rejected, check_compiles

# From this length on, a new term takes an old one's place, so that programs stay readable.
MAX_TERMS = 7
_ATTEMPTS = 8
# A term that suited its own program may need another size, sign or threshold beside other terms.
_SIZES = (0.25, 4)
_SIGNS = (1, 1, 1, -1)
_SPREAD_OF_CONSTANTS = 0.5


def splice(random: Random, host: str, donor: str, function_name: str) -> tuple[str, str] | None:
    """The child's code and the term that it gained. None if no term could be carried over."""
    places, supplies = sums_of(host, function_name), sums_of(donor, function_name)
    for _ in range(_ATTEMPTS if places and supplies else 0):
        try:
            child, term = _graft(random, _draw(random, places), _draw(random, supplies), donor)
            check_compiles(child)
        except (Untransplantable, Rejected, ValueError):  # the last: what `ast` cannot write out
            continue
        if source_of(child).frame == source_of(host).frame:
            return child, term
    return None


def _draw(random: Random, sums: Sequence[Sum]) -> Sum:
    return random.choices(sums, [total.promise for total in sums])[0]


def _graft(random: Random, place: Sum, supply: Sum, donor: str) -> tuple[str, str]:
    source, term = place.source, random.choice(supply.terms)
    margin = source.indentation(place.statement)
    scope = Scope(source, place.function, place.node)
    transplant = Transplant(Scope(supply.source, supply.function, supply.node), scope)
    factors = [transplant.carried(factor) for factor in term.factors]
    if random.random() < 0.5:
        _move_constants(random, factors, donor)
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
    return random.choice(_SIGNS) * math.exp(random.uniform(*map(math.log, _SIZES)))


def _move_constants(random: Random, factors: Sequence[ast.expr], donor: str) -> None:
    """The factors are copies, which still know where they stood in the donor."""
    movable, span = {c.span: c for c in constants_of(donor)}, source_of(donor).span
    for node in (node for factor in factors for node in ast.walk(factor)):
        if isinstance(node, ast.Constant) and (constant := movable.get(span(node))):
            factor = random.lognormvariate(0, _SPREAD_OF_CONSTANTS)
            node.value = ast.literal_eval(constant.scaled(factor))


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
