"""Short searches with the built-in generator, on built-in tasks and on tasks of other shapes."""

import importlib

import msgspec
import numpy as np
import pytest

from dgs_core.errors import InputError
from dgs_core.generators.builtin import BuiltInGenerator
from dgs_core.records import Program
from dgs_evaluators.loading import load_task
from support.breeding import search

pytestmark = pytest.mark.filterwarnings("error")


BUILT_IN = {
    "tsp": ("tsp", {"data_seed": 1}, 6, 40),
    "kp": ("knapsack", {"data_seed": 1}, 8, 60),
    "obp": ("bin_packing", {"data_seed": 1}, 1, 100),
    "asp": ("admissible_set", {"n": 15, "w": 9}, 1, 30),
    "cvrp-aco": ("cvrp_aco", {"data_seed": 1}, 1, 30),
}


@pytest.mark.parametrize("features", ["declared", "derived"])
@pytest.mark.parametrize("name", BUILT_IN)
def test_a_short_search_beats_the_seed_of_a_built_in_task(name, features):
    module_name, options, count, samples = BUILT_IN[name]
    module = importlib.import_module(f"dgs_evaluators.tasks.{module_name}")
    task = load_task(name, options=options)
    brief = (
        task.brief if features == "declared" else msgspec.structs.replace(task.brief, features={})
    )

    def evaluate(heuristic):
        instances = task.train.instances[:count]
        return np.mean([module.score(each, module.solve(heuristic, each)) for each in instances])

    seed, best = search(brief, task.sample_calls(), evaluate, samples)
    assert best > seed


# One problem, weighted tardiness on one machine, behind many interfaces. `pick` turns the
# heuristic `h`, the time `now` and the waiting `jobs` into the job that runs next.
TASK_FILE = '''"""Order jobs on one machine so that total weighted tardiness is small."""

import math
from collections import deque
from dataclasses import asdict, astuple, dataclass
from datetime import datetime, timedelta
from functools import reduce

import numpy as np


@dataclass(frozen=True)
class Job:
    duration: float
    due: float
    weight: float


class Plain:
    def __init__(self, **fields):
        vars(self).update(fields)


class Order:
    __slots__ = ("_job", "due", "takes")

    def __init__(self, job):
        self._job, self.takes = job, timedelta(hours=job.duration)
        self.due = datetime(2030, 1, 1) + timedelta(hours=job.due)

    @property
    def weight(self):
        return self._job.weight


def frame(jobs):
    import pandas as pd

    return pd.DataFrame(jobs, index=range(100, 100 + len(jobs)))


def {signature}:
    return {seed}


HEURISTIC = {name}


def instances(split):
    return [np.random.default_rng(seed).uniform(0.1, [4, 15, 5], (12, 3)) for seed in range(4)]


def pick(h, now, jobs):
    table = np.array([astuple(job) for job in jobs])
    duration, due, weight = table.T
    return {pick}


def evaluate(heuristic, instance):
    jobs, now, cost = [Job(*row) for row in instance.tolist()], 0.0, 0.0
    while jobs:
        job = pick(heuristic, now, jobs)
        jobs.remove(job)
        now += job.duration
        cost += job.weight * max(0.0, now - job.due)
    return -cost
'''

