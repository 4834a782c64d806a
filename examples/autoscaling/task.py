"""Decide how many replicas of a web service to run, with few to spare and little overload.

The decision is made once an interval, before its load is known. A new replica is paid for at once,
but serves only three intervals later. Load is measured in replicas: at 7.5, seven and a half would
be just enough. Each interval costs 1 for a replica that is not busy, and 20 for one too few.
"""

import math
from pathlib import Path

from metrics import read_days

OPTIONS = {"requests_per_replica": 50.0}
HISTORY = 12
WARM_UP = 3
OVERLOAD_COST = 20


def replicas_wanted(loads: list[float], running: int, hour: float) -> int:
    """Return the number of replicas for the next interval, at least 1.

    Args:
        loads: The last 12 intervals' loads, the newest last.
        running: The replicas that run now, including those that are still warming up.
        hour: The time of day, from 0 to 24.
    """
    # Target tracking, as cloud autoscalers do it: enough to be 80% busy at the present load.
    return max(1, math.ceil(loads[-1] / 0.8))


HEURISTIC = replicas_wanted
MINIMISE = True

# A formula adds these to the seed's answer, so they are differences, which lie around zero.
FEATURES = {
    "_recent": "sum(loads[-3:]) / 3",
    "rise": "_recent - sum(loads[:3]) / 3",
    "jump": "loads[-1] - _recent",
    "below_peak": "max(loads) - loads[-1]",
    "spare": "running - loads[-1] / 0.8",
    "morning": "math.sin(hour * math.pi / 12)",
}

Day = list[tuple[float, float]]


def read(path: Path) -> list[Day]:
    """The hour and the load of each reading, for each day that has enough of them."""
    days = [day for day in read_days(path) if len(day) > 2 * HISTORY]
    if not days:
        raise ValueError(f"no day has more than {2 * HISTORY} readings. Export finer intervals")
    return [[(hour, rate / OPTIONS["requests_per_replica"]) for hour, rate in day] for day in days]


def instances(split: str) -> list[Day]:
    return read(Path(__file__).parent / f"{split}.csv")


def evaluate(heuristic, day: Day) -> float:
    """The mean cost of an interval."""
    loads = [load for _, load in day]
    counts, cost = [max(1, math.ceil(max(loads[:HISTORY])))] * WARM_UP, 0.0
    for now in range(HISTORY, len(day)):
        wanted = heuristic(loads[now - HISTORY : now], counts[-1], day[now - 1][0])
        if wanted != int(wanted) or wanted < 1:
            raise ValueError(f"Expected a whole number of replicas, at least 1, but got {wanted}.")
        counts.append(int(wanted))
        # The newest replicas are stopped first.
        served = min(loads[now], *counts[-1 - WARM_UP :])
        cost += wanted - served + OVERLOAD_COST * (loads[now] - served)
    return cost / (len(day) - HISTORY)
