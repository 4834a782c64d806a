"""The ant colony that turns a CVRP heuristic's matrix into routes. It runs outside the sandbox."""

import numpy as np
from numba import njit

_ANTS = 30
_DECAY = 0.9
_LEAST_PHEROMONE = 1e-10


@njit(nogil=True, cache=True)
def _walk(
    appeal: np.ndarray,
    demands: np.ndarray,
    capacity: float,
    draws: np.random.Generator,
    path: np.ndarray,
    waiting: np.ndarray,
    running: np.ndarray,
) -> int:
    """Write one ant's nodes into `path`, from depot to depot, and return its number of steps."""
    left = demands.size - 1
    for slot in range(left):
        waiting[slot] = slot + 1
    here, steps, room = 0, 0, capacity
    while left:
        row = appeal[here]
        total = 0.0
        for slot in range(left):
            customer = waiting[slot]
            total += row[customer] * (demands[customer] <= room)
            running[slot] = total
        # The depot's share of the wheel comes last; an ant that stands there must leave.
        spin = draws.random() * (total + row[0] if here else total)
        slot = 0
        for earlier in range(left):
            slot += running[earlier] <= spin
        if slot == left:
            here, room = 0, capacity
        else:
            here = waiting[slot]
            room -= demands[here]
            left -= 1
            waiting[slot] = waiting[left]
        steps += 1
        path[steps] = here
    path[steps + 1] = 0
    return steps + 1


@njit(nogil=True, cache=True)
def best_routes(
    distances: np.ndarray,
    desirability: np.ndarray,
    demands: np.ndarray,
    capacity: float,
    iterations: int,
    deposit: float,
    waiting_cost: float,
    draws: np.random.Generator,
) -> tuple[float, np.ndarray]:
    """The best routes that any ant finds: their cost, and their nodes from depot to depot.

    Args:
        deposit: An ant leaves `deposit / cost` on each edge that it used.
        waiting_cost: Charged for each step that an ant waits at home for the slowest one.
    """
    size = demands.size
    pheromone, appeal = np.ones((size, size)), np.empty((size, size))
    paths, steps = np.zeros((_ANTS, 2 * size), np.uint32), np.zeros(_ANTS, np.int64)
    waiting, running = np.empty(size, np.uint32), np.empty(size)
    best, routes = np.inf, paths[0, :0].copy()
    for _ in range(iterations):
        for i in range(size):
            for j in range(size):
                level = max(pheromone[i, j], _LEAST_PHEROMONE)
                appeal[i, j] = level * desirability[i, j]
                pheromone[i, j] = level * _DECAY
        slowest = 0
        for ant in range(_ANTS):
            steps[ant] = _walk(appeal, demands, capacity, draws, paths[ant], waiting, running)
            slowest = max(slowest, steps[ant])
        for ant in range(_ANTS):
            path = paths[ant]
            cost = waiting_cost * (slowest - steps[ant])
            for step in range(steps[ant]):
                cost += distances[path[step], path[step + 1]]
            if cost < best:
                best, routes = cost, path[: steps[ant] + 1].copy()
            if cost == 0:
                return best, routes
            for step in range(steps[ant]):
                pheromone[path[step], path[step + 1]] += deposit / cost
    return best, routes
