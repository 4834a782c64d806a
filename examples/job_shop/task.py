"""Dispatch the operations of a job shop so that the total weighted tardiness is small.

Each job visits several machines in a fixed order. It has a release time, a due time, and a weight:
the cost of each hour that it finishes late. Whenever a machine is free and operations are waiting
for it, the heuristic chooses the next one. All times are in hours.
"""

from pathlib import Path

import numpy as np
from orders import Week, read_weeks
from rules import apparent_tardiness_cost, critical_ratio, weighted_shortest


def priority(
    hours: np.ndarray,
    work_left: np.ndarray,
    steps_left: np.ndarray,
    time_to_due: np.ndarray,
    weight: np.ndarray,
    next_queue: np.ndarray,
) -> np.ndarray:
    """Score the operations that wait for one machine. The highest starts now.

    Args:
        hours: How long each takes.
        work_left: The hours that its job still needs, this operation included.
        steps_left: The number of those operations.
        time_to_due: The time until its job is due; negative once it is late.
        weight: Its job's weight.
        next_queue: The hours of work waiting at the job's next machine; 0 after its last.
    """
    # The weighted modified due date rule.
    return -np.maximum(work_left, time_to_due) / weight


HEURISTIC = priority
STARTS = [critical_ratio, weighted_shortest, apparent_tardiness_cost]
MINIMISE = True

FEATURES = {
    "hours": "hours",
    "work_left": "work_left",
    "steps_left": "steps_left",
    "weight": "weight",
    "next_queue": "next_queue",
    "slack": "np.maximum(time_to_due - work_left, 0)",
    "slack_per_step": "slack / steps_left",
    "hours_per_weight": "hours / weight",
    "weighted_due": "np.maximum(work_left, time_to_due) / weight",
    "queue": "len(hours)",
}


def read(path: Path) -> list[Week]:
    return read_weeks(path)


def instances(split: str) -> list[Week]:
    return read(Path(__file__).parent / f"{split}.csv")


def solve(heuristic, week: Week) -> list[float]:
    """The start of each operation. No machine stands idle while an operation waits for it."""
    starts = [0.0] * len(week.operations)
    free_at = dict.fromkeys(week.machines, -np.inf)
    # For each machine, the operations whose turn has come, and from when they are there.
    queues = {machine: {} for machine in week.machines}
    for place, operation in enumerate(week.operations):
        if operation.is_first:
            queues[operation.machine][place] = operation.release

    def facts(place: int, now: float) -> tuple[float, ...]:
        this = week.operations[place]
        ahead = queues[week.operations[place + 1].machine] if this.steps_left > 1 else {}
        queued = sum(week.operations[other].hours for other, at in ahead.items() if at <= now)
        return this.hours, this.work_left, this.steps_left, this.due - now, this.weight, queued

    for _ in starts:
        now, machine = min((max(free_at[m], min(q.values())), m) for m, q in queues.items() if q)
        waiting = [place for place, at in queues[machine].items() if at <= now]
        chosen = waiting[0]
        if len(waiting) > 1:
            scores = np.asarray(heuristic(*np.array([facts(place, now) for place in waiting]).T))
            if scores.shape != (len(waiting),):
                raise ValueError("Give one score for each waiting operation.")
            chosen = waiting[scores.argmax()]
        del queues[machine][chosen]
        starts[chosen], free_at[machine] = now, now + week.operations[chosen].hours
        if week.operations[chosen].steps_left > 1:
            queues[week.operations[chosen + 1].machine][chosen + 1] = free_at[machine]
    return starts


def score(week: Week, starts: list[float]) -> float:
    """Runs outside the sandbox, and so trusts nothing about the schedule."""
    cost = end = 0.0
    for operation, start in zip(week.operations, starts, strict=True):
        if not start >= (operation.release if operation.is_first else end):
            raise ValueError(f"Job {operation.job} is not ready at {start}.")
        end = start + operation.hours
        if operation.steps_left == 1:
            cost += operation.weight * max(0.0, end - operation.due)
    free_at = dict.fromkeys(week.machines, -np.inf)
    for place in np.argsort(starts):
        operation = week.operations[place]
        if starts[place] < free_at[operation.machine]:
            raise ValueError(f"{operation.machine} is busy at {starts[place]}.")
        free_at[operation.machine] = starts[place] + operation.hours
    return cost


def draw(ax, week: Week, starts: list[float]) -> None:
    """A Gantt chart, with a colour for each job. Work done after its due time is hatched."""
    from matplotlib import colormaps

    job = -1
    for operation, start in zip(week.operations, starts, strict=True):
        job += operation.is_first
        row = week.machines.index(operation.machine)
        ax.barh(row, operation.hours, left=start, color=colormaps["tab20"](job % 20), ec="white")
        if (late := min(start + operation.hours - operation.due, operation.hours)) > 0:
            ax.barh(row, -late, left=start + operation.hours, fill=False, hatch="////", lw=0)
    ax.set_yticks(range(len(week.machines)), week.machines, parse_math=False)
    ax.set_xlabel("hours; late work is hatched")
