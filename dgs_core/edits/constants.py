"""Which numbers in a program are its settings, and which are its structure and must not move."""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from dgs_core.edits.source import Replacement, Source, literal, source_of

# Outside this range, a number that multiplies nothing is a tolerance or stands for infinity.
_ORDINARY = (1e-5, 1e6)
_ORDERINGS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)
_CARRIES_WHOLE = ("min", "max", "abs", "minimum", "maximum")
_NEVER_WITHIN = (ast.JoinedStr, ast.pattern, ast.Assert, ast.Raise, ast.arg)


@dataclass(frozen=True)
class Constant:
    """A number above zero; its sign is part of the expression around it.

    Attributes:
        is_count: It has to stay a whole number.
    """

    span: tuple[int, int]
    value: float
    is_count: bool

    def scaled(self, factor: float) -> str:
        value = self.value * factor
        return str(max(1, round(value))) if self.is_count else literal(value)


@lru_cache(maxsize=256)
def constants_of(code: str) -> tuple[Constant, ...]:
    source = source_of(code)
    places = _Places(source)
    found = []
    for node in source.nodes:
        if not isinstance(node, ast.Constant) or type(node.value) not in (int, float):
            continue
        assert isinstance(node.value, int | float)
        if not 0 < node.value < 1e100 or any(
            isinstance(outer, _NEVER_WITHIN) for outer in source.ancestors(node)
        ):
            continue
        if (role := places.role(node, node.value)) != "fixed":
            found.append(Constant(source.span(node), node.value, role == "count"))
    return tuple(sorted(found, key=lambda constant: constant.span))


def rescaled(code: str, factors: Sequence[float]) -> str:
    """The program with each of its constants multiplied. A factor of 1 leaves the text alone."""
    pairs = zip(constants_of(code), factors, strict=True)
    changes = (Replacement(*c.span, c.scaled(factor)) for c, factor in pairs if factor != 1)
    return source_of(code).edited(changes)


def form_of(code: str) -> str:
    """Equal for programs that differ only in their constants."""
    return source_of(code).edited(Replacement(*c.span, "#") for c in constants_of(code))


def _called(call: ast.Call) -> str:
    return getattr(call.func, "id", None) or getattr(call.func, "attr", "")


def _operands(node: ast.AST) -> Iterator[ast.AST]:
    """The names and numbers whose being whole decides whether this expression is."""
    match node:
        case ast.Name() | ast.Constant():
            yield node
        case ast.BinOp(op=ast.Div()):
            pass
        case ast.Call() if _called(node) in _CARRIES_WHOLE:
            yield from (inner for argument in node.args for inner in _operands(argument))
        case ast.IfExp():
            yield from (*_operands(node.body), *_operands(node.orelse))
        case ast.BinOp() | ast.UnaryOp() | ast.Tuple() | ast.Slice():
            yield from (inner for part in ast.iter_child_nodes(node) for inner in _operands(part))


def _assigned(node: ast.AST) -> Iterator[tuple[str, ast.expr]]:
    """Each name that this node gives a value, with that value."""
    match node:
        case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)):
            pairs = zip(targets, values, strict=False)
            yield from ((name.id, value) for name, value in pairs if isinstance(name, ast.Name))
        case ast.Assign(targets, value):
            yield from ((name.id, value) for name in targets if isinstance(name, ast.Name))
        case ast.AnnAssign(ast.Name(name), value=ast.expr() as value):
            yield name, value
        case ast.AugAssign(ast.Name(name), value=value) | ast.NamedExpr(ast.Name(name), value):
            yield name, value
        case ast.arguments():
            positional = [*node.posonlyargs, *node.args]
            pairs = zip(positional[::-1], node.defaults[::-1], strict=False)
            yield from ((parameter.arg, default) for parameter, default in pairs)
            named = zip(node.kwonlyargs, node.kw_defaults, strict=True)
            yield from ((parameter.arg, default) for parameter, default in named if default)


class _Places:
    """Follows whole numbers from where they are written to where they index or count."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._values = [pair for node in source.nodes for pair in _assigned(node)]
        indices, counts = list[ast.AST](), list[ast.AST]()
        for node in source.nodes:
            match node:
                case ast.Subscript(slice=ast.Tuple(parts)):
                    indices += (part for part in parts if not isinstance(part, ast.Slice))
                    counts.append(node.slice)
                case ast.Subscript(slice=place):
                    (counts if isinstance(place, ast.Slice) else indices).append(place)
                case ast.Call() if _called(node) in ("range", "arange", "zeros", "ones", "reshape"):
                    counts += node.args
                case ast.keyword("axis"):
                    indices.append(node.value)
                case ast.BinOp(op=ast.Pow()):
                    # A negative base needs a whole exponent.
                    counts.append(node.right)
                case ast.BinOp(op=ast.FloorDiv() | ast.Mod() | ast.LShift() | ast.RShift()):
                    counts.append(node)
                case ast.BinOp(ast.List() | ast.Tuple(), ast.Mult()):
                    counts.append(node.right)
        self._indices = self._feeding(indices)
        self._wholes = self._feeding([*indices, *counts])
        self._settings = {
            inner
            for _, value in self._values
            for inner in (value.args if isinstance(value, ast.Call) else [value])
            if not isinstance(value, ast.Call) or _called(value) in _CARRIES_WHOLE
        }

    def role(self, node: ast.Constant, value: float) -> str:
        """`fixed`, `count` or `real`."""
        user = self._source.parents[node]
        if isinstance(user, ast.UnaryOp):
            user = self._source.parents[user]
        operator = user.op if isinstance(user, ast.BinOp | ast.AugAssign) else None
        is_factor = isinstance(operator, ast.Mult | ast.Div)
        is_threshold = isinstance(user, ast.Compare) and all(
            isinstance(comparison, _ORDERINGS) for comparison in user.ops
        )
        if isinstance(user, ast.Compare) and not is_threshold:
            return "fixed"
        if not is_factor and not _ORDINARY[0] < value < _ORDINARY[1]:
            return "fixed"
        if isinstance(value, float):
            is_whole_power = value.is_integer() and node in self._wholes
            is_offset = value == 1 and isinstance(operator, ast.Add | ast.Sub)
            return "fixed" if is_whole_power or is_offset else "real"
        if value == 1 or node in self._indices:
            return "fixed"
        if node in self._settings:
            return "count"
        if node in self._wholes:
            return "fixed"
        if is_factor:
            return "real"
        return "count" if is_threshold else "fixed"

    def _feeding(self, uses: Sequence[ast.AST]) -> set[ast.AST]:
        reached, followed, pending = set[ast.AST](), set[str](), list(uses)
        while pending:
            for operand in _operands(pending.pop()):
                reached.add(operand)
                if isinstance(operand, ast.Name) and operand.id not in followed:
                    followed.add(operand.id)
                    pending += (value for name, value in self._values if name == operand.id)
        return reached
