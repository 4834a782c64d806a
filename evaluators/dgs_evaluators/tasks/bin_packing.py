"""Pack a stream of items into as few equal bins as possible: online bin packing.

Items arrive one at a time, and each must go into a bin at once, before later items are known.
The heuristic gives a priority to every bin that has room, and the item goes into the bin with the
highest. The fewer bins in use at the end, the better.
"""

import math
import secrets
from collections.abc import Callable
from hashlib import blake2b
from pathlib import Path
from typing import Any

import numpy as np
from numpy import asarray, concatenate

from dgs_evaluators.readers.bin_packing import read_streams
from dgs_evaluators.tasks.answers import indices, misfit


def priority(item: float, bins_remain_cap: np.ndarray) -> np.ndarray:
    """Rate each bin that the item fits into.

    Args:
        item: The size of the item that has arrived.
        bins_remain_cap: An integer array with the free space of every bin that can take the item,
            in bin order. All bins that are still empty are among them, at full capacity; there
            can be thousands.

    Returns:
        An array of the same length. The first bin with the highest priority takes the item. That
        priority must be finite; -inf may rule out other bins, and NaN is never allowed.
    """
    return item - bins_remain_cap


HEURISTIC = priority
OPTIONS = {"data_seed": 1234}
FULL_TEST_SPLIT = "full"
FEATURES = {
    # The bins after the first empty one are empty too.
    "options": "np.arange(bins_remain_cap.argmax() + 1)",
    "_space": "bins_remain_cap[options]",
    "space_left": "_space - item",
    "share_filled": "item / (_space + 1e-12)",
    "is_emptiest": "_space == _space[-1]",
    "item": "item",
}

_DEFAULT_TEST_COUNTS = {1000: 5, 5000: 2, 10000: 1}
# Any packing can be checked, but not that it was made online. So `solve` signs its choices, and a
# program that rewrites them on their way out of the sandbox is found out.
_SIGNING_KEY = secrets.token_bytes(16)


def instances(split: str) -> Any:
    stream = np.random.RandomState(OPTIONS["data_seed"])

    def draw(size: int) -> np.ndarray:
        return np.round(np.minimum(stream.weibull(3, size) * 45, 100)).astype(np.int64)

    long, short = draw(5000), draw(1000)
    if split == "train":
        return [{"items": items, "capacity": c} for items in (short, long) for c in (100, 500)]
    for size in [5000] * 5 + [1000] * 5:  # the benchmark's validation sets advance the stream
        draw(size)
    tests = {}
    for capacity in (100, 500):
        for size, count in _DEFAULT_TEST_COUNTS.items():
            drawn = [{"items": draw(size), "capacity": capacity} for _ in range(5)]
            tests[f"obp{size}-c{capacity}"] = drawn if split == FULL_TEST_SPLIT else drawn[:count]
    return tests


def read(path: Path) -> list[dict[str, Any]]:
    return read_streams(path)


def solve(heuristic: Callable[..., Any], instance: dict[str, Any]) -> tuple[np.ndarray, str]:
    # Neither the items nor the choices pass through a name that a program can rebind, such as
    # `np.array` or `len`: that would show it the future, or let it revise the past.
    items = instance["items"]
    free, chosen = items * 0 + instance["capacity"], items * 0
    sizes = items.astype("float64")
    step = touched = 0  # bins from `touched` on are empty, so they need no test
    while step < items.size:
        size = items[step]
        fitting = (free[:touched] >= size).nonzero()[0]
        offered = concatenate((free[fitting], free[touched:]))
        shape = offered.shape
        answer = heuristic(sizes[step], offered)
        priorities = asarray(answer)
        if priorities.shape != shape or priorities.dtype.kind not in "biuf":
            raise misfit(f"an array of priorities with shape {shape}", answer)
        best = priorities.argmax()  # a NaN anywhere counts as the highest
        if not math.isfinite(priorities[best]):
            raise misfit("no NaN and a finite highest priority", priorities[best].item())
        if best < fitting.size:
            target = fitting[best]
        else:
            target = touched + best - fitting.size
            touched = target + 1
        free[target] -= size
        chosen[step] = target
        step += 1
    return chosen, signature(chosen)


def signature(bins: np.ndarray) -> str:
    return blake2b(bins.tobytes(), key=_SIGNING_KEY).hexdigest()


def score(instance: dict[str, Any], solution: Any) -> float:
    items = instance["items"]
    bins = indices(solution[0], items.size)
    if solution[1] != signature(bins):
        raise ValueError("The choices were changed after they were made.")
    if bins.size != items.size:
        raise ValueError("Every item needs exactly one bin.")
    if np.bincount(bins, items).max() > instance["capacity"]:
        raise ValueError("A bin holds more than its capacity.")
    bound = _lower_bound(instance)
    return 100 * (bound - int(np.count_nonzero(np.bincount(bins)))) / bound


def draw(ax: Any, instance: dict[str, Any], solution: Any) -> None:
    capacity, loads = instance["capacity"], np.bincount(solution[0], instance["items"])
    loads = np.sort(loads[loads > 0])[::-1]
    ax.stairs(loads, fill=True, color="#c6d9ea", label="packed")
    ax.stairs(loads * 0 + capacity, baseline=loads, fill=True, color="#d55e00", label="wasted")
    ax.axvline(_lower_bound(instance), color="black", linewidth=0.8, label="fewest bins possible")
    wasted = 1 - loads.mean() / capacity
    ax.set(title=f"{loads.size} bins, {wasted:.1%} of their space wasted", ylim=(0, capacity))
    ax.set(xlabel="bins, fullest first", ylabel="load", xlim=(0, loads.size))
    ax.legend(loc="lower left")


def _lower_bound(instance: dict[str, Any]) -> int:
    return int(-(-instance["items"].sum() // instance["capacity"]))


# With these weights, a test set's score compares its mean bins with its mean bound.
weight_in_test = _lower_bound


def relative_work(instance: dict[str, Any]) -> float:
    return len(instance["items"]) ** 2
