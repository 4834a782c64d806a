"""Replies that are SEARCH/REPLACE edits."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress

from dgs_core.extraction.regions import margin_of, split
from dgs_core.extraction.syntax import MAX_PROGRAM_CHARS, Rejected

SEARCH, DIVIDER, REPLACE = "<<<<<<< SEARCH", "=======", ">>>>>>> REPLACE"
MAX_EDITS = 200
_MARKS = re.compile(r"[ \t]*+(?:(<{4,}+ *+SEARCH)|(={5,}+)|(>{4,}+ *+REPLACE))[ \t]*+", re.I)

Edit = tuple[list[str], list[str]]


def find_edits(lines: Sequence[str], *, truncated: bool) -> tuple[list[Edit], list[str]]:
    """The edits, each as its old and its new lines; and the lines outside them."""
    edits: list[Edit] = []
    prose: list[str] = []
    parts: list[list[str]] = []
    for line in lines:
        mark = _MARKS.fullmatch(line)
        if mark and mark.lastindex == len(parts) + 1:
            parts.append([])
            if len(parts) == 3:
                edits.append((parts[0], parts[1]))
                parts = []
        else:
            (parts[-1] if parts else prose).append(line)
    if truncated and (edits or parts):  # Those that arrived may depend on one that did not.
        raise Rejected("truncated", "The reply reached llm.max_output_tokens among its edits.")
    if parts:
        raise Rejected("syntax", f"An edit lacks its line {(DIVIDER, REPLACE)[len(parts) - 1]}.")
    if len(edits) > MAX_EDITS:
        raise Rejected("too_large", f"The reply has more than {MAX_EDITS} edits.")
    return edits, prose


def apply_edits(edits: Sequence[Edit], programs: Sequence[str]) -> str:
    """The first of the programs that all the edits match, edited."""
    failures = []
    for code in programs:
        try:
            for edit in edits:
                code = _applied(edit, code)
        except Rejected as rejected:
            failures.append(rejected)
        else:
            return code
    raise failures[0]


def _applied(edit: Edit, code: str) -> str:
    """Whole lines match best; then lines at another indentation; then a part of one line."""
    old, new = edit
    wanted = "\n".join(old).strip("\n")
    if not wanted.strip():
        raise Rejected("unmatched_edit", "An edit's SEARCH text is empty.")
    if len(code) > MAX_PROGRAM_CHARS:
        raise Rejected("too_large", f"The edits make more than {MAX_PROGRAM_CHARS:,} characters.")
    lines, old = code.split("\n"), wanted.split("\n")
    for plain in (str.rstrip, str.strip):
        if (start := _place(old, lines, plain, code)) is not None:
            before, after = margin_of(wanted), margin_of("\n".join(lines[start : start + len(old)]))
            moved = [after + line.removeprefix(before) if line.strip() else line for line in new]
            lines[start : start + len(old)] = new if before == after else moved
            return "\n".join(lines)
    if code.count(wanted) == 1:
        return code.replace(wanted, "\n".join(new))
    raise Rejected(
        "unmatched_edit", f"An edit's SEARCH text is not in the program: {old[0].strip()[:80]}"
    )


def _place(old: list[str], lines: list[str], plain: Callable[[str], str], code: str) -> int | None:
    """The first line of a match, preferring one that lies in a block."""
    text, wanted = (f"\n{_joined(part, plain)}\n" for part in (lines, old))
    skipped = 0
    with suppress(Rejected):  # An earlier edit has removed a marker.
        skipped = split(code).fixed[0].count("\n")
    for offset in (len(_joined(lines[:skipped], plain)), 0):
        if (found := text.find(wanted, offset)) >= 0:
            return text.count("\n", 0, found)
    return None


def _joined(lines: list[str], plain: Callable[[str], str]) -> str:
    return "\n".join(map(plain, lines))
