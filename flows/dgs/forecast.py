"""What an LLM's calls are likely to consume, said before any is made."""

from dgs_core.operators import build_prompt
from dgs_core.protocols import Generator
from dgs_core.records import Program, Request, TaskBrief, Usage
from dgs_core.store.accounts import total

USUAL_REPLY_TOKENS = 600
_BYTES_PER_TOKEN = 4
_DRAWS = 256
# Reflections and rewritten descriptions for each sample, at most or at the default settings.
_AUXILIARY_CALLS = {"reevo": 0.65, "mcts-ahd": 1.0}


def auxiliary_calls(method: str, samples: int) -> int:
    """The calls that a method makes besides those for its samples."""
    return round(samples * _AUXILIARY_CALLS.get(method, 0))


def usual_usage(brief: TaskBrief, generator: Generator) -> Usage:
    """One call that shows a parent, and gets a reply, of the usual length."""
    parent = Program("x" * USUAL_REPLY_TOKENS * _BYTES_PER_TOKEN)
    # A ceiling takes each byte of the prompt for a token.
    prompt = build_prompt(brief, "m1", [parent])[::_BYTES_PER_TOKEN]
    # The seed picks one of several models, so the mean over many weighs their prices.
    requests = (Request(prompt, "m1", (), seed, 1.0, USUAL_REPLY_TOKENS) for seed in range(_DRAWS))
    usage = total(*filter(None, map(generator.ceiling, requests)))
    cost = None if usage.cost_usd is None else usage.cost_usd / _DRAWS
    return Usage(usage.input_tokens // _DRAWS, usage.output_tokens // _DRAWS, cost)


def dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 1 else f"${amount:.4f}"
