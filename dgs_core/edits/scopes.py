"""What each name means at one place in a function."""

import ast
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from dgs_core.edits.roles import defaults_of
from dgs_core.edits.source import Source, name_of

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


class Untransplantable(Exception):
    """The expression rests on something that cannot be repeated in the other program."""


class Loop(NamedTuple):
    """A `for` statement, or the key function of a `min` or `max`."""

    variables: list[str]
    over: ast.expr


class Scope:
    """Attributes:
    bindings: How often the function binds or edits each name.
    local: The names that one plain statement defines on the way to the place.
    module: Likewise outside the function. Those in `above` come before it, and it sees them.
    loops: Those around the place, from the innermost.
    """

    def __init__(self, source: Source, function: ast.FunctionDef, place: ast.expr) -> None:
        self.parameters, self.defaults = _parameters(function.args), defaults_of(function.args)
        self.taken = {name for node in source.nodes for name in _own_names(node)}
        self.taken |= {node.id for node in source.nodes if isinstance(node, ast.Name)}
        self._imported = {n for a in source.nodes if isinstance(a, ast.alias) for n in bound_by(a)}
        self.bindings = self._changes(function.body)
        self.loops: list[Loop] = []
        earlier: list[ast.stmt] = []
        inner: ast.AST = place
        for outer in source.ancestors(place):
            for _, block in ast.iter_fields(outer):
                if isinstance(inner, ast.stmt) and isinstance(block, list) and inner in block:
                    earlier += block[: block.index(inner)]
            if outer is function:
                break
            if isinstance(outer, ast.For) and inner in outer.body:
                self.loops.append(Loop(list(bound_by(outer.target)), outer.iter))
            elif isinstance(outer, ast.FunctionDef | ast.Lambda):
                self.loops.append(_as_key(outer, function))
                self.bindings.update(self.loops[-1].variables)
                self.bindings += self._changes(outer.body if isinstance(outer.body, list) else [])
            elif isinstance(outer, (ast.ClassDef, *_FUNCTIONS, *_COMPREHENSIONS)):
                raise Untransplantable
            inner = outer
        local = _defined_once(earlier, self.bindings)
        self.local = {name: each for name, each in local.items() if name not in self.parameters}
        top = source.tree.body
        self._globals = self._changes(top)
        self._globals.update(n for g in source.nodes if isinstance(g, ast.Global) for n in g.names)
        self.module = _defined_once([node for node in top if node is not function], self._globals)
        self.above = {
            name: each
            for name, each in _defined_once(top[: top.index(function)], self._globals).items()
            if name not in self.bindings and name not in self.parameters
        }

    def defines(self, name: str) -> bool:
        return name in self.bindings or name in self.parameters or name in self._globals

    def _changes(self, block: list[ast.stmt]) -> Counter[str]:
        """A call such as `np.fill_diagonal(...)` does not change `np`."""
        nodes = list(_in_scope(block))
        edited = (name for name in map(_edited_by, nodes) if name and name not in self._imported)
        return Counter([*(name for node in nodes for name in _own_names(node)), *edited])


def bound_by(node: ast.AST) -> Iterator[str]:
    """The names that a statement binds in its own scope."""
    return (name for inner in _in_scope([node]) for name in _own_names(inner))


def free_mentions(node: ast.AST) -> list[ast.Name]:
    """Each place where the node names something from outside itself."""
    captured: set[ast.AST] = set()
    for scope in ast.walk(node):
        if isinstance(scope, (*_FUNCTIONS, ast.Lambda)):
            body = scope.body if isinstance(scope.body, list) else [scope.body]
            own = {*_parameters(scope.args), *(name for part in body for name in bound_by(part))}
            inside = {inner for part in body for inner in ast.walk(part)}
        elif isinstance(scope, _COMPREHENSIONS):
            own = {name for loop in scope.generators for name in bound_by(loop.target)}
            inside = set(ast.walk(scope)).difference(ast.walk(scope.generators[0].iter))
        else:
            continue
        captured.update(inner for inner in inside if getattr(inner, "id", None) in own)
    return [n for n in ast.walk(node) if isinstance(n, ast.Name) and n not in captured]


def free_names(node: ast.AST) -> list[str]:
    return list(dict.fromkeys(mention.id for mention in free_mentions(node)))


def _in_scope(roots: Iterable[ast.AST]) -> Iterator[ast.AST]:
    for node in roots:
        yield node
        if not isinstance(node, (*_FUNCTIONS, ast.ClassDef, ast.Lambda, ast.comprehension)):
            yield from _in_scope(ast.iter_child_nodes(node))


def _own_names(node: ast.AST) -> list[str]:
    match node:
        case ast.Name(name, ast.Store() | ast.Del()) | ast.arg(name):
            return [name]
        case ast.alias(name, alias):
            return [alias or name.partition(".")[0]]
        case ast.Global(names) | ast.Nonlocal(names):
            return names
    # Definitions, and the `as` of an `except` or a `case`.
    return [own] if (own := getattr(node, "name", None)) else []


def _edited_by(node: ast.AST) -> str | None:
    match node:
        case ast.Subscript(ast.Name(name), ctx=ast.Store()):
            return name
        case ast.Expr(ast.Call(ast.Attribute(ast.Name(name)))):
            return name
    return None


def _parameters(signature: ast.arguments) -> list[str]:
    return [each.arg for each in ast.iter_child_nodes(signature) if isinstance(each, ast.arg)]


def _as_key(key: ast.FunctionDef | ast.Lambda, function: ast.FunctionDef) -> Loop:
    for node in ast.walk(function):
        match node:
            case ast.Call(
                ast.Name("min" | "max" | "sorted"), [over], [ast.keyword("key", given), *_]
            ):
                if given is key or name_of(given) == getattr(key, "name", None):
                    return Loop(_parameters(key.args), over)
    raise Untransplantable


def _defined_once(block: list[ast.stmt], bindings: Counter[str]) -> dict[str, ast.stmt]:
    """Every kind of assignment is given as a plain one, to one name."""
    found: dict[str, ast.stmt] = {}
    for statement in block:
        pairs: Iterable[tuple[ast.expr, ast.expr]] = ()
        match statement:
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)):
                if not any(isinstance(each, ast.Starred) for each in (*targets, *values)):
                    pairs = zip(targets, values, strict=False)
            case ast.Assign([target], value) | ast.AnnAssign(target, value=ast.expr() as value):
                pairs = [(target, value)]
            case ast.FunctionDef() | ast.Import() | ast.ImportFrom():
                found |= dict.fromkeys(bound_by(statement), statement)
        found |= {t.id: ast.Assign([t], value) for t, value in pairs if isinstance(t, ast.Name)}
    return {name: statement for name, statement in found.items() if bindings[name] == 1}
