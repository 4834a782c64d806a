"""A run's tables of operators, failures, spend and time. A study shares some of them."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import msgspec

from dgs_core.analysis.outcomes import Sample
from dgs_core.records import BUILT_IN, Candidate, Reply, Usage
from dgs_core.report.page import Cell, Table
from dgs_core.report.reasons import OPERATOR_MEANINGS
from dgs_core.report.words import dollars, duration
from dgs_core.stages import ASK, GENERATE, moment
from dgs_core.store.accounts import total
from dgs_core.store.history import EDITED, GIVEN, History

_CAUSES = {
    "empty": "The reply was empty",
    "refusal": "The model refused",
    "truncated": "The reply hit its token limit",
    "no_code": "The reply held no program",
    "syntax": "Syntax error",
    "ambiguous": "Unclear which function was meant",
    "too_large": "The program was too large",
    "unmatched_edit": "An edit did not match the program",
    "context_overflow": "The prompt was too long",
    "exception": "It raised an exception",
    "exit": "It exited",
    "crash": "It crashed",
    "timeout": "It ran out of time",
    "memory": "It ran out of memory",
    "forbidden": "It tried something forbidden",
    "illegal_answer": "Its answer broke the task's rules",
    "oversized_result": "Its answer was too large",
}
_STAGES = {
    "generate": "Writing programs",
    "ask": "Auxiliary calls",
    "evaluate": "Scoring on the training set",
    "encode": "Encoding programs",
    "train-utility": "Training the utility surrogate",
    "train-transition": "Training the transition surrogate",
    "score-actions": "Choosing actions",
    "test": "Scoring on the test sets",
}
_LONGEST_EXAMPLE = 160


def share(part: float, whole: float) -> Cell:
    fraction = part / whole if whole else 0.0
    return Cell(f"{fraction:.0%}", bar=fraction)


def operators(samples: Sequence[Sample]) -> Table:
    """A run's first valid program is no new best, as in a study's analysis."""
    used, valid, improved = Counter[str](), Counter[str](), Counter[str]()
    before = None
    for sample in samples:
        used[sample.operator] += 1
        valid[sample.operator] += sample.is_valid
        improved[sample.operator] += before is not None and sample.best != before
        before = sample.best
    rows: list[list[Cell | str]] = [
        [
            name,
            OPERATOR_MEANINGS.get(name, "your own"),
            share(number, len(samples)),
            *(f"{tally[name]:,}" for tally in (used, valid, improved)),
        ]
        for name, number in used.most_common()
    ]
    return Table(("Operator", "Asks for", "Share", "Steps", "Valid", "New bests"), rows, (3, 4, 5))


def failures(candidates: Sequence[Candidate]) -> Table:
    """Each cause with its commonest message, which links to the first program that gave it."""
    by_kind: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    kinds = Counter[str]()
    for candidate in candidates:
        if failure := candidate.failure:
            kinds[failure.kind] += 1
            by_kind[failure.kind][failure.message].append(candidate.id)
    rows: list[list[Cell | str]] = []
    for kind, number in kinds.most_common():
        message, programs = max(by_kind[kind].items(), key=lambda item: len(item[1]))
        example = message[:_LONGEST_EXAMPLE] + "…" * (len(message) > _LONGEST_EXAMPLE)
        link = Cell(example or "Show one", "prose", program=programs[0])
        rows.append([*cause(kind, number, len(candidates)), link])
    return Table(("Cause", "Samples", "Commonest message"), rows, (1,))


def cause(kind: str, number: int, samples: int) -> list[Cell | str]:
    return [_CAUSES.get(kind, kind), f"{number:,} ({number / max(samples, 1):.1%})"]


def models(history: History) -> Table:
    """The calls that this run paid for, so not those that a fork inherited."""
    usages: dict[tuple[str, str], list[Usage | None]] = defaultdict(list)
    for (step, stage, _), staged in history.staged.items():
        if stage in (GENERATE.name, ASK.name) and moment(step, stage) >= history.own_start:
            reply = msgspec.json.decode(staged.result, type=Reply)
            if reply.model not in (BUILT_IN, GIVEN, EDITED):
                purpose = "samples" if stage == GENERATE.name else "auxiliary"
                usages[reply.model, purpose].append(reply.usage)
    rows = []
    for (model, purpose), calls in usages.items():
        amounts = ["unknown"] * 3
        if None not in calls:
            used = total(*filter(None, calls))
            amounts = [f"{used.input_tokens:,}", f"{used.output_tokens:,}", dollars(used.cost_usd)]
        rows.append([model, purpose, f"{len(calls):,}", *amounts])
    return Table(("Model", "For", "Calls", "Tokens in", "Tokens out", "Cost"), rows, (2, 3, 4, 5))


def stages(seconds: Mapping[str, float]) -> Table:
    whole = sum(seconds.values())
    rows: list[list[Cell | str]] = [
        [_STAGES.get(stage, stage), duration(taken), share(taken, whole)]
        for stage, taken in sorted(seconds.items(), key=lambda item: -item[1])
    ]
    caption = "Wall-clock time, summed over steps. Stages that ran side by side each count in full."
    return Table(("Stage", "Time", "Share"), rows, (1,), caption)
