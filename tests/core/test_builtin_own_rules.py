"""The built-in generator on rules as engineers write them: loops, conditions and plain data."""

from textwrap import dedent, indent

import pytest
from msgspec.structs import replace

from dgs_core.errors import InputError
from dgs_core.extraction import extract
from dgs_core.generators.builtin import BuiltInGenerator
from dgs_core.records import Program, Request
from dgs_evaluators.loading import load_task
from support.breeding import search
from support.task_files import write

pytestmark = pytest.mark.filterwarnings("error")

# `ask` gives the place in `hosts` that the heuristic `h` chose, or None.
PLACEMENT = '''"""Place as many virtual machines as possible."""

import random
from dataclasses import asdict, dataclass


@dataclass
class Host:
    id: int
    cpu: int
    ram: int

    def fits(self, vm):
        return self.cpu >= vm["cpu"] and self.ram >= vm["ram"]


def place(vm, hosts):
{seed}


HEURISTIC = place


def instances(split):
    draw = random.Random(0).randint
    return [[dict(cpu=draw(1, 9), ram=draw(1, 9)) for _ in range(36)] for _ in range(8)]


def evaluate(h, vms):
    hosts, placed = [Host(number, 20, 20) for number in range(6)], 0
    for vm in vms:
        chosen = {ask}
        if chosen is None:
            assert not any(host.fits(vm) for host in hosts)
            continue
        assert hosts[chosen].fits(vm)
        hosts[chosen].cpu -= vm["cpu"]
        hosts[chosen].ram -= vm["ram"]
        placed += vm["cpu"] + vm["ram"]
    return placed
'''

MEMBER = "getattr(h(vm, hosts), 'id', None)"
PLACEMENTS = {
    "first fit, or None": (
        """
        for host in hosts:
            if host.cpu >= vm["cpu"] and host.ram >= vm["ram"]:
                return host
        """,
        MEMBER,
    ),
    "best of a filtered list": (
        """
        roomy = [host for host in hosts if host.fits(vm)]
        return max(roomy, key=lambda host: host.cpu, default=None)
        """,
        MEMBER,
    ),
    "index with local names, or -1": (
        """
        best, most = -1, -1
        need = vm["cpu"]
        for index, host in enumerate(hosts):
            spare = host["cpu"] - need
            if spare < 0 or host["ram"] < vm["ram"]:
                continue
            if spare > most:
                best, most = index, spare
        return best
        """,
        "{-1: None}.get(at := h(vm, [asdict(host) for host in hosts]), at)",
    ),
    "tuple that is unpacked": (
        """
        for host in hosts:
            number, cpu, ram = host
            if min(cpu - vm["cpu"], ram - vm["ram"]) >= 0:
                return host
        return None
        """,
        "(h(vm, [(host.id, host.cpu, host.ram) for host in hosts]) or [None])[0]",
    ),
    "key of a dict, with the best so far in the condition": (
        """
        best = None
        for name, host in hosts.items():
            if host.fits(vm) and (best is None or host.cpu > hosts[best].cpu):
                best = name
        return best
        """,
        "(name := h(vm, {f'h{host.id}': host for host in hosts})) and int(name[1:])",
    ),
}


def searched(task, samples, start=None):
    def evaluate(heuristic):
        return sum(task.file.module.evaluate(heuristic, each) for each in task.train.instances)

    return search(task.brief, task.sample_calls(), evaluate, samples, start=start)


def placement(folder, name):
    seed, ask = PLACEMENTS[name]
    text = PLACEMENT.format(seed=indent(dedent(seed).strip(), "    "), ask=ask)
    return load_task(write(folder, "placement.py", text))


@pytest.mark.parametrize("name", PLACEMENTS)
def test_every_pick_meets_the_conditions_in_the_seeds_loop(name, tmp_path):
    seed, best = searched(placement(tmp_path, name), 40)
    assert best > seed


def test_a_users_rule_with_loops_and_helpers_is_built_on_and_beaten(tmp_path):
    start = """
    def leftover(host, vm):
        return abs((host.cpu - vm["cpu"]) - (host.ram - vm["ram"]))

    def place(vm, hosts):
        best = None
        for host in hosts:
            if host.fits(vm) and (best is None or leftover(host, vm) < leftover(best, vm)):
                best = host
        return best
    """
    task = placement(tmp_path, "first fit, or None")
    seed, _ = searched(task, 0)
    own, best = searched(task, 40, start=Program(dedent(start)))
    assert best > own > seed


ADMISSION = '''"""Sell ten seats for as much as possible."""

import random
from enum import Enum


class Fare(Enum):
    SAVER = 1
    FULL = 2


def accept(request: dict, seats: int) -> bool:
    return True


HEURISTIC = accept


def instances(split):
    rng = random.Random(0)
    return [[dict(fare=rng.choice(list(Fare))) for _ in range(30)] for _ in range(4)]


def evaluate(heuristic, requests):
    seats, takings = 10, 0
    for request in requests:
        verdict = heuristic(request, seats)
        assert isinstance(verdict, bool)
        if verdict and seats:
            seats, takings = seats - 1, takings + request["fare"].value ** 2
    return takings
'''


def test_a_yes_or_no_is_improved_from_a_field_that_takes_a_few_words(tmp_path):
    seed, best = searched(load_task(write(tmp_path, "seats.py", ADMISSION)), 40)
    assert best > 1.3 * seed


REORDER = '''"""Order stock each day, at a low cost of holding it and of lacking it."""

import math
import random
from collections import deque


def order(stock, sales):
    return max(0, math.ceil(sum(sales) / len(sales)) - stock)


HEURISTIC = order


def instances(split):
    rng = random.Random(0)
    return [[rng.randint(0, 8) for _ in range(60)] for _ in range(3)]


def evaluate(heuristic, demands):
    stock, sales, cost = 0, deque([4] * 14, maxlen=14), 0
    for demand in demands:
        stock += len(range(heuristic(stock, sales)))
        cost += max(stock - demand, 9 * (demand - stock))
        stock = max(0, stock - demand)
        sales.append(demand)
    return -cost
'''


def test_a_count_that_could_index_an_argument_is_written_as_a_whole_number(tmp_path):
    task = load_task(write(tmp_path, "stock.py", REORDER))
    generator = BuiltInGenerator(task.brief, task.sample_calls())
    program = extract(generator.generate(Request("", "i1", (), 0, 1.0)), task.brief)
    assert program.code.endswith("return max(round(score), 0)\n")
    seed, best = searched(task, 30)
    assert best > 0.8 * seed


def test_the_features_that_a_refusal_suggests_put_the_task_within_reach(tmp_path):
    task = load_task(write(tmp_path, "seats.py", ADMISSION))
    words = {"saver": "no", "full": "yes"}
    calls = [
        replace(call, answer=words[call.arguments["request"]["fare"].name.lower()])
        for call in task.sample_calls()
    ]
    with pytest.raises(InputError, match="`options` in a task file's FEATURES"):
        BuiltInGenerator(task.brief, calls).check()
    features = {"options": "['yes', 'no']", "room": "np.array([seats, 0])"}
    assert BuiltInGenerator(replace(task.brief, features=features), calls).features == ("room",)
