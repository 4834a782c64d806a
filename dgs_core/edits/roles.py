"""Which numbers in a program are its settings, and which are its structure and must not move.

Values are followed by name alone, whatever their scope, which errs towards leaving a number be.
"""

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Literal

from dgs_core.edits.source import Source, name_of, owner_of
from dgs_core.edits.tables import weights_in_tables
from dgs_core.extraction.assembly import is_main_guard
from dgs_core.extraction.syntax import Statement

Role = Literal["fixed", "count", "real"]

# Outside this range, a number that multiplies nothing is a tolerance or stands for infinity.
_ORDINARY = (1e-5, 1e6)
_ORDERINGS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)
_WHOLE_OPERATORS = (ast.FloorDiv, ast.Mod, ast.LShift, ast.RShift, ast.BitAnd, ast.BitXor)
_NEVER_WITHIN = (ast.JoinedStr, ast.pattern, ast.Assert, ast.Raise, ast.arg)
# Functions, by what they do with their arguments.
_PASS_ON = ("min", "max", "abs", "minimum", "maximum", "where", "clip")
_COUNT = ("range", "arange", "zeros", "ones", "empty", "eye", "randint", "partition", "roll")
_PIN = ("reshape", "seed", "default_rng", "RandomState", "Random", "isclose")
_BOUND = ("quantile", "percentile", "nanquantile", "nanpercentile")
_SORT = ("sorted", "sort", "argsort")


