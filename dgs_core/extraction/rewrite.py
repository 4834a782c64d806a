"""A whole program out of a reply that edits it, rewrites its blocks, or repeats all of it."""

import ast
from collections.abc import Sequence
from itertools import takewhile

from dgs_core.extraction import layout, regions
from dgs_core.extraction.assembly import belongs_on_top, is_main_guard
from dgs_core.extraction.choice import shown_module
from dgs_core.extraction.regions import Regions, margin_of
from dgs_core.extraction.syntax import Module, Rejected, Statement, check_compiles, parse_module
from dgs_core.records import TaskBrief


class Rewriter:
    """Puts new text into the template's blocks. What a reply leaves out stays as in `parent`."""

    def __init__(self, brief: TaskBrief, parent: str) -> None:
        self._brief, self._frame = brief, regions.split(brief.template)
        self._kept = _blocks_of(parent, self._frame) or list(self._frame.blocks)
        self._margins = list(map(margin_of, self._frame.blocks))
        self._top = [index for index, margin in enumerate(self._margins) if not margin]
        self._old = {index: shown_module(self._kept[index]) for index in self._top}
        whole = shown_module(brief.template)
        editable = {name for i in self._top for name in shown_module(self._frame.blocks[i]).bound}
        hollow = [f"{margin}pass" if margin else "" for margin in self._margins]
        self._outside = shown_module(self._frame.filled(hollow))
        statements = [statement for statement in whole.statements if not is_main_guard(statement)]
        used = {name for statement in statements for name in statement.reads - statement.binds}
        defined = {name for s in statements if s.is_definition for name in s.binds} & editable
        # Nothing in the file uses these, so it is the evaluator that does.
        self._entries = {name for name in defined - used if not name.startswith("_")}
        self._names = {name for s in statements if not s.is_import for name in s.binds} & editable

    def from_edited(self, code: str) -> str:
        blocks = _blocks_of(code, self._frame)
        return self._finished(
            blocks or self._unmarked(regions.without_markers(code)), [code], set()
        )

    def from_blocks(self, texts: Sequence[str]) -> str | None:
        """None if none of the pieces of code is an answer."""
        if marked := [piece for text in texts for piece in regions.marked_pieces(text)]:
            blocks = (
                self._placed(marked)
                if self._frame.is_marked
                else [regions.without_markers(texts[-1])]
            )
            return self._finished(blocks, texts, self._entries)
        error = None
        for text in reversed(texts):
            try:
                if self._is_answer(text):
                    return self._finished(self._unmarked(text), texts, self._entries)
            except Rejected as rejected:
                if "def " in text:  # What came before it may be an echo of the parent.
                    raise
                error = error or rejected
        if error:
            raise error
        return None

    def _is_answer(self, text: str) -> bool:
        """Not so a usage example, which defines nothing that the blocks do."""
        if len(self._top) < len(self._margins) or not self._names:
            return bool(text.strip())
        return bool(parse_module(layout.dedent(text)).bound & self._names)

    def _placed(self, pieces: Sequence[str]) -> list[str]:
        """Marked pieces go in order if there are enough, and else each where it fits best."""
        count, blocks = len(self._kept), self._kept.copy()
        if len(pieces) % count == 0:
            pairs = list(enumerate(pieces[-count:]))
        else:
            pairs = [(self._likest(piece, range(count)), piece) for piece in pieces]
        for index, piece in pairs:
            blocks[index] = self._indented(piece, index)
        return blocks

    def _unmarked(self, text: str) -> list[str]:
        blocks, text = self._kept.copy(), layout.dedent(text)
        nested = [index for index in range(len(blocks)) if index not in self._top]
        found = {i: piece for i in nested if (piece := self._between_neighbours(text, i))}
        if nested and not found and not shown_module(text).bound & self._names:
            found = {self._likest(text, nested): text}
        elif self._top:
            found |= self._by_statement(parse_module(text))
        for index, piece in found.items():
            blocks[index] = self._indented(piece, index)
        return blocks

    def _by_statement(self, module: Module) -> dict[int, str]:
        """Each statement goes to the block that had its name, or else with the next that does."""
        outside = {statement.text.strip() for statement in self._outside.statements}
        fixed = {name for s in self._outside.statements if s.is_definition for name in s.binds}
        meanings = {ast.dump(statement.node) for statement in self._outside.statements}
        pieces: dict[int, str] = {}
        waiting, index = "", self._top[0]
        for statement in module.statements:
            is_repeat = statement.text.strip() in outside or ast.dump(statement.node) in meanings
            is_guard = is_main_guard(statement) and self._frame.is_marked
            if is_guard or (
                (is_repeat or statement.binds & fixed) and not statement.binds & self._names
            ):
                continue
            waiting += statement.text
            homes = [i for i in self._top if self._old[i].bound & self._names & statement.binds]
            if homes:
                index = homes[0]
                pieces[index], waiting = pieces.get(index, "") + waiting, ""
        if waiting:
            pieces[index] = pieces.get(index, "") + waiting
        return pieces

    def _between_neighbours(self, text: str, index: int) -> str | None:
        """In a whole file, what follows the code before an indented block, up to the code after."""
        before = _code_lines(self._frame.fixed[index])[-1:]
        after, lines = _code_lines(self._frame.fixed[index + 1])[:1], text.split("\n")
        starts = [number for number, line in enumerate(lines) if [line.strip()] == before]
        if not starts:
            return None
        rest = lines[starts[0] + 1 :]
        margin = margin_of("\n".join(rest))
        for number, line in enumerate(rest):
            has_left = _code_lines(line) and not line.startswith(margin)
            if has_left or ([line.strip()] == after and margin_of(line) == margin):
                return "\n".join(rest[:number])
        return "\n".join(rest)

    def _likest(self, piece: str, indices: Sequence[int]) -> int:
        names, words = shown_module(layout.dedent(piece)).bound, set(piece.split())

        def likeness(index: int) -> tuple[int, float]:
            block = self._kept[index]
            theirs, others = shown_module(layout.dedent(block)).bound, set(block.split())
            return len(names & theirs), len(words & others) / (len(words | others) or 1)

        return max(indices, key=likeness)

    def _indented(self, piece: str, index: int) -> str:
        margin, piece = self._margins[index], piece.strip("\n").rstrip()
        return piece if margin_of(piece) == margin else layout.indent(layout.dedent(piece), margin)

    def _finished(self, blocks: list[str], texts: Sequence[str], entries: set[str]) -> str:
        """With all that it needs and lacks, from the rest of the reply or from the parent."""
        blocks = list(map(regions.without_markers, blocks))
        module = parse_module(self._frame.filled(blocks))
        plain = (layout.dedent(regions.without_markers(text)) for text in reversed(texts))
        offered = list(map(shown_module, plain))
        sources = [*offered, *self._old.values()]
        if not self._top:  # Only an import can go into the body of a function.
            sources = [Module([s for s in source.statements if s.is_import]) for source in sources]
        pulled = _missing(module, entries, sources)
        home = self._top[0] if self._top else 0
        imports = "".join(f"{s.text.strip()}\n" for s in pulled if s.is_import)
        others = [f"{s.text.strip()}\n\n\n" for s in pulled if not s.is_import]
        blocks[home] = _with_more(blocks[home], layout.indent(imports, self._margins[home]), others)
        code = self._frame.filled(blocks)
        if regions.split(code).fixed != self._frame.fixed:
            raise Rejected("syntax", "The new code holds a marker of its own.")
        check_compiles(code)
        if (most := self._brief.max_characters) and len(code) > most:
            size = f"{len(code):,} characters; max_code_length is {most:,}"
            raise Rejected("too_large", f"The program has {size}.")
        return code


