"""The user's own modules, which a later process could not import, and so go with the task."""

import ast
import io
import sys
import tokenize
from collections.abc import Iterable, Iterator
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path
from typing import cast

_OURS = ("dgs", "dgs_core", "dgs_evaluators", "dgs_mlflow")


def location(module: str) -> Path | None:
    """The file or folder of a module's top-level package. None for a library."""
    top = module.partition(".")[0]
    if top in sys.stdlib_module_names or top in _OURS:
        return None
    try:
        spec = find_spec(top)
    except ValueError:  # it was made in memory
        return None
    if spec is None:
        return None
    path = Path(next(iter(spec.submodule_search_locations or ()), spec.origin or ""))
    return None if not path.name or path.parent.name.endswith("-packages") else path


def local_files(modules: Iterable[str]) -> dict[str, Path]:
    """The source files of these modules and of all that they import, by path in the task."""
    files: dict[str, Path] = {}
    waiting, seen = list(modules), set()
    while waiting:
        if (root := location(waiting.pop())) is None or root in seen:
            continue
        seen.add(root)
        for path in root.rglob("*.py") if root.is_dir() else [root]:
            relative = path.relative_to(root.parent)
            if all(part.isidentifier() for part in relative.parts[:-1]):
                files[relative.as_posix()] = path
                waiting += imported(path.read_bytes())
    return dict(sorted(files.items()))


def copy_of(path: Path) -> bytes:
    """Its `__file__` stays the original's, beside which the user's data lie."""
    source = path.read_bytes()
    # There it serves to find other modules, and those have to be the copies.
    if b"__file__" not in source or b"sys.path" in source:
        return source
    try:
        tokens = list(tokenize.tokenize(io.BytesIO(source).readline))
    except (SyntaxError, tokenize.TokenError, ValueError):
        return source
    for place, (before, token) in enumerate(pairwise(tokens.copy()), 1):
        if token.string == "__file__" and before.string != ".":
            tokens[place] = token._replace(string=ascii(str(path)))
    return cast(bytes, tokenize.untokenize(tokens))


def imported(source: str | bytes) -> Iterator[str]:
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):  # reported with its line, if the task ever imports it
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module
