"""A program whose marked blocks may be rewritten, while the rest of it stays as it is."""

import ast
import re
from dataclasses import dataclass

from dgs_core.extraction.syntax import Rejected, parse

START, END = "EVOLVE-BLOCK-START", "EVOLVE-BLOCK-END"
_MARKER = re.compile(r"^[^\n#'\"]*+#[^\n]*?EVOLVE-BLOCK-(START|END)\b.*\n?", re.M)


@dataclass(frozen=True)
class Regions:
    """A program in pieces. Without markers it is one block.

    Attributes:
        fixed: The text around the blocks, with the markers' lines: one piece more than `blocks`.
    """

    fixed: tuple[str, ...]
    blocks: tuple[str, ...]

    @property
    def is_marked(self) -> bool:
        return self.fixed != ("", "")

    def filled(self, blocks: list[str]) -> str:
        ended = [block if block[-1:] in ("", "\n") else f"{block}\n" for block in blocks]
        return "".join(map("".join, zip(self.fixed, [*ended, ""], strict=True)))


def split(code: str) -> Regions:
    """Raises `Rejected` unless the markers come in pairs."""
    markers = list(_MARKER.finditer(code))
    for index, marker in enumerate(markers):
        is_unclosed = index == len(markers) - 1 and index % 2 == 0
        if marker[1] != ("START", "END")[index % 2] or is_unclosed:
            line = code.count("\n", 0, marker.start()) + 1
            raise Rejected("syntax", f"Line {line}: each {START} needs one {END} after it.")
    cuts = [marker.start() if marker[1] == "END" else marker.end() for marker in markers]
    if not cuts:
        return Regions(("", ""), (code,))
    pieces = [code[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
    return Regions(tuple(pieces[::2]), tuple(pieces[1::2]))


def marked_pieces(text: str) -> list[str]:
    """The blocks in a reply's code, which may lack its first or its last marker."""
    pieces, start = [], 0
    markers = list(_MARKER.finditer(text))
    for marker in markers:
        if marker[1] == "END":
            pieces.append(text[start : marker.start()])
        start = marker.end()
    return [*pieces, text[start:]] if markers and markers[-1][1] == "START" else pieces


def without_markers(text: str) -> str:
    return _MARKER.sub("", text)


def margin_of(block: str) -> str:
    lines = (line for line in block.split("\n") if line.strip()[:1] not in ("", "#"))
    return next((line[: len(line) - len(line.lstrip())] for line in lines), "")


def sole_function(code: str) -> str:
    """The name of the function, if the blocks hold just one, at the top level, and no class."""
    blocks = split(code).blocks
    try:
        nodes = [node for block in blocks for node in parse(block).body]
    except Rejected:
        return ""
    defined = [node for node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef)]
    return defined[0].name if list(map(type, defined)) == [ast.FunctionDef] else ""
