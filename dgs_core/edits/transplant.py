"""Carries an expression from one program into another, with the definitions that it needs."""

import ast
import builtins
from copy import deepcopy
from itertools import count
from typing import TypeVar

from dgs_core.edits.scopes import Scope, Untransplantable, bound_by, free_mentions, free_names
from dgs_core.edits.source import name_of

Node = TypeVar("Node", bound=ast.AST)

_LONGEST_CHAIN = 50
# These reach beyond the expression or helper that holds them.
_ENTANGLED = (ast.Global, ast.Nonlocal, ast.NamedExpr, ast.Await, ast.Yield, ast.ClassDef)


class Transplant:
    """Translates the donor's names into the host's, and collects what the host lacks.

    Attributes:
        local: Statements to put before the host's.
        module: Statements to put before the host's function.
        varying: The host's loop variables on which what was carried depends.
    """

    def __init__(self, donor: Scope, host: Scope) -> None:
        self._donor, self._host = donor, host
        self._names: dict[str, str] = {}
        self._taken = set(host.taken)
        self._under_way: list[str] = []
        self.local: list[ast.stmt] = []
        self.module: list[ast.stmt] = []
        self.varying: set[str] = set()

    def carried(self, node: Node, *, is_global: bool = False) -> Node:
        if any(isinstance(inner, _ENTANGLED) for inner in ast.walk(node)):
            raise Untransplantable
        names = {name: self._translated(name, is_global) for name in free_names(node)}
        copy = deepcopy(node)
        free = set(free_mentions(copy))
        own = {getattr(n, "id", getattr(n, "arg", "")) for n in ast.walk(copy) if n not in free}
        if any(new in own for name, new in names.items() if new != name):
            raise Untransplantable
        for mention in free:
            mention.id = names[mention.id]
        return copy

    def _translated(self, name: str, is_global: bool) -> str:
        donor, host = self._donor, self._host
        is_local = not is_global and (name in donor.bindings or name in donor.parameters)
        key = name if is_local else f"global {name}"
        if key in self._names:
            return self._names[key]
        if key in self._under_way or len(self._under_way) == _LONGEST_CHAIN:
            raise Untransplantable
        self._under_way.append(key)
        if is_local and name not in donor.bindings:
            found = self._parameter(name)
        elif is_local and name in donor.local:
            found = self._defined(name, donor.local[name], is_global=False)
        elif is_local:
            found = self._loop_variable(name)
        elif name in donor.module:
            found = self._defined(name, donor.module[name], is_global=True)
        elif hasattr(builtins, name) and not donor.defines(name) and not host.defines(name):
            found = name
        else:
            raise Untransplantable
        self._names[self._under_way.pop()] = found
        return found

    def _parameter(self, name: str) -> str:
        donor, host = self._donor, self._host
        if name in donor.defaults and name not in host.parameters:
            setting = ast.Assign([ast.Name(name)], donor.defaults[name])
            return self._defined(name, setting, is_global=True)
        place = donor.parameters.index(name)
        found = [name] if name in host.parameters else host.parameters[place : place + 1]
        if not found or found[0] in host.bindings:
            raise Untransplantable
        return found[0]

    def _loop_variable(self, name: str) -> str:
        """Both programs may walk over the same things, under different names."""
        for depth, theirs in enumerate(self._donor.loops):
            if name in theirs.variables:
                over = ast.dump(self.carried(_unordered(theirs.over)))
                # Two loops over the same nodes, one inside the other, are told apart by depth.
                for ours in [*self._host.loops[depth:], *self._host.loops[:depth]]:
                    is_alike = len(ours.variables) == len(theirs.variables)
                    if is_alike and ast.dump(_unordered(ours.over)) == over:
                        self.varying.add(found := ours.variables[theirs.variables.index(name)])
                        return found
        raise Untransplantable

    def _defined(self, name: str, statement: ast.stmt, *, is_global: bool) -> str:
        known = self._host.above if is_global else self._host.local
        match statement:
            case ast.Assign(value=value):
                value = self.carried(value, is_global=is_global)
                wanted = ast.dump(value)
                for other, theirs in sorted(known.items(), key=lambda pair: pair[0] != name):
                    if isinstance(theirs, ast.Assign) and ast.dump(theirs.value) == wanted:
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


def _unordered(node: ast.expr) -> ast.expr:
    while isinstance(node, ast.Call) and node.args and name_of(node) in ("list", "sorted", "tuple"):
        node = node.args[0]
    return node


def _import_of(name: str, statement: ast.stmt) -> ast.stmt:
    """The statement, with only the part that binds this name."""
    if not isinstance(statement, ast.Import | ast.ImportFrom):
        return statement
    single = deepcopy(statement)
    single.names = [alias for alias in single.names if name in bound_by(alias)]
    return single
