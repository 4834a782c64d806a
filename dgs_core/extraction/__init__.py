"""A stand-alone program out of an LLM's reply, by parsing alone. docs/llm.md lists the forms."""

import re
from collections.abc import Sequence

from dgs_core.extraction import layout
from dgs_core.extraction.assembly import assemble, is_main_guard, render, with_missing, with_name
from dgs_core.extraction.choice import Chooser, shown_module
from dgs_core.extraction.edits import apply_edits, find_edits
from dgs_core.extraction.layout import MAX_IDEA_CHARS, Block
from dgs_core.extraction.rewrite import Rewriter
from dgs_core.extraction.syntax import (
    MAX_NESTING,
    MAX_PROGRAM_CHARS,
    Rejected,
    check_compiles,
    parse_module,
)
from dgs_core.records import Failure, Program, Reply, TaskBrief

__all__ = [
    "MAX_BLOCKS",
    "MAX_IDEA_CHARS",
    "MAX_NESTING",
    "MAX_PROGRAM_CHARS",
    "MAX_REPLY_CHARS",
    "complete_program",
    "extract",
]

MAX_REPLY_CHARS = 1_000_000
MAX_BLOCKS = 1_000

_REFUSAL = re.compile(
    r"\bI(?:['\u2019]m| am) (?:sorry|unable|not able)|\bI (?:can['\u2019]t|cannot|won['\u2019]t)\b"
)
_CUT_OFF = "The reply reached llm.max_output_tokens before a new program was complete."


def extract(reply: Reply, brief: TaskBrief, parents: Sequence[Program] = ()) -> Program | Failure:
    """The program in a reply, or why there is none. No text makes this raise."""
    if reply.failure:
        return reply.failure
    if len(reply.text) > MAX_REPLY_CHARS:
        size = f"{len(reply.text):,} characters; the limit is {MAX_REPLY_CHARS:,}"
        return Failure("too_large", f"The reply has {size}.")
    try:
        return _extract(_normalised(reply.text), reply.truncated, brief, parents)
    except Rejected as rejected:
        return rejected.failure


def complete_program(
    code: str, brief: TaskBrief, *, defined_as: str | None = None
) -> Program | Failure:
    """Check a user's own file, and add what it uses from the template without defining it.

    Args:
        defined_as: The heuristic's name in the file, if that is not the task's name for it.
    """
    name = defined_as or brief.function_name
    try:
        module = parse_module(_normalised(code))
        if not module.statements:
            return Failure("empty", f"The file holds no code. It must define {_wanted(brief)}.")
        if brief.form == "file":
            return Program(render(module.statements))
        own = [statement for statement in module.statements if not is_main_guard(statement)]
        if not any(name in statement.binds for statement in own):
            return Failure("no_code", f"The file must define a {brief.form} named `{name}`.")
        check_compiles(_normalised(code))  # so that a message gives the file's own line number
        whole = with_missing(own, [shown_module(brief.template)])
        return Program(render(with_name(whole, name, brief.function_name)))
    except Rejected as rejected:
        return rejected.failure


def _normalised(text: str) -> str:
    text = text.encode(errors="replace").decode("utf-8-sig")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _extract(text: str, truncated: bool, brief: TaskBrief, parents: Sequence[Program]) -> Program:
    answer = layout.without_reasoning(text)
    lines = answer.split("\n")
    programs = [*(parent.code for parent in parents), brief.template]
    if brief.form == "file":
        edits, rest = find_edits(lines, truncated=truncated)
        if edits:
            code = Rewriter(brief, programs[0]).from_edited(apply_edits(edits, programs))
            return Program(code, layout.find_idea("\n".join(rest)))
    fenced = layout.fenced_blocks(lines)
    prose = layout.outside(lines, fenced)
    python = [block for block in fenced if block.is_python]
    found = _from_blocks(python, truncated, brief, programs)
    if not found:
        unfenced = layout.unfenced_blocks(prose)
        prose = layout.outside(prose, unfenced)
        everything = sorted(fenced + unfenced, key=lambda block: block.span.start)
        found = _from_blocks(everything, truncated, brief, programs)
    if found:
        return Program(found.code, layout.find_idea("\n".join(prose)) or found.idea)
    if truncated:
        raise Rejected("truncated", _CUT_OFF)
    if not answer.strip():
        state = "holds only reasoning" if text.strip() else "is empty"
        raise Rejected("empty", f"The reply {state}.")
    if not fenced and _REFUSAL.search(answer[:300]):
        raise Rejected("refusal", f"The model declined: {' '.join(answer[:200].split())}")
    raise Rejected("no_code", f"The reply does not define {_wanted(brief)}.")


def _wanted(brief: TaskBrief) -> str:
    return "the program" if brief.form == "file" else f"`{brief.function_name}`"


def _from_blocks(
    blocks: list[Block], truncated: bool, brief: TaskBrief, programs: Sequence[str]
) -> Program | None:
    """`programs` are those of the prompt: the parents, then the template."""
    if len(blocks) > MAX_BLOCKS:
        raise Rejected("too_large", f"The reply has more than {MAX_BLOCKS:,} pieces of code.")
    if truncated and blocks and blocks[-1].is_open:
        *blocks, cut = blocks
        is_usage_example = f"{brief.function_name}(" in cut.text and "def " not in cut.text
        if cut.is_python and (brief.form == "file" or not is_usage_example):
            raise Rejected("truncated", _CUT_OFF)
    ideas_and_code = [layout.split_idea(block.text) for block in blocks]
    idea = next((idea for idea, _ in reversed(ideas_and_code) if idea), "")
    texts = [code for _, code in ideas_and_code]
    if brief.form == "file":
        rewritten = Rewriter(brief, programs[0]).from_blocks(texts)
        return Program(rewritten, idea) if rewritten else None
    shown = list(map(shown_module, programs))
    chooser = Chooser(texts, brief, shown)
    choice = chooser.choose(complete=not truncated)
    if not choice:
        if chooser.error:
            raise chooser.error
        return None
    others = [module for module in chooser.modules if module is not choice.module]
    return Program(assemble(choice, brief.function_name, others, shown), idea)
