"""`dgs.task`. The oracle is the live `evaluate` on the live heuristic."""

import os
import runpy
import subprocess
import sys
from textwrap import dedent

import pytest

import dgs
from dgs_evaluators.loading import load_task
from support.runs import SANDBOX, quick
from support.task_files import write

HEAD = """\
import dgs
import numpy as np
def rule(x):
    "Rate x."
    return 2 * x
def evaluate(heuristic, x):
    return heuristic(x)
train, more = [1.0, 2.0], {}
"""
TAIL = "task = dgs.task(heuristic=rule, evaluate=evaluate, train=train, description='d', **more)\n"

SCRIPTS = {
    "constants as they are now, not as they were first assigned": """
        from math import inf
        import scipy.special
        from numpy.typing import NDArray
        Vector = NDArray[np.float64]
        WEIGHTS = np.array([1, 2], dtype=np.int8)
        WEIGHTS[1] = 5
        TABLE = {"a": (np.float32(0.5), float("nan")), "b": {"x", "y"}}
        def rule(x: Vector):
            return min(inf, scipy.special.expit(x) * WEIGHTS[1] + TABLE["a"][0] + len(TABLE["b"]))
    """,
    "helpers that have the names of a task's parts": """
        instances, TIMEOUT = [3, 4], -1
        scale = lambda x: x * instances[1] + TIMEOUT
        def score(x):
            return scale(x)
        def rule(x):
            return score(x)
    """,
    "records, enums and shared objects": """
        from collections import namedtuple
        from dataclasses import dataclass
        from enum import Enum
        class Kind(Enum):
            RUSH = 1
            LATE = 2
        Slope = namedtuple("Slope", "up down")
        @dataclass(frozen=True)
        class Setting:
            slope: Slope
            kind: Kind = Kind.RUSH
        class Job:
            made = 0
            def __init__(self, kind):
                Job.made += 1
                self.kind = kind
            def rank(self):
                return RANKS[self] + Job.made + isinstance(self, Rework)
        class Rework(Job):
            pass
        SETTING = Setting(Slope(3, 4))
        train = [Job(Kind.RUSH), Rework(Kind.LATE)]
        RANKS = {train[0]: 10, train[1]: 20}
        def rule(kind):
            return SETTING.slope.up if kind is SETTING.kind else SETTING.slope.down
        def evaluate(heuristic, job):
            return heuristic(job.kind) * job.rank()
    """,
    "closures, and lambdas that share a line": """
        def make(power):
            def rule(x):
                text = '''a
                b'''
                return x**power + len(text)
            return rule
        rule = make(3)
        STEPS = [lambda v: v + 1, lambda v: (lambda w: w * 7)(v)]
        evaluate = lambda heuristic, x: STEPS[1](STEPS[0](heuristic(x)))
    """,
    "decorators, partials and recursion": """
        from functools import cache, lru_cache, partial
        @cache
        def fib(n):
            return n if n < 2 else fib(n - 1) + fib(n - 2)
        def doubled(function):
            def wrapper(x):
                return 2 * function(x)
            return wrapper
        @doubled
        def bonus(x):
            return x + 1
        def slow(x):
            return x * x
        fast = lru_cache(8)(slow)
        def rule(x):
            return fib(10) * x + fast(x)
        def scored(heuristic, x, offset):
            return heuristic(x) + bonus(x) + offset
        evaluate = partial(scored, offset=5)
    """,
    "a method of a simulator, and a counter": """
        from dataclasses import dataclass, field
        CALLS = 0
        def count():
            global CALLS
            CALLS += 1
        class Base:
            def cost(self, x):
                return x + 1
        @dataclass(slots=True)
        class Rates:
            by_hour: list = field(default_factory=lambda: [1, 2])
        class Simulator(Base):
            rates = Rates()
            @property
            def peak(self):
                return max(self.rates.by_hour) + self.extra
            def cost(self, heuristic, x):
                count()
                return super().cost(heuristic(x)) * self.peak
        simulator = Simulator()
        simulator.extra = 4
        evaluate = simulator.cost
    """,
    "a table in memory, and modules beside the script": """
        import pandas as pd
        import shop_helpers
        from shop_helpers import Machine, RATES
        RATES["a"] = 9
        prices = pd.DataFrame({"price": [2.0, 3.0]}).price.to_numpy()
        train = [Machine(0), Machine(1)]
        def rule(x):
            return shop_helpers.triple(x) * RATES["a"]
        def evaluate(heuristic, machine):
            return heuristic(prices[machine.number])
    """,
}

