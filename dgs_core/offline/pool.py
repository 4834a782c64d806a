"""Gathers a pool's programs from runs and folders."""

import ast
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from dgs_core.audit.stored import open_run
from dgs_core.config import Settings
from dgs_core.errors import InputError
from dgs_core.extraction import complete_program
from dgs_core.keys import digest
from dgs_core.offline.result import LeftOut
from dgs_core.records import BUILT_IN, Candidate, Evaluation, Failure, TaskBrief
from dgs_core.stages import EVALUATE, GENERATE
from dgs_core.store.events import TaskRecord
from dgs_core.store.history import History
from dgs_core.store.workspace import Workspace
from dgs_core.text_files import read_text

MAX_PROGRAMS = 20_000


@dataclass(frozen=True)
class Member:
    """A program of the pool.

    Attributes:
        text: What encoders see: the code without its header, where files often state a score.
        recorded: A run's evaluation of it, if that holds for the study's task and instances.
    """

    source: str
    code: str
    text: str
    writer: str
    recorded: Evaluation | None = None

    @property
    def id(self) -> str:
        # A letter first, so that no spreadsheet takes it for a number.
        return f"g{digest(self.text)[:15]}"


@dataclass(frozen=True)
class Conditions:
    """What the study scores programs under."""

    task: TaskRecord
    settings: Settings
    seed_evaluation: Evaluation

    def match(self, history: History, step: int) -> bool:
        then, now = history.started.task, self.task
        old, new = history.settings_at(step, EVALUATE.name), self.settings
        return (
            then.sources == now.sources
            and then.instances["training set"] == now.instances["training set"]
            and then.weights == now.weights
            and history.started.seed_evaluation.instance_scores
            == self.seed_evaluation.instance_scores
            and (old.options, old.timeout, old.memory_mb)
            == (new.options, new.timeout, new.memory_mb)
        )


@dataclass
class Pool:
    """Distinct programs, in the order of their ids: a run's own order hints at its scores."""

    members: list[Member] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)
    duplicates: int = 0


class Sources:
    """Folders, `.py` files, runs and packs. Opening them checks that each can be used.

    Attributes:
        names: Each source's full path, or its run's full id.
        trusted: All are this workspace's runs of the built-in generator.
    """

    def __init__(self, names: Sequence[str], brief: TaskBrief, workspace: Workspace) -> None:
        if not names:
            raise InputError("The pool is missing. Name runs, or folders of .py files, as --pool.")
        self.names: list[str] = []
        self._brief = brief
        self._runs: list[History] = []
        self._files: list[Path] = []
        self.trusted = True
        for name in names:
            self._open(name, workspace)
        count = len(self._files) + sum(len(run.candidates) for run in self._runs)
        if count > MAX_PROGRAMS:
            raise InputError(
                f"The pool holds {count:,} programs; the limit is {MAX_PROGRAMS:,}. Name fewer."
            )

    def gather(self, conditions: Conditions) -> Pool:
        pool, distinct = Pool(), dict[str, Member]()
        for found in self._read(conditions):
            if isinstance(found, LeftOut):
                pool.left_out.append(found)
            elif (first := distinct.setdefault(found.id, found)) is not found:
                pool.duplicates += 1
                distinct[found.id] = replace(first, recorded=first.recorded or found.recorded)
        pool.members = [distinct[name] for name in sorted(distinct)]
        return pool

    def _open(self, name: str, workspace: Workspace) -> None:
        # Unlike pathlib's, these calls take any string: an unknown ~user, a name that is too long.
        path = Path(os.path.expanduser(name))  # noqa: PTH111
        exists = bool(name) and os.path.exists(path)  # noqa: PTH110
        if not exists and not name.strip().isalnum():
            raise InputError(f"The pool {name!r} does not exist. Name a folder, a pack or a run.")
        if exists and (path.is_dir() or _is_python(path)):
            self._files += _python_files(path.absolute())
            self.names.append(_storable(path.absolute()))
            self.trusted = False
            return
        if exists and not path.is_file():
            raise InputError(f"The pool {path} is no plain file. Name a folder, a pack or a run.")
        try:
            run = open_run(str(path.absolute()) if exists else name, workspace)
        except InputError as error:
            raise InputError(f"The pool {name!r} is no folder, and no run: {error}") from None
        theirs = run.history.started.task.brief
        if theirs.function_name != self._brief.function_name:
            raise InputError(
                f"Run {run.history.run_id} wrote `{theirs.function_name}` for {theirs.name}, but "
                f"{self._brief.name} needs `{self._brief.function_name}`. Name a run of that task."
            )
        self._runs.append(run.history)
        self.names.append(run.history.run_id)
        self.trusted &= run.folder is not None and run.history.is_trusted

    def _read(self, conditions: Conditions) -> Iterator[Member | LeftOut]:
        for history in self._runs:
            for candidate in history.candidates.values():
                yield _from_run(history, candidate, conditions)
        for path in self._files:
            yield _from_file(path, self._brief)


def _is_python(path: Path) -> bool:
    return path.suffix.lower() == ".py"


def _python_files(path: Path) -> list[Path]:
    try:
        named = sorted(path.iterdir()) if path.is_dir() else [path]
        # Hidden files are an editor's or a file system's own.
        files = [f for f in named if _is_python(f) and f.is_file() and not f.name.startswith(".")]
    except OSError as error:
        raise InputError(f"Cannot read the pool {path}: {error.strerror}.") from None
    if not files:
        raise InputError(f"The pool {path} holds no .py files. Name the folder that they lie in.")
    return files


def _from_run(history: History, candidate: Candidate, conditions: Conditions) -> Member | LeftOut:
    source = f"run {history.run_id}, program {candidate.id}"
    if candidate.program is None:
        return LeftOut(source, candidate.failure or Failure("no_code", "It holds no program."))
    model = history.settings_at(candidate.step, GENERATE.name).llm.model
    writer = "edit" if candidate.sample is None else model or BUILT_IN
    evaluation = candidate.evaluation
    is_whole = evaluation and evaluation.share >= 1 and not evaluation.dropped
    holds = is_whole and conditions.match(history, candidate.step)
    code = candidate.program.code
    return Member(source, code, _without_header(code), writer, evaluation if holds else None)


def _from_file(path: Path, brief: TaskBrief) -> Member | LeftOut:
    source = _storable(path)
    try:
        program = complete_program(read_text(path), brief)
    except InputError as error:
        return LeftOut(source, Failure("no_code", _storable(error)))
    if isinstance(program, Failure):
        return LeftOut(source, program)
    return Member(source, program.code, _without_header(program.code), "unknown")


def _storable(named: object) -> str:
    """A file's name need not be Unicode."""
    return str(named).encode(errors="replace").decode()


def _without_header(code: str) -> str:
    """Drop the comments and the docstring above the first line of code, and trailing spaces."""
    lines = [line.rstrip() for line in code.split("\n")]
    try:
        module = ast.parse(code)
    except (SyntaxError, ValueError, RecursionError):
        return code  # A pack from a newer Python. The sandbox will say what is wrong.
    statements = module.body[ast.get_docstring(module) is not None :]
    if not statements:
        return code
    first = statements[0]
    start = min(node.lineno for node in (first, *getattr(first, "decorator_list", ())))
    return "\n".join(lines[start - 1 :])
