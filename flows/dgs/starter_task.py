"""Order the jobs on one machine so that the cost of finishing late is as low as possible.

Each job has a duration, a due time, and a weight: what it costs for each hour that it is late.
"""

# This task works as it stands. Change it a piece at a time until it is your own problem,
# starting with the docstring above, which is all that an LLM is told about it.
#
#   dgs doctor my_task.py    checks this file, and spends nothing
#   dgs run my_task.py       searches; add --llm MODEL to have a language model write the code

from collections.abc import Callable

import numpy as np


# 1. The decision to improve, with your present rule as its body: the "seed". Pass it all that a
#    better rule might want to know, since a heuristic cannot read your files.
def priority(now: float, duration: np.ndarray, due: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Score the waiting jobs, which have one entry each in the arrays. The highest runs next."""
    return -due


HEURISTIC = priority


# 2. The cases to score it on, of any type. The search sees only "train", and "test" shows whether
#    the gain carries over. Seed your random numbers, or read a file: Path(__file__).parent / NAME.
def instances(split: str) -> list[np.ndarray]:
    rng = np.random.default_rng(0 if split == "train" else 1)
    # One row for each of 25 jobs: duration, due time, weight.
    return [rng.uniform([1, 10, 1], [10, 120, 5], size=(25, 3)) for _ in range(30)]


# 3. One number for one instance. Call `heuristic`, not the seed, and raise to reject its answer.
def evaluate(heuristic: Callable[..., np.ndarray], jobs: np.ndarray) -> float:
    now = cost = 0.0
    while len(jobs):
        duration, due, weight = jobs.T
        first = np.argmax(heuristic(now, duration, due, weight))
        now += duration[first]
        cost += weight[first] * max(0.0, now - due[first])
        jobs = np.delete(jobs, first, axis=0)
    return cost


# That number is a cost. Remove this line if higher is better.
MINIMISE = True


# The rest is optional. docs/your-task.md, in the dgs repository, has these parts and more.

# Other rules that you already have, for the search to build on:
#   def most_weight_per_hour(now, duration, due, weight):
#       return weight / duration
#   STARTS = [most_weight_per_hour]

# What the built-in generator builds its formulas from. Without this, it derives its own:
#   FEATURES = {
#       "due": "due",
#       "weight_per_hour": "weight / duration",
#       "slack": "np.maximum(due - now - duration, 0)",
#   }

# Instances from your own files, for --train FILE... and --test FILE...:
#   def read(path):
#       return [np.loadtxt(path, delimiter=",", skiprows=1, ndmin=2)]

# The CPU seconds that one program may take on all the training instances:
#   TIMEOUT = 10
