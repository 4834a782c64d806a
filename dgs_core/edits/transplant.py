"""Carries an expression from one program into another, with the definitions that it needs."""

import ast
import builtins
from collections import Counter
from collections.abc import Iterator
from copy import deepcopy
from itertools import count
from typing import TypeVar

from dgs_core.edits.source import Source

Node = TypeVar("Node", bound=ast.AST)


class Untransplantable(Exception):
    """The expression rests on something that cannot be repeated in the other program."""


def bound_by(node: ast.AST) -> Iterator[str]:
    """The names that a statement binds or edits in its own scope."""
    match node:
        case ast.FunctionDef(name=name) | ast.ClassDef(name=name) | ast.Name(name, ast.Store()):
            yield name
        case ast.alias(name, alias):
            yield alias or name.partition(".")[0]
        case ast.Subscript(ast.Name(name), ctx=ast.Store()):
            yield name
        case ast.Expr(ast.Call(ast.Attribute(ast.Name(name)))):
            yield name
        case ast.comprehension() | ast.Lambda():
            pass
        case _:
            yield from (name for part in ast.iter_child_nodes(node) for name in bound_by(part))


def free_names(node: ast.AST) -> list[str]:
    inner = list(ast.walk(node))
    own = {n.id for n in inner if isinstance(n, ast.Name) and not isinstance(n.ctx, ast.Load)}
    own |= {n.arg for n in inner if isinstance(n, ast.arg)}
    own |= {name for n in inner if isinstance(n, ast.alias) for name in bound_by(n)}
    own |= {n.name for n in inner if isinstance(n, ast.FunctionDef)}
    return list(dict.fromkeys(n.id for n in inner if isinstance(n, ast.Name) and n.id not in own))


class Scope:
    """What each name means at one statement of a function.

    Attributes:
        local: The names that one plain statement defines on the way there.
        loops: The `for` statements around it.
    """

    def __init__(self, source: Source, function: ast.FunctionDef, statement: ast.stmt) -> None:
        signature = function.args
        listed = (*signature.posonlyargs, *signature.args, *signature.kwonlyargs)
        self.parameters = [parameter.arg for parameter in listed]
        self.taken = {n.id for n in source.nodes if isinstance(n, ast.Name)}
        self.taken |= {*self.parameters, *bound_by(source.tree)}
        self.bindings = Counter(name for part in function.body for name in bound_by(part))
        self.local: dict[str, ast.stmt] = {}
        self.loops: list[ast.For] = []
        inner: ast.AST = statement
        for outer in source.ancestors(statement):
            for field in ("body", "orelse", "finalbody"):
                block = getattr(outer, field, [])
                if inner in block:
                    self.local |= self._defined_once(block[: block.index(inner)], self.bindings)
            if outer is function:
                break
            if isinstance(outer, ast.FunctionDef):
                raise Untransplantable
            self.loops += [outer] if isinstance(outer, ast.For) else []
            inner = outer
        top = [node for node in source.tree.body if node is not function]
        self.module = self._defined_once(top, Counter(n for node in top for n in bound_by(node)))

    def _defined_once(self, block: list[ast.stmt], bindings: Counter[str]) -> dict[str, ast.stmt]:
        plain = (ast.Assign, ast.AnnAssign, ast.FunctionDef, ast.Import, ast.ImportFrom)
        return {
            name: statement
            for statement in block
            if isinstance(statement, plain)
            for name in bound_by(statement)
            if bindings[name] == 1 and name not in self.parameters
        }


