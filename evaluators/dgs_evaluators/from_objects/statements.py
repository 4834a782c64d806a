"""The statements of a written module, and an order in which they can run."""

import ast
import symtable
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from dgs_evaluators.from_objects.sources import Excerpt
from dgs_evaluators.template import globals_read


@dataclass
class Statement:
    """
    Attributes:
        at_once: The names that it reads as it runs. The rest of `needs` wait for a call.
        excerpt: Where the text came from, line for line.
    """

    text: str
    needs: set[str] = field(default_factory=set)
    at_once: set[str] = field(default_factory=set)
    excerpt: Excerpt | None = None

    @classmethod
    def parsed(cls, text: str, excerpt: Excerpt | None = None) -> "Statement":
        scope = symtable.symtable(text, "task", "exec")
        # To the symbol table, `count += 1` reads nothing.
        declared = (n.names for n in ast.walk(ast.parse(text)) if isinstance(n, ast.Global))
        needs = set(globals_read(scope)).union(*declared)
        return cls(text, needs, set(_read_at_once(scope)), excerpt)


def _read_at_once(scope: symtable.SymbolTable) -> Iterator[str]:
    yield from (symbol.get_name() for symbol in scope.get_symbols() if symbol.is_referenced())
    for child in scope.get_children():
        if child.get_type() != "function":
            yield from _read_at_once(child)


def in_running_order(statements: Mapping[str, Statement]) -> list[str]:
    """Each name after all that it needs, except where that would need the name itself at once."""
    done: dict[str, None] = {}

    def needed_at_once(name: str) -> set[str]:
        found, waiting = set(), [name]
        while waiting:
            if (other := waiting.pop()) in statements and other not in found:
                found.add(other)
                waiting += statements[other].at_once
        return found

    def visit(name: str, unfinished: frozenset[str]) -> None:
        if name in done or name in unfinished:
            return
        statement, unfinished = statements[name], unfinished | {name}
        for other in sorted(statement.needs & statements.keys()):
            if other in statement.at_once or not needed_at_once(other) & unfinished:
                visit(other, unfinished)
        done[name] = None

    for name in statements:
        visit(name, frozenset())
    return list(done)
