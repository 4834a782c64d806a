"""Features read off the types and shapes of the arguments.

Everything here only proposes text. The survey runs it, and drops what fails or repeats.
"""

import re
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, permutations, product
from typing import Any

import numpy as np

from dgs_core.generators.builtin.features import OPTIONS, RESERVED, Feature
from dgs_core.generators.builtin.values import (
    MAX_TUPLE,
    Part,
    as_array,
    indexes,
    is_collection,
    is_integer,
    is_number,
    is_numeric,
    is_sequence,
    parts_of,
)

MAX_PAIRED = 6
# These exist for any list of options, and seldom matter.
INCIDENTAL = {"position": 0.25, "option_count": 0.5}


def _prominence(name: str) -> float:
    is_label = name.endswith(("_id", "_index"))
    return INCIDENTAL.get("position" if is_label else name, 1.0)


def _categories(field: Part, values: Sequence[Any]) -> Iterator[tuple[str, str]]:
    """A name and a comparison for each of the few words that a field takes."""
    words = sorted(set(values)) if all(isinstance(value, str) for value in values) else []
    for word in words if 1 < len(words) <= MAX_TUPLE else ():
        label = re.sub("[^a-z0-9]+", "_", word.lower())[:20]
        yield f"{field.name}_is_{label}", f"{field.text} == {str(word)!r}"


def _record_columns(item: Part, loop: str) -> Iterator[tuple[str, str]]:
    """One array for each number in the items that `loop` runs over."""
    for field in parts_of(item):
        if field.always(is_number):
            yield field.name, f"np.array([{field.text} {loop}], float)"
        elif field.always(is_collection) and len(set(map(len, field.samples))) > 1:
            yield f"{field.name}_count", f"np.array([len({field.text}) {loop}], float)"
        for name, test in _categories(field, field.samples):
            yield name, f"np.array([{test} {loop}], float)"
        if field.always(lambda value: is_sequence(value) and all(map(is_number, value))):
            yield f"{field.name}_sum", f"np.array([sum({field.text}) {loop}], float)"


def _table_columns(
    table: Part, keys: Part | None, parts: Sequence[Part]
) -> Iterator[tuple[str, str]]:
    """What a table holds for each option: in the rows that `keys` names, or in all of them."""
    name, first = table.name.removesuffix("_matrix"), table.samples[0]
    if isinstance(first, Mapping) or not table.always(is_numeric):
        if keys is None:
            items = [item for sample in table.samples for item in sample]
            yield from _record_columns(Part(name, "each", items), f"for each in {table.text}")
        else:
            pairs = zip(table.samples, keys.samples, strict=True)
            items = [sample[key] for sample, offered in pairs for key in offered]
            item = Part(name, f"{table.text}[key]", items)
            yield from _record_columns(item, f"for key in {keys.text}")
        return
    array = as_array(table)
    rows = array if keys is None else f"{array}[{keys.text}]"
    if np.ndim(first) == 1:
        yield name, rows
    if np.ndim(first) != 2:
        return
    anchors = [part for part in parts if part.always(is_integer) and indexes(part, table)]
    width = np.shape(first)[1]
    if table.always(lambda sample: np.shape(sample)[1] == len(sample)):
        for anchor in anchors:
            row = f"{array}[{anchor.text}{'' if keys is None else ', ' + keys.text}]"
            yield f"{name}_from_{anchor.name}", row
        if keys is not None:
            rows = f"{rows}[:, {keys.text}]"
    elif width <= MAX_TUPLE and table.always(lambda sample: np.shape(sample)[1] == width):
        yield from ((f"{name}_{column}", f"{rows}[:, {column}]") for column in range(width))
        points = [(anchor.name, f"{array}[{anchor.text}]") for anchor in anchors]
        points += [(p.name, p.text) for p in parts if p.has_lengths([width] * len(p.samples))]
        for label, point in [*points, ("centre", f"{rows}.mean(axis=0)")]:
            yield f"{name}_from_{label}", f"np.linalg.norm({rows} - {point}, axis=1)"
        return
    for summary in ("mean", "max", "min", "std"):
        yield f"{name}_{summary}", f"{rows}.{summary}(axis=1)"


def _option_columns(
    parts: Sequence[Part], options: Part | None, answers: Sequence[Any]
) -> Iterator[tuple[str, str]]:
    lengths = list(map(len, answers if options is None else options.samples))
    aligned = [part for part in parts if part.has_lengths(lengths)]
    if options is not None:
        members = [member for sample in options.samples for member in sample]
        if not any(map(is_number, members)):
            yield from _record_columns(Part("option", "each", members), "for each in options")
    # Distinct whole numbers or names that fit into another argument are taken for its keys.
    keys = [options] if options else [p for p in aligned if p.always(_holds_distinct_keys)]
    for table in parts:
        key = next((key for key in keys if key is not table and indexes(key, table)), None)
        if table in aligned and (key is None or options is None):
            yield from _table_columns(table, None, parts)
        elif key is not None:
            yield from _table_columns(table, key, parts)
    if options is not None or aligned:
        count = f"len({(options or aligned[0]).text})"
        yield from [("position", f"np.arange({count})"), ("option_count", count)]


