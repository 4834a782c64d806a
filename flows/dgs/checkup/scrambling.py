"""Spoils a heuristic's answers, whatever their kind. Its text is run inside the sandbox."""

from collections.abc import Callable, Collection, Mapping
from itertools import count
from numbers import Integral, Real
from typing import Any

import numpy as np

_calls = count(1)


def _noise(size: int) -> Any:
    """From 0 to 1. A program that names Python's generators is slower to call."""
    return np.sin(np.arange(size) * 12.9898 + next(_calls) * 78.233) * 43758.5453 % 1


def scrambled(seed: Callable[..., Any], way: str) -> Callable[..., Any]:
    """The seed, with its answers changed in one way: `reverse`, `shuffle` or `nudge`.

    Two more ways fail on purpose: `fail` when called, and `fail on change` as soon as an answer
    is of a kind that can be changed.
    """

    def heuristic(*args: Any, **kwargs: Any) -> Any:
        if way == "fail":
            raise RuntimeError("called")
        answer = seed(*args, **kwargs)
        offers = [a for a in (*args, *kwargs.values()) if _is_collection(a)]
        changed = _changed(answer, sorted(offers, key=len), way)
        if way == "fail on change" and changed is not answer:
            raise RuntimeError("changed")
        return changed

    return heuristic


def _is_collection(value: Any) -> bool:
    sized = isinstance(value, Collection) and getattr(value, "shape", None) != ()
    return sized and not isinstance(value, str | bytes)


def _changed(answer: Any, offers: list[Any], way: str) -> Any:
    """The answer itself, where no other can be made."""
    if isinstance(answer, bool | np.bool_):
        return not answer if way == "reverse" or _noise(1)[0] < 0.5 else answer
    if way != "nudge" and len(others := _alternatives(answer, offers)) > 1:
        return others[-1 if way == "reverse" else int(_noise(1)[0] * len(others))]
    if isinstance(answer, Integral):
        return -int(answer) if way == "reverse" else int(answer) + int(3 * _noise(1)[0])
    if isinstance(answer, Real):
        number, noise = float(answer), _noise(1)[0]
        if way == "nudge":
            return number * (1 + noise / 2) + noise / 100
        return -number if way == "reverse" else (abs(number) + 1) * 2 * noise
    if isinstance(answer, Mapping):
        return {key: _changed(value, [], way) for key, value in answer.items()}
    if isinstance(answer, tuple):
        parts = [_changed(part, offers, way) for part in answer]
        return getattr(answer, "_make", tuple)(parts)
    if isinstance(answer, list | np.ndarray) and _is_collection(answer) and len(answer) > 1:
        return _rearranged(answer, way)
    return answer


def _alternatives(answer: Any, offers: list[Any]) -> list[Any]:
    """The members of the argument that the answer came from, or the positions in one."""
    plain = isinstance(answer, Integral | str)
    for offer in offers if not isinstance(answer, float) else ():
        if any(
            member is answer or (plain and isinstance(member, Integral | str) and member == answer)
            for member in offer
        ):
            return list(offer)
    if isinstance(answer, Integral):
        return next((list(range(len(o))) for o in offers if 0 <= int(answer) < len(o)), [])
    return []


def _rearranged(answer: Any, way: str) -> Any:
    first = answer.flat[0] if isinstance(answer, np.ndarray) and answer.size else answer[0]
    if not isinstance(first, float | np.floating):  # it may be an order, which must stay one
        places = range(len(answer))[::-1] if way == "reverse" else _noise(len(answer)).argsort()
        moved = [answer[place] for place in places]
        return np.array(moved) if isinstance(answer, np.ndarray) else moved
    scores = np.asarray(answer, float)
    finite = np.isfinite(scores)
    low, high = (scores[finite].min(), scores[finite].max()) if finite.any() else (0, 0)
    noise = _noise(scores.size).reshape(scores.shape)
    if way == "nudge":
        changed = scores * (1 + noise / 2)
    else:  # within their range, since weights must stay positive
        changed = low + (high - scores if way == "reverse" else (high - low or 1) * noise)
    changed = np.where(finite, changed, scores)
    return changed if isinstance(answer, np.ndarray) else changed.tolist()
