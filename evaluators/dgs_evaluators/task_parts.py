"""Finds and checks the names that a task file defines."""

import ast
import inspect
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from difflib import get_close_matches
from types import FunctionType, ModuleType
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from dgs_core.errors import InputError
from dgs_evaluators.requirements import import_names
from dgs_evaluators.task_file import TaskFile

_PARAMETERS = {
    "instances": ("split",),
    "evaluate": ("heuristic", "instance"),
    "solve": ("heuristic", "instance"),
    "score": ("instance", "solution"),
    "draw": ("ax", "instance", "solution"),
}
_CONSTANTS: dict[str, tuple[Any, Any, str]] = {
    "FEATURES": (dict[str, Any], {}, "a dict of features for the built-in generator"),
    "OPTIONS": (dict[str, Any], {}, "a dict of default values by name"),
    "TIMEOUT": (Annotated[float, Meta(gt=0, le=86_400)], 60.0, "CPU seconds, above 0, up to 86400"),
    "MEMORY_MB": (Annotated[int, Meta(ge=64, le=2**20)], 2048, "a whole number from 64 to 1048576"),
    "PACKAGES": (tuple[str, ...], (), "a list of packages, such as ['networkx>=3']"),
    "MINIMISE": (bool, False, "True or False"),
    "MINIMIZE": (bool, False, "True or False"),
    "STARTS": (tuple[Any, ...], (), "a list of functions, or of paths of .py files"),
    "SHARED_ARGUMENTS": (tuple[str, ...], (), "a list of the heuristic's parameter names"),
    "FULL_TEST_SPLIT": (str, "test", "the name of a split that instances() answers"),
}


@dataclass(frozen=True)
class TaskParts:
    """What a task file defines. docs/your-task.md explains each part.

    Attributes:
        frame: `evaluate` or `solve`: what runs inside the sandbox.
        score: None where the frame's answer is the score.
        seed_module: Where the seed heuristic is defined.
        packages: Import names.
        places: The `file:line` of each top-level name.
    """

    description: str
    seed: Callable[..., Any]
    seed_module: ModuleType
    instances: Callable[[str], Any]
    frame: Callable[[Any, Any], Any]
    score: Callable[[Any, Any], Any] | None
    options: dict[str, Any]
    timeout: float
    memory_mb: int
    features: dict[str, Any] = field(default_factory=dict)
    packages: tuple[str, ...] = ()
    shared_arguments: tuple[str, ...] = ()
    full_test_split: str = "test"
    minimise: bool = False
    starts: tuple[Any, ...] = ()
    draw: Callable[[Any, Any, Any], Any] | None = None
    places: dict[str, str] = field(default_factory=dict)


class _Names:
    """The top-level names of a task file."""

    def __init__(self, file: TaskFile) -> None:
        self._file = file
        self.values = vars(file.module)
        tree = ast.parse(file.sources[file.path.name])
        self._lines: dict[str, int] = {}
        self._read: set[str] = set()
        for node in ast.walk(tree):
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
                self._read.add(node.id)
            elif isinstance(node, ast.Name | ast.FunctionDef) and node.col_offset == 0:
                self._lines[node.id if isinstance(node, ast.Name) else node.name] = node.lineno

    def place(self, name: str) -> str:
        return f"{self._file.path}" + (f":{self._lines[name]}" if name in self._lines else "")

    def error(self, name: str, message: str) -> InputError:
        return InputError(f"{self.place(name)}: {message}")

    def is_used(self, name: str) -> bool:
        return name in self._read

    def refuse_misspelt(self, name: str, cutoff: float) -> None:
        """A name that nothing uses, and that is much like a missing part, was meant as it."""
        idle = {
            other.lower(): other
            for other in self._lines.keys() - self._read - _CONSTANTS.keys() - _PARAMETERS.keys()
            if callable(self.values.get(other)) == (name not in _CONSTANTS)
        }
        for nearest in get_close_matches(name.lower(), sorted(idle), n=1, cutoff=cutoff):
            found = idle[nearest]
            raise self.error(found, f"{found} is not a part of a task. Did you mean {name}?")

    def required(self, name: str, fix: str) -> Any:
        if name not in self.values:
            self.refuse_misspelt(name, cutoff=0.7)
            raise self.error(name, f"the task defines no {name}. {fix}")
        return self.values[name]

    def function(self, name: str, fix: str) -> Any:
        function, parameters = self.required(name, fix), _PARAMETERS[name]
        try:
            inspect.signature(function).bind(*parameters)
        except (TypeError, ValueError):
            form = f"def {name}({', '.join(parameters)})"
            raise self.error(name, f"{name} has the wrong form. Write `{form}`.") from None
        return function

    def constant(self, name: str) -> Any:
        kind, default, expected = _CONSTANTS[name]
        if name not in self.values:
            self.refuse_misspelt(name, cutoff=0.8)
        try:
            return msgspec.convert(self.values.get(name, default), kind)
        except msgspec.ValidationError:
            raise self.error(name, f"{name} must be {expected}. Correct or rename it.") from None


