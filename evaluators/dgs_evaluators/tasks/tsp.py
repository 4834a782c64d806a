"""Find a short closed tour through all cities: the travelling salesman problem.

The tour is built one city at a time. It starts at city 0, the heuristic names each next city,
and after the last one it returns to city 0. The shorter the whole tour, the better.
"""

from collections.abc import Callable
from operator import index
from pathlib import Path
from typing import Any

import numpy as np

from dgs_evaluators.readers.tsplib import read_tsp
from dgs_evaluators.tasks.answers import indices, misfit
from dgs_evaluators.tasks.geometry import UNROUNDED, distances, embedded, full_matrix, node_count


def select_next_node(
    current_node: int, destination_node: int, unvisited_nodes: set[int], distance_matrix: np.ndarray
) -> int:
    """Choose the city to visit next.

    Args:
        current_node: The city where the tour stands.
        destination_node: The city where the tour began and must end.
        unvisited_nodes: A Python set of the cities still to visit. It is never empty, and holds
            neither the current city nor the destination.
        distance_matrix: An (n, n) float array; [i, j] is the distance from city i to city j.

    Returns:
        One member of unvisited_nodes, as an integer.
    """
    candidates = np.array(sorted(unvisited_nodes))
    return int(candidates[np.argmin(distance_matrix[current_node, candidates])])


HEURISTIC = select_next_node
OPTIONS = {"data_seed": 1234}
FULL_TEST_SPLIT = "full"
FEATURES = {
    "options": "np.array(sorted(unvisited_nodes))",
    "_between": "distance_matrix[options][:, options]",
    "distance": "distance_matrix[current_node][options]",
    "distance_home": "distance_matrix[destination_node][options]",
    "mean_distance": "_between.sum(axis=1) / len(options)",
    # The smallest entry of a row is the city's zero distance to itself.
    "nearest_distance": "np.sort(_between, axis=1)[:, :2].sum(axis=1)",
    "progress": "1 - len(options) / len(distance_matrix)",
}

_DEFAULT_TEST_COUNTS = {50: 64, 100: 64, 200: 32}
_LARGEST_COPIED = 256  # beyond this many cities, a copy of the matrix costs more than a call


def instances(split: str) -> Any:
    stream = np.random.RandomState(OPTIONS["data_seed"])

    def cities(sets: np.ndarray) -> list[dict[str, Any]]:
        return [{"metric": UNROUNDED, "coordinates": places} for places in sets]

    train = stream.rand(64, 50, 2)
    if split == "train":
        return cities(train)
    for size in (20, 50, 100, 200):  # the benchmark's validation sets advance the stream
        stream.rand(64, size, 2)
    tests = {size: stream.rand(1000, size, 2) for size in (20, 50, 100, 200, 500, 1000)}
    counts = dict.fromkeys(tests, 1000) if split == FULL_TEST_SPLIT else _DEFAULT_TEST_COUNTS
    return {f"tsp{size}": cities(tests[size][:count].copy()) for size, count in counts.items()}


def read(path: Path) -> list[dict[str, Any]]:
    return [read_tsp(path)]


def solve(heuristic: Callable[..., Any], instance: dict[str, Any]) -> list[int]:
    matrix = full_matrix(instance)
    matrix.flags.writeable = False
    # One set throughout: its order of iteration decides the ties of many heuristics.
    unvisited = set(range(len(matrix)))
    unvisited.remove(0)
    tour = [0]

    def ask(offered: np.ndarray) -> Any:
        return heuristic(
            current_node=tour[-1],
            destination_node=0,
            unvisited_nodes=unvisited.copy(),
            distance_matrix=offered,
        )

    shared = False
    while unvisited:
        if shared:
            try:
                answer = ask(matrix)
            except Exception:  # perhaps a first write; any other error comes again on a copy
                shared = False
                continue
        else:
            offered = matrix.copy()
            answer = ask(offered)
            if len(tour) == 1 and len(matrix) > _LARGEST_COPIED:
                shared = np.array_equal(offered, matrix)
            del offered
        try:
            city = index(answer)
            unvisited.remove(city)
        except (TypeError, KeyError):
            raise misfit("the integer of an unvisited city", answer) from None
        tour.append(city)
    return tour


def score(instance: dict[str, Any], solution: Any) -> float:
    size = node_count(instance)
    tour = indices(solution, size)
    if tour.size != size or not np.bincount(tour, minlength=size).all():
        raise ValueError("The tour must visit every city exactly once.")
    return -float(distances(instance, tour, np.concatenate((tour[1:], tour[:1]))).sum())


def draw(ax: Any, instance: dict[str, Any], solution: Any) -> None:
    places = instance.get("coordinates")
    if places is None:
        places = embedded(instance["matrix"])
    elif instance["metric"] == "GEO":
        places = places[:, ::-1]  # latitude comes first
    tour = places[np.append(solution, solution[0])]
    ax.plot(*tour.T, ".-", linewidth=1.2, markersize=min(6, 80 / len(tour) ** 0.5))
    ax.plot(*tour[0], "s", color="black")
    title = f"{len(solution)} cities, length {-score(instance, solution):.6g}"
    ax.set(title=title, aspect="equal", xticks=[], yticks=[])


def scale(instance: dict[str, Any]) -> float:
    return -score(instance, solve(HEURISTIC, instance)) or 1.0


def relative_work(instance: dict[str, Any]) -> float:
    return node_count(instance) ** 3
