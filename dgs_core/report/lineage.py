"""The data behind the lineage graph: a line for each program, and texts unpacked on a click."""

import base64
import gzip
from collections.abc import Sequence
from dataclasses import dataclass
from heapq import nlargest
from math import inf

import msgspec

from dgs_core.audit.lineage import ancestry, describe
from dgs_core.records import BUILT_IN, Candidate
from dgs_core.report.plain import printable
from dgs_core.report.reasons import OPERATOR_MEANINGS, reason_for
from dgs_core.report.words import DROPPED, spend, writer
from dgs_core.stages import Acquisition
from dgs_core.store.blobs import Blobs
from dgs_core.store.history import EDITED, GIVEN, History

MOST_WITH_TEXTS = 5000
# Enough that a prompt's repeated parts compress away, and few enough to unpack at once.
_PROGRAMS_A_BUNDLE = 100


@dataclass(frozen=True)
class Lineage:
    """Each part is JSON, gzipped, in Base64: so no text in it can be taken for HTML."""

    title: str
    index: str
    bundles: list[str]


def lineage_of(
    history: History, blobs: Blobs, programs: Sequence[Candidate], title: str = ""
) -> Lineage:
    """`programs` are in the order of their steps, and include all their parents."""
    detailed = _with_texts(history, programs)
    place = {program.id: number for number, program in enumerate(detailed)}
    nodes = [
        {
            "id": program.id,
            "step": program.step,
            "operator": printable(program.action.operator),
            "parents": program.action.parents,
            "score": program.score,
            "failure": program.failure and program.failure.kind,
            "dropped": program.dropped and DROPPED[program.dropped],
            "bundle": place[program.id] // _PROGRAMS_A_BUNDLE if program.id in place else None,
        }
        for program in programs
    ]
    index = {
        "run": history.run_id,
        "winner": history.best and history.best.id,
        "forks": [fork.step for fork in history.started.forks],
        "meanings": OPERATOR_MEANINGS,
        "nodes": nodes,
    }
    bundles = [
        packed({p.id: _texts(history, blobs, p) for p in detailed[at : at + _PROGRAMS_A_BUNDLE]})
        for at in range(0, len(detailed), _PROGRAMS_A_BUNDLE)
    ]
    return Lineage(title, packed(index), bundles)


def packed(data: object) -> str:
    return base64.b64encode(gzip.compress(msgspec.json.encode(data), 5, mtime=0)).decode()


def _with_texts(history: History, programs: Sequence[Candidate]) -> list[Candidate]:
    """In a very long run, the winner's ancestors come first, and then the highest scores."""
    ancestors = {p.id for p in ancestry(history, history.best)} if history.best else set()
    chosen = nlargest(
        MOST_WITH_TEXTS,
        programs,
        key=lambda p: (p.id in ancestors, -inf if p.score is None else p.score),
    )
    return sorted(chosen, key=lambda program: program.step)


def _texts(history: History, blobs: Blobs, program: Candidate) -> dict[str, object]:
    found = describe(history, blobs, program)
    is_paid = found.model not in ("", BUILT_IN, GIVEN, EDITED)
    texts = {
        "idea": found.idea,
        "code": found.code or "",
        "diff": found.diff or "",
        "prompt": found.prompt,
        "reply": found.reply,
        "output": found.output,
        "error": found.error.message if found.error else "",
        "why": reason_for(history, program),
        "writer": writer(found.model)
        + (f" ({spend(found.tokens, found.cost_usd)})" if is_paid else "")
        + ("" if found.run_id == history.run_id or found.step < 0 else f", in run {found.run_id}"),
    }
    actions = [found.acquisition, *found.runners_up] if found.acquisition else []
    return {name: printable(text) for name, text in texts.items()} | {
        "actions": [_action(row) for row in actions]
    }


def _action(row: Acquisition) -> dict[str, object]:
    terms = row.value, row.utility, row.utility_bonus, row.transition_bonus
    return {
        "operator": printable(row.action.operator),
        "parents": row.action.parents,
        "terms": [f"{term:.4g}" for term in terms],
        "predicted": f"{row.predicted_score:.6g}",
        "pending": row.pending,
    }