class Roles:
    """Follows numbers from where they are written to where they index, count or weigh."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._values = defaultdict[str, list[ast.expr]](list)
        functions = {n.name: n.args for n in source.nodes if isinstance(n, ast.FunctionDef)}
        for node in source.nodes:
            for name, value in _assigned(node, functions):
                self._values[name].append(value)
        self._sorted, self._lengths = self._given_by(*_SORT), self._given_by("len", "size")
        uses = defaultdict[str, list[ast.AST]](list)
        for node in source.nodes:
            for kind, expressions in self._uses(node):
                uses[kind] += expressions
        # The best so far begins beyond every score.
        starts = (value for name in _records(source) for value in self._values[name])
        uses["pin"] += (v for v in starts if isinstance(getattr(v, "operand", v), ast.Constant))
        self._indices, self._pinned = self._feeding(uses["index"]), self._feeding(uses["pin"])
        self._index_names = set(map(name_of, self._indices)) - {""}
        self._wholes = self._indices | self._feeding([*uses["count"], *uses["setting"]])
        values = (value for given in self._values.values() for value in given)
        self._settings = set(_operands([*values, *uses["setting"]], computed=False))
        reads = (n for n in source.nodes if isinstance(getattr(n, "ctx", None), ast.Load))
        others = {name_of(node) for node in reads if not self._is_factor(node)}
        self._weights: set[ast.AST] = {
            v for n, given in self._values.items() if n not in others for v in given
        }
        structure = {node for expressions in uses.values() for node in expressions}
        self._weights |= weights_in_tables(source, self._values, structure)
        self._muted = {n for root in filter(_is_no_decision, source.nodes) for n in ast.walk(root)}

    def of(self, node: ast.Constant, value: float) -> Role:
        user, is_factor = self._user(node), self._is_factor(node)
        if node in self._muted or node in self._pinned or value is True:
            return "fixed"
        if isinstance(user, ast.Compare) and not all(isinstance(o, _ORDERINGS) for o in user.ops):
            return "fixed"
        if not is_factor and not _ORDINARY[0] < value < _ORDINARY[1]:
            return "fixed"
        if isinstance(value, float):
            is_whole_power = value.is_integer() and node in self._wholes
            is_offset = value == 1 and isinstance(getattr(user, "op", None), ast.Add | ast.Sub)
            return "fixed" if is_whole_power or is_offset else "real"
        if value == 1 or node in self._indices:
            return "fixed"
        if node in self._wholes:
            return "count" if node in self._settings else "fixed"
        if is_factor or node in self._weights:
            return "real"
        if isinstance(user, ast.Compare):
            return "fixed" if self._is_guard(user) else "count"
        return "count" if node in self._settings else "fixed"

    def _user(self, node: ast.AST) -> ast.AST:
        user = self._source.parents[node]
        return self._source.parents[user] if isinstance(user, ast.UnaryOp) else user

    def _is_factor(self, node: ast.AST) -> bool:
        return isinstance(getattr(self._user(node), "op", None), ast.Mult | ast.Div)

    def _is_guard(self, comparison: ast.Compare) -> bool:
        """A test of a length or of an index keeps a later line from failing."""
        names = map(name_of, _operands([comparison.left, *comparison.comparators]))
        return any(name in self._lengths or name in self._index_names for name in names)

    def _given_by(self, *functions: str) -> set[str]:
        """These names, and those of the variables that hold their results."""
        pairs = ((name, value) for name, given in self._values.items() for value in given)
        return {*functions, *(name for name, value in pairs if name_of(value) in functions)}

    def _uses(self, node: ast.AST) -> Iterator[tuple[str, Iterable[ast.AST]]]:
        """`index` fixes whole numbers and `pin` all. A `count` stays whole, as does a `setting`."""
        match node:
            case ast.Subscript(owner, place):
                for part in place.elts if isinstance(place, ast.Tuple) else [place]:
                    yield "count" if isinstance(part, ast.Slice) else "index", [part]
                    match part:
                        # The nearest few. Two would be a node itself and its neighbour, or a pair.
                        case ast.Slice(None, ast.Constant(int(size)) as end) if size > 2:
                            yield "setting", [end] if name_of(owner) in self._sorted else []
            case ast.Call(args=arguments):
                name = name_of(node)
                yield "count", arguments if name in _COUNT else []
                yield "count", arguments[1:] if name in ("pow", "power") else []
                yield "index", arguments[2:] if name == "range" else []
                yield "setting", arguments[:1] if name in ("nsmallest", "nlargest") else []
                yield "pin", arguments if name in _PIN else arguments[1:] if name in _BOUND else []
            case ast.keyword("axis" | "p" | "q" | "seed", value):
                yield "pin", [value]
            case ast.BinOp(_, ast.Pow(), exponent):
                # A negative base needs a whole exponent.
                yield "count", [exponent]
            case ast.BinOp(ast.List() | ast.Tuple(), ast.Mult(), times):
                yield "count", [times]
            case ast.BinOp(left, operator, right) if isinstance(operator, _WHOLE_OPERATORS):
                yield from (("count", [left]), ("index", [right]))

    def _feeding(self, uses: Iterable[ast.AST]) -> set[ast.AST]:
        reached, followed, pending = set[ast.AST](), set[str](), list(uses)
        while pending:
            operands = set(_operands(pending))
            names = set(map(name_of, operands)) - followed
            reached |= operands
            followed |= names
            pending = [value for name in names for value in self._values.get(name, ())]
        return reached


def record_kept(node: ast.If) -> tuple[str, str, bool] | None:
    """For `if score < best: best = score`, the names `best` and `score`, and True for `<`."""
    given = [pair for statement in node.body for pair in _assigned(statement, {})]
    copies = {(name, name_of(value)) for name, value in given if isinstance(value, ast.Name)}
    for test in node.test.values if isinstance(node.test, ast.BoolOp) else [node.test]:
        match test:
            case ast.Compare(ast.Name(a), [order], [ast.Name(b)]) if isinstance(order, _ORDERINGS):
                is_less = isinstance(order, ast.Lt | ast.LtE)
                if (b, a) in copies:
                    return b, a, is_less
                if (a, b) in copies:
                    return a, b, not is_less
    return None


def _records(source: Source) -> set[str]:
    return {
        record[0]
        for node in source.nodes
        if isinstance(node, ast.If) and (record := record_kept(node))
        if any(isinstance(outer, ast.For | ast.While) for outer in source.ancestors(node))
    }


def _is_no_decision(node: ast.AST) -> bool:
    is_demonstration = isinstance(node, ast.If) and is_main_guard(Statement(node))
    is_output = isinstance(node, ast.Call) and name_of(node) == "print"
    return is_demonstration or is_output or isinstance(node, _NEVER_WITHIN)


def _operands(expressions: Iterable[ast.AST], *, computed: bool = True) -> Iterator[ast.AST]:
    """The names and numbers whose being whole decides whether these expressions are.

    Unless `computed`, only those that can be an expression's value as they stand.
    """
    pending = list(expressions)
    while pending:
        match node := pending.pop():
            case ast.Call() if name_of(node) in _PASS_ON:
                pending += node.args
            case ast.Call(ast.Name("int"), [ast.BinOp(_, ast.Div(), divisor)]) if computed:
                pending.append(divisor)
            case ast.Name() | ast.Constant() | ast.Attribute() | ast.Call():
                yield node
            case ast.IfExp(_, body, orelse):
                pending += body, orelse
            case ast.UnaryOp(_, operand):
                pending.append(operand)
            case ast.BinOp(op=ast.Div()):
                pass
            case ast.BinOp() | ast.Tuple() | ast.List() | ast.Slice() if computed:
                pending += ast.iter_child_nodes(node)


def defaults_of(signature: ast.arguments) -> dict[str, ast.expr]:
    positional = [*signature.posonlyargs, *signature.args]
    pairs = [
        *zip(positional[::-1], signature.defaults[::-1], strict=False),
        *zip(signature.kwonlyargs, signature.kw_defaults, strict=True),
    ]
    return {parameter.arg: default for parameter, default in pairs if default}


def _assigned(node: ast.AST, functions: dict[str, ast.arguments]) -> list[tuple[str, ast.expr]]:
    """Each name that this node gives a value, with that value. A function's is what it returns."""
    pairs: Iterable[tuple[str, ast.expr]] = ()
    match node:
        case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)):
            pairs = zip(map(name_of, targets), values, strict=False)
        case ast.Assign(targets, value):
            pairs = ((owner_of(target), value) for target in targets)
        case (
            ast.AnnAssign(target, value=ast.expr() as value)
            | ast.AugAssign(target, value=value)
            | ast.NamedExpr(target, value)
        ):
            pairs = [(owner_of(target), value)]
        case ast.arguments():
            pairs = defaults_of(node).items()
        case ast.FunctionDef(name, body=[*_, ast.Return(ast.expr() as value)]):
            pairs = [(name, value)]
        case ast.Call(args=arguments, keywords=keywords) if name_of(node) in functions:
            signature = functions[name_of(node)]
            names = [a.arg for a in (*signature.posonlyargs, *signature.args) if a.arg != "self"]
            pairs = [
                *zip(names, arguments, strict=False),
                *((k.arg or "", k.value) for k in keywords),
            ]
    return [(name, value) for name, value in pairs if name]
