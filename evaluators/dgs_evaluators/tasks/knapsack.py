"""Fill a knapsack so that the packed items are worth as much as possible: the 0-1 knapsack problem.

Items are packed one at a time. The heuristic names each next item, and is asked again for as long
as any unpacked item still fits. The higher the total value, the better.
"""

import math
from collections.abc import Callable
from operator import index
from pathlib import Path
from typing import Any

import numpy as np

from dgs_evaluators.readers.pisinger import read_knapsacks
from dgs_evaluators.tasks.answers import indices, misfit


def select_next_item(remaining_capacity: float, weights: np.ndarray, values: np.ndarray) -> int:
    """Choose the item to pack next.

    Args:
        remaining_capacity: The weight that the knapsack can still take.
        weights: A float array with the weight of every unpacked item, including those that are
            too heavy to fit. At least one fits. The array gets shorter with each call.
        values: The values of the same items.

    Returns:
        The integer position in these arrays of an item that fits.
    """
    return int(np.argmax(np.where(weights <= remaining_capacity, values / weights, -np.inf)))


HEURISTIC = select_next_item
OPTIONS = {"data_seed": 3333}
FULL_TEST_SPLIT = "full"
FEATURES = {
    "options": "np.flatnonzero(weights < remaining_capacity + 1e-6)",
    "weight": "weights[options]",
    "value": "values[options]",
    "_density": "value / (weight + 1e-12)",
    # As a share of the best, a threshold means the same however scarce the capacity is.
    "relative_density": "_density / (_density.max() + 1e-12)",
    "share_taken": "weight / (remaining_capacity + 1e-6)",
    "tightness": "share_taken.max()",
}

_DEFAULT_TEST_COUNTS = {50: 250, 100: 250, 200: 250}


def instances(split: str) -> Any:
    stream = np.random.RandomState(OPTIONS["data_seed"])

    def knapsacks(sets: np.ndarray) -> list[dict[str, Any]]:
        common = {"capacity": 12.5 if sets.shape[1] == 50 else 25.0, "slack": 1e-6}
        return [{"weights": w.copy(), "values": v.copy(), **common} for w, v in sets.mT]

    train = stream.rand(64, 100, 2)
    if split == "train":
        return knapsacks(train)
    for size in (50, 100, 200):  # the benchmark's validation sets advance the stream
        stream.rand(64, size, 2)
    tests = {size: stream.rand(1000, size, 2) for size in (50, 100, 200, 500)}
    counts = dict.fromkeys(tests, 1000) if split == FULL_TEST_SPLIT else _DEFAULT_TEST_COUNTS
    return {f"kp{size}": knapsacks(tests[size][:count]) for size, count in counts.items()}


def read(path: Path) -> list[dict[str, Any]]:
    # A file's weights have known decimal places, so its fits are exact and need no slack.
    return [{**knapsack, "slack": 0.0} for knapsack in read_knapsacks(path)]


def solve(heuristic: Callable[..., Any], instance: dict[str, Any]) -> list[int]:
    weights, values = instance["weights"].copy(), instance["values"].copy()
    remaining, slack, decimals = instance["capacity"], instance["slack"], instance.get("decimals")
    unpacked = list(enumerate(weights.tolist()))
    lightest = weights.min().item()
    packed = []
    while lightest <= remaining + slack:
        answer = heuristic(
            # Where only the slack lets an item in, the heuristic must still see that it fits.
            remaining_capacity=remaining if remaining > lightest else lightest,
            weights=weights.copy(),
            values=values.copy(),
        )
        try:
            position = index(answer)
            item, weight = unpacked.pop(position)
        except (TypeError, IndexError, OverflowError):
            raise misfit(f"an integer position among {weights.size} items", answer) from None
        if weight > remaining + slack:
            raise ValueError(f"The chosen item weighs {weight:g}, but only {remaining:g} is left.")
        packed.append(item)
        remaining = remaining - weight if decimals is None else round(remaining - weight, decimals)
        position %= weights.size
        weights[position:-1], values[position:-1] = weights[position + 1 :], values[position + 1 :]
        weights, values = weights[:-1], values[:-1]
        if weight == lightest:
            lightest = weights.min(initial=math.inf).item()
    return packed


def score(instance: dict[str, Any], solution: Any) -> float:
    packed = indices(solution, instance["weights"].size)
    if np.bincount(packed).max(initial=0) > 1:
        raise ValueError("An item was packed twice.")
    rounding = 1 + 1e-13
    if instance["weights"][packed].sum() > (instance["capacity"] + instance["slack"]) * rounding:
        raise ValueError("The packed items weigh more than the capacity.")
    # An exact sum, so that the same items score the same in any order.
    return math.fsum(instance["values"][packed].tolist())


def draw(ax: Any, instance: dict[str, Any], solution: Any) -> None:
    weights, values = instance["weights"], instance["values"]
    packed = np.isin(np.arange(weights.size), solution)
    ax.plot(weights[packed], values[packed], "o", markersize=4, label="packed")
    ax.plot(weights[~packed], values[~packed], "x", markersize=4, color="#999999", label="left")
    free = max(instance["capacity"] - weights[packed].sum(), 0)
    title = f"Value {values[packed].sum():.6g}, with {free:.3g} of {instance['capacity']:g} unused"
    ax.set(title=title, xlabel="weight", ylabel="value")
    ax.legend(loc="best")


def scale(instance: dict[str, Any]) -> float:
    return score(instance, solve(HEURISTIC, instance)) or 1.0


def relative_work(instance: dict[str, Any]) -> float:
    return len(instance["weights"]) ** 3
