"""Auxiliary calls whose answers go into later prompts."""

from collections.abc import Iterable, Sequence

from dgs_core.extraction.layout import without_reasoning
from dgs_core.records import TaskBrief
from dgs_core.search.context import Context

# A few sentences are asked for. A model that runs on must not swell every later prompt.
MAX_ANSWER_CHARS = 2000


def question(brief: TaskBrief, sections: Iterable[str]) -> str:
    each = "program" if brief.form == "file" else f"{brief.form} `{brief.function_name}`"
    opening = f"You are reviewing heuristics, each a Python {each}, for this problem."
    return "\n\n".join([opening, brief.description.strip(), *sections])


def answers(context: Context, questions: Sequence[str]) -> list[str]:
    """Without the model's reasoning. With the built-in generator, every answer is empty."""
    return [without_reasoning(text).strip()[:MAX_ANSWER_CHARS] for text in context.ask(questions)]
