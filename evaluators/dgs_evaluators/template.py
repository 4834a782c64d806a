"""Cuts the seed heuristic out of a task file, as a module that stands alone."""

import ast
import symtable
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.util import resolve_name
from pathlib import Path
from types import ModuleType

from dgs_core.errors import InputError
from dgs_evaluators.task_file import TaskFile

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


@dataclass(frozen=True, eq=False)
class _Statement:
    node: ast.stmt
    line: int
    text: str
    provides: set[str]
    needs: set[str]


def globals_read(scope: symtable.SymbolTable) -> Iterator[str]:
    for symbol in scope.get_symbols():
        if symbol.is_referenced() and (scope.get_type() == "module" or symbol.is_global()):
            yield symbol.get_name()
    for child in scope.get_children():
        yield from globals_read(child)


def _changed_in_place(statement: ast.stmt) -> Iterator[str]:
    """`TABLE`, for `TABLE[0] = 1` and `TABLE.append(1)`."""
    for node in () if isinstance(statement, _DEFINITIONS) else ast.walk(statement):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            target = node.value.func
        elif isinstance(node, ast.Subscript | ast.Attribute) and isinstance(node.ctx, ast.Store):
            target = node
        else:
            continue
        while isinstance(target, ast.Subscript | ast.Attribute):
            target = target.value
            if isinstance(target, ast.Name):
                yield target.id


def _statements(source: str, module: ModuleType) -> Iterator[_Statement]:
    """The top-level statements, with an import of several names split into one for each."""
    lines = source.encode().split(b"\n")  # columns count bytes
    for node in ast.parse(source).body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                single = type(node)(**{**vars(node), "names": [alias]})
                name = alias.asname or alias.name.partition(".")[0]
                yield _Statement(single, node.lineno, ast.unparse(single), {name}, set())
            continue
        first = min([node, *getattr(node, "decorator_list", ())], key=lambda part: part.lineno)
        *head, last = lines[first.lineno - 1 : node.end_lineno]
        text = b"\n".join([*head, last[: node.end_col_offset]])[node.col_offset :].decode()
        scope = symtable.symtable(text, "task", "exec")
        needs = set(globals_read(scope))
        if isinstance(node, ast.If) and "__name__" in needs:
            continue
        bound = {s.get_name() for s in scope.get_symbols() if s.is_assigned() or s.is_imported()}
        changed = {
            name
            for name in _changed_in_place(node)
            if not isinstance(vars(module).get(name), ModuleType)
        }
        yield _Statement(node, first.lineno, text, bound | changed, needs)


class _Cutter:
    """Collects what some names need, following imports into the task's sibling modules."""

    def __init__(self, file: TaskFile) -> None:
        self._file = file
        self._owners: dict[str, ModuleType] = {}
        self._taken: set[tuple[ModuleType, str]] = set()
        self.imports: dict[str, None] = {}
        self.body: dict[tuple[str | None, int, str], None] = {}

    def take(self, module: ModuleType, names: set[str]) -> None:
        names = {name for name in names if (module, name) not in self._taken}
        if not names or not module.__file__:
            return
        self._taken |= {(module, name) for name in names}
        path = Path(module.__file__).relative_to(self._file.folder).as_posix()
        statements = list(_statements(self._file.sources.get(path, ""), module))
        needed = set(names)
        while True:
            chosen = [s for s in statements if s.provides & needed]
            if not (more := set().union(*(s.needs for s in chosen)) - needed):
                break
            needed |= more
        unbound = (needed & vars(module).keys()).difference(*(s.provides for s in chosen))
        for statement in statements:
            node = statement.node
            if isinstance(node, ast.ImportFrom) and node.module == "__future__":
                self.imports = {statement.text: None} | self.imports
            elif statement in chosen or ("*" in statement.provides and unbound):
                if isinstance(node, ast.Import | ast.ImportFrom):
                    self._import(module, node, chosen, unbound)
                else:
                    self._define(module, statement)

    def _define(self, module: ModuleType, statement: _Statement) -> None:
        place = f"{module.__file__}:{statement.line}"
        if "__file__" in statement.needs:
            raise InputError(
                f"{place}: the seed heuristic depends on a file, but a program stands alone and "
                "cannot read yours. Pass that data to the heuristic as an argument."
            )
        for name in statement.provides:
            if self._owners.setdefault(name, module) is not module:
                raise InputError(
                    f"{place}: the seed heuristic needs both this {name!r} and the one in "
                    f"{self._owners[name].__file__}. Rename one of them."
                )
        text = statement.text
        if statement.provides == {"OPTIONS"}:
            text = f"OPTIONS = {vars(module)['OPTIONS']!r}"  # with the user's settings
        self.body[module.__file__, statement.line, text] = None

    def _import(
        self,
        module: ModuleType,
        node: ast.Import | ast.ImportFrom,
        users: list[_Statement],
        unbound: set[str],
    ) -> None:
        alias = node.names[0]
        local = alias.asname or alias.name
        origin = alias.name
        if isinstance(node, ast.ImportFrom):
            origin = resolve_name("." * node.level + (node.module or ""), module.__package__)
        if origin not in self._file.siblings:
            self.imports[ast.unparse(node)] = None
            return
        value = vars(module).get(local)
        if alias.name == "*":
            self.take(self._file.siblings[origin], unbound)
        elif isinstance(value, ModuleType) and value in self._file.siblings.values():
            members = {
                part.attr
                for user in users
                for part in ast.walk(user.node)
                if isinstance(part, ast.Attribute) and getattr(part.value, "id", None) == local
            }
            self.take(value, members)
            self.imports["from types import SimpleNamespace"] = None
            fields = ", ".join(f"{member}={member}" for member in sorted(members))
            self.body[module.__file__, node.lineno, f"{local} = SimpleNamespace({fields})"] = None
        elif isinstance(node, ast.ImportFrom):
            self.take(self._file.siblings[origin], {alias.name})
            if local != alias.name:
                self.body[module.__file__, node.lineno, f"{local} = {alias.name}"] = None
        else:
            raise InputError(
                f"{module.__file__}:{node.lineno}: the seed heuristic cannot be made to stand "
                f"alone through this import. Write `from {origin} import NAME`."
            )


def cut_template(file: TaskFile, module: ModuleType, name: str) -> tuple[str, dict[int, str]]:
    """The function after the imports, constants and helpers that it uses.

    Returns:
        The text, and for each of its lines but the imports, the `file:line` that it came from.
    """
    cutter = _Cutter(file)
    cutter.take(module, {name})
    lines, origins = list(cutter.imports), {}
    for path, start, text in cutter.body:
        lines += ["", ""] if lines else []
        for number, line in enumerate(text.split("\n"), start):
            lines.append(line)
            origins[len(lines)] = f"{path}:{number}"
    return "\n".join(lines) + "\n", origins
