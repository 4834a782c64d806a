"""A program's text beside its syntax tree, so that an edit keeps its comments and layout."""

import ast
from bisect import bisect
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

from dgs_core.extraction import regions
from dgs_core.extraction.syntax import Rejected, parse


class Replacement(NamedTuple):
    """The offsets count UTF-8 bytes, as those of `ast` do."""

    start: int
    end: int
    text: str


class Source:
    """Shared between edits, so nothing may change its tree. Make one with `source_of`."""

    def __init__(self, code: str) -> None:
        self.tree = parse(code)
        self.nodes = list(ast.walk(self.tree))
        self.parents = {c: node for node in self.nodes for c in ast.iter_child_nodes(node)}
        self._bytes = code.encode()
        self._line_starts = [0, *accumulate(map(len, self._bytes.splitlines(keepends=True)))]
        try:
            parts = regions.split(code)
        except Rejected:  # A marker without its partner is a comment like any other.
            parts = regions.Regions(("", ""), (code,))
        self.frame = parts.fixed
        pieces = (piece for pair in zip(parts.fixed, parts.blocks, strict=False) for piece in pair)
        self._borders = list(accumulate(len(piece.encode()) for piece in pieces))

    def may_change(self, node: ast.expr) -> bool:
        """In a program with evolve blocks, only what stands inside them may."""
        return bisect(self._borders, self.span(node)[0]) % 2 == 1

    def text(self, start: int, end: int) -> str:
        return self._bytes[start:end].decode()

    def span(self, node: ast.expr | ast.stmt) -> tuple[int, int]:
        assert node.end_lineno and node.end_col_offset is not None, "the parser sets them"
        starts = self._line_starts
        return starts[node.lineno - 1] + node.col_offset, starts[node.end_lineno - 1] + (
            node.end_col_offset
        )

    def lines(self, node: ast.stmt) -> tuple[int, int]:
        """The span of the whole lines on which a statement stands."""
        return self._line_starts[node.lineno - 1], self._line_starts[node.end_lineno or 0]

    def indentation(self, node: ast.stmt) -> str | None:
        """None for a statement that shares a line with another, or with its `if`."""
        (first, last), (start, end) = self.lines(node), self.span(node)
        before, after = self._bytes[first:start], self._bytes[end:last].strip()
        return None if before.strip() or after[:1] not in (b"", b"#") else before.decode()

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self.parents:
            yield (node := self.parents[node])

    def edited(self, replacements: Iterable[Replacement]) -> str:
        """The replacements must not overlap. Insertions at one place keep their order."""
        pieces, done = [], 0
        for start, end, text in sorted(replacements, key=lambda each: each[:2]):
            pieces += [self._bytes[done:start], text.encode()]
            done = end
        return b"".join([*pieces, self._bytes[done:]]).decode()


@lru_cache(maxsize=64)
def source_of(code: str) -> Source:
    return Source(code)


def name_of(node: ast.AST) -> str:
    """Of a variable, an attribute, or the function that a call calls. Empty for anything else."""
    node = node.func if isinstance(node, ast.Call) else node
    return getattr(node, "id", None) or getattr(node, "attr", "")


def owner_of(target: ast.expr) -> str:
    """The name that an assignment changes: `scores`, for `scores[i][j]` too."""
    while isinstance(target, ast.Subscript):
        target = target.value
    return name_of(target)


def literal(value: float) -> str:
    """Three significant digits: more would only make a program harder to read."""
    return repr(float(f"{value:.3g}"))
