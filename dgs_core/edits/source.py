"""A program's text beside its syntax tree, so that an edit keeps its comments and layout."""

import ast
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple


class Replacement(NamedTuple):
    """The offsets count UTF-8 bytes, as those of `ast` do."""

    start: int
    end: int
    text: str


class Source:
    """Shared between edits, so nothing may change its tree. Make one with `source_of`."""

    def __init__(self, code: str) -> None:
        self.tree = ast.parse(code)
        self.nodes = list(ast.walk(self.tree))
        self.parents = {c: node for node in self.nodes for c in ast.iter_child_nodes(node)}
        self._bytes = code.encode()
        self._line_starts = [0, *accumulate(map(len, self._bytes.splitlines(keepends=True)))]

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


@lru_cache(maxsize=256)
def source_of(code: str) -> Source:
    return Source(code)


def literal(value: float) -> str:
    """Three significant digits: more would only make a program harder to read."""
    return repr(float(f"{value:.3g}"))
