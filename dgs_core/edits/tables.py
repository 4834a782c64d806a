"""The numbers in lists, tuples, dicts and arrays that serve as weights and as nothing else.

A table is followed forwards to its entries, and those to their products. One use that is not known
to be harmless, or one product that ends as an index or a count, leaves the whole table be.
"""

import ast
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Literal

from dgs_core.edits.source import Source, name_of

Kind = Literal["list", "array", "dict", "entry", "product"]
# An expression or a name, with what it holds.
Held = tuple[ast.AST | str, Kind]

_PRODUCTS = ("dot", "vdot", "inner", "matmul", "multiply")
_POSITIONS = ("argmax", "argmin", "argsort", "argpartition", "nanargmax", "nanargmin", "len")
_TESTS_OF_IDENTITY = (ast.Eq, ast.NotEq, ast.In, ast.NotIn)


def weights_in_tables(
    source: Source, values: Mapping[str, list[ast.expr]], structure: set[ast.AST]
) -> set[ast.AST]:
    """`values` are those given to each name, and `structure` is what indexes or counts."""
    tables = {held: entries for node in source.nodes for held, entries in _table(node)}
    if not tables:
        return set()
    flow, origins = _Flow(source, values, structure), defaultdict[Held, list[Held]](list)
    seen, pending, misused = set(tables), list(tables), []
    while pending:
        if (onward := flow.after(held := pending.pop())) is None:
            misused.append(held)
        for later in onward or ():
            origins[later].append(held)
            if later not in seen:
                seen.add(later)
                pending.append(later)
    products = (held for held in seen if held[1] == "product")
    weighing = _leading_to(products, origins) - _leading_to(misused, origins)
    return {entry for held in weighing for entry in tables.get(held, ())}


def _leading_to(ends: Iterable[Held], origins: Mapping[Held, list[Held]]) -> set[Held]:
    reached, fresh = set[Held](), set(ends)
    while fresh:
        reached |= fresh
        fresh = {origin for held in fresh for origin in origins.get(held, ())} - reached
    return reached


def _table(node: ast.AST) -> list[tuple[Held, list[ast.AST]]]:
    kind: Kind = "dict"
    match node:
        case ast.List(entries) | ast.Tuple(entries):
            kind = "list"
        case ast.Dict(values=entries):
            pass
        case ast.Call(ast.Name("dict"), [], keywords):
            entries = [keyword.value for keyword in keywords]
        case _:
            return []
    unsigned = (getattr(entry, "operand", entry) for entry in entries)
    numbers: list[ast.AST] = [entry for entry in unsigned if isinstance(entry, ast.Constant)]
    return [((node, kind), numbers)] if numbers else []


class _Flow:
    """Where a value goes next. None stands for a use that might need it as it is."""

    def __init__(
        self, source: Source, values: Mapping[str, list[ast.expr]], structure: set[ast.AST]
    ) -> None:
        self._parents, self._structure = source.parents, structure
        self._names = defaultdict[ast.AST, list[str]](list)
        for name, given in values.items():
            for value in given:
                self._names[value].append(name)
        self._reads = defaultdict[str, list[ast.AST]](list)
        for node in source.nodes:
            if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load):
                self._reads[name_of(node)].append(self._called(node))

    def _called(self, node: ast.AST) -> ast.AST:
        user = self._parents[node]
        return user if isinstance(user, ast.Call) and user.func is node else node

    def after(self, held: Held) -> list[Held] | None:
        node, kind = held
        if isinstance(node, str):
            return [(read, kind) for read in self._reads[node]]
        if node in self._structure:
            return None
        user = self._parents[node]
        named: list[Held] = [(name, kind) for name in self._names[node]]
        if kind == "product":
            return self._after_product(node, user, named)
        if isinstance(getattr(user, "op", None), ast.Mult | ast.Div | ast.MatMult):
            # A list times a number is a longer list.
            repeats = kind == "list" and isinstance(getattr(user, "op", None), ast.Mult)
            return None if repeats else self._after_product(node, user, _products(named))
        if named and not isinstance(user, ast.AugAssign):
            return named
        if kind == "entry":
            return [(user, kind)] if isinstance(user, ast.UnaryOp) else None
        return self._after_dict(user) if kind == "dict" else self._after_row(node, kind, user)

    def _after_product(self, node: ast.AST, user: ast.AST, named: list[Held]) -> list[Held] | None:
        match user:
            case ast.Compare(ops=orders):
                return None if any(isinstance(o, _TESTS_OF_IDENTITY) for o in orders) else []
            case ast.Call() | ast.Attribute() if name_of(user) in _POSITIONS:
                return []
            case ast.For(target) | ast.comprehension(target) if node is user.iter:
                return _products(_bound(target))
            case ast.Assign([ast.Tuple() as target]):
                return _products(_bound(target))
            case ast.Call(ast.Attribute(owner, "append" | "add")):
                return [(name_of(owner), "product")]
        return [*named, (user, "product")] if isinstance(user, ast.expr) else named

    def _after_dict(self, user: ast.AST) -> list[Held] | None:
        match user:
            case ast.Subscript(ctx=ast.Load()):
                return [(user, "entry")]
            case ast.Attribute(attr="get"):
                return [(self._called(user), "entry")]
            case ast.Attribute(attr="values"):
                return [(self._called(user), "list")]
            case ast.Attribute(attr="items"):
                return self._looped(self._called(user), 1)
            case ast.For() | ast.comprehension() | ast.Attribute(attr="keys"):
                return []
            case ast.Compare(ops=[ast.In() | ast.NotIn()]) | ast.Call(ast.Name("len")):
                return []
        return None

    def _after_row(self, node: ast.AST, kind: Kind, user: ast.AST) -> list[Held] | None:
        match user:
            case ast.Subscript(slice=place, ctx=ast.Load()):
                return [(user, kind if isinstance(place, ast.Slice) else "entry")]
            case ast.For(target) | ast.comprehension(target) | ast.Assign([target]):
                return _bound(target)
            case ast.keyword("weights") if name_of(self._parents[user]) == "average":
                return [(self._parents[user], "product")]
            case ast.Call() | ast.Attribute() if name_of(user) in _PRODUCTS:
                return [(self._called(user), "product")]
            case ast.Call() | ast.Attribute() if name_of(user) == "sum":
                return [(self._called(user), "entry")]
            case ast.Call(ast.Name("len")):
                return []
            case ast.Call(ast.Name("list" | "tuple")):
                return [(user, "list")]
            case ast.Call(ast.Name("enumerate")):
                return self._looped(user, 1)
            case ast.Call(ast.Name("zip"), rows):
                return self._looped(user, next(i for i, row in enumerate(rows) if row is node))
            case ast.Call(_, [_, *more], keywords) if name_of(user) in ("array", "asarray"):
                types = map(name_of, [*more, *(keyword.value for keyword in keywords)])
                return [(user, "array")] if all(t.startswith("float") for t in types) else None
        return None

    def _looped(self, tuples: ast.AST, position: int) -> list[Held] | None:
        match self._parents[tuples]:
            case ast.For(ast.Tuple(targets)) | ast.comprehension(ast.Tuple(targets)):
                if position < len(targets) and not any(isinstance(t, ast.Starred) for t in targets):
                    return _bound(targets[position])
        return None


def _bound(target: ast.AST) -> list[Held]:
    return [(name, "entry") for name in map(name_of, ast.walk(target)) if name]


def _products(named: list[Held]) -> list[Held]:
    return [(name, "product") for name, _ in named]