def _holds_distinct_keys(sample: Any) -> bool:
    plain = all(is_integer(key) or isinstance(key, str) for key in sample)
    return plain and len(set(sample)) == len(sample)


def _matrix_entries(parts: Sequence[Part], answers: Sequence[Any]) -> Iterator[tuple[str, str]]:
    shapes = [np.shape(answer) for answer in answers]
    sides: list[list[tuple[str, str]]] = [[], []]
    for part in parts:
        if part.always(is_numeric) and list(map(np.shape, part.samples)) == shapes:
            matrix = as_array(part)
            name = part.name.removesuffix("_matrix")
            yield name, matrix
            yield f"{name}_rank", f"{matrix}.argsort(axis=1).argsort(axis=1)"
            yield f"{name}_centred", f"{matrix} - {matrix}.mean(axis=0)"
            continue
        for axis, side in enumerate(sides):
            if part.has_lengths([shape[axis] for shape in shapes]):
                side += _table_columns(part, None, ())
    for (row, down), (column, across) in product(*sides):
        if row == column or sides[0] != sides[1]:
            pair = row if row == column else f"{row}_{column}"
            yield f"{pair}_sum", f"np.add.outer({down}, {across})"
            yield f"{pair}_difference", f"np.subtract.outer({down}, {across})"
            yield f"{pair}_gap", f"abs(np.subtract.outer({down}, {across}))"


def _summaries(part: Part) -> Iterator[tuple[str, str]]:
    """Single numbers that describe a collection, even an empty one."""
    name, text = part.name, part.text
    yield f"{name}_count", f"len({text})"
    listed = f"list({text})" if isinstance(part.samples[0], deque) else text
    if not part.always(lambda sample: is_sequence(sample) and all(map(is_number, sample))):
        return
    alphabet = sorted({value for sample in part.samples for value in sample})
    if len(alphabet) <= MAX_TUPLE and all(map(is_integer, alphabet)):
        for value in alphabet:
            label = f"{name}_{value}s".replace("-", "minus_")
            yield label, f"sum(each == {value} for each in {text})"
            places = f"sum(place for place, each in enumerate({text}) if each == {value})"
            yield f"{label}_places", places
        for step in range(1, 4):
            repeats = f"sum(a == b for a, b in zip({text}, {listed}[{step}:]))"
            yield f"{name}_repeats_{step}", repeats
        return
    yield f"{name}_mean", f"sum({text}) / max(len({text}), 1)"
    yield f"{name}_max", f"max({text}, default=0)"
    yield f"{name}_min", f"min({text}, default=0)"
    yield f"{name}_last", f"sum({listed}[-1:])"
    yield f"{name}_change", f"sum({listed}[-1:]) - sum({listed}[-2:][:1])"


def derive_features(
    parts: Sequence[Part], options: Part | None, answers: Sequence[Any]
) -> list[Feature]:
    """What the arguments say about each option, and about the call as a whole."""
    numbers = [(part.name, part.text) for part in parts if part.always(is_number)]
    numbers += [found for part in parts for found in _categories(part, part.samples)]
    if options is None and is_number(answers[0]):
        summaries = [s for part in parts if part.always(is_collection) for s in _summaries(part)]
        found = numbers + summaries
    elif options is None and np.ndim(answers[0]) > 1:
        found = [*_matrix_entries(parts, answers), *numbers]
    else:
        found = list(_option_columns(parts, options, answers))
        # A number that picked a row is a label, and its size means nothing.
        found += [n for n in numbers if not any(f"_from_{n[0]}" in name for name, _ in found)]
    taken = {*RESERVED, OPTIONS, "each", "key", *(part.text for part in parts)}
    features = []
    for name, text in found:
        while name != text and name in taken:
            name += "_each" if not name.endswith("_each") else "_"
        taken.add(name)
        features.append(Feature(name, text, _prominence(name)))
    return features


def pair_features(tables: Mapping[str, Any], varying: Sequence[str]) -> list[Feature]:
    """Differences and ratios, which together are drawn half as often as what they pair."""
    own = [name for name in varying if _prominence(name) == 1][:MAX_PAIRED]
    shared = [name for name in tables if name not in varying and _prominence(name) == 1]
    mixed = list(product(own, shared[:MAX_PAIRED]))
    found = [
        (f"{a}_less_{b}", f"{a} - {b}")
        for a, b in [*mixed, *combinations(own, 2)]
        # Overlapping ranges hint at a common unit.
        if tables[a].min() <= tables[b].max() and tables[b].min() <= tables[a].max()
    ]
    found += [
        (f"{a}_per_{b}", f"{a} / (abs({b}) + 1e-12)")
        for a, b in [*permutations(own, 2), *((b, a) for a, b in mixed)]
        if tables[b].min() > 0
    ]
    prominence = len(own) / max(len(found), 1) / 2
    return [Feature(name.replace("_each", ""), text, prominence) for name, text in found]
