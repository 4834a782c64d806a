"""Model-written heuristics for the built-in tasks, in the many styles that LLMs use.

Each number that tuning should move is marked <<thus>>. No other may move.
"""

import importlib
import re
from dataclasses import dataclass
from functools import cache

import numpy as np

_MARK = re.compile(r"<<(.+?)>>")

_TSP = {
    "minimising loop": '''
def select_next_node(current_node, destination_node, unvisited_nodes, distance_matrix):
    """Prefer near cities that lie far from home."""
    best_node, best_score = None, float('inf')
    for node in unvisited_nodes:
        step = distance_matrix[current_node][node]  # the immediate cost
        home = distance_matrix[node][destination_node]
        score = <<0.7>> * step - <<0.1>> * home
        if score < best_score:
            best_score = score
            best_node = node
    return best_node
''',
    "maximising loop": """
import math

def select_next_node(current_node, destination_node, unvisited_nodes, distance_matrix):
    best_score = -1.0
    best = -1
    for city in list(unvisited_nodes):
        d = distance_matrix[current_node, city]
        # Nähe zählt: 近いほど良い → 1/d
        closeness = 1 / (d + 1e-9)
        remoteness = math.sqrt(distance_matrix[city, destination_node])
        score = <<2>> * closeness + <<3>> * remoteness
        if score > best_score:
            best_score, best = score, city
    return best
""",
    "nearest neighbours": """
import numpy as np

def select_next_node(current_node, destination_node, unvisited_nodes, distance_matrix):
    if len(unvisited_nodes) <= 2:
        return min(unvisited_nodes, key=lambda j: distance_matrix[current_node][j])
    k = <<5>>
    scores = {}
    for candidate in unvisited_nodes:
        others = sorted(distance_matrix[candidate][j] for j in unvisited_nodes)
        density = np.mean(others[:k])
        second = sorted(distance_matrix[candidate])[2]
        scores[candidate] = (
            distance_matrix[current_node][candidate]  # cost now
            - <<0.4>> * density  # isolated cities get dearer later
            + <<0.05>> * second  # but not the outliers
        )
    return min(scores, key=scores.get)
""",
    "lambda key": """
ALPHA = <<0.25>>

def select_next_node(current_node, destination_node, unvisited_nodes, distance_matrix):
    row = distance_matrix[current_node]
    return min(unvisited_nodes, key=lambda j: row[j] - ALPHA * distance_matrix[j].mean())
""",
    "nested key": """
import numpy as np

def select_next_node(
    current_node, destination_node, unvisited_nodes, distance_matrix, pull=<<0.2>>
):
    progress = 1.0 - len(unvisited_nodes) / len(distance_matrix)

    def appeal(node):
        lookahead = np.sort(distance_matrix[node])[:<<4>>].sum()
        away = distance_matrix[destination_node, node]
        return -distance_matrix[current_node, node] + pull * away * progress - <<0.1>> * lookahead

    return max(unvisited_nodes, key=appeal)
""",
    "vectorised": """
import numpy as np

def select_next_node(current_node, destination_node, unvisited_nodes, distance_matrix):
    nodes = np.array(sorted(unvisited_nodes))
    near = distance_matrix[current_node, nodes]
    spread = distance_matrix[np.ix_(nodes, nodes)].mean(axis=1)
    w_near, w_spread = <<1.0>>, <<0.35>>
    cost = w_near * near - w_spread * spread
    return int(nodes[np.argmin(cost)])
""",
    "helper below": """
import numpy as np

def select_next_node(current_node, destination_node, unvisited_nodes, distance_matrix):
    pool = np.array(sorted(unvisited_nodes))
    step = normalised(distance_matrix[current_node, pool])
    home = normalised(distance_matrix[pool, destination_node])
    return int(pool[np.argmax(<<0.3>> * home ** 2 - step)])

def normalised(x):
    return (x - x.min()) / (np.ptp(x) + 1e-12)
""",
}
_KP = {
    "index loop": """
def select_next_item(remaining_capacity, weights, values):
    best_index = -1
    best_score = -1000
    for i in range(len(weights)):
        if weights[i] <= remaining_capacity:
            ratio = values[i] / weights[i]
            score = ratio + <<2>> * values[i] - <<0.5>> * weights[i] / remaining_capacity
            if score > best_score:
                best_score = score
                best_index = i
    return best_index
""",
    "accumulating loop": """
def select_next_item(remaining_capacity, weights, values):
    choice, top = 0, float("-inf")
    for j in range(len(weights)):
        if weights[j] > remaining_capacity:
            continue
        merit = values[j] / (weights[j] + 1e-9)
        # Reward a snug fit.
        merit += <<0.3>> * (weights[j] / remaining_capacity) ** 2
        merit -= <<0.1>> * weights[j]
        if remaining_capacity - weights[j] < <<0.05>>:
            merit += <<3>>
        if merit > top:
            choice, top = j, merit
    return choice
""",
    "masked": """
import numpy as np

def select_next_item(remaining_capacity, weights, values):
    fits = weights <= remaining_capacity
    density = values / np.power(weights, <<0.7>>)
    scores = np.where(fits, density + <<0.4>> * values, -np.inf)
    return int(np.argmax(scores))
""",
    "minimised cost": """
import numpy as np

PENALTY = 1e9
SLACK_WEIGHT = <<0.02>>

def select_next_item(remaining_capacity, weights, values):
    typical = np.quantile(weights, 0.9)
    cost = weights / (values + 1e-6) + SLACK_WEIGHT * np.abs(weights - typical)
    cost[weights > remaining_capacity] = PENALTY
    return int(cost.argmin())
""",
    "shortlist": """
import heapq
import numpy as np

def select_next_item(remaining_capacity: float, weights: np.ndarray, values: np.ndarray) -> int:
    rate: np.ndarray = values / weights + <<0.1>> * np.log1p(values)
    feasible = [i for i, w in enumerate(weights) if w <= remaining_capacity]
    shortlist = heapq.nlargest(<<3>>, feasible, key=rate.__getitem__)
    assert len(shortlist) > 0, "need 1.5 items"
    return max(shortlist, key=lambda i: values[i])
""",
}
_OBP = {
    "accumulating": """
import numpy as np

def priority(item, bins_remain_cap):
    left = bins_remain_cap - item
    scores = np.zeros(len(bins_remain_cap))
    scores -= <<0.5>> * left  # best fit
    scores += <<20>> * (left == 0)
    sliver = (left > 0) & (left < <<12>>)
    scores[sliver] -= <<4>>
    return scores
""",
    "where": """
import numpy as np

def priority(item, bins_remain_cap):
    gap = bins_remain_cap - item
    bonus = np.where(gap < <<0.1>> * item, <<10>>, 0)
    return bonus - <<1.5>> * np.sqrt(gap) + <<0.01>> * (gap % 10)
""",
    "branches": """
import numpy as np

def priority(item, bins_remain_cap):
    capacity = bins_remain_cap.max()
    fill = item / bins_remain_cap
    if item > capacity / <<2>>:
        score = fill ** 2 - <<0.2>> * (bins_remain_cap == capacity)
    elif item > <<20>>:
        score = fill + <<0.3>> * np.exp(-(bins_remain_cap - item) / <<5.0>>)
    else:
        score = fill
    return score
""",
    "state": """
import numpy as np

seen = []

def priority(item, bins_remain_cap):
    seen.append(item)
    window = <<50>>
    usual = np.mean(seen[-window:])
    rest = bins_remain_cap - item
    return -<<0.8>> * rest - <<0.3>> * np.abs(rest - usual) + <<6.0>> * (rest < <<3>>)
""",
    "class": """
import numpy as np

class Scorer:
    def __init__(self, sharpness=<<4>>):
        self.sharpness = sharpness
        self.block = 10

    def __call__(self, rest):
        return np.exp(-rest / self.sharpness) + <<0.01>> * (rest // self.block)

SCORER = Scorer()

def priority(item, bins_remain_cap):
    rest = bins_remain_cap - item
    return SCORER(rest) - <<0.002>> * rest
""",
}
_ASP = {
    "positions": """
def priority(el, n, w):
    score = 0.0
    for i in range(n - 1):
        if el[i] == 2:
            score += <<0.5>> * (i % 3)
        if el[i] == el[i + 1]:
            score -= <<1.5>> * el[i]
        if i < 9 and el[i + 3] != 0:
            score += <<2>>
    return score
""",
    "blocks": """
BLOCK = 3

def priority(el, n, w):
    blocks = [el[start:start + BLOCK] for start in range(0, n, BLOCK)]
    full = sum(all(block) for block in blocks)
    rising = sum(block[1] < block[2] for block in blocks)
    return <<3>> * full - <<2>> * rising + <<0.1>> * el.count(2)
""",
    "reshaped": """
import numpy as np

def priority(el, n, w):
    width = 3
    grid = np.array(el).reshape(-1, width)
    sums = grid.sum(axis=1)
    balance = abs(el.count(1) - el.count(2))
    return float(<<1.2>> * sums.std() - <<0.4>> * balance + <<0.05>> * sums[-2])
""",
    "helpers": """
import math
from collections import Counter

def entropy(values):
    counts = Counter(values)
    return -sum(c / len(values) * math.log(c / len(values), 2) for c in counts.values())

def matches(el, lag):
    return sum(el[i] == el[(i + lag) % len(el)] for i in range(len(el)))

def priority(el, n, w):
    # Ω: variety first, then symmetry between blocks
    return <<4.0>> * entropy(el) + <<0.25>> * matches(el, 3)
""",
}
_CVRP = {
    "double loop": """
import numpy as np

def heuristics(distance_matrix, coordinates, demands, capacity):
    n = distance_matrix.shape[0]
    h = np.zeros((n, n))
    for i in range(n):
        for j in range(n):
            if i != j:
                load = (demands[i] + demands[j]) / capacity
                h[i, j] = 1 / distance_matrix[i, j] ** 2 + <<0.5>> * load
    return h
""",
    "savings": """
import numpy as np

def heuristics(distance_matrix, coordinates, demands, capacity):
    depot = distance_matrix[0]
    savings = depot[:, None] + depot[None, :] - distance_matrix
    closeness = distance_matrix ** -<<1.5>>
    rating = <<2>> * closeness + <<0.8>> * np.maximum(savings, 0)
    np.fill_diagonal(rating, 0)
    return rating
""",
    "sparse": """
import numpy as np

def heuristics(distance_matrix, coordinates, demands, capacity, boost=<<3.0>>):
    offsets = coordinates - coordinates[0]
    theta = np.arctan2(offsets[:, 1], offsets[:, 0])
    aligned = np.cos(theta[:, None] - theta[None, :])
    ratings = <<1.0>> / distance_matrix + <<0.6>> * aligned ** 2
    nearest = np.argsort(distance_matrix, axis=1)[:, :<<6>>]
    for i, row in enumerate(nearest):
        ratings[i, row] *= boost
    return ratings
""",
    "noisy": """
import numpy as np

SEED = 42

def heuristics(distance_matrix, coordinates, demands, capacity):
    rng = np.random.default_rng(SEED)
    pair = np.add.outer(demands, demands) / capacity
    base = np.exp(-<<8>> * distance_matrix) + <<0.05>> * (1 - pair)
    base += <<0.01>> * rng.random(distance_matrix.shape)
    return np.clip(base, 1e-10, None)

if __name__ == "__main__":
    print(heuristics(np.ones((3, 3)) * 0.5, np.zeros((3, 2)), np.ones(3), 2.5))
""",
}


