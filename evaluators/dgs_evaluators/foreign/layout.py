"""Tells which tool a folder was written for, by the names of its files."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dgs_core.errors import InputError
from dgs_core.text_files import read_text

# For each format: the file that scores a program, and the others that may be named for the task.
_FILES = {
    "llm4ad": ("evaluation.py", r"template\.py|paras\.yaml"),
    "eoh": ("prob.py", r"prompts\.py|runEoH\.py"),
    "openevolve": ("evaluator.py", r"initial_program.*|.*\.ya?ml"),
}
FORMATS = "LLM4AD (evaluation.py), EoH (prob.py) or OpenEvolve (evaluator.py, initial_program.py)"
_IS_NATIVE = re.compile(rb"^(?:HEURISTIC\b|from \S+ import .*\bHEURISTIC\b)", re.M)
_HEAD_BYTES = 4 * 2**20


@dataclass(frozen=True)
class Layout:
    """A task of another tool's.

    Attributes:
        main: The file that scores a program.
        named: The file that was named for the task, or else `main`.
    """

    format: str
    main: Path
    named: Path

    @property
    def folder(self) -> Path:
        return self.main.parent


@dataclass(frozen=True)
class Suggestions:
    """What a task's own configuration asks for, as flat settings of dgs.

    Attributes:
        llm: The `llm.*` settings. Several models are given as `a=0.8,b=0.2`.
        ignored: The configuration's keys that have no effect here.
    """

    values: dict[str, Any] = field(default_factory=dict)
    llm: dict[str, Any] = field(default_factory=dict, repr=False)
    api_key: str | None = field(default=None, repr=False)
    ignored: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Plan:
    """What a format reads from a task's files without running them.

    Attributes:
        settings: For the format's module in `inside`.
        source: The task's name for the next time that it is loaded.
        program: The file that is the seed, where the evaluator does not hold one.
        brief: Fields of the `TaskBrief`.
        secrets: Texts to mask wherever they appear.
    """

    source: Path
    settings: dict[str, Any] = field(default_factory=dict)
    program: str | None = None
    brief: dict[str, Any] = field(default_factory=dict)
    timeout: float | None = None
    secrets: tuple[str, ...] = field(default=(), repr=False)


def recognise(path: Path) -> Layout | None:
    """None for a task of dgs's own, and for anything that is no task."""
    is_folder = os.path.isdir(path)  # noqa: PTH112, for it never raises
    folder = (path if is_folder else path.parent).resolve()
    if os.path.exists(folder / "task.py") if is_folder else not _may_be_foreign(path):  # noqa: PTH110
        return None
    for name, (main, others) in _FILES.items():
        is_named = is_folder or path.name == main or re.fullmatch(others, path.name)
        if is_named and _may_be_foreign(folder / main) and _is_complete(name, folder):
            return Layout(name, folder / main, folder / (main if is_folder else path.name))
    return None


def read_yaml(path: Path) -> dict[str, Any]:
    import yaml

    try:
        tree = yaml.safe_load(read_text(path))
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        # Not the whole message: it quotes the line, which may hold a key.
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", None)
        place = f"{path}:{mark.line + 1}" if mark else path
        raise InputError(f"{place}: {problem or 'this is not YAML'}. Correct it.") from None
    if not isinstance(tree, dict | None):
        raise InputError(f"{path} must hold lines of the form `name: value`. Correct it.")
    return {str(name): value for name, value in (tree or {}).items()}


def _head(path: Path) -> bytes | None:
    try:
        if not path.is_file():
            return None
        with path.open("rb") as file:
            return file.read(_HEAD_BYTES)
    except OSError:
        return None


def _may_be_foreign(path: Path) -> bool:
    return (text := _head(path)) is not None and not _IS_NATIVE.search(text)


def _is_complete(name: str, folder: Path) -> bool:
    """So that an unfinished task of dgs's own is not taken for another tool's by its name."""
    if name == "openevolve":
        return any(folder.glob("initial_program*"))
    signs = (b"llm4ad",) if name == "llm4ad" else (b"eoh", b"prompts")
    return any(sign in (_head(folder / _FILES[name][0]) or b"") for sign in signs)
