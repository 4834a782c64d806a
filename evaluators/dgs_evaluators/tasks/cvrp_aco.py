"""Guide an ant colony to short routes for the capacitated vehicle routing problem.

Vehicles of equal capacity leave one depot, serve every customer once and return. The heuristic is
called once for an instance, and rates how promising each edge is. Ants then build routes, taking
each next edge with a probability proportional to its rating times its pheromone. The shorter the
best routes that they find, the better.
"""

from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from dgs_evaluators.readers.tsplib import read_cvrp
from dgs_evaluators.tasks.answers import real_array
from dgs_evaluators.tasks.geometry import UNROUNDED, embedded, full_matrix, node_count


def heuristics(
    distance_matrix: np.ndarray, coordinates: np.ndarray, demands: np.ndarray, capacity: int
) -> np.ndarray:
    """Rate every directed edge. Node 0 is the depot; the other n - 1 nodes are customers.

    Args:
        distance_matrix: An (n, n) float array. All entries are positive: the diagonal is 1.
        coordinates: An (n, 2) float array with the position of each node.
        demands: An (n,) float array. The depot's demand is 0.
        capacity: The total demand that one vehicle can serve.

    Returns:
        An (n, n) array of finite numbers; [i, j] rates going from i to j. Only the ratios within
        a row matter, and negative entries count as zero. Column 0 rates returning to the depot.
    """
    return 1 / distance_matrix


HEURISTIC = heuristics
OPTIONS = {"data_seed": 1234, "waiting_charge": False}
FULL_TEST_SPLIT = "full"
FEATURES = {
    "distance": "distance_matrix",
    "_offset": "coordinates - coordinates[0]",
    "_radius": "np.hypot(_offset[:, 0], _offset[:, 1])",
    "_bearing": "np.arctan2(_offset[:, 1], _offset[:, 0])",
    "neighbour_rank": "distance_matrix.argsort(axis=1).argsort(axis=1)",
    "depot_distances": "np.add.outer(_radius, _radius)",
    "step_to_depot": "np.subtract.outer(_radius, _radius)",
    "angle": "np.arccos(np.cos(np.subtract.outer(_bearing, _bearing)))",
    "joint_demand": "np.add.outer(demands, demands) / capacity",
    "demand_drop": "np.subtract.outer(demands, demands) / capacity",
    "at_depot": "np.logical_or.outer(demands == 0, demands == 0)",
}

_DEFAULT_TEST_COUNTS = {50: 10, 100: 5}
_TRAIN_ITERATIONS, _TEST_ITERATIONS = 100, 500
_HIGHEST_RATING = 1e290  # leaves room to multiply and sum without overflow


def instances(split: str) -> Any:
    stream = np.random.RandomState(OPTIONS["data_seed"])

    def draw(count: int, customers: int, iterations: int) -> list[dict[str, Any]]:
        return [
            {
                "metric": UNROUNDED,
                "coordinates": np.vstack(([0.5, 0.5], stream.rand(customers, 2))),
                "demands": np.append(0.0, stream.randint(1, 10, size=customers)),
                "capacity": 50,
                "colony": {"iterations": iterations, "deposit": 1.0, "seed": number},
            }
            for number in range(count)
        ]

    train = draw(10, 50, _TRAIN_ITERATIONS)
    if split == "train":
        return train
    for size in (20, 50, 100):  # the benchmark's validation sets advance the stream
        draw(64, size, _TEST_ITERATIONS)
    tests = {size: draw(64, size, _TEST_ITERATIONS) for size in (50, 100)}
    counts = dict.fromkeys(tests, 64) if split == FULL_TEST_SPLIT else _DEFAULT_TEST_COUNTS
    return {f"cvrp{size}": tests[size][:count] for size, count in counts.items()}


def read(path: Path) -> list[dict[str, Any]]:
    instance = read_cvrp(path)
    matrix = full_matrix(instance)
    if "coordinates" not in instance:
        instance["coordinates"] = embedded(matrix)
    # Pheromone is laid as if the instance filled the unit square, whatever the file's units.
    deposit = float(matrix.max() / np.sqrt(2))
    return [instance | {"colony": {"iterations": _TRAIN_ITERATIONS, "deposit": deposit, "seed": 0}}]


def solve(heuristic: Callable[..., Any], instance: dict[str, Any]) -> np.ndarray:
    matrix = full_matrix(instance)
    # Nodes may coincide, and nearly every heuristic divides by the distance.
    matrix[matrix == 0] = matrix[matrix > 0].min(initial=1e300) / 2
    np.fill_diagonal(matrix, 1)
    shape = matrix.shape
    coordinates, demands = instance["coordinates"].copy(), instance["demands"].copy()
    answer = heuristic(matrix, coordinates, demands, instance["capacity"])
    return real_array(answer, shape, "an array of ratings")


def score(instance: dict[str, Any], solution: Any) -> float:
    return -_send_ants(instance, solution)[0]


def draw(ax: Any, instance: dict[str, Any], solution: Any) -> None:
    cost, nodes = _send_ants(instance, solution)
    places, stops = instance["coordinates"], np.flatnonzero(nodes == 0)
    for number, (start, stop) in enumerate(pairwise(stops)):
        route, colour = places[nodes[start : stop + 1]], f"C{number % 10}"
        ax.plot(*route.T, color=colour, linewidth=0.8, alpha=0.4)
        ax.plot(*route[1:-1].T, ".-", color=colour, linewidth=1.4)
    ax.plot(*places[0], "s", color="black")
    ax.set(title=f"{len(stops) - 1} routes, cost {cost:.6g}", aspect="equal", xticks=[], yticks=[])


def _send_ants(instance: dict[str, Any], solution: Any) -> tuple[float, np.ndarray]:
    from dgs_evaluators.tasks.ant_colony import best_routes  # Numba is slow to import

    matrix, colony = full_matrix(instance), instance["colony"]
    ratings = real_array(solution, matrix.shape, "an array of ratings")
    return best_routes(
        matrix,
        np.ascontiguousarray(np.clip(ratings + 1e-9, 1e-9, _HIGHEST_RATING)),
        instance["demands"],
        instance["capacity"] * (1 + 1e-13),  # decimal demands that fill a vehicle exactly fit
        colony["iterations"],
        colony["deposit"],
        float(OPTIONS["waiting_charge"]),
        np.random.default_rng(colony["seed"]),
    )


def scale(instance: dict[str, Any]) -> float:
    return -score(instance, solve(HEURISTIC, instance)) or 1.0


def relative_work(instance: dict[str, Any]) -> float:
    return node_count(instance) ** 3
