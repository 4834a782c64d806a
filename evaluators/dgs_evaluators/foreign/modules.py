"""Follows the imports of another tool's task, by parsing alone."""

import ast
import marshal
import posixpath
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import MAGIC_NUMBER, decode_source, source_hash
from pathlib import PurePosixPath

from dgs_core.errors import InputError
from dgs_evaluators.foreign.folder import Folder

TOOLS = ("llm4ad", "eoh", "openevolve")
# A script that starts a search, which is where people type their keys.
_LAUNCHER = re.compile(rb"^\s*(?:from|import)\s+(?:llm4ad|eoh|openevolve|openai)\b", re.M)
_CHECKED_BY_HASH = (3).to_bytes(4, "little")


class Modules:
    """The Python files that the `roots` lead to, by imports or by naming them.

    Attributes:
        files: All that goes to the sandbox: the folder's files but for launchers, and any modules
            of neighbouring LLM4AD tasks, as `../TASK/MODULE.py`.
        sources: The text of the files that were reached.
        bytecode: For those, so that no evaluation has to compile them.
        imported: What they import from outside, as dotted names. True if they do so at the top.
    """

    def __init__(self, folder: Folder, roots: list[str]) -> None:
        self._folder, self.files = folder, dict(folder.files)
        self.sources: dict[str, str] = {}
        self.bytecode: dict[str, bytes] = {}
        self.imported: dict[str, bool] = {}
        pending = list(roots)
        while pending:
            if (name := pending.pop()) not in self.sources:
                pending += self._follow(name)
        for name, content in folder.files.items():
            if name.endswith(".py") and name not in self.sources and _LAUNCHER.search(content):
                del self.files[name]

    def _follow(self, name: str) -> Iterator[str]:
        path, content = self._folder.path / name, self.files.get(name)
        if content is None:
            raise InputError(f"{path} is not a plain file in the task's folder. Put a copy there.")
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(content, name)
                code = compile(tree, name, "exec", dont_inherit=True)
            self.sources[name] = decode_source(content)
        except (SyntaxError, ValueError, RecursionError) as error:
            line, reason = getattr(error, "lineno", None) or 1, getattr(error, "msg", error)
            raise InputError(
                f"{path}:{line}: {type(error).__name__}: {reason}. Correct it."
            ) from None
        here = PurePosixPath(name)
        cached = here.parent / "__pycache__" / f"{here.stem}.{sys.implementation.cache_tag}.pyc"
        header = MAGIC_NUMBER + _CHECKED_BY_HASH + source_hash(content)
        self.bytecode[str(cached)] = header + marshal.dumps(code)
        for module, level, is_at_top in imports_of(tree):
            found = list(self._files_of(module.split("."), level, here.parent))
            yield from found
            if not found and not level and module.partition(".")[0] not in TOOLS:
                self.imported[module] = self.imported.get(module, False) or is_at_top
        # A script that the evaluator runs, or loads by its path.
        scripts = set(re.findall(r"""[/"'](\w+\.py)["']""", self.sources[name]))
        yield from (other for other in self._folder.files if posixpath.basename(other) in scripts)

    def _files_of(self, parts: list[str], level: int, beside: PurePosixPath) -> Iterator[str]:
        """The module's file and those of its packages. The last part may be a name within it."""
        if parts[:2] == ["llm4ad", "task"]:
            tails = [parts[start:] for start in range(2, len(parts))]
            neighbours = [name for tail in tails for name in self._of_neighbour(tail)]
            starts = [] if neighbours else [("", tail) for tail in tails]
            yield from neighbours
        elif level:
            starts = [(posixpath.join(beside, *[".."] * (level - 1)), parts)]
        else:
            starts = [("", parts), (str(beside), parts)]
        for root, tail in starts:
            for end in range(1, len(tail) + 1):
                stem = posixpath.normpath(posixpath.join(root, *tail[:end]))
                yield from self.files.keys() & {f"{stem}.py", f"{stem}/__init__.py"}

    def _of_neighbour(self, tail: list[str]) -> Iterator[str]:
        if len(tail) > 1 and tail[0] != self._folder.path.name:
            name = f"../{'/'.join(tail)}.py"
            with suppress(OSError):
                if not (path := self._folder.path / name).is_symlink():
                    self.files[name] = self._folder.read(path)
                    yield name


def imports_of(tree: ast.Module) -> Iterator[tuple[str, int, bool]]:
    """Each name that may be a module, its number of leading dots, and if it is at the top."""
    pending: list[ast.AST] = list(tree.body)
    while pending:
        node = pending.pop()
        names, level = [], getattr(node, "level", 0)
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            prefix = f"{node.module}." if node.module else ""
            names = [*filter(None, [node.module]), *(prefix + alias.name for alias in node.names)]
        yield from ((name, level, node in tree.body) for name in names)
        # Expressions hold no imports, and may be megabytes of data.
        pending += (part for part in ast.iter_child_nodes(node) if not isinstance(part, ast.expr))
