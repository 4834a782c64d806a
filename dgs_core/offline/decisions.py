"""Lines up what programs answered on the same states, so that their decisions can be counted."""

import hashlib
from collections.abc import Sequence
from itertools import zip_longest

import numpy as np
from numpy.typing import NDArray

from dgs_core.records import Evaluation

# What is kept of one answer: a whole number or a word for a choice, a float for a rating.
Reading = list[int | float | str]
# A rating is compared with those of the states this far ahead.
_SHIFTS = (1, 7, 29, 53)
SIGNS_PER_STATE = len(_SHIFTS)


class Answers(Evaluation, frozen=True):
    """An evaluation on recorded states: no score, but a reading for each, or a failure."""

    readings: tuple[Reading, ...] = ()


def decision_table(answers: Sequence[Answers], seed: Sequence[Reading]) -> NDArray[np.int64]:
    """`programs x decisions`. Two programs decided alike where their numbers are equal.

    A lone number is a choice, or else a rating that only matters beside others. Then the decision
    is whether it lies above or below the next state's.
    """
    is_rating = _are_ratings(answers, seed)
    rows = [_compared(each.readings) if is_rating else each.readings for each in answers]
    columns = []
    for state, expected in enumerate(seed):
        readings = [row[state][: len(expected)] if row else [] for row in rows]
        for parts in zip_longest(expected, *readings):
            codes: dict[object, int] = {}
            columns.append([codes.setdefault(part, len(codes)) for part in parts[1:]])
    table = np.array(columns, dtype=np.int64).T.copy()
    for row, each in enumerate(answers):
        if each.failure:
            table[row] = -1 - row  # Nothing is known of it, so it resembles no other.
    return table


def decision_vector(answers: Answers, seed: Sequence[Reading]) -> NDArray[np.float32]:
    """One program's decisions as signs, so that distances count those that differ, on average."""
    if answers.failure:
        return np.zeros(len(seed) * SIGNS_PER_STATE, np.float32)
    if _are_ratings([answers], seed):
        orders = [_compared(answers.readings, shift) for shift in _SHIFTS]
        signs = [[0 if isinstance(sign, str) else sign for (sign,) in order] for order in orders]
        return np.array(signs, np.float32).ravel()
    hashes = [
        hashlib.blake2b(repr(each).encode(), digest_size=1).digest() for each in answers.readings
    ]
    bits = np.unpackbits(np.frombuffer(b"".join(hashes), np.uint8)[:, None], axis=1)
    return bits[:, :SIGNS_PER_STATE].astype(np.float32).ravel() * 2 - 1


def _number(reading: Reading) -> float | None:
    return reading[0] if len(reading) == 1 and not isinstance(reading[0], str) else None


def _are_ratings(answers: Sequence[Answers], seed: Sequence[Reading]) -> bool:
    """A seed that rates everything `0` looks like a choice, so the pool has a say."""
    if any(_number(reading) is None for reading in seed):
        return False
    numbers = (_number(reading) or 0 for each in answers for reading in each.readings)
    return any(isinstance(reading[0], float) for reading in seed) or any(n % 1 for n in numbers)


def _compared(readings: Sequence[Reading], shift: int = 1) -> list[Reading]:
    numbers = [_number(reading) for reading in readings]
    return [
        ["no number"] if a is None or b is None else [(a > b) - (a < b)]
        for a, b in zip(numbers, numbers[shift:] + numbers[:shift], strict=True)
    ]
