"""Reads a task's source to tell whether something that an error misses is the task's own slip."""

import ast
import builtins
import os
import re
from functools import cached_property
from pathlib import PurePath

from dgs_evaluators.task_file import TaskFile

NO_FILES = "The sandbox cannot read your files: load data in instances()."
NO_MODULE = "Import sibling modules at the top, and name packages in PACKAGES."


class OwnCode:
    """The task's file and the siblings that it imported."""

    def __init__(self, file: TaskFile) -> None:
        self._modules = {module.__file__: module for module in file.siblings.values()}
        self._modules[str(file.path)] = file.module
        self._sources = file.read_sources()
        self._names = {os.path.normpath(file.folder / name): name for name in self._sources}

    @cached_property
    def _nodes(self) -> list[ast.AST]:
        return [node for text in self._sources.values() for node in ast.walk(ast.parse(text))]

    def short(self, location: str | None) -> str | None:
        """`file:line` from the task's folder, or None where the place is not in the task."""
        path, _, line = (location or "").rpartition(":")
        if path not in self._names or not re.fullmatch("[0-9]{1,9}", line):
            return None
        return f"{self._names[path]}:{line}"

    def lacks_global(self, name: str, location: str) -> bool:
        """Whether that line reads a name which nothing can have defined. This is proof enough."""
        path, _, line = location.rpartition(":")
        nodes = list(ast.walk(ast.parse(self._sources[self._names[path]])))
        names = [node for node in nodes if isinstance(node, ast.Name)]
        # These can define any name, and a program may be what they define it from.
        is_open = any(node.id == "globals" for node in names) or any(
            isinstance(node, ast.alias) and node.name == "*" for node in nodes
        )
        return (
            any(node.id == name and str(node.lineno) == line for node in names)
            and not is_open
            and not name.startswith("__")
            and not hasattr(builtins, name)
            and not hasattr(self._modules.get(path), name)
            and not self._defines(name)
        )

    def may_be_at_fault(self, kind: str, name: str) -> bool:
        """Whether no plain answer could be the cause, if the error really arose as it says."""
        if kind == "attribute":
            owner, _, name = name.partition(".")
            classes = {node.name for node in self._nodes if isinstance(node, ast.ClassDef)}
            # An illegal index may pick an object of one class where another has the attribute.
            return owner in classes and not self._defines(name) and name not in self._texts()
        if kind == "file":  # unless an answer went into its name
            return PurePath(name).name in {PurePath(text).name for text in self._texts()} - {""}
        return True

    def _texts(self) -> set[str]:
        constants = (node.value for node in self._nodes if isinstance(node, ast.Constant))
        return {value for value in constants if isinstance(value, str)}

    def _defines(self, name: str) -> bool:
        for node in self._nodes:
            match node:
                case (
                    ast.Name(id=found, ctx=ast.Store())
                    | ast.Attribute(attr=found, ctx=ast.Store())
                    | ast.FunctionDef(name=found)
                    | ast.ClassDef(name=found)
                    | ast.ExceptHandler(name=found)
                    | ast.MatchAs(name=found)
                    | ast.MatchStar(name=found)
                    | ast.keyword(arg=found)
                    | ast.arg(arg=found)
                ) if found == name:
                    return True
                case ast.alias() if name == (node.asname or node.name.partition(".")[0]):
                    return True
        return False
