"""The numbers of a program that may move, and the program with other numbers in their place."""

import ast
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from dgs_core.edits.roles import Roles
from dgs_core.edits.source import Replacement, literal, source_of


@dataclass(frozen=True)
class Constant:
    """A number above zero; its sign is part of the expression around it.

    Attributes:
        is_count: It has to stay a whole number.
    """

    span: tuple[int, int]
    value: float
    is_count: bool

    def scaled(self, factor: float) -> str:
        value = self.value * factor
        return str(max(1, round(value))) if self.is_count else literal(value)


@lru_cache(maxsize=256)
def constants_of(code: str) -> tuple[Constant, ...]:
    source = source_of(code)
    roles, found = Roles(source), []
    for node in source.nodes:
        match node:
            case ast.Constant(int() | float() as value) if 0 < value < 1e100:
                if source.may_change(node) and (role := roles.of(node, value)) != "fixed":
                    found.append(Constant(source.span(node), value, role == "count"))
    return tuple(sorted(found, key=lambda constant: constant.span))


def rescaled(code: str, factors: Sequence[float]) -> str:
    """The program with each of its constants multiplied. A factor of 1 leaves the text alone."""
    pairs = zip(constants_of(code), factors, strict=True)
    changes = (Replacement(*c.span, c.scaled(factor)) for c, factor in pairs if factor != 1)
    return source_of(code).edited(changes)


def form_of(code: str) -> str:
    """Equal for programs that differ only in their constants."""
    return source_of(code).edited(Replacement(*c.span, "#") for c in constants_of(code))