def find_parts(file: TaskFile) -> TaskParts:
    """Check the file's names."""
    names = _Names(file)
    seed = names.required("HEURISTIC", "Add `HEURISTIC = your_function`.")
    seed_module = _seed_module(file, names, seed)
    instances = names.function("instances", "Add `def instances(split)`, returning a list.")
    frame, score = _frame_and_score(names)
    description = (
        inspect.cleandoc(file.module.__doc__ or "").strip().encode(errors="replace").decode()
    )
    if not description:
        raise InputError(
            f"{file.path}:1: the task has no description. "
            "Start the file with a docstring that says what the problem is."
        )
    constants = {name.lower(): names.constant(name) for name in _CONSTANTS}
    for name in constants["shared_arguments"]:
        if name not in inspect.signature(seed).parameters:
            fault = f"{seed.__name__} has no parameter {name!r}. Correct SHARED_ARGUMENTS."
            raise names.error("SHARED_ARGUMENTS", fault)
    for start in constants["starts"]:
        if not isinstance(start, str | os.PathLike) and not home_of(file, start):
            raise names.error(
                "STARTS",
                f"STARTS holds {getattr(start, '__name__', start)!r:.60}. List paths of .py files, "
                "or functions defined with `def` at the top level of the task file or a module "
                "beside it.",
            )
    constants["minimise"] = _minimises(names, constants["minimise"], constants.pop("minimize"))
    try:
        packages = [name for entry in constants["packages"] for name in import_names(entry)]
    except InputError as error:
        raise names.error("PACKAGES", str(error)) from None
    constants |= {
        "packages": tuple(packages),
        "draw": _draw(names, has_solutions=score is not None),
        "places": {name: names.place(name) for name in names.values},
    }
    return TaskParts(description, seed, seed_module, instances, frame, score, **constants)


def home_of(file: TaskFile, function: Any) -> ModuleType | None:
    """The task's module that defines the function at its top level, if one does."""
    plain = inspect.unwrap(function)
    if isinstance(plain, FunctionType):
        for module in (file.module, *file.siblings.values()):
            if plain.__globals__ is vars(module) and vars(module).get(plain.__name__) is function:
                return module
    return None


def _minimises(names: _Names, british: bool, american: bool) -> bool:
    if british != american and names.values.keys() >= {"MINIMISE", "MINIMIZE"}:
        raise names.error("MINIMIZE", "MINIMISE and MINIMIZE disagree. Keep one of them.")
    minimises = british or american
    for name in ("MAXIMISE", "MAXIMIZE"):
        if names.values.get(name) is minimises and not names.is_used(name):
            fault = f"{name} is not a part of a task. Write `MINIMISE = {not minimises}` alone."
            raise names.error(name, fault)
    return minimises


def _draw(names: _Names, *, has_solutions: bool) -> Any:
    """A `draw` with other parameters, which the task calls itself, may draw lots."""
    draw = names.values.get("draw")
    if not isinstance(draw, FunctionType):
        return None
    if names.is_used("draw") and list(inspect.signature(draw).parameters)[:1] != ["ax"]:
        return None
    if not has_solutions:
        fault = "draw needs a solution to show. Replace evaluate with solve and score."
        raise names.error("draw", fault)
    return names.function("draw", "")


def _seed_module(file: TaskFile, names: _Names, seed: Any) -> ModuleType:
    if module := home_of(file, seed):
        return module
    raise names.error(
        "HEURISTIC",
        "HEURISTIC must be a function defined with `def` at the top level of the task file or a "
        "module beside it. Write `HEURISTIC = your_function`, with no quotes and no call.",
    )


def _frame_and_score(names: _Names) -> tuple[Any, Any]:
    pair = [name for name in ("solve", "score") if name in names.values]
    if "evaluate" in names.values or not pair:
        if len(pair) == 2 and not any(map(names.is_used, pair)):
            raise names.error("evaluate", "define either evaluate, or solve and score, not all.")
        fix = "Add `def evaluate(heuristic, instance)`, returning a score; higher is better."
        return names.function("evaluate", fix), None
    names.refuse_misspelt("evaluate", cutoff=0.7)
    fix = "Define both solve and score, or only `def evaluate(heuristic, instance)`."
    return names.function("solve", fix), names.function("score", fix)
