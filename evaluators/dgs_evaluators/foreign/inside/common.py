"""What the three formats share: making the task's object, and loading a program."""

import ast
import dis
import inspect
import sys
import textwrap
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from dgs_evaluators.foreign.inside.stand_ins import PROGRAM_FILE

CLASS_OPTION = "class"


class Verdict(BaseException):
    """A kind of failure and its message. Not an Exception, so that no evaluator swallows it."""


@dataclass(frozen=True)
class Adapted:
    """A task that has been set up.

    Attributes:
        facts: What the host must know of it: the fields of `foreign.task.Facts`.
        score: Takes a program, a path to save it at, and what restarts the time limit.
    """

    facts: dict[str, Any]
    score: Callable[[str, Path, Callable[[], None]], object]


def refusal(message: str) -> Verdict:
    return Verdict("illegal_answer", message)


def chosen_class(classes: Iterable[type], what: str, given: object, hint: object = None) -> type:
    """The class that the user names, or else the only one that no other extends, or `hint`."""
    named = {kind.__name__: kind for kind in classes}
    if given is not None:
        if given not in named:
            raise refusal(f"It has no class {given!r}. Choose from: {', '.join(named)}.")
        return named[str(given)]
    if isinstance(hint, str) and hint in named:
        return named[hint]
    last = [
        k for k in named.values() if not any(k in other.__mro__[1:] for other in named.values())
    ]
    if not last:
        raise refusal(f"It defines no {what}. Add one.")
    if len(last) > 1:
        names = ", ".join(kind.__name__ for kind in last)
        raise refusal(
            f"Any of {names} could be the task. Choose: --set options.{CLASS_OPTION}=NAME."
        )
    return last[0]


def classes_of(module: ModuleType, is_wanted: Callable[[type], bool]) -> list[type]:
    """Those that the module defines; failing that, those that it imports."""
    found = [kind for kind in vars(module).values() if isinstance(kind, type) and is_wanted(kind)]
    return [kind for kind in found if kind.__module__ == module.__name__] or found


def constructed(
    kind: type, options: Mapping[str, Any], defaults: Mapping[str, Any]
) -> tuple[Any, list[str]]:
    """An instance, and those of the `defaults` that its constructor has no use for."""
    arguments, unused = keywords_for(kind, options, defaults)
    return kind(**arguments), unused


def keywords_for(
    function: Callable[..., Any],
    options: Mapping[str, Any],
    defaults: Mapping[str, Any],
    skip: int = 0,
) -> tuple[dict[str, Any], list[str]]:
    """The arguments after the first `skip`. An option that would have no effect is refused."""
    parameters = list(inspect.signature(function).parameters.values())[skip:]
    named = {p.name: p for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}
    takes_any = any(_is_read(function, p.name) for p in parameters if p.kind == p.VAR_KEYWORD)
    for name in options:
        if name not in named and not takes_any:
            choices = f"Choose from: {', '.join(named)}." if named else "It takes none."
            raise refusal(f"Unknown task option {name!r} for {function.__name__}. {choices}")
    unused = [name for name in defaults if name not in named and not takes_any]
    given = {name: value for name, value in {**defaults, **options}.items() if name not in unused}
    for name, parameter in named.items():
        default = parameter.default
        if name not in given and default is parameter.empty:
            raise refusal(f"{function.__name__} needs {name}. Add --set options.{name}=VALUE.")
        if isinstance(given.get(name), str) and type(default) in (int, float):
            with suppress(ValueError):  # YAML takes 1e-5 for text.
                given[name] = float(given[name])
    return given, unused


def _is_read(function: Any, name: str) -> bool:
    """Many constructors accept `**kwargs`, and never look at them."""
    body = inspect.getattr_static(function, "__init__") if isinstance(function, type) else function
    code = getattr(body, "__code__", None)
    if code is None or "locals" in code.co_names:
        return True
    values = (instruction.argval for instruction in dis.get_instructions(code))
    return any(value == name or (type(value) is tuple and name in value) for value in values)


def template_of(text: object) -> tuple[str, ast.Module]:
    """A template is often indented with the code around it."""
    source = str(text).strip("\n").rstrip() + "\n"
    source = textwrap.dedent(source) if source[0] in " \t" else source
    try:
        return source, ast.parse(source)
    except SyntaxError as error:
        fault = f"Line {error.lineno} of template_program is not Python: {error.msg}. Correct it."
        raise refusal(fault) from None


def entry_point(template: ast.Module, *, prefer_class: bool) -> str:
    """The first class or the last function."""
    classes = [node.name for node in template.body if isinstance(node, ast.ClassDef)][:1]
    functions = [node.name for node in template.body if isinstance(node, ast.FunctionDef)][-1:]
    for name in classes + functions if prefer_class else functions + classes:
        return name
    raise refusal("Its template_program defines no function or class. Add one.")


def loaded(tree: ast.Module, name: str, given: Mapping[str, Any] = {}) -> Any:
    """What the program defines under that name, in a fresh module."""
    module = sys.modules["program"] = ModuleType("program")
    vars(module).update(given)
    exec(compile(tree, PROGRAM_FILE, "exec", dont_inherit=True), vars(module))
    if not callable(found := vars(module).get(name)):
        raise Verdict("exception", f"The program defines no {name!r}")
    return found


def not_none(result: object) -> object:
    if result is None:
        raise refusal("The evaluator returned None, which marks a program as invalid")
    return result