@dataclass(frozen=True)
class Written:
    task: str
    style: str
    marked: str

    @property
    def code(self):
        return _MARK.sub(r"\1", self.marked)

    @property
    def form(self):
        return _MARK.sub("#", self.marked)

    @property
    def function(self):
        return _module(self.task).HEURISTIC.__name__

    def __str__(self):
        return f"{self.task}: {self.style}"


_TASKS = {
    "tsp": ("tsp", _TSP),
    "kp": ("knapsack", _KP),
    "obp": ("bin_packing", _OBP),
    "asp": ("admissible_set", _ASP),
    "cvrp-aco": ("cvrp_aco", _CVRP),
}
POOL = {
    task: [Written(task, style, text.lstrip()) for style, text in programs.items()]
    for task, (_, programs) in _TASKS.items()
}
WRITTEN = [program for programs in POOL.values() for program in programs]


def _module(task):
    return importlib.import_module(f"dgs_evaluators.tasks.{_TASKS[task][0]}")


@cache
def _small_instance(task):
    random = np.random.default_rng(7)
    places = {"metric": _module("tsp").UNROUNDED, "coordinates": random.random((12, 2))}
    weights, values = random.random((2, 15))
    return {
        "tsp": places,
        "kp": {"weights": weights, "values": values, "capacity": 3.0, "slack": 1e-6},
        "obp": {"items": random.integers(5, 70, 25), "capacity": 100},
        "asp": {"n": 12, "w": 2},
        "cvrp-aco": places | {"demands": np.arange(12.0), "capacity": 30},
    }[task]


def solve(task, code):
    """Runs a program on a small instance. The task raises if an answer is invalid."""
    module, names = _module(task), {"__name__": "program"}
    exec(code, names)
    with np.errstate(all="ignore"):
        return module.solve(names[module.HEURISTIC.__name__], _small_instance(task))