INTERFACES = {
    "array of scores": (
        "rule(now: float, duration: np.ndarray, due: np.ndarray, weight: np.ndarray) -> np.ndarray",
        "-due",
        "jobs[np.argmax(h(now, duration, due, weight))]",
    ),
    "list of scores, by keyword": (
        "rule(*, now, duration, due, weight)",
        "[-math.sqrt(d) - 0.1 * p for d, p in zip(due, duration)]",
        "jobs[np.argmax(h(now=now, duration=list(duration), due=list(due), weight=list(weight)))]",
    ),
    "positive weights": (
        "rule(table)",
        "1 / table[:, 1]",
        "jobs[np.argmax(np.log(h(table)))]",
    ),
    "scores from a state object": (
        "rule(state)",
        "np.zeros(len(state.due))",
        "jobs[np.argmax(h(Plain(now=now, duration=duration, due=due, weight=weight)))]",
    ),
    "matrix of scores": (
        "rule(duration, weight, slots)",
        "-np.add.outer(slots, duration)",
        "jobs[np.argmax(h(duration, weight, np.arange(20.0))[0])]",
    ),
    "priority from numbers": (
        "rule(now, duration, due, weight) -> float",
        "now - due",
        "max(jobs, key=lambda job: h(now, *astuple(job)))",
    ),
    "priority of a dataclass": (
        "rule(job: Job, now: float) -> float",
        "-job.due",
        "max(jobs, key=lambda job: h(job, now))",
    ),
    "priority of a dict": (
        "rule(job: dict, now: float) -> float",
        "0",
        "max(jobs, key=lambda job: h(asdict(job), now))",
    ),
    "index into tuples": (
        "rule(now, waiting) -> int",
        "0",
        "jobs[h(now, [astuple(job) for job in jobs])]",
    ),
    "index into an argument named options": (
        "rule(score, options)",
        "min(range(len(options)), key=lambda i: options[i]['due'] % 7)",
        "jobs[h(now, [asdict(job) for job in jobs])]",
    ),
    "index under a mask": (
        "rule(table, done)",
        "int(np.argmin(np.where(done, np.inf, table[:, 1])))",
        "jobs[h(np.vstack([table, table / 9]), np.arange(2 * len(jobs)) >= len(jobs))]",
    ),
    "member of a list": (
        "rule(now, jobs)",
        "min(jobs, key=lambda job: job.due)",
        "h(now, jobs[:])",
    ),
    "member of a set": ("rule(jobs)", "min(jobs, key=lambda job: job.due)", "h(set(jobs))"),
    "member without equality": (
        "rule(jobs)",
        "jobs[-1]",
        "Job(**vars(h([Plain(**asdict(job)) for job in jobs])))",
    ),
    "member or None": (
        "rule(jobs)",
        "jobs[0] if jobs else None",
        "h([]) or h(jobs) if len(jobs) % 2 else h(jobs)",
    ),
    "key of a dict": (
        "rule(now, jobs)",
        "min(jobs, key=lambda name: jobs[name].due)",
        "jobs[int(h(now, {str(i): job for i, job in enumerate(jobs)}))]",
    ),
    "members in order": ("rule(jobs)", "sorted(jobs, key=lambda job: job.due)", "h(jobs)[0]"),
    "indices in order": ("rule(table)", "np.argsort(table[:, 1])", "jobs[h(table)[0]]"),
    "member of a deque": ("rule(now, queue)", "queue[0]", "h(now, deque(jobs))"),
    "sort key": (
        "sort_key(job)",
        "(job.due, -job.weight)",
        "min(jobs, key=h)",
    ),
    "verdict on a pair": (
        "goes_first(a, b) -> bool",
        "a.due < b.due",
        "reduce(lambda a, b: {True: a, False: b}[h(a, b)], jobs)",
    ),
    "member with slots, dates and properties": (
        "rule(jobs)",
        "min(jobs, key=lambda job: job.due)",
        "h([Order(job) for job in jobs])._job",
    ),
    "label of a table's row": (
        "rule(jobs)",
        "jobs['due'].idxmin()",
        "jobs[h(frame(jobs)) - 100]",
    ),
    "scores as a table's column": (
        "rule(jobs)",
        "-jobs['due']",
        "jobs[h(frame(jobs)).idxmax() - 100]",
    ),
}


def write_task(folder, signature, seed, pick):
    path, name = folder / "jobs.py", signature.partition("(")[0]
    path.write_text(TASK_FILE.format(signature=signature, name=name, seed=seed, pick=pick))
    return load_task(str(path))


@pytest.mark.parametrize("interface", INTERFACES)
def test_a_short_search_beats_the_seed_of_a_task_without_features(interface, tmp_path):
    task = write_task(tmp_path, *INTERFACES[interface])

    def evaluate(heuristic):
        return sum(task.file.module.evaluate(heuristic, each) for each in task.train.instances)

    seed, best = search(
        task.brief, task.sample_calls(), evaluate, 25 if "table's" in interface else 60
    )
    assert best > seed + 0.1 * abs(seed)


@pytest.mark.parametrize("scale", [0.01, 1000])
@pytest.mark.parametrize("interface", ["array of scores", "priority from numbers"])
def test_a_users_rule_on_another_scale_than_the_seeds_is_improved(interface, scale, tmp_path):
    task = write_task(tmp_path, *INTERFACES[interface])

    def evaluate(heuristic):
        return sum(task.file.module.evaluate(heuristic, each) for each in task.train.instances)

    own = f"def rule(now, duration, due, weight):\n    return {scale} * weight / duration\n"
    brief = msgspec.structs.replace(task.brief, starts=(Program(own),))
    before, after = search(brief, task.sample_calls(), evaluate, 50, start=Program(own))
    assert after > before + 0.02 * abs(before)


@pytest.mark.parametrize(
    ("signature", "seed", "pick", "reason"),
    [
        ("rule(now)", "'first'", "h(now) and jobs[0]", "neither numbers nor members.*`options`"),
        (
            "rule(now, due)",
            "0, len(due)",
            "jobs[h(now, np.ones(20))[0]]",
            "several values.*`options`",
        ),
        ("rule(jobs)", "jobs.pop(0)", "h(jobs[:])", "takes the pick out of `jobs`"),
        ("rule(label)", "1.5", "h('a') and jobs[0]", "tells one option from another.*FEATURES"),
        ("rule(jobs)", "jobs[0] if len(jobs) > 6 else None", "h(jobs) or jobs[0]", "returns None"),
    ],
)
def test_a_task_out_of_reach_is_sent_to_an_llm(signature, seed, pick, reason, tmp_path):
    task = write_task(tmp_path, signature, seed, pick)
    generator = BuiltInGenerator(task.brief, task.sample_calls())
    with pytest.raises(InputError, match=reason) as refusal:
        generator.check()
    assert "--llm" in str(refusal.value)
