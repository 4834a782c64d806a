"""Finds the text that a live function or class came from, in a script or a notebook's cells."""

import ast
import linecache
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from types import CodeType, FunctionType
from typing import Any


@dataclass(frozen=True)
class Source:
    """A cell or a file. `prefix` and a line's number make a place, as errors name it."""

    prefix: str
    text: str

    @cached_property
    def nodes(self) -> list[ast.AST]:
        """Last first, since a later definition replaces an earlier one."""
        try:
            found = list(ast.walk(ast.parse(self.text)))
        except (SyntaxError, ValueError):  # a cell that never ran
            return []
        return sorted(found, key=lambda node: -getattr(node, "lineno", 0))

    def place(self, line: int) -> str:
        return f"{self.prefix}{line}"


@dataclass(frozen=True)
class Excerpt:
    """One statement or lambda, moved out to the left margin."""

    source: Source
    node: ast.stmt | ast.Lambda
    decorated: bool = True

    @property
    def line(self) -> int:
        return _first_line(self.node) if self.decorated else self.node.lineno

    @property
    def place(self) -> str:
        return self.source.place(self.node.lineno)

    @property
    def text(self) -> str:
        if not hasattr(self.node, "decorator_list"):
            return ast.get_source_segment(self.source.text, self.node) or ""
        lines = self.source.text.split("\n")[self.line - 1 : self.node.end_lineno]
        margin, literal = lines[0][: self.node.col_offset], set(_lines_within_strings(self.node))
        return "\n".join(
            line if number in literal else line.removeprefix(margin)
            for number, line in enumerate(lines, self.line)
        )


def _first_line(node: ast.stmt | ast.Lambda) -> int:
    return min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))


def _lines_within_strings(root: ast.AST) -> Iterator[int]:
    """Their indentation is part of a value, unless the string is a docstring."""
    for parent in ast.walk(root):
        for node in () if isinstance(parent, ast.Expr) else ast.iter_child_nodes(parent):
            if isinstance(node, ast.Constant | ast.JoinedStr):
                yield from range(node.lineno + 1, (node.end_lineno or 0) + 1)


def ipython_shell() -> Any:
    """None outside IPython, which is not imported for the asking."""
    return sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None


def source_named(filename: str, namespace: dict[str, Any]) -> Source:
    """Its text is empty where Python kept none, as for `python -c` and `exec`."""
    shell = ipython_shell()
    name_cell = getattr(shell and shell.compile, "format_code_name", None)  # from IPython 8 on
    cell = name_cell and name_cell(filename)
    prefix = f"{' '.join(cell)}, line " if cell else f"{filename}:"
    linecache.checkcache(filename)
    return Source(prefix, "".join(linecache.getlines(filename, namespace)))


def sources_of(namespace: dict[str, Any]) -> list[Source]:
    """All the code that has run in a module or a notebook, newest first."""
    shell = ipython_shell()
    if shell and namespace is shell.user_global_ns:
        cells = enumerate(shell.history_manager.input_hist_parsed)
        return [Source(f"Cell In[{number}], line ", text) for number, text in cells][::-1]
    return [source_named(namespace["__file__"], namespace)] if "__file__" in namespace else []


def find_function(function: FunctionType) -> Excerpt | None:
    code = function.__code__
    source = source_named(code.co_filename, function.__globals__)
    found = [
        node
        for node in source.nodes
        if isinstance(node, ast.FunctionDef | ast.Lambda)
        and getattr(node, "name", "<lambda>") == code.co_name
        and _first_line(node) == code.co_firstlineno
        and (isinstance(node, ast.FunctionDef) or _is_body_of(node.body, code))
    ]
    return Excerpt(source, max(found, key=lambda node: node.col_offset)) if found else None


def _is_body_of(body: ast.expr, code: CodeType) -> bool:
    """Tells apart the lambdas of one line."""
    for line, _, column, end_column in code.co_positions():
        if line and end_column:
            return (
                (body.lineno, body.col_offset)
                <= (line, column or 0)
                < (body.end_lineno or 0, body.end_col_offset or 0)
            )
    return True


def methods_of(kind: type) -> Iterator[FunctionType]:
    """Those written in its body, as opposed to a dataclass's generated ones."""
    for member in vars(kind).values():
        for attribute in ("__func__", "fget", "func", "__wrapped__"):
            member = getattr(member, attribute, member)
        is_function = isinstance(member, FunctionType)
        if is_function and member.__code__.co_qualname.startswith(f"{kind.__qualname__}."):
            yield member


def find_class(kind: type, sources: list[Source]) -> Excerpt | None:
    """A class keeps no line of its own: a method leads to it, or else the newest of its name."""
    inner_line = None
    if method := next(methods_of(kind), None):
        sources = [source_named(method.__code__.co_filename, method.__globals__)]
        inner_line = method.__code__.co_firstlineno
    *outer, name = kind.__qualname__.replace(".<locals>", "").split(".")
    for source in sources:
        for node in source.nodes:
            if isinstance(node, ast.ClassDef) and node.name == name:
                is_it = _spans(node, inner_line) if inner_line else _around(node, source) == outer
                if is_it:
                    return Excerpt(source, node)
    return None


def _spans(node: ast.stmt, line: int) -> bool:
    return node.lineno < line <= (node.end_lineno or 0)


def _around(inner: ast.stmt, source: Source) -> list[str]:
    return [
        node.name
        for node in reversed(source.nodes)
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and _spans(node, inner.lineno)
    ]


def find_assignment(name: str, sources: list[Source]) -> Excerpt | None:
    for source in sources:
        for node in source.nodes:
            match node:
                case (
                    ast.Assign(targets=[ast.Name(id=bound)])
                    | ast.AnnAssign(target=ast.Name(id=bound), value=ast.expr())
                ) if bound == name:
                    return Excerpt(source, node)
    return None


def find_import(name: str, value: object, sources: list[Source]) -> tuple[str, str] | None:
    """The module and the name in it, as the user wrote them. `__module__` may be a private one."""
    for source in sources:
        for node in source.nodes:
            if isinstance(node, ast.ImportFrom) and node.module in sys.modules and not node.level:
                members: Mapping[str, object] = vars(sys.modules[node.module])
                for alias in node.names:
                    original = name if alias.name == "*" else alias.name
                    is_value = original in members and members[original] is value
                    if is_value and (alias.asname or original) == name:
                        return node.module, original
    return None


def dotted_imports(sources: list[Source]) -> Iterator[str]:
    """`scipy.spatial`, for `import scipy.spatial`, which leaves no name but `scipy`."""
    for source in sources:
        for node in source.nodes:
            for alias in node.names if isinstance(node, ast.Import) else ():
                if "." in alias.name and not alias.asname and alias.name in sys.modules:
                    yield alias.name