def _blocks_of(code: str, frame: Regions) -> list[str] | None:
    """None unless the code has as many blocks as the frame."""
    try:
        found = regions.split(code)
    except Rejected:
        return None
    is_alike = len(found.blocks) == len(frame.blocks) and found.is_marked == frame.is_marked
    return list(found.blocks) if is_alike else None


def _code_lines(text: str) -> list[str]:
    return [line.strip() for line in text.split("\n") if line.strip()[:1] not in ("", "#")]


def _missing(module: Module, entries: set[str], sources: Sequence[Module]) -> list[Statement]:
    known = set(module.bound)
    pending = sorted(entries.union(*(statement.reads for statement in module.statements)))
    pulled: set[Statement] = set()
    while pending:
        if (name := pending.pop()) not in known:
            known.add(name)
            makers = next((source.makers[name] for source in sources if name in source.makers), [])
            fresh = [statement for statement in makers if not is_main_guard(statement)]
            pulled.update(fresh)
            pending += sorted(name for statement in fresh for name in statement.reads)
    ordered = (statement for source in reversed(sources) for statement in source.statements)
    return [statement for statement in dict.fromkeys(ordered) if statement in pulled]


def _with_more(block: str, imports: str, others: Sequence[str]) -> str:
    """After the block's own docstring and imports, which what is added may need."""
    if not imports and not others:
        return block
    statements = shown_module(block).statements
    head = "".join(statement.text for statement in takewhile(belongs_on_top, statements))
    return (
        head
        + ("\n" if head[-1:] not in "\n" else "")
        + imports
        + "".join(others)
        + block[len(head) :]
    )
