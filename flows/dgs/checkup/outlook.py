"""What a whole run will take: time, tokens and money."""

import math

from dgs.checkup.findings import Checkup, checking
from dgs.checkup.trials import Subject
from dgs.forecast import USUAL_REPLY_TOKENS, auxiliary_calls, dollars, usual_usage
from dgs_core.config import Settings
from dgs_core.encoders import AUTO, BEHAVIOUR
from dgs_core.methods import makes_edits, uses_encoder
from dgs_core.methods.plus.pace import most_edits
from dgs_core.plurals import counted
from dgs_core.protocols import Generator
from dgs_core.records import TaskBrief

# A run's own work on two cores, rounded from docs/performance.md. Loading a model to time it
# would take longer than all the checks together.
_START_SECONDS = 10.0
_SAMPLE_SECONDS, _GUIDED_SAMPLE_SECONDS, _MODEL_SECONDS = 0.02, 0.07, 0.2
# Candidates do more than a seed does, so a limit should leave them this much more time.
_MARGIN = 5
_LONG_SECONDS = 6 * 3600
_REPLY_SECONDS = 10


def in_units(seconds: float) -> str:
    """To two digits."""
    units = (("days", 86_400), ("hours", 3600), ("min", 60), ("s", 1))
    name, size = next((unit for unit in units if seconds >= 1.5 * unit[1]), ("ms", 0.001))
    return f"{float(f'{seconds / size:.2g}'):,g} {name}"


def _samples(settings: Settings) -> int:
    if makes_edits(settings):
        return settings.budget
    return min(settings.budget, math.ceil(settings.max_evals or settings.budget))


def check_time(checkup: Checkup, subject: Subject) -> None:
    settings, limit = subject.settings, subject.evaluator.limits.cpu_seconds
    checkup.timeout = limit
    if (usual := subject.usual_seconds()) is None:
        return
    checkup.evaluation_seconds, checkup.evaluation_cpu_seconds = seconds, cpu_seconds = usual
    with checking(checkup, "evaluation") as note:
        taken = (
            f"One takes {in_units(seconds)}, and {in_units(cpu_seconds)} of the {limit:g} s of "
            "CPU time that a program may use."
        )
        if _MARGIN * cpu_seconds <= limit:
            note.ok(taken)
        else:
            note.warn(
                f"{taken} Programs that do more will time out. Raise TIMEOUT or --timeout to "
                f"{math.ceil(2 * _MARGIN * cpu_seconds)}, or use fewer or smaller instances."
            )

    samples, own = _samples(settings), _SAMPLE_SECONDS
    if uses_encoder(settings):
        is_a_model = settings.encoder.lower() not in ("ngrams", AUTO, BEHAVIOUR)
        own = _GUIDED_SAMPLE_SECONDS + _MODEL_SECONDS * is_a_model
    evaluations = steps = float(samples)
    if makes_edits(settings):
        evaluations = settings.max_evals or settings.budget
        steps = settings.budget + most_edits(settings)
    checkup.run_seconds = whole = _START_SECONDS + evaluations * seconds + steps * own
    with checking(checkup, "run") as note:
        taken = (
            f"Roughly {in_units(whole)} for {counted(samples, 'sample')}, of which "
            f"{in_units(evaluations * seconds)} go to evaluations."
        )
        if settings.llm.model:
            waiting = _calls(settings) * _REPLY_SECONDS / settings.concurrency
            taken += (
                f" An endpoint that takes {_REPLY_SECONDS} s a reply adds {in_units(waiting)} at "
                f"--concurrency {settings.concurrency}."
            )
        if whole <= _LONG_SECONDS:
            note.ok(taken)
        else:
            note.warn(f"{taken} Fewer or smaller instances, or a lower --budget, would shorten it.")


def _calls(settings: Settings) -> int:
    return _samples(settings) + auxiliary_calls(settings.method, _samples(settings))


def check_spend(
    checkup: Checkup, settings: Settings, endpoint: Generator, brief: TaskBrief | None
) -> None:
    """Without a task, the figures are for one whose description and seed take no room."""
    calls = _calls(settings)
    usage = usual_usage(brief or TaskBrief("", "", "heuristic", ""), endpoint)
    checkup.tokens = tokens = calls * usage.tokens
    checkup.cost_usd = cost = None if usage.cost_usd is None else calls * usage.cost_usd
    taken = (
        f"At {USUAL_REPLY_TOKENS} tokens a reply, {counted(calls, 'call')} take roughly "
        f"{tokens:,} tokens{'' if brief else ' on a small task'}"
    )
    with checking(checkup, "spend") as note:
        shares = [
            cap / need
            for cap, need in ((settings.max_tokens, tokens), (settings.max_cost, cost))
            if cap and need
        ]
        taken += "." if cost is None else f", for {dollars(cost)}."
        if min(shares, default=1) < 1:
            reached = counted(int(min(shares) * _samples(settings)), "sample")
            note.warn(f"{taken} The cap will end the run after about {reached}.")
        elif cost is None:
            note.warn(
                f"{taken} The price is unknown. Give it in dollars per million tokens: "
                "--set llm.input_price=X llm.output_price=Y."
            )
        else:
            note.ok(taken if shares or not cost else f"{taken} --max-cost sets a cap.")
