"""Gathers what some live objects need, as the statements of one module."""

import __future__

import ast
import inspect
import io
import re
import sys
import typing
from collections import ChainMap
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import count
from types import FrameType, FunctionType, ModuleType
from typing import Any

from dgs_core.errors import InputError
from dgs_evaluators.from_objects import sources
from dgs_evaluators.from_objects.local_modules import location
from dgs_evaluators.from_objects.sources import Excerpt, Source
from dgs_evaluators.from_objects.statements import Statement
from dgs_evaluators.from_objects.values import (
    NEXT_VALUE,
    SCALARS,
    DataWriter,
    UnspellableError,
    later_changes,
    spelt,
)

_LONGEST_INLINE_TEXT = 1000


@dataclass(frozen=True)
class _User:
    """The code that refers to a name: where it stands, and the globals that it sees."""

    place: str
    namespace: dict[str, Any]


class Definitions:
    """The user's functions and classes are taken as source, and all else as it is now.

    Args:
        caller: Of `dgs.task`. Its module cannot be imported without making the task again.

    Attributes:
        values: By name in the module, the live value.
        modules: Those that the data refer to, and that no statement imports.
    """

    def __init__(self, caller: FrameType) -> None:
        self.statements: dict[str, Statement] = {}
        self.values: dict[str, Any] = {}
        self.modules: set[str] = set()
        self.postpones_annotations = False
        self._globals, self._locals = caller.f_globals, dict(caller.f_locals)
        self.place = sources.source_named(caller.f_code.co_filename, self._globals).place(
            caller.f_lineno
        )
        self._caller = _User(self.place, self._globals)
        self._names: dict[int, str] = {}
        self._sources: dict[int, list[Source]] = {}
        self._is_for_a_program = False

    @contextmanager
    def for_a_program(self) -> Iterator[None]:
        """What is taken inside must be written out in full, since a program stands alone."""
        self._is_for_a_program = True
        yield
        self._is_for_a_program = False

    def name_of(self, value: Any, wanted: str | None = None) -> str:
        """Takes the value into the module, unless it is there."""
        if id(value) in self._names:
            return self._names[id(value)]
        name = wanted or getattr(value, "__name__", "")
        name = {"numpy": "np"}.get(name, name) if name.isidentifier() else "_function"
        if not (isinstance(value, type) and self._is_own(value)):
            numbered = (f"{name}_{number}" if number > 1 else name for number in count(1))
            name = next(
                free
                for free in numbered
                if free not in self.values and self._globals.get(free, value) is value
            )
        self.bind(name, value, self._caller)
        return name

    def name_in_data(self, value: Any) -> str | None:
        if self._is_own(value):
            return self.name_of(value)
        self.modules.add(str(getattr(value, "__module__", "")))
        return None

    def dotted_imports(self) -> set[str]:
        return {name for found in self._sources.values() for name in sources.dotted_imports(found)}

    def bind(self, name: str, value: Any, user: _User | None = None) -> None:
        user = user or self._caller
        if name in self.values:
            if not self._are_alike(self.values[name], value):
                raise InputError(
                    f"{user.place}: the task needs two different things named {name!r}. Rename "
                    "one or, if a cell was edited, run again the cells that use what it defines."
                )
            return
        self.values[name] = value
        is_shared = type(value) not in SCALARS
        first = self._names.setdefault(id(value), name) if is_shared else name
        if first != name and not isinstance(value, ModuleType):
            statement = Statement.parsed(f"{name} = {first}")
        else:
            statement = self._statement(name, value, user)
        self.statements[name] = statement

    def _statement(self, name: str, value: Any, user: _User) -> Statement:
        written = self._sources_of(user.namespace)
        if isinstance(value, ModuleType):
            return Statement(_renamed(f"import {value.__name__}", value.__name__, name))
        if self._is_own(value):
            return self._definition(name, value, user)
        origin = sources.find_import(name, value, written) or _home(value)
        # A constant of the user's own module may have been changed since it was imported.
        if origin and (callable(value) or not location(origin[0])):
            return Statement(_renamed(f"from {origin[0]} import {origin[1]}", origin[1], name))
        is_a_type = typing.get_origin(value) or type(value).__module__ == "typing"
        if is_a_type and (excerpt := sources.find_assignment(name, written)):
            return self._taken(excerpt.text, excerpt, {}, user.namespace)
        return self._value(name, value, user)

    def _value(self, name: str, value: Any, user: _User) -> Statement:
        is_short = type(value) in SCALARS and sys.getsizeof(value) <= _LONGEST_INLINE_TEXT
        if is_short or self._is_for_a_program:
            with suppress(UnspellableError, RecursionError):
                if (text := spelt(value, self.name_of)) != name:
                    return Statement.parsed(f"{name} = {text}")
            raise InputError(
                f"{user.place}: the heuristic uses {name!r}, a {type(value).__name__} that cannot "
                "be written into a program, and a program stands alone. Pass it to the heuristic "
                "as an argument."
            )
        needs: set[str] = set()

        def noted(code: Any) -> str | None:
            if found := self.name_in_data(code):
                needs.add(found)
            return found

        try:
            DataWriter(io.BytesIO(), noted).dump(value)
        except InputError:
            raise
        except Exception as error:
            raise InputError(
                f"{user.place}: {name.lstrip('_')!r} cannot be stored with the task: {error}. "
                "Make it inside the function that needs it, or use plain data."
            ) from error
        return Statement(f"{name} = {NEXT_VALUE}", needs, needs)

    def _definition(self, name: str, value: Any, user: _User) -> Statement:
        plain = _unwrapped(value)
        namespace = self._namespace_of(plain)
        excerpt = self._excerpt(plain)
        decorators = getattr(excerpt and excerpt.node, "decorator_list", ())
        if isinstance(plain, type):
            if name != plain.__name__:
                del self._names[id(value)]
                return Statement.parsed(f"{name} = {self.name_of(value)}")
            if excerpt:
                closures = ChainMap(*map(_closure, sources.methods_of(plain)))
                text = "\n".join([excerpt.text, *later_changes(plain, excerpt.node)])
                return self._taken(text, excerpt, closures, namespace)
        elif excerpt and value is plain:
            # Whatever its decorators made of it, this is the bare function.
            return self._function(name, plain, replace(excerpt, decorated=False))
        elif excerpt and decorators and namespace.get(plain.__name__, value) is value:
            return self._function(name, plain, excerpt)
        # Made by a call, as in `Job = namedtuple(...)` and `fast = njit(slow)`.
        if value is not plain or isinstance(plain, type):
            assignment = sources.find_assignment(name, self._sources_of(namespace))
            if assignment and name not in Statement.parsed(assignment.text).needs:
                return self._taken(assignment.text, assignment, {}, namespace)
        if excerpt:
            raise InputError(
                f"{excerpt.place}: {plain.__name__} was wrapped after it was defined. "
                "Write the wrapper as a decorator above the `def`."
            )
        raise InputError(
            f"{user.place}: Python has kept no source for {plain.__name__}. Define it in a file "
            "or a plain notebook cell: not at the prompt, by `python -c` or `exec`, or under a "
            "magic such as %%time."
        )

    def _function(self, name: str, function: FunctionType, excerpt: Excerpt) -> Statement:
        if isinstance(excerpt.node, ast.Lambda):
            text = f"{name} = ({excerpt.text})"
        else:
            text = re.sub(r"(?m)^def\s+\w+", f"def {name}", excerpt.text, count=1)
        return self._taken(text, excerpt, _closure(function), function.__globals__)

    def _taken(
        self, text: str, excerpt: Excerpt, closure: Mapping[str, Any], namespace: dict[str, Any]
    ) -> Statement:
        # The written module has a `__file__` of its own, far from the user's data.
        text = re.sub(r"\b__file__\b", "_script_file", text)
        script = {"_script_file": namespace["__file__"]} if "__file__" in namespace else {}
        try:
            statement = Statement.parsed(text, excerpt)
        except SyntaxError as error:
            raise InputError(
                f"{excerpt.place}: this cannot be taken out of the function around it: "
                f"{error.msg}. Define it at the top level."
            ) from error
        self.postpones_annotations |= namespace.get("annotations") is __future__.annotations
        # Decorators, defaults and annotations were read in the enclosing function.
        enclosing = {n: v for n, v in self._locals.items() if n in statement.at_once}
        visible = {**enclosing, **namespace, **script, **closure}
        for name in sorted((statement.needs & visible.keys()) - {"__name__", "__builtins__"}):
            self.bind(name, visible[name], _User(excerpt.place, namespace))
        return statement

    def _is_own(self, value: Any) -> bool:
        """Whether it is the user's code, and cannot be imported."""
        plain = _unwrapped(value)
        if not isinstance(plain, FunctionType | type):
            return False
        module = plain.__globals__.get("__name__") if isinstance(plain, FunctionType) else None
        module = module or plain.__module__
        top = sys.modules.get(str(module).partition(".")[0])
        is_in_memory = getattr(top, "__spec__", None) is None
        if is_in_memory or module in ("__main__", self._globals.get("__name__")):
            return True
        return _home(value) is None and location(module) is not None

    def _namespace_of(self, plain: Any) -> dict[str, Any]:
        function = next(sources.methods_of(plain), None) if isinstance(plain, type) else plain
        if function:
            return typing.cast(FunctionType, function).__globals__
        is_callers = plain.__module__ == self._globals.get("__name__")
        return (
            self._globals
            if is_callers
            else getattr(sys.modules.get(plain.__module__), "__dict__", {})
        )

    def _excerpt(self, plain: Any) -> Excerpt | None:
        if isinstance(plain, type):
            return sources.find_class(plain, self._sources_of(self._namespace_of(plain)))
        return sources.find_function(plain)

    def _sources_of(self, namespace: dict[str, Any]) -> list[Source]:
        if id(namespace) not in self._sources:
            self._sources[id(namespace)] = sources.sources_of(namespace)
        return self._sources[id(namespace)]

    def _are_alike(self, first: Any, second: Any) -> bool:
        """A class whose cell was run again is a new object, and older data are of the old one."""
        if first is second or type(first) is not type(second):
            return first is second
        if isinstance(first, type) and self._is_own(first) and self._is_own(second):
            old, new = self._excerpt(first), self._excerpt(second)
            return (old and old.text) == (new and new.text)
        return type(first) in SCALARS and bool(first == second)


def _unwrapped(value: Any) -> Any:
    is_wrapper = callable(value) and not isinstance(value, type) and not inspect.ismethod(value)
    return inspect.unwrap(value) if is_wrapper else value


def _home(value: Any) -> tuple[str, str] | None:
    """The module and the name by which a function or class can be imported."""
    module, name = getattr(value, "__module__", None), getattr(value, "__name__", None)
    if not (callable(value) and isinstance(module, str) and isinstance(name, str)):
        return None
    return (module, name) if getattr(sys.modules.get(module), name, None) is value else None


def _closure(function: FunctionType) -> dict[str, Any]:
    found = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not assigned yet
            found[name] = cell.cell_contents
    found.pop("__class__", None)
    return found


def _renamed(statement: str, original: str, name: str) -> str:
    return statement if name == original else f"{statement} as {name}"
