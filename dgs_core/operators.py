"""The operators: how many parents each takes, and how it asks an LLM for a child."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from dgs_core.errors import InputError, unknown_name
from dgs_core.extraction import edits, regions
from dgs_core.records import Program, TaskBrief

__all__ = [
    "BUILT_IN_OPERATORS",
    "FREE_EDITS",
    "OPERATORS",
    "REPAIR",
    "SPLICE",
    "TUNE",
    "Operator",
    "build_prompt",
    "fenced",
    "operator_named",
    "register_operator",
    "sample_prompt",
    "shown",
    "stand_in",
]

# DGS scores every set of this many programs in the pool, and their number grows fast.
MAX_ARITY = 3
_COST = (
    "The result is a cost: the lower, the better. Any score that you are shown is that cost "
    "negated, so a higher score is better."
)


@dataclass(frozen=True)
class Operator:
    """One way to get a child from `arity` parents.

    Attributes:
        along_path: The parents are a program and its ancestors: `arity` of them or more.
        like: For a user's operator, the one that the built-in generator applies in its place.
    """

    arity: int
    instruction: str
    along_path: bool = False
    like: str | None = None

    def takes(self, parents: int) -> bool:
        return parents >= self.arity if self.along_path else parents == self.arity


OPERATORS: dict[str, Operator] = {
    "i1": Operator(
        0,
        "Invent a new heuristic for this problem. The code above only shows the interface: "
        "think about what makes a decision good in the long run, and do better than it does.",
    ),
    "m1": Operator(
        1,
        "Improve this heuristic by adding something that it lacks: a new mechanism, a new term in "
        "its formula or a new step. Keep what already works.",
    ),
    "m2": Operator(
        1,
        "Improve this heuristic without changing its structure. Find the constants and equations "
        "that most affect its decisions, and give them different values or forms.",
    ),
    "e1": Operator(
        2,
        "Design a heuristic that works on a different principle from both of these. Do not adjust "
        "or blend them: use information or reasoning that neither uses.",
    ),
    "e2": Operator(
        2,
        "Work out what each of these heuristics does well, and combine those strengths in one new "
        "heuristic that should beat both.",
    ),
    "s1": Operator(
        2,
        "These heuristics are stages of one line of development. Work out which of their ideas "
        "helped, and bring those together in one new heuristic that should beat them all.",
        along_path=True,
    ),
}
BUILT_IN_OPERATORS = tuple(OPERATORS)
# These take no sample: the child is made from its parents' code.
FREE_EDITS = TUNE, SPLICE = "tune", "splice"
# Asks an LLM to correct a program that failed.
REPAIR = "repair"


def operator_named(name: str) -> Operator:
    if name not in OPERATORS:
        error = unknown_name("operator", name, OPERATORS)
        raise InputError(f"{error} One of your own needs register_operator() first.")
    return OPERATORS[name]


def register_operator(
    name: str, instruction: str, *, parents: int = 1, like: str | None = None
) -> None:
    """Add an operator for `search.operators` and for methods. A later call replaces an earlier.

    Args:
        instruction: What the prompt asks for, after it has shown the parents.
        like: What the built-in generator, which reads no prompts, does instead. By default m1 for
            one parent and e2 for more.
    """
    if not re.fullmatch(r"[a-z][a-z0-9_-]{0,31}", name):
        raise InputError(
            f"An operator cannot be named {name!r}. Use up to 32 lower-case letters, digits, "
            "'-' and '_', with a letter first."
        )
    if name in (*BUILT_IN_OPERATORS, *FREE_EDITS, REPAIR, "seed", "start"):
        raise InputError(f"The name {name!r} is taken. Give your operator another.")
    if not isinstance(instruction, str) or not instruction.strip():
        raise InputError(f"Operator {name} needs an instruction: the text that asks for the child.")
    if not isinstance(parents, int) or not 1 <= parents <= MAX_ARITY:
        raise InputError(f"Operator {name} cannot take {parents!r} parents. Give 1 to {MAX_ARITY}.")
    if like is not None and like not in BUILT_IN_OPERATORS:
        raise unknown_name(f"operator for {name} to be like", like, BUILT_IN_OPERATORS)
    like = like or ("m1" if parents == 1 else "e2")
    OPERATORS[name] = Operator(parents, instruction.strip(), like=like)


def stand_in(name: str) -> str:
    """The operator that the built-in generator applies for this one."""
    return "m1" if name == REPAIR else operator_named(name).like or name


def build_prompt(
    brief: TaskBrief, operator: str, parents: Sequence[Program], instruction: str | None = None
) -> str:
    """The whole prompt for one sample. `parents` come best first."""
    chosen, count = operator_named(operator), len(parents)
    if not chosen.takes(count):
        raise ValueError(f"{operator} takes {chosen.arity} parents, but got {count}.")
    sections = [
        shown("The current heuristic" if count == 1 else f"Heuristic {rank} of {count}", parent)
        for rank, parent in enumerate(parents, 1)
    ]
    return sample_prompt(brief, [*sections, instruction or chosen.instruction])


def sample_prompt(brief: TaskBrief, request: Iterable[str], answer: str | None = None) -> str:
    """The task, the sections of `request`, then the form of the `answer` and its rules."""
    is_file, name = brief.form == "file", brief.function_name
    form = "program" if is_file else brief.form
    libraries = ", ".join(("NumPy", "SciPy", *brief.packages))
    # What a task's prompts share comes first, where providers' prefix caches can reuse it.
    sections = [
        f"You are designing a heuristic, as a Python {form}, for this problem.",
        brief.description.strip(),
        *([_COST] if brief.minimise else []),
        "This is the program to begin with:"
        if is_file
        else f"The {form} is `{name}`. This simple version shows its interface:",
        fenced(brief.template),
        *request,
        answer
        or "Answer in two parts, and add nothing else:\n"
        f"1. Your idea in one sentence, inside curly braces.\n2. {_code_wanted(brief)}",
        f"{_what_to_keep(brief)} "
        f"You may import {libraries} and the standard library. The code runs under a time limit, "
        "so keep it fast. Leave out tests, usage examples and printing.",
    ]
    return "\n\n".join(sections)


def _code_wanted(brief: TaskBrief) -> str:
    if brief.form != "file":
        return (
            f"One Python code block with the complete {brief.form} `{brief.function_name}` and "
            "every import and helper that it needs."
        )
    if brief.asks_for_edits:
        return (
            "Your changes to the best program above, as one or more edits in this form:\n"
            f"{edits.SEARCH}\nlines copied exactly from that program\n{edits.DIVIDER}\n"
            f"the lines that replace them\n{edits.REPLACE}"
        )
    if regions.split(brief.template).is_marked:
        return "One Python code block with all of each marked block, between its two markers."
    return "One Python code block with the complete program."


def _what_to_keep(brief: TaskBrief) -> str:
    if brief.form == "function":
        return "Keep the function's name, its parameters and the kind of value that it returns."
    if brief.form == "class":
        return "Keep the class's name, and its methods' names, parameters and kinds of result."
    rules = ["Keep the names, parameters and kinds of result of its functions and classes."]
    if regions.split(brief.template).is_marked:
        rules.append(
            f"Change only what lies between {regions.START} and {regions.END}, and put any new "
            "import there too: the rest stays as it is."
        )
    if brief.max_characters:
        rules.append(f"The whole program may have {brief.max_characters:,} characters.")
    return " ".join(rules)


def shown(title: str, program: Program) -> str:
    return f"{title}: {program.idea}".rstrip() + "\n" + fenced(program.code)


def fenced(code: str) -> str:
    longest = max(map(len, re.findall("`+", code)), default=0)
    fence = "`" * max(3, longest + 1)
    return f"{fence}python\n{code.strip()}\n{fence}"
