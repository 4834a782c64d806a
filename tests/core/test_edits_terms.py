"""Splice, on model-written programs whose children are really run."""

import re
from itertools import permutations
from random import Random

import pytest

from dgs_core.edits.splice import MAX_TERMS, splice
from support.written_programs import POOL, solve

ZERO = "def f(x):\n    return 2 * len('')\n"
LOOPS = {"minimising loop", "maximising loop", "nearest neighbours", "lambda key", "nested key"}
LOOPS |= {"index loop", "accumulating loop"}


def children(host, donor, count=20):
    made = (splice(Random(seed), host, donor, "f") for seed in range(count))
    return [each[0] for each in made if each]


def call(code, *arguments):
    names = {}
    exec(code, names)
    return names["f"](*arguments)


def comments(code):
    return set(re.findall(r"#.*", code))


def is_alike(host, donor):
    """A term cannot pass between a loop over the options and a formula on arrays of them."""
    return host.task not in ("tsp", "kp") or (host.style in LOOPS) == (donor.style in LOOPS)


@pytest.mark.parametrize("task", POOL)
def test_splices_between_styles_run_and_keep_the_hosts_comments(task):
    made, valid, hosts = 0, 0, set()
    pairs = list(permutations(POOL[task], 2)) * 3
    for seed, (host, donor) in enumerate(pairs):
        if child := splice(Random(seed), host.code, donor.code, host.function):
            made += 1
            assert comments(child[0]) >= comments(host.code)
            try:
                solve(task, child[0])
            except (ValueError, IndexError, ZeroDivisionError):  # A NameError is the edit's fault.
                continue
            valid += 1
            hosts.add(host)
    alike = sum(is_alike(*pair) for pair in pairs)
    assert made > 0.7 * alike and valid >= 0.9 * made
    assert hosts == set(POOL[task])


@pytest.mark.parametrize("task", POOL)
def test_generations_of_edits_meet_no_unknown_name(task):
    random, function, valid = Random(0), POOL[task][0].function, 0
    codes = [program.code for program in POOL[task]]
    for _ in range(60):
        host, donor = random.choice(codes[-10:]), random.choice(codes)
        if made := splice(random, host, donor, function):
            try:
                solve(task, made[0])
            except (ValueError, IndexError, ZeroDivisionError):
                continue
            codes.append(made[0])
            valid += 1
    assert valid > 20


def test_a_replaced_term_takes_along_what_only_it_needed(monkeypatch):
    monkeypatch.setattr("dgs_core.edits.splice.MAX_TERMS", 2)
    code = "K = 2\ndef f(x):\n    a = x + K\n    b = abs(a)\n    return x + 0.5 * b  # why\n"
    made = {re.sub(r"[-+] [\d.]+", "+ W", child) for child in children(code, ZERO)}
    assert made == {"def f(x):\n    return x + W * len('')  # why\n"}


def test_a_terms_own_thresholds_move_in_some_splices_but_its_indices_never():
    donor = "def f(x):\n    return 2 * (x[2] > 0.5)\n"
    made = children("def f(x):\n    return 3 * x[0]\n", donor, count=40)
    thresholds = [float(re.search(r"x\[2\] > ([\d.]+)", child)[1]) for child in made]
    assert 10 < thresholds.count(0.5) < 30
    assert min(thresholds) < 0.4 < 0.6 < max(thresholds)


@pytest.mark.parametrize(
    "lines",
    [
        ["2 * x  # two", "- 3 * x  # three", "+ (5 * x)  # five"],
        ["2 * x -  # two", "3 * x +  # three", "5 * x  # five"],
    ],
)
def test_a_comment_inside_a_sum_stays_or_goes_with_its_term(lines, monkeypatch):
    monkeypatch.setattr("dgs_core.edits.splice.MAX_TERMS", 3)
    body = "".join(f"        {line}\n" for line in lines)
    made = children(f"def f(x):\n    return (\n{body}    )\n", ZERO)
    assert {call(child, 1): comments(child) for child in made} == {
        7: {"# two", "# five"},
        -1: {"# two", "# three"},
    }


def test_a_long_sum_loses_a_term_for_each_that_it_gains():
    terms = " + ".join(f"0.5 * x ** {power}" for power in range(MAX_TERMS))
    made = children(f"def f(x):\n    return {terms}\n", "def f(x):\n    return 2 * abs(x)\n")
    assert {child.count(" * ") for child in made} == {MAX_TERMS}


@pytest.mark.parametrize(
    ("donor", "is_reward"),
    [
        ("s = 2 * abs(x)\n    return s.argmax()", True),
        ("s = 2 * abs(x)\n    return np.argmin(s)", False),
        ("s = x\n    s -= 2 * abs(x)\n    return s.argmax()", False),
        ("s = x\n    s -= 2 * abs(x)\n    return s.argmin()", True),
    ],
)
@pytest.mark.parametrize("pick", ["argmax", "argmin"])
def test_a_term_mostly_keeps_its_meaning_between_minimising_and_maximising(donor, is_reward, pick):
    host = f"def f(x):\n    s = 3 * x\n    return s.{pick}()\n"
    made = children(host, f"def f(x):\n    {donor}\n", count=60)
    added = sum("3 * x + " in child for child in made)
    assert len(made) == 60 and (added > 30) == (is_reward == (pick == "argmax"))


@pytest.mark.parametrize(
    "donor",
    [
        "def f(y):\n    d = [y]\n    return 2 * sum(d for d in d)",
        "def f(y, k=5):\n    return 2 * max(y, k)",
        "def f(y):\n    a, x = 1, y\n    return 2 * (a * x)",
        "def f(y):\n    return 2 * g(y)\ndef g(v): return v * L // 7\nL = 7",
        "from math import fabs as size\ndef f(y):\n    return 2 * size(y)",
        "def f(y):\n    def g(v): return max(v, y)\n    return 2 * g(0)",
    ],
)
def test_a_carried_term_has_the_value_that_it_had_at_home(donor):
    host = "def f(x):\n    d = a = k = g = 100\n    return 3 * x\nL = 7\n"
    child, term = splice(Random(0), host, donor, "f")
    weight = float("".join(term.split()[:2]))
    assert call(child, 5) == pytest.approx(15 + weight * 5)


@pytest.mark.parametrize(
    "donor",
    [
        "def g(v): return v and g(v - 1)\ndef f(x):\n    return 2 * g(x)",
        "n = 0\ndef g():\n    global n\n    n += 1\n    return n\ndef f(x):\n    return 2 * g()",
        "from math import *\ndef f(x):\n    return 2 * sqrt(x)",
        "def f(x):\n    if x:\n        y = 1\n    return 2 * y",
        "def f(x):\n    return 2 * (x := 4)",
        "def f(x):\n    return 1e99 * 1e99 * 1e99 * 1e99 * abs(x)",
        "def f(x):\n    return 2 * min(x, 1)",
    ],
)
def test_a_term_that_would_not_mean_the_same_is_left_at_home(donor):
    assert not children("min = 3\ndef f(x):\n    return 3 * x\n", donor)


def test_nothing_outside_an_evolve_block_changes():
    block = "    # EVOLVE-BLOCK-START\n    s = x + 0.5 * y\n    # EVOLVE-BLOCK-END\n"
    head, tail = "def f(x):\n    y = x + 2 * x\n", "    return s + 3 * x\n"
    donor = "import math\ndef f(x):\n    return 2 * abs(x) + 2 * math.sin(x)\n"
    code = head + block + tail
    made = children(code, donor, count=40)
    assert len(made) > 30
    assert all(child.startswith(head) and child.endswith(tail) for child in made)
