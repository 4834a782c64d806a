"""What kind of thing an argument or an answer is, and what it is made of."""

import dataclasses
import re
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from datetime import date, datetime, timedelta
from enum import Enum
from types import MemberDescriptorType
from typing import Any, NamedTuple

import numpy as np

MAX_FIELDS = 24
MAX_TUPLE = 6
MAX_DEPTH = 3
# Kinds of value that stand for one number or name, and the text that reaches it.
_READINGS: tuple[tuple[type, str, Callable[[Any], Any]], ...] = (
    (datetime, ".timestamp()", datetime.timestamp),
    (date, ".toordinal()", date.toordinal),
    (timedelta, ".total_seconds()", timedelta.total_seconds),
    (Enum, ".name", lambda member: member.name),
)
_ATTRIBUTES = (property, MemberDescriptorType)  # the second is a slot
# A reading adds nothing to a feature's name.
_UNNAMED = re.compile(r"\.\w+\(\)$")


def is_integer(value: object) -> bool:
    return isinstance(value, int | np.integer) and not isinstance(value, bool)


def is_number(value: object) -> bool:
    return isinstance(value, int | float | np.integer | np.floating | np.bool_)


def is_sequence(value: object) -> bool:
    return isinstance(value, list | tuple | range | deque) or (
        isinstance(value, np.ndarray) and value.ndim > 0
    )


def is_collection(value: object) -> bool:
    return is_sequence(value) or isinstance(value, Set | Mapping)


def is_pandas(value: object, kind: str) -> bool:
    return type(value).__name__ == kind and type(value).__module__.startswith("pandas")


def is_numeric(value: object) -> bool:
    """Whether the value is a number, or a rectangular array of numbers."""
    try:
        return np.asarray(value).dtype.kind in "biuf"
    except ValueError:
        return False


class Part(NamedTuple):
    """An argument or a piece of one, with its value in each sample."""

    name: str
    text: str
    samples: Sequence[Any]

    def always(self, test: Callable[[Any], object]) -> bool:
        return all(map(test, self.samples))

    def has_lengths(self, lengths: Sequence[int]) -> bool:
        return self.always(is_sequence) and list(map(len, self.samples)) == list(lengths)


def fields_of(value: Any) -> dict[str, Any]:
    """A record's fields, by the text that reaches each. Empty for anything else."""
    if isinstance(value, Mapping):
        named = len(value) <= MAX_FIELDS and all(isinstance(key, str) for key in value)
        return {f"[{key!r}]": value[key] for key in sorted(value)} if named else {}
    for kind, access, read in _READINGS:
        if isinstance(value, kind):
            return {access: read(value)}
    if is_pandas(value, "DataFrame"):
        columns = {f"[{name!r}].to_numpy()": value[name] for name in value.columns[:MAX_FIELDS]}
        return {k: v.to_numpy() for k, v in {".index.to_numpy()": value.index, **columns}.items()}
    if is_pandas(value, "Series"):
        return fields_of(value.to_dict()) or {".to_numpy()": value.to_numpy()}
    if is_number(value) or isinstance(value, np.ndarray):
        return {}
    if dataclasses.is_dataclass(value):
        names = [field.name for field in dataclasses.fields(value)]
    elif isinstance(value, tuple) and not hasattr(value, "_fields"):
        return {f"[{i}]": item for i, item in enumerate(value)} if len(value) <= MAX_TUPLE else {}
    else:
        names = list(getattr(value, "_fields", None) or getattr(value, "__dict__", ()))
    for base in type(value).__mro__:
        names += [name for name, member in vars(base).items() if isinstance(member, _ATTRIBUTES)]
    fields: dict[str, Any] = {}
    for name in names:
        with suppress(Exception):  # a property may do anything
            fields |= {} if name.startswith("_") else {f".{name}": getattr(value, name)}
    return fields


def parts_of(part: Part, depth: int = MAX_DEPTH) -> Iterator[Part]:
    """The part itself, then the fields that it has in every sample."""
    yield part
    records = [fields_of(sample) for sample in part.samples] if depth else []
    if records and all(record.keys() == records[0].keys() for record in records):
        for access in records[0]:
            words = re.sub("[^A-Za-z0-9]+", "_", _UNNAMED.sub("", access)).strip("_")
            words = words or ("value" if part.name == part.text else "")
            name = f"{part.name}_{words}".removesuffix("_")
            field = Part(name, part.text + access, [record[access] for record in records])
            yield from parts_of(field, depth - 1)


def as_array(part: Part) -> str:
    is_array = isinstance(part.samples[0], np.ndarray)
    return part.text if is_array else f"np.asarray({part.text})"


def _same(first: Any, second: Any, depth: int = MAX_DEPTH) -> bool:
    """Recorded answers are copies, and a user's class need not define equality."""
    if is_number(first) or isinstance(first, str):
        return (is_number(second) or isinstance(second, str)) and bool(first == second)
    if type(first) is not type(second):
        return False
    if isinstance(first, np.ndarray):
        return np.array_equal(first, second)
    ours, theirs = fields_of(first), fields_of(second)
    if not ours or ours.keys() != theirs.keys():
        return not depth or bool(first == second)
    return not depth or all(_same(ours[key], theirs[key], depth - 1) for key in ours)


def position_of(member: object, collection: Any) -> int | None:
    return next((place for place, other in enumerate(collection) if _same(member, other)), None)


def picks(answers: Sequence[Any], offered: Sequence[Any]) -> bool:
    """Whether each answer is one of the things offered in its call."""
    return all(position_of(*pair) is not None for pair in zip(answers, offered, strict=True))


def orders(answers: Sequence[Any], offered: Sequence[Any]) -> bool:
    """Whether each answer lists all the things offered in its call."""
    for answer, things in zip(answers, offered, strict=True):
        if not is_sequence(answer) or len(answer) != len(things):
            return False
        if all(map(is_integer, answer)):
            if not all(map(is_integer, things)) or sorted(answer) != sorted(things):
                return False
        elif any(map(is_number, answer)) or not picks(answer, [things] * len(answer)):
            return False
    return True


def indexes(keys: Part, table: Part) -> bool:
    """Whether the key, or each of the keys, is found in the table in every sample."""
    for offered, sample in zip(keys.samples, table.samples, strict=True):
        for key in offered if is_collection(offered) else [offered]:
            if isinstance(sample, Mapping):
                if not isinstance(key, int | np.integer | str | tuple) or key not in sample:
                    return False
            elif not (is_sequence(sample) and is_integer(key) and 0 <= key < len(sample)):
                return False
    return True
