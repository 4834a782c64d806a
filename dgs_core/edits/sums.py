"""The sums in a program's function: the places where a term can be added or taken away."""

import ast
import math
import re
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from io import StringIO
from tokenize import COMMENT, generate_tokens
from typing import NamedTuple

from dgs_core.edits.roles import record_kept
from dgs_core.edits.source import Replacement, Source, literal, name_of, owner_of, source_of

_ARITHMETIC = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Pow, ast.USub)
# Inside a call, a lone quotient is as likely to be a count, or to guard a division.
_WRAPPED = (ast.Add, ast.Sub, ast.Mult)
# With the place of the argument that they wrap.
_WRAPPERS = {"where": 1, "argmax": 0, "argmin": 0, "float": 0, "int": 0}
# Copying and writing a tree recurse, several frames to a level.
_DEEPEST = 60
_TRAILING_COMMENT = re.compile(r"[ \t]*#.*")


class Term(NamedTuple):
    """A signed weight times the product of some expressions."""

    weight: float
    factors: tuple[ast.expr, ...]
    node: ast.expr
    is_subtracted: bool

    @property
    def is_weighted(self) -> bool:
        is_product = isinstance(self.node, ast.BinOp) and isinstance(self.node.op, ast.Mult)
        return bool(self.factors) and (is_product or abs(self.weight) != 1)


@dataclass(frozen=True)
class Sum:
    """What a statement assigns, adds or returns, or what a lambda in it does.

    Attributes:
        sense: 1 if an option gains by a higher value, and -1 if by a lower one.
        promise: How likely it is to be the program's score, rather than a step towards it.
    """

    source: Source
    function: ast.FunctionDef
    statement: ast.stmt
    node: ast.expr
    terms: tuple[Term, ...]
    sense: int
    promise: float


@lru_cache(maxsize=64)
def sums_of(code: str, function_name: str) -> tuple[Sum, ...]:
    source = source_of(code)
    functions = (node for node in reversed(source.tree.body) if isinstance(node, ast.FunctionDef))
    function = next((each for each in functions if each.name == function_name), None)
    if not function or _depth(source) > _DEEPEST:
        return ()
    nodes = list(ast.walk(function))
    minimised = {name for node in nodes for name in _minimised(node)}
    sums = []
    for holder in nodes:
        value = _value(holder)
        if value and _is_sum(value, holder) and source.may_change(value):
            statement = next(a for a in source.ancestors(value) if isinstance(a, ast.stmt))
            is_subtracted = isinstance(getattr(holder, "op", None), ast.Sub)
            sense = -1 if _is_minimised(source, value, minimised) != is_subtracted else 1
            terms = tuple(_terms(value, False))
            weighted = sum(term.is_weighted for term in terms)
            sums.append(Sum(source, function, statement, value, terms, sense, weighted**2))
    sums.sort(key=lambda total: total.statement.lineno)
    # Weights mark a score, and so does coming last. Other sums are tried only if there is none.
    if not any(total.promise for total in sums):
        sums = [replace(s, promise=4.0**place) for place, s in enumerate(sums, 1 - len(sums))]
    promising = [total for total in sums if total.promise]
    return (*promising, *_accumulated(source, function, promising))


def _depth(source: Source) -> int:
    depths: dict[ast.AST, int] = {source.tree: 0}
    for node in source.nodes:
        depths.update(dict.fromkeys(ast.iter_child_nodes(node), depths[node] + 1))
    return max(depths.values())


def _value(holder: ast.AST) -> ast.expr | None:
    """Without the calls that merely mask, convert or pick from it."""
    match holder:
        case (
            ast.Assign() | ast.AnnAssign() | ast.Return() | ast.AugAssign(op=ast.Add() | ast.Sub())
        ):
            value = holder.value
        case ast.Lambda():
            value = holder.body
        case _:
            return None
    while True:
        match value:
            case ast.Call(args=given) if len(given) > _WRAPPERS.get(name_of(value), math.inf):
                value = given[_WRAPPERS[name_of(value)]]
            case ast.Subscript(slice=ast.Call() as pick) if name_of(pick) in ("argmax", "argmin"):
                value = pick
            case _:
                return value


def _is_sum(value: ast.expr, holder: ast.AST) -> bool:
    if isinstance(holder, ast.AugAssign) and isinstance(value, ast.Name | ast.Call | ast.Subscript):
        return True
    is_wrapped = value not in ast.iter_child_nodes(holder)
    return isinstance(getattr(value, "op", None), _WRAPPED if is_wrapped else _ARITHMETIC)


