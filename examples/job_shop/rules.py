"""Well-known dispatching rules, for the search to start from."""

import numpy as np


def critical_ratio(hours, work_left, steps_left, time_to_due, weight, next_queue):
    """The least time left for each hour of work left."""
    return -time_to_due / work_left


def weighted_shortest(hours, work_left, steps_left, time_to_due, weight, next_queue):
    """The most weight for each hour on this machine."""
    return weight / hours


def apparent_tardiness_cost(hours, work_left, steps_left, time_to_due, weight, next_queue):
    """Weight for each hour, discounted by the slack that remains after the waits to come."""
    slack = time_to_due - hours - 2.0 * (work_left - hours)
    return weight / hours * np.exp(-np.maximum(slack, 0) / (3.0 * hours.mean()))
