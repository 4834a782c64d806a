"""Which options may be picked, read off the conditions that the seed itself applies."""

import ast
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from copy import deepcopy
from typing import Any

import numpy as np

from dgs_core.generators.builtin.features import Feature
from dgs_core.generators.builtin.values import Part, as_array, is_number, is_numeric, is_sequence

# The line that lists every option, allowed or not.
ALL = "_all"


def column_masks(
    tables: Sequence[Part], parts: Sequence[Part], answers: Sequence[Any], seed: ast.AST
) -> list[str]:
    """The masks, and the limits named in the seed's comparisons, that all its picks respect."""
    compared = [
        {ast.unparse(inner) for inner in ast.walk(node) if isinstance(inner, ast.expr)}
        for node in ast.walk(seed)
        if isinstance(node, ast.Compare)
    ]
    rules = []
    for table in tables:
        if not table.always(lambda s: is_sequence(s) and is_numeric(s) and np.ndim(s) == 1):
            continue
        picked = np.array([s[answer] for s, answer in zip(table.samples, answers, strict=True)])
        column = f"{as_array(table)}[{ALL}]"
        if picked.dtype == bool and picked.all() == picked.any():
            rules.append(column if picked.all() else f"~{column}")
        for limit in parts:
            if limit.always(is_number) and any({table.text, limit.text} <= c for c in compared):
                if np.all(picked <= np.add(limit.samples, 1e-6)):
                    rules.append(f"({column} <= {limit.text})")
                elif np.all(picked >= limit.samples):
                    rules.append(f"({column} >= {limit.text})")
    return rules


def loop_masks(
    offer: Part, seed: ast.AST, scopes: Sequence[dict[str, Any]], places: Sequence[int | None]
) -> list[str]:
    """The conditions in the seed's loops over `offer` that all its picks meet.

    Args:
        scopes: Each call's arguments, and `ALL`.
        places: Where each call's pick stands in `ALL`.
    """
    masks = []
    expander = _Expander(seed)
    for target, source, condition in _filters(seed):
        if (walked := _in_order(source, offer)) is None:
            continue
        pending = [expander.visit(deepcopy(condition))]
        while pending:
            test = pending.pop(0)
            mask = f"np.array([{ast.unparse(test)} for {ast.unparse(target)} in {walked}], bool)"
            # A condition may use anything, such as the best option so far.
            with suppress(Exception):
                values = Feature("_mask", mask).evaluate([dict(scope) for scope in scopes])
                if all(value[place] for value, place in zip(values, places, strict=True)):
                    masks.append(mask)
                    continue
            if isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And):
                pending += test.values
    return list(dict.fromkeys(masks))


def _filters(seed: ast.AST) -> Iterator[tuple[ast.expr, ast.expr, ast.expr]]:
    """Each loop's target and source, with a condition for an item to be considered."""
    for node in ast.walk(seed):
        if isinstance(node, ast.comprehension):
            yield from ((node.target, node.iter, test) for test in node.ifs)
        elif isinstance(node, ast.For):
            for branch in (inner for inner in ast.walk(node) if isinstance(inner, ast.If)):
                skips = isinstance(branch.body[-1], ast.Continue)
                yield node.target, node.iter, _negated(branch.test) if skips else branch.test


def _negated(test: ast.expr) -> ast.expr:
    match test:
        case ast.UnaryOp(ast.Not(), operand):
            return operand
        case ast.BoolOp(ast.Or(), values):
            return ast.BoolOp(ast.And(), list(map(_negated, values)))
    return ast.UnaryOp(ast.Not(), test)


def _in_order(source: ast.expr, offer: Part) -> str | None:
    """The loop's source in the order of `ALL`, or None if it runs over something else."""
    match source:
        case ast.Call(ast.Name("sorted" | "reversed" | "list"), [inner]):
            return _in_order(inner, offer)
    text, name = ast.unparse(source), offer.text
    if text == name:
        return name if offer.always(is_sequence) else ALL
    if text == f"{name}.items()":
        return f"((key, {name}[key]) for key in {ALL})"
    if text in (f"enumerate({name})", f"range(len({name}))") or text.startswith(f"zip({name},"):
        return text if offer.always(is_sequence) else None
    return None


class _Expander(ast.NodeTransformer):
    """Puts its value in the place of each local name that is assigned only once."""

    def __init__(self, seed: ast.AST) -> None:
        names = [node for node in ast.walk(seed) if isinstance(node, ast.Name)]
        bound = Counter(name.id for name in names if isinstance(name.ctx, ast.Store))
        bound.update(node.arg for node in ast.walk(seed) if isinstance(node, ast.arg))
        self._values: dict[str, ast.expr] = {}
        for node in ast.walk(seed):
            match node:
                case ast.Assign([ast.Name(name)], value) if bound[name] == 1:
                    self._values[name] = self.visit(deepcopy(value))
                case ast.Assign([ast.Tuple(targets)], value):
                    whole = self.visit(deepcopy(value))
                    for place, target in enumerate(targets):
                        if isinstance(target, ast.Name) and bound[target.id] == 1:
                            self._values[target.id] = ast.Subscript(whole, ast.Constant(place))

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return self._values.get(node.id, node)
