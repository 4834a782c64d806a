"""`task`: a task from functions and data that are at hand, in a notebook or a script."""

import os
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import wraps
from inspect import getdoc, signature, unwrap
from itertools import islice
from pathlib import Path
from types import FunctionType
from typing import Any

from dgs.attending import Arguments, Result, as_the_user_wrote_it
from dgs_core.errors import InputError, unknown_name
from dgs_core.store.workspace import StrPath, Workspace

Function = Callable[..., Any]


@dataclass(frozen=True)
class DefinedTask:
    """Stands wherever a task's path does. `path` is its folder, which the commands take too."""

    name: str
    path: Path

    def __fspath__(self) -> str:
        return str(self.path)

    __str__ = __fspath__


def _with_names_checked(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Unlike `**others` in the signature, this lets a type checker see a wrong name too."""

    @wraps(function)
    def checking(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        known = signature(function).parameters
        for name in kwargs:
            if name.lower() in ("maximise", "maximize"):
                # The nearest name means the opposite.
                raise InputError(
                    f"{name} is not an argument of dgs.task. Scores are maximised as they are; "
                    "for a cost, write `minimise=True`."
                )
            if name not in known:
                raise unknown_name("argument of dgs.task", name, known)
        return function(*args, **kwargs)

    return checking


@_with_names_checked
def task(
    *,
    heuristic: Function,
    evaluate: Callable[[Any, Any], Any] | None = None,
    solve: Callable[[Any, Any], Any] | None = None,
    score: Callable[[Any, Any], Any] | None = None,
    instances: Callable[[str], Any] | None = None,
    train: Iterable[Any] | None = None,
    test: Iterable[Any] | Mapping[str, Iterable[Any]] | None = None,
    description: str | None = None,
    name: str | None = None,
    minimise: bool | None = None,
    starts: Sequence[Function | StrPath] | None = None,
    features: Mapping[str, Any] | None = None,
    options: Mapping[str, Any] | None = None,
    packages: Sequence[str] | None = None,
    timeout: float | None = None,
    memory_mb: int | None = None,
    shared_arguments: Sequence[str] | None = None,
    full_test_split: str | None = None,
    read: Callable[[Path], Any] | None = None,
    scale: Callable[[Any], float] | None = None,
    weight_in_test: Callable[[Any], float] | None = None,
    relative_work: Callable[[Any], float] | None = None,
    draw: Callable[[Any, Any, Any], Any] | None = None,
    workspace: StrPath | None = None,
) -> DefinedTask:
    """Write a task into the workspace, with all that its functions use as it is now, and check it.

    The arguments are the parts of a task file, in lower case. `train` and `test` are lists of
    instances, in place of the function `instances`. `name` and `description` are by default the
    heuristic's own name and docstring.

    Raises:
        InputError: With the cell or file, and the line.
    """
    constants = {
        "HEURISTIC": _with_def(heuristic, "heuristic"),
        "STARTS": None if starts is None else _starts(starts),
        "MINIMISE": minimise,
        "FEATURES": features,
        "OPTIONS": options,
        "PACKAGES": packages,
        "TIMEOUT": timeout,
        "MEMORY_MB": memory_mb,
        "SHARED_ARGUMENTS": shared_arguments,
        "FULL_TEST_SPLIT": full_test_split,
    }
    functions = {
        "evaluate": evaluate,
        "solve": solve,
        "score": score,
        "read": read,
        "scale": scale,
        "weight_in_test": weight_in_test,
        "relative_work": relative_work,
        "draw": draw,
    }
    for part, function in functions.items():
        if function is not None and not callable(function):
            raise InputError(f"{part} must be a function, not {function!r:.60}.")
    if bool(evaluate) == bool(solve) or bool(solve) != bool(score):
        raise InputError("Give either evaluate, or both solve and score.")
    name = heuristic.__name__ if name is None else name
    if not re.fullmatch(r"\w[\w .-]{0,99}", name):
        raise InputError(f"A task cannot be named {name!r}. Use up to 100 letters, digits and -_.")
    if not (description := description or getdoc(heuristic)):
        raise InputError("The task has no description. Say in `description` what the problem is.")
    parts = constants | functions | {"instances": _instances(instances, train, test)}
    given = {part: value for part, value in parts.items() if value is not None}
    from dgs_evaluators.from_objects import write_task

    with as_the_user_wrote_it():
        home = Workspace(workspace).path / "tasks"
        caller = sys._getframe(2)  # past the check of names
        return DefinedTask(name, write_task(home, name, description, given, caller))


def _with_def(function: Any, what: str) -> Any:
    plain = unwrap(function)
    if not isinstance(plain, FunctionType) or plain.__name__ == "<lambda>":
        found = "a lambda" if isinstance(plain, FunctionType) else f"{function!r:.60}"
        raise InputError(
            f"{what} must be a function defined with `def`, not {found}. Its source is what the "
            "generator is shown."
        )
    return function


def _starts(starts: Sequence[Any]) -> list[Any]:
    found = []
    for start in starts if isinstance(starts, list | tuple) else [starts]:
        if not isinstance(start, str | os.PathLike):
            found.append(_with_def(start, "Each of starts"))
        elif (path := Path(start).expanduser()).suffix == ".py" and path.is_file():
            found.append(path.resolve())
        else:
            raise InputError(f"{path} in starts is not a .py file. Check the path.")
    return found


def _instances(function: Any, train: Any, test: Any) -> Any:
    if function is not None and not callable(function) and train is None:
        function, train = None, function
    if (function is None) == (train is None) or (function is not None and test is not None):
        raise InputError("Give either the function `instances`, or lists as `train` and `test`.")
    if function is not None:
        return function
    splits: dict[str, Any] = {"train": _listed(train, "train")}
    if isinstance(test, Mapping):
        splits["test"] = {name: _listed(held, f"test[{name!r}]") for name, held in test.items()}
    elif test is not None:
        splits["test"] = _listed(test, "test")
    return splits


def _listed(given: Any, what: str) -> list[Any]:
    from dgs_evaluators.loading import MAX_INSTANCES

    # Listing a table would give the names of its columns.
    is_single = isinstance(given, str | bytes | Mapping | set) or hasattr(given, "columns")
    if is_single or not isinstance(given, Iterable):
        raise InputError(
            f"{what} is a {type(given).__name__}. Give a list of instances; for one, write [it]."
        )
    listed = list(islice(given, MAX_INSTANCES + 1))
    if not 0 < len(listed) <= MAX_INSTANCES:
        raise InputError(f"{what} must hold from 1 to {MAX_INSTANCES:,} instances.")
    return listed