class Transplant:
    """Translates the donor's names into the host's, and collects what the host lacks.

    Attributes:
        local: Statements to put before the host's.
        module: Statements to put before the host's function.
    """

    def __init__(self, donor: Scope, host: Scope) -> None:
        self._donor, self._host = donor, host
        self._names: dict[str, str] = {}
        self._taken = set(host.taken)
        self._depth = 0
        self.local: list[ast.stmt] = []
        self.module: list[ast.stmt] = []

    def carried(self, node: Node, *, is_global: bool = False) -> Node:
        names = {name: self._translated(name, is_global) for name in free_names(node)}
        copy = deepcopy(node)
        own = {n.id for n in ast.walk(copy) if isinstance(n, ast.Name)} - names.keys()
        if not isinstance(node, ast.Assign | ast.AnnAssign) and own & set(names.values()):
            raise Untransplantable
        for inner in ast.walk(copy):
            if isinstance(inner, ast.Name):
                inner.id = names.get(inner.id, inner.id)
        return copy

    def _translated(self, name: str, is_global: bool) -> str:
        donor, host = self._donor, self._host
        is_local = not is_global and (name in donor.bindings or name in donor.parameters)
        key = name if is_local else f"global {name}"
        if key in self._names:
            return self._names[key]
        self._depth += 1
        if self._depth > 50:  # a recursive helper, or a very long chain
            raise Untransplantable
        if is_local and name in donor.parameters:
            place = donor.parameters.index(name)
            if name in donor.bindings or place >= len(host.parameters):
                raise Untransplantable
            found = name if name in host.parameters else host.parameters[place]
        elif is_local and name in donor.local:
            found = self._defined(name, donor.local[name], is_global=False)
        elif is_local:
            found = self._loop_variable(name)
        elif name in donor.module:
            found = self._defined(name, donor.module[name], is_global=True)
        elif hasattr(builtins, name) and name not in (*host.bindings, *host.parameters):
            found = name
        else:
            raise Untransplantable
        self._depth -= 1
        self._names[key] = found
        return found

    def _loop_variable(self, name: str) -> str:
        """Both programs may walk over the same things, under different names."""
        for theirs in self._donor.loops:
            if name in (variables := list(bound_by(theirs.target))):
                over = ast.dump(self.carried(theirs.iter))
                for ours in self._host.loops:
                    own = list(bound_by(ours.target))
                    if ast.dump(ours.iter) == over and len(own) == len(variables):
                        return own[variables.index(name)]
        raise Untransplantable

    def _defined(self, name: str, statement: ast.stmt, *, is_global: bool) -> str:
        host = self._host
        known = host.module if is_global else host.local
        known = {n: s for n, s in known.items() if not is_global or n not in host.bindings}
        match statement:
            case ast.Assign([ast.Name()], value) | ast.AnnAssign(value=ast.expr() as value):
                value = self.carried(value, is_global=is_global)
                for other, theirs in sorted(known.items(), key=lambda pair: pair[0] != name):
                    if ast.dump(getattr(theirs, "value", None) or theirs) == ast.dump(value):
                        return other
                new = self._fresh(name)
                made: ast.stmt = ast.Assign([ast.Name(new, ast.Store())], value, lineno=0)
            case ast.Import() | ast.ImportFrom():
                made = _import_of(name, statement)
                if name in known and ast.dump(made) == ast.dump(_import_of(name, known[name])):
                    return name
                if (new := self._fresh(name)) != name:
                    raise Untransplantable
            case ast.FunctionDef():
                made = function = self.carried(statement, is_global=is_global)
                if name in known and ast.dump(known[name]) == ast.dump(function):
                    return name
                function.name = new = self._fresh(name)
            case _:
                raise Untransplantable
        (self.module if is_global else self.local).append(made)
        return new

    def _fresh(self, name: str) -> str:
        tries = (name if number == 1 else f"{name}_{number}" for number in count(1))
        self._taken.add(new := next(each for each in tries if each not in self._taken))
        return new


def _import_of(name: str, statement: ast.stmt) -> ast.stmt:
    """The statement, with only the part that binds this name."""
    if not isinstance(statement, ast.Import | ast.ImportFrom):
        return statement
    single = deepcopy(statement)
    single.names = [alias for alias in single.names if name in bound_by(alias)]
    return single
