"""What a heuristic picks from or orders, read off its arguments and the seed's answers."""

import ast
from collections.abc import Sequence, Set
from typing import Any, NamedTuple

from dgs_core.generators.builtin.derive_masks import ALL, column_masks, loop_masks
from dgs_core.generators.builtin.features import OPTIONS, Feature
from dgs_core.generators.builtin.values import (
    Part,
    indexes,
    is_collection,
    is_integer,
    is_number,
    is_sequence,
    orders,
    picks,
    position_of,
)


class _Offer(NamedTuple):
    """The argument, the text that lists its options, and the tables that those index."""

    part: Part
    everything: str
    tables: list[Part]


def derive_options(
    parts: Sequence[Part],
    answers: Sequence[Any],
    seed: ast.AST,
    scopes: Sequence[dict[str, Any]],
    *,
    may_pass: bool,
) -> list[Feature]:
    """The lines that define `options`. Empty if the answers neither pick nor order."""
    found = _members(parts, answers) or _positions(parts, answers)
    if not found:
        return []
    everything = Feature(ALL, found.everything, 0)
    listed = everything.evaluate(scopes)
    whole = all(map(is_integer, answers))
    rules = []
    if picks(answers, listed):
        places = list(map(position_of, answers, listed))
        rules = loop_masks(found.part, seed, scopes, places)
        if whole and not rules:
            rules = column_masks(found.tables, parts, answers, seed)
    if not rules:
        return [Feature(OPTIONS, found.everything, 0)]
    allowed = f"{ALL}[_allowed]" if whole else f"[{ALL}[i] for i in np.flatnonzero(_allowed)]"
    return [
        everything,
        Feature("_allowed", " & ".join(rules), 0),
        Feature(OPTIONS, allowed if may_pass else f"{allowed} if _allowed.any() else {ALL}", 0),
    ]


def _collections(parts: Sequence[Part]) -> list[Part]:
    """Smallest first: of two that hold the answer, the smaller is the one to choose from."""
    collections = [part for part in parts if part.always(is_collection)]
    return sorted(collections, key=lambda part: sum(map(len, part.samples)))


def _members(parts: Sequence[Part], answers: Sequence[Any]) -> _Offer | None:
    """The members of an argument."""
    for part in _collections(parts):
        if not (picks(answers, part.samples) or orders(answers, part.samples)):
            continue
        members = [member for sample in part.samples for member in sample]
        if not any(map(is_number, members)):
            unordered = isinstance(part.samples[0], Set)
            listed = f"sorted({part.text}, key=repr)" if unordered else f"list({part.text})"
            return _Offer(part, listed, [])
        if all(map(is_integer, members)) and part.always(lambda s: len(set(s)) == len(s)):
            listed = part.text if part.always(is_sequence) else f"sorted({part.text})"
            tables = [table for table in parts if table is not part and indexes(part, table)]
            return _Offer(part, f"np.array({listed}, int)", tables)
    return None


def _positions(parts: Sequence[Part], answers: Sequence[Any]) -> _Offer | None:
    """The positions in an argument."""
    for part in _collections(parts):
        lengths = list(map(len, part.samples))
        places = [range(length) for length in lengths]
        if part.always(is_sequence) and (picks(answers, places) or orders(answers, places)):
            tables = [table for table in parts if table.has_lengths(lengths)]
            return _Offer(part, f"np.arange(len({part.text}))", tables)
    return None