def _accumulated(source: Source, function: ast.FunctionDef, parts: list[Sum]) -> Iterator[Sum]:
    """A score that is built up in steps and then returned is a sum too, of one term."""
    last = function.body[-1]
    value = _value(last) if isinstance(last, ast.Return) else None
    if isinstance(value, ast.Name) and source.may_change(value):
        steps = [node for node in ast.walk(function) if _builds(node) == value.id]
        if steps:
            promise = 1 + sum(part.promise for part in parts if _builds(part.statement) == value.id)
            sense = -1 if _is_minimised(source, value, set()) else 1
            yield Sum(source, function, last, value, tuple(_terms(value, False)), sense, promise)


def _builds(node: ast.AST) -> str:
    """The variable that a statement adds to, or one of whose entries it computes."""
    match node:
        case ast.AugAssign(target) | ast.Assign([ast.Subscript() as target], ast.BinOp()):
            return owner_of(target)
    return ""


def _minimised(node: ast.AST) -> Iterator[str]:
    """The variables and key functions of which this node takes the lowest."""
    if isinstance(node, ast.If) and (record := record_kept(node)) and record[2]:
        yield record[1]
    elif isinstance(node, ast.Call) and name_of(node) == "argmin":
        yield from map(name_of, node.args or [getattr(node.func, "value", node)])
    elif isinstance(node, ast.Call) and name_of(node) == "min":
        yield from (name_of(getattr(key.value, "value", key.value)) for key in node.keywords)


def _is_minimised(source: Source, value: ast.expr, minimised: set[str]) -> bool:
    for outer in source.ancestors(value):
        match outer:
            case ast.Call() if name_of(outer) in ("argmin", "min"):
                return True
            case ast.Assign([target]) | ast.AugAssign(target) | ast.AnnAssign(target):
                if owner_of(target) in minimised:
                    return True
            case ast.FunctionDef(name):
                return name in minimised
    return False


def _terms(node: ast.expr, is_subtracted: bool) -> Iterator[Term]:
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
        yield from _terms(node.left, is_subtracted)
        yield from _terms(node.right, is_subtracted != isinstance(node.op, ast.Sub))
    else:
        weight, factors = _product(node)
        yield Term(-weight if is_subtracted else weight, factors, node, is_subtracted)


def _product(node: ast.expr) -> tuple[float, tuple[ast.expr, ...]]:
    match node:
        case ast.BinOp(left, ast.Mult(), right):
            (first, before), (second, after) = _product(left), _product(right)
            return first * second, before + after
        case ast.UnaryOp(ast.USub(), operand):
            weight, factors = _product(operand)
            return -weight, factors
        case ast.Constant(int() | float() as value) if abs(value) < 1e100:
            return float(value), ()
    return 1.0, (node,)


def product_text(weight: float, factors: Sequence[ast.expr]) -> str:
    """As it is appended to a sum: with its sign first."""
    product: ast.expr = ast.Name(literal(abs(weight)))
    for factor in factors:
        product = ast.BinOp(product, ast.Mult(), factor)
    return f"{'-' if weight < 0 else '+'} {ast.unparse(product)}"


def without(total: Sum, dropped: Term) -> Replacement:
    """Writes the sum again without one of its later terms, and with the others' comments."""
    source, (start, end) = total.source, total.source.span(total.node)
    kept = [term for term in total.terms if term is not dropped]
    node = ast.UnaryOp(ast.USub(), kept[0].node) if kept[0].is_subtracted else kept[0].node
    for term in kept[1:]:
        node = ast.BinOp(node, ast.Sub() if term.is_subtracted else ast.Add(), term.node)
    if "#" not in source.text(start, end):
        return Replacement(start, end, ast.unparse(node))
    # A line's comment is about the last term that has begun by then.
    last_line = total.node.end_lineno or 0
    begins = [term.node.lineno for term in total.terms]
    remarks = defaultdict[int, str](str)
    for token in generate_tokens(StringIO(f"({source.text(start, end)})").readline):
        if token.type == COMMENT:
            line = total.node.lineno + token.start[0] - 1
            remarks[bisect(begins, line) - 1] += f"  {token.string}"
    if trailing := _TRAILING_COMMENT.match(source.text(end, source.lines(total.statement)[1])):
        remarks[bisect(begins, last_line) - 1] += trailing[0]
        end += len(trailing[0].encode())
    margin = " " * total.node.col_offset
    lines = [
        f"{margin}{_signed(term)}{remarks[place]}\n"
        for place, term in enumerate(total.terms)
        if term is not dropped
    ]
    text = "".join(lines).lstrip().removeprefix("+ ")
    if source.text(source.lines(total.statement)[0], start).rstrip().endswith("("):
        return Replacement(start, end, f"{text}{margin}")
    return Replacement(start, end, f"({text}{margin})")


def _signed(term: Term) -> str:
    text = ast.unparse(
        ast.BinOp(ast.Name(""), ast.Sub() if term.is_subtracted else ast.Add(), term.node)
    )
    return text.strip()
