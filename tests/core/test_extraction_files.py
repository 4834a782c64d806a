"""Replies for tasks that ask for a class, or for new text in a file's evolve blocks."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from dgs_core.extraction import complete_program, extract, regions
from dgs_core.operators import build_prompt
from dgs_core.records import Failure, Program, Reply, TaskBrief

START, END = "# EVOLVE-BLOCK-START\n", "# EVOLVE-BLOCK-END\n"
OLD, NEW = "def height(x):\n    return x\n", "def height(x):\n    return 2 * x\n"
TAIL = '\ndef run():\n    return height(3)\n\nif __name__ == "__main__":\n    print(run())\n'
ONE = f"import os\n\n{START}{OLD}{END}{TAIL}"
WIDTH = "def width():\n    return 1\n"
TWO = f"{START}{OLD}{END}\nLIMIT = 5\n\n{START}{WIDTH}{END}{TAIL.replace('(3)', '(3) * width()')}"
NESTED = f"def run():\n    x = 3\n    {START}    y = x\n    {END}    return y\n"
PLAIN = OLD + TAIL


def brief(template, **fields):
    return TaskBrief("tower", "Make it tall.", "", template, form="file", **fields)


def block(code):
    return f"```python\n{code}```\n"


def edit(old, new):
    return f"<<<<<<< SEARCH\n{old}\n=======\n{new}\n>>>>>>> REPLACE\n"


def extracted(template, text, parents=(), truncated=False, **fields):
    programs = [Program(code) for code in parents]
    return extract(Reply(text, "model", truncated=truncated), brief(template, **fields), programs)


def result_of(program):
    exec(program.code, namespace := {"__name__": "program"})
    return namespace["run"]()


WHOLE = ONE.replace(OLD, NEW)
USES_MATH = "def height(x):\n    return math.floor(2 * x)\n"
REPLIES = {
    "a block": (ONE, block(NEW)),
    "a block with markers": (ONE, block(START + NEW + END)),
    "without its end marker": (ONE, block(START + NEW)),
    "unfenced": (ONE, f"Here it is.\n\n{NEW}"),
    "the whole file": (ONE, block(WHOLE)),
    "the whole file without markers": (ONE, block(regions.without_markers(WHOLE))),
    "a changed outside": (ONE, block(WHOLE.replace("height(3)", "99"))),
    "the same without markers": (ONE, block(NEW + TAIL.replace("height(3)", "99"))),
    "an echo first": (ONE, block(ONE) + "becomes\n" + block(WHOLE)),
    "a usage example last": (ONE, block(NEW) + block("print(height(1))\n")),
    "an import outside": (ONE, block("import math\n" + ONE.replace(OLD, USES_MATH))),
    "a helper outside": (ONE, block(WHOLE.replace("2 * x", "two() * x") + "def two(): return 2\n")),
    "an edit": (ONE, edit("    return x", "    return 2 * x")),
    "a fenced edit": (ONE, block(edit("    return x", "    return 2 * x"))),
    "an edit without indentation": (ONE, edit("return x", "y = 2\nreturn y * x")),
    "an edit with CRLF": (ONE, edit("    return x ", "    return 2 * x").replace("\n", "\r\n")),
    "edits in turn": (ONE, edit("return x", "return 5") + edit("return 5", "return 6")),
    "an edit outside too": (ONE, edit("return x", "return 6") + edit("height(3)", "99")),
    "an edit that imports": (
        ONE,
        edit("import os", "import math") + edit("return x", "return math.floor(6.5)"),
    ),
    "an edit that drops a marker": (ONE, edit((START + OLD).rstrip(), NEW)),
    "both blocks": (TWO, block(START + NEW + END) + block(START + WIDTH + END)),
    "one of two blocks": (TWO, block(f"{START}def width():\n    return 2\n{END}")),
    "two blocks without markers": (TWO, block(f"def width():\n    return 1\n\nLIMIT = 5\n{NEW}")),
    "an indented block": (NESTED, block("y = 2 * x\n")),
    "an indented block with markers": (NESTED, block(f"{START}y = 2 * x\n{END}")),
    "its function without markers": (
        NESTED,
        block("def run():\n    x = 3\n    y = 6\n    return y\n"),
    ),
    "an import for it": (NESTED, block("import math\n" + NESTED.replace("= x", "= math.floor(6)"))),
    "a file without blocks": (PLAIN, block(NEW + TAIL)),
    "one function of it": (PLAIN, block(NEW)),
    "an edit of it": (PLAIN, edit("height(3)", "height(6)")),
}


@pytest.mark.parametrize(("template", "text"), REPLIES.values(), ids=REPLIES)
def test_a_reply_changes_the_blocks_and_nothing_else(template, text):
    program = extracted(template, f"{{Twice as tall.}}\n{text}")
    assert (result_of(program), program.idea) == (6, "Twice as tall.")
    assert regions.split(program.code).fixed == regions.split(template).fixed


def test_edits_apply_to_the_parent_that_they_match():
    parents = [ONE.replace("return x", f"return {n}") for n in (7, 8)]
    assert result_of(extracted(ONE, edit("return 8", "return 8 + 1"), parents)) == 9
    assert result_of(extracted(ONE, edit("def height(x):", "def height(y):"), parents)) == 7


def test_a_block_that_a_reply_leaves_out_stays_as_in_the_parent():
    parent = TWO.replace("return 1", "return 10")
    assert result_of(extracted(TWO, block(NEW), [parent])) == 60


def test_an_edit_prefers_a_match_inside_a_block():
    template = f"def other(x):\n    return x\n{ONE}"
    assert result_of(extracted(template, edit("    return x", "    return 6"))) == 6


@pytest.mark.parametrize(
    ("text", "more", "kind"),
    [
        (edit("return x", "return 6") + edit("return z", "return 6"), {}, "unmatched_edit"),
        (edit("", "return 6"), {}, "unmatched_edit"),
        (edit("return x", "return 6"), {"truncated": True}, "truncated"),
        (edit("return x", "return 6").partition(">>>")[0], {}, "syntax"),
        (edit("return x", "return ("), {}, "syntax"),
        (f"```python\n{START}{NEW}", {"truncated": True}, "truncated"),
        (block(OLD) + block("def height(x:\n"), {}, "syntax"),
        (block("print(run())\n"), {}, "no_code"),
        (block(NEW), {"max_characters": len(ONE)}, "too_large"),
    ],
)
def test_a_reply_that_makes_no_program_says_why(text, more, kind):
    assert extracted(ONE, text, **more).kind == kind


PIECES = [
    START,
    END,
    OLD,
    NEW,
    TAIL,
    "```python\n",
    "```\n",
    "    y = 1\n",
    "'''",
    "import a\n",
    "\\",
]
PIECES += ["<<<<<<< SEARCH\n", "=======\n", ">>>>>>> REPLACE\n", "    return x\n", "Words.\n", "\f"]


@settings(derandomize=True, max_examples=400, deadline=None)
@given(st.sampled_from([ONE, TWO, NESTED, PLAIN]), st.lists(st.sampled_from(PIECES), max_size=10))
def test_no_reply_raises_or_changes_the_outside(template, pieces):
    program = extracted(template, "".join(pieces))
    if not isinstance(program, Failure):
        assert regions.split(program.code).fixed == regions.split(template).fixed


def test_a_users_file_is_scored_as_it_is():
    assert complete_program(WHOLE, brief(ONE)).code == WHOLE


def test_a_prompt_asks_for_the_form_that_the_task_prefers():
    edits, blocks = (build_prompt(brief(ONE, asks_for_edits=x), "i1", []) for x in (True, False))
    assert "<<<<<<< SEARCH" in edits
    assert "<<<<<<< SEARCH" not in blocks
    assert "Change only what lies between" in blocks
    assert "EVOLVE" not in build_prompt(brief(PLAIN), "i1", [])


SOLVER = "class Solver:\n    def solve(self):\n        return 1\n"
BETTER = SOLVER.replace("1", "helper()")
HELPER = "def helper():\n    return 6\n"


@pytest.mark.parametrize(
    "text",
    [
        block(HELPER + BETTER + "print(Solver().solve())\n"),
        block(HELPER) + block(BETTER) + block(SOLVER),
        block(HELPER + BETTER.replace("Solver", "Solver_v2")),
        block(
            "class Part:\n    size = 6\n"
            + SOLVER.replace("Solver", "Mine").replace("1", "Part.size")
        ),
    ],
)
def test_a_class_can_be_what_is_asked_for(text, capsys):
    wanted = replace(brief(SOLVER), function_name="Solver", form="class")
    exec(extract(Reply(text, "model"), wanted).code, namespace := {})
    assert (namespace["Solver"]().solve(), capsys.readouterr().out) == (6, "")
    assert extract(Reply(block(HELPER), "model"), wanted).kind == "no_code"
    assert "the complete class `Solver`" in build_prompt(wanted, "i1", [])