FAULTS = {
    "rule = lambda x: x": (None, "heuristic must be a function defined with `def`, not a lambda"),
    "rule = np.sin": (None, "heuristic must be a function defined with `def`"),
    "exec('def rule(x): return x')": (10, "Python has kept no source for rule"),
    "R = np.random.default_rng()\ndef rule(x):\n    return R.random()": (10, "uses 'R', a Gen"),
    "G = (i for i in 'a')\ndef evaluate(h, x):\n    return next(G)": (10, "'G' cannot be stored"),
    "K = 1\ndef rule(x, k=K):\n    return k\nK = 2": (10, "k is 1 now, but its source gives 2"),
    "def evaluate(heuristic):\n    return 0": (9, "evaluate has the wrong form"),
    "def add(k):\n    return lambda x: x + k\nF = [add(1), add(2)]\n"
    "evaluate = lambda h, x: F[0](x)": (10, "two different things named 'k'"),
    "more = {'timeout': -1}": (10, "TIMEOUT must be"),
    "more = {'solve': evaluate}": (None, "either evaluate, or both solve and score"),
    "more = {'name': '../x'}": (None, "cannot be named"),
    "more = {'starts': ['absent.py']}": (None, "absent.py in starts is not a .py file"),
    "train = []": (None, "train must hold from 1 to"),
    "import pandas\ntrain = pandas.DataFrame({'a': [1]})": (None, "train is a DataFrame"),
}


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)


def execute(tmp_path, body, tail=TAIL):
    script = write(tmp_path, "script.py", HEAD + dedent(body).strip() + "\n" + tail)
    return runpy.run_path(script, run_name="__main__")


@pytest.mark.parametrize("case", SCRIPTS)
def test_a_written_task_scores_as_the_live_objects_do(tmp_path, case):
    helper = "from shop_base import triple\nRATES = {'a': 1}\nclass Machine:\n"
    write(tmp_path, "shop_helpers.py", helper + "    def __init__(self, n): self.number = n\n")
    write(tmp_path, "shop_base.py", "def triple(x):\n    return 3 * x\n")
    live = execute(tmp_path, SCRIPTS[case], TAIL + "scores = [evaluate(rule, x) for x in train]")
    for path in tmp_path.glob("*.py"):
        path.unlink()
        sys.modules.pop(path.stem, None)

    [seed] = dgs.eval(live["task"], sandbox=SANDBOX)
    assert seed.instance_scores == tuple(live["scores"])


def test_a_rule_and_its_data_can_come_from_a_module_that_the_script_has_imported(tmp_path):
    write(tmp_path, "fee.txt", "7")
    module = """
        from pathlib import Path
        FEE = int((Path(__file__).parent / "fee.txt").read_text())
        def rule(x):
            return 3 * x
        def evaluate(heuristic, x):
            return heuristic(x) + FEE
    """
    write(tmp_path, "depot_rules.py", dedent(module))
    try:
        task = execute(tmp_path, "from depot_rules import evaluate, rule")["task"]
        assert dgs.eval(task, sandbox=SANDBOX)[0].instance_scores == (10, 13)
        assert sys.modules["depot_rules"].__file__ == str(tmp_path / "depot_rules.py")
    finally:
        del sys.modules["depot_rules"]


