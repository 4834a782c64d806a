"""Makes programs of the existing heuristics that a task lists in STARTS."""

import ast
import inspect
import os
from collections.abc import Callable
from dataclasses import dataclass
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

from dgs_core.errors import InputError
from dgs_core.extraction import MAX_IDEA_CHARS, complete_program
from dgs_core.records import Failure, Program, TaskBrief
from dgs_core.text_files import read_text
from dgs_evaluators.task_file import TaskFile
from dgs_evaluators.task_parts import TaskParts, home_of
from dgs_evaluators.template import cut_template

_Function = ast.FunctionDef


@dataclass(frozen=True)
class Start:
    """One of the user's heuristics.

    Attributes:
        name: The function's own name, or the file's path as seen from the task's folder.
        place: The `file:line` of its definition.
        lines: The `file:line` that each line of the program came from.
        text: The file's text; None for a function.
    """

    name: str
    program: Program
    place: str
    lines: dict[int, str]
    text: str | None = None


def find_starts(file: TaskFile, parts: TaskParts, brief: TaskBrief) -> list[Start]:
    starts = []
    for entry in parts.starts:
        if isinstance(entry, str | os.PathLike):
            starts.append(_from_file(file, file.folder / entry, parts, brief))
        else:
            starts.append(_from_function(file, entry, parts, brief))
    return starts


def _from_function(
    file: TaskFile, function: Callable[..., Any], parts: TaskParts, brief: TaskBrief
) -> Start:
    module, name = home_of(file, function), function.__name__
    assert module
    code, lines = cut_template(file, module, name)
    place = file.definition(inspect.unwrap(function))
    if node := _functions(ast.parse(code)).get(name):
        _check_signature(node, parts, place)
    return Start(name, _program(code, name, function.__doc__, brief, place), place, lines)


def _from_file(file: TaskFile, path: Path, parts: TaskParts, brief: TaskBrief) -> Start:
    """The file is parsed and never run here: it may be an earlier winner that nobody has read."""
    if path.suffix != ".py" or not os.path.isfile(path):  # noqa: PTH113, for it never raises
        raise InputError(
            f"{parts.places['STARTS']}: {path} is not a .py file. In STARTS, give functions "
            "without quotes, and files by their path from the task's folder."
        )
    text = read_text(path)
    try:
        tree = ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        line, reason = getattr(error, "lineno", None) or 1, getattr(error, "msg", error)
        raise InputError(f"{path}:{line}: {reason}. Correct this file of STARTS.") from None
    node = _entry_point(tree, parts, path)
    place = f"{path}:{node.lineno}"
    _check_signature(node, parts, place)
    docstring = ast.get_docstring(tree) or ast.get_docstring(node)
    program = _program(text, node.name, docstring, brief, place)
    lines = line_origins(program.code, path, text)
    return Start(Path(os.path.relpath(path, file.folder)).as_posix(), program, place, lines, text)


def line_origins(code: str, path: Path, text: str) -> dict[int, str]:
    """The `file:line` of each line of `code`, which was made from that file's `text`."""
    made, original = ([line.strip() for line in each.split("\n")] for each in (code, text))
    return {
        new + 1: f"{path}:{old + 1}"
        for _, *ends in SequenceMatcher(None, made, original).get_opcodes()
        for new, old in zip(range(*ends[:2]), range(*ends[2:]), strict=False)
    }


def _functions(tree: ast.Module) -> dict[str, _Function]:
    return {node.name: node for node in tree.body if isinstance(node, _Function)}


def _entry_point(tree: ast.Module, parts: TaskParts, path: Path) -> _Function:
    """The function with the seed's name, or else the only one that could be meant."""
    functions, name = _functions(tree), parts.seed.__name__
    if name in functions:
        return functions[name]
    # A function without parameters that calls another is a demonstration of it.
    serious = [node for node in functions.values() if node.args.args or node.args.vararg]
    called = {
        part.id
        for node in serious
        for part in ast.walk(node)
        if isinstance(part, ast.Name) and part.id != node.name
    }
    outermost = [node for node in serious if node.name not in called]
    meant = [node for node in outermost if _fits(node, parts)] or outermost
    if len(meant) != 1:
        found = f"any of {', '.join(node.name for node in meant)}" if meant else "no function"
        raise InputError(
            f"{path}:{meant[0].lineno if meant else 1}: {found} could be the heuristic in this "
            f"file of STARTS. Name the heuristic `{name}`."
        )
    return meant[0]


def _fits(node: _Function, parts: TaskParts) -> bool:
    """Whether it can be called as the seed can: by position, and by name where that is a must."""
    seeds = inspect.signature(parts.seed).parameters.values()
    count = sum(p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD) for p in seeds)
    named = {p.name for p in seeds if p.kind == p.KEYWORD_ONLY}
    if any(p.kind == p.VAR_POSITIONAL for p in seeds):
        return True
    given = node.args
    positional = [p.arg for p in (*given.posonlyargs, *given.args)]
    required = positional[count : len(positional) - len(given.defaults)]
    required += [p.arg for p, d in zip(given.kwonlyargs, given.kw_defaults, strict=True) if not d]
    return (len(positional) >= count or bool(given.vararg)) and named.issuperset(required)


def _check_signature(node: _Function, parts: TaskParts, place: str) -> None:
    if not _fits(node, parts):
        wanted = ", ".join(inspect.signature(parts.seed).parameters)
        raise InputError(
            f"{place}: {node.name} is in STARTS, but does not take the seed's arguments. "
            f"Write `def {node.name}({wanted})`."
        )


def _program(code: str, name: str, docstring: str | None, brief: TaskBrief, place: str) -> Program:
    program = complete_program(code, brief, defined_as=name)
    if isinstance(program, Failure):
        raise InputError(f"{place}: {name} is in STARTS, but is no program. {program.message}")
    idea = (docstring or "").strip().partition("\n")[0]
    return Program(program.code, "".join(filter(str.isprintable, idea[:MAX_IDEA_CHARS])).strip())
