"""What a task needs of the sandbox without having to say so."""

import ast
import inspect
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from dgs_core.errors import InputError
from dgs_evaluators.task_file import TaskFile
from dgs_evaluators.task_parts import TaskParts

_ALWAYS_OFFERED = {"numpy", "scipy", "cloudpickle"}
_INSTALL_FOLDERS = {"site-packages", "dist-packages"}
_EDITING_METHODS = {
    *("add", "append", "appendleft", "clear", "discard", "extend", "insert"),
    *("pop", "popitem", "popleft", "remove", "setdefault", "update"),
}
_EDITING_FUNCTIONS = {"heappop", "heappush"}


def used_packages(
    file: TaskFile, parts: TaskParts, programs: Iterable[str], instances: Sequence[Any]
) -> list[str]:
    """The installed packages that the programs, the frame or the instances refer to."""
    met: list[object] = []
    with suppress(InputError):  # reported by whoever needs the task in a sandbox
        file.pickle((parts.frame, list(instances)), met)
    modules = {value.__name__ for value in met if isinstance(value, ModuleType)}
    modules.update(str(getattr(value, "__module__", "")) for value in met if callable(value))
    for node in (node for code in programs for node in ast.parse(code).body):
        if isinstance(node, ast.Import):
            modules.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            modules.add(node.module or "")
    return installed_packages(modules)


def installed_packages(modules: Iterable[str]) -> list[str]:
    """The top-level names among them that pip installed, but for those that every sandbox has."""
    found = []
    for name in sorted({name.partition(".")[0] for name in modules} - _ALWAYS_OFFERED):
        with suppress(ImportError, ValueError):
            spec = find_spec(name)
            if spec and _INSTALL_FOLDERS & set(Path(spec.origin or "").parts):
                found.append(name)
    return found


def shared_arguments(parts: TaskParts, template: str) -> tuple[int | str, ...] | None:
    """The positions and names of the arguments that a heuristic is meant to edit.

    None where the score is computed outside the sandbox, and so needs no shield.
    """
    if parts.score:
        return None
    shared = set(parts.shared_arguments)
    parameters = list(inspect.signature(parts.seed).parameters)
    for seed in ast.parse(template).body:
        if isinstance(seed, ast.FunctionDef) and seed.name == parts.seed.__name__:
            nodes = list(ast.walk(seed))
            answers = any(isinstance(node, ast.Return | ast.Yield) and node.value for node in nodes)
            rebound = {
                target.id
                for node in nodes
                if isinstance(node, ast.Assign)
                for target in node.targets
                if isinstance(target, ast.Name)
            }
            shared.update(set(_edited(nodes)) - rebound if answers else parameters)
    return tuple(key for pair in enumerate(parameters) if pair[1] in shared for key in pair)


def _edited(nodes: list[ast.AST]) -> Iterator[str]:
    """`jobs`, for `jobs[0].done = True`, `jobs.pop()` and `heappop(jobs)`."""
    for node in nodes:
        match node:
            case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name), args=[owner, *_]) if (
                name in _EDITING_FUNCTIONS
            ):
                pass
            case ast.Call(func=ast.Attribute(value=owner, attr=name)) if name in _EDITING_METHODS:
                pass
            case ast.Subscript(value=owner, ctx=use) | ast.Attribute(value=owner, ctx=use) if (
                not isinstance(use, ast.Load)
            ):
                pass
            case _:
                continue
        while isinstance(owner, ast.Subscript | ast.Attribute):
            owner = owner.value
        if isinstance(owner, ast.Name):
            yield owner.id