def test_a_task_file_gets_its_own_sibling_and_not_the_scripts_of_that_name(tmp_path):
    write(tmp_path, "depot_sizes.py", "SIZE = 1\n")
    write(tmp_path / "site", "depot_sizes.py", "SIZE = 5\n")
    parts = "from depot_sizes import SIZE\nHEURISTIC = rule\ninstances = lambda split: [SIZE]\n"
    task = write(tmp_path / "site", "task.py", '"Rate."\n' + HEAD + parts)
    try:
        execute(tmp_path, "import depot_sizes", "")
        assert dgs.eval(task, sandbox=SANDBOX)[0].score == 10
    finally:
        del sys.modules["depot_sizes"]


@pytest.mark.parametrize("body", FAULTS)
def test_what_cannot_be_a_task_is_refused_with_its_line(tmp_path, body):
    line, message = FAULTS[body]
    with pytest.raises(dgs.InputError) as raised:
        execute(tmp_path, body)
    assert message in str(raised.value)
    assert line is None or str(raised.value).startswith(f"{tmp_path / 'script.py'}:{line}: ")


def test_the_template_is_the_users_own_text_with_what_it_uses_and_no_more(tmp_path):
    body = """
        from scipy.special import expit as squash
        UNUSED, SLOPE = 1, 2 + 1
        def rule(x):
            # Steep enough.
            return squash(SLOPE * x)
    """
    assert load_task(str(execute(tmp_path, body)["task"])).brief.template == (
        "from scipy.special import expit as squash\n\n\nSLOPE = 3\n\n\n"
        "def rule(x):\n    # Steep enough.\n    return squash(SLOPE * x)\n"
    )


def test_a_task_has_the_same_folder_in_every_process_and_a_new_one_for_reordered_data(tmp_path):
    body = "train = [{name: {'p', 'q', 'r', 's'} for name in input()}]\n"
    script = write(tmp_path, "script.py", HEAD + body + TAIL + "print(task)")

    def folder(order, hash_seed):
        environment = os.environ | {"PYTHONHASHSEED": hash_seed}
        return subprocess.check_output([sys.executable, script], input=order, env=environment)

    assert folder(b"ab", "1") == folder(b"ab", "2") != folder(b"ba", "1")


def test_the_optional_parts_work_on_functions_local_to_the_caller(tmp_path):
    settings = {"count": 2}

    def rule(x: float) -> float:
        """Guess three times x."""
        return x

    def better(x):
        return 2 * x

    def instances(split):
        return [float(n + 1) for n in range(settings["count"])]

    def solve(heuristic, x):
        return heuristic(x)

    start = tmp_path / "best.py"
    start.write_text("def exact(x):\n    return 3 * x\n")
    task = dgs.task(
        heuristic=rule,
        solve=solve,
        score=lambda x, guess: abs(guess - 3 * x),
        instances=instances,
        minimise=True,
        starts=[better, start],
        options=settings,
        read=lambda path: [float(path.read_text())],
        name="three times",
    )
    start.unlink()

    run = dgs.run(task, budget=2, **quick(set={"options.count": 3}))
    assert (run.task, run.seed_score, run.curve) == ("three times", -4, (-2, 0))
    [seed] = dgs.eval(task, instances=[write(tmp_path, "five.txt", "5")], sandbox=SANDBOX)
    assert seed.score == -10

    again = dgs.task(heuristic=dgs.load(run), evaluate=solve, train=[7.0], description="On.")
    assert dgs.eval(again, sandbox=SANDBOX)[0].score == 21


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("minimize", "'minimize'. Did you mean 'minimise'"),
        ("TIMEOUT", "Did you mean 'timeout'"),
        ("maximize", "maximised as they are; for a cost, write `minimise=True`"),
    ],
)
def test_a_mistyped_argument_is_told_the_right_one(name, message):
    with pytest.raises(dgs.InputError, match=message):
        dgs.task(heuristic=execute, evaluate=max, train=[1.0], **{name: True})


def test_instances_can_read_a_file_beside_the_script(tmp_path):
    write(tmp_path, "data.txt", "4")
    body = """
        from pathlib import Path
        def instances(split):
            return [float(Path(__file__).with_name("data.txt").read_text())]
    """
    task = execute(tmp_path, body, TAIL.replace("train=train", "instances=instances"))["task"]
    assert load_task(str(task)).train.instances[0] == 4
