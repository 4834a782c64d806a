"""The sums in a program's function: the places where a term can be added or taken away."""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from dgs_core.edits.source import Source, literal, source_of

_ARITHMETIC = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Pow)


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
    """The whole value of an assignment or a `return`.

    Attributes:
        promise: How likely it is to be the program's score, rather than a step towards it.
    """

    source: Source
    statement: ast.stmt
    node: ast.expr
    terms: tuple[Term, ...]
    promise: float


def function_in(tree: ast.Module, name: str) -> ast.FunctionDef | None:
    functions = (n for n in reversed(tree.body) if isinstance(n, ast.FunctionDef))
    return next((function for function in functions if function.name == name), None)


@lru_cache(maxsize=256)
def sums_of(code: str, function_name: str) -> tuple[Sum, ...]:
    source = source_of(code)
    function = function_in(source.tree, function_name)
    found = []
    for statement in ast.walk(function) if function else ():
        if not isinstance(statement, ast.Assign | ast.AnnAssign | ast.Return):
            continue
        match value := statement.value:
            case ast.BinOp(op=operator) if isinstance(operator, _ARITHMETIC):
                pass
            case ast.UnaryOp(ast.USub()):
                pass
            case _:
                continue
        if terms := tuple(_terms(value, False)):
            found.append((statement, value, terms))
    found.sort(key=lambda each: each[0].lineno)
    # Weights mark a score, and so does coming last. Other sums are tried only if there is none.
    weighted = [sum(term.is_weighted for term in terms) for *_, terms in found]
    promises = [count * count for count in weighted] if any(weighted) else None
    promises = promises or [4.0**place for place in range(1 - len(found), 1)]
    return tuple(Sum(source, *each, p) for each, p in zip(found, promises, strict=True) if p)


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


def sum_without(total: Sum, dropped: Term) -> str:
    """The other terms, as they were written."""
    kept = [term for term in total.terms if term is not dropped]
    node = ast.UnaryOp(ast.USub(), kept[0].node) if kept[0].is_subtracted else kept[0].node
    for term in kept[1:]:
        node = ast.BinOp(node, ast.Sub() if term.is_subtracted else ast.Add(), term.node)
    return ast.unparse(node)
