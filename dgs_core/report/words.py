"""Phrases for amounts and for who wrote a program."""

from dgs_core.export import in_words
from dgs_core.records import BUILT_IN
from dgs_core.store.history import GIVEN

DROPPED = {"repeat": "skipped as a repeat", "screened": "screened out", "raced": "stopped early"}


def writer(model: str) -> str:
    """The seed has no model."""
    return in_words(model or GIVEN)


def credit(generator: str) -> str:
    """So that nobody takes the built-in generator's results for an LLM's."""
    remark = " (genetic programming, not an LLM)" if generator == BUILT_IN else ""
    return in_words(generator) + remark


def dollars(cost_usd: float | None) -> str:
    return "unknown cost" if cost_usd is None else f"${cost_usd:.4f}"


def spend(tokens: int | None, cost_usd: float | None) -> str:
    counted = "unknown tokens" if tokens is None else f"{tokens:,} tokens"
    return f"{counted}, {dollars(cost_usd)}"


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{1000 * seconds:.3g} ms" if seconds < 0.9995 else "1 s"
    if seconds < 120:
        return f"{seconds:.3g} s"
    return f"{seconds / 60:.3g} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
