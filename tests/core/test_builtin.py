"""What the built-in generator promises about each reply."""

import ast
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from functools import cache
from random import Random

import msgspec
import numpy as np
import pytest

from dgs_core.errors import InputError
from dgs_core.extraction import extract
from dgs_core.generators.builtin import BuiltInGenerator
from dgs_core.generators.builtin.formula import Term, read_formula, write_formula
from dgs_core.records import Program, Request, Usage
from dgs_evaluators.loading import load_task

pytestmark = pytest.mark.filterwarnings("error")

ARITY = {"i1": 0, "m1": 1, "m2": 1, "e1": 2, "e2": 2, "s1": 3}


@cache
def task_of(name):
    task = load_task(name, options={"n": 12, "w": 6} if name == "asp" else {"data_seed": 1})
    calls = task.sample_calls()
    return task.brief, calls, BuiltInGenerator(task.brief, calls)


def child_of(name, operator, parents, seed):
    brief, _, generator = task_of(name)
    reply = generator.generate(Request("", operator, tuple(parents), seed, 1.0))
    return extract(reply, brief, parents)


def assert_answers_legally(name, program):
    brief, calls, _ = task_of(name)
    module = {}
    exec(program.code, module)
    for call in [*calls[::12], calls[-1]]:
        answer = module[brief.function_name](**deepcopy(call.arguments))
        assert np.shape(answer) == np.shape(call.answer)
        assert np.isfinite(answer).all()
        if name == "tsp":
            assert answer in call.arguments["unvisited_nodes"]
        if name == "kp":
            assert call.arguments["weights"][answer] <= call.arguments["remaining_capacity"]


def test_a_reply_is_free_and_holds_an_idea_and_the_templates_signature():
    brief, _, generator = task_of("tsp")
    request = Request("", "i1", (), 0, 1.0)
    reply = generator.generate(request)
    generator.check()
    assert generator.ceiling(request) is None
    assert (reply.model, reply.usage) == ("built-in", Usage(0, 0, 0.0))
    program = extract(reply, brief)
    assert program.idea.startswith("Favour ")
    ours, theirs = (ast.parse(code).body[-1] for code in (program.code, brief.template))
    assert ast.dump(ours.args) == ast.dump(theirs.args)


@pytest.mark.parametrize("name", ["tsp", "kp", "obp", "asp", "cvrp-aco"])
def test_hundreds_of_generations_stay_short_new_and_legal(name):
    random = Random(0)
    line = [child_of(name, "i1", [], seed) for seed in range(3)]
    for seed in range(300):
        operator = random.choice(["m1", "m1", "m2", "e1", "e2", "e2", "s1"])
        parents = line[: -ARITY[operator] - 1 : -1]
        child = child_of(name, operator, parents, seed)
        assert child.code not in [parent.code for parent in parents]
        assert len(child.code.splitlines()) <= 30
        assert "rule_" not in child.code, "its own output was not read term by term"
        assert_answers_legally(name, child)
        line.append(child)


@pytest.mark.parametrize("operator", ["m1", "m2", "e1", "e2", "s1"])
def test_the_same_parents_give_many_different_children(operator):
    parents = [child_of("tsp", "i1", [], 0)] * ARITY[operator]
    assert len({child_of("tsp", operator, parents, seed).code for seed in range(50)}) >= 45


def test_m2_changes_constants_only():
    parent = child_of("tsp", "m1", [child_of("tsp", "i1", [], 0)], 0)

    def form(program):
        return [type(node) for node in ast.walk(ast.parse(program.code))]

    assert all(form(child_of("tsp", "m2", [parent], seed)) == form(parent) for seed in range(30))


def test_e2_passes_on_terms_of_both_parents():
    code = child_of("tsp", "i1", [], 0).code
    head = code[: code.index("    options =")]
    ending = code[code.index("    return") :]
    parents = [
        Program(f"{head}    score = {formula}\n{ending}")
        for formula in ("-1.0 * distance + 0.5 * mean_distance", "0.3 * np.cos(distance_home)")
    ]
    children = [child_of("tsp", "e2", parents, seed).code for seed in range(40)]
    assert sum("np.cos(distance_home)" in c and "* mean_distance" in c for c in children) >= 10


def test_a_formula_reads_back_as_it_was_written():
    formula = (Term(-1.5, ("a",)), Term(2e-07, ("(b > -0.5)", "(abs(c) + 1.0) ** (-2.0)")))
    assert read_formula(ast.parse(" ".join(write_formula(formula)), mode="eval").body) == formula


# Model-written parents with loops, helpers, globals, recursion, infinities and edited arguments.
FOREIGN = {
    "tsp": [
        """
import random
from math import *
BIAS = 0.4
def cost(matrix, a, b):
    return sqrt(matrix[a][b] ** 2.0) - BIAS * matrix[b][0]
def select_next_node(current_node, destination_node, unvisited_nodes, distance_matrix):
    best = None
    while unvisited_nodes:
        node = unvisited_nodes.pop()
        if best is None or cost(distance_matrix, current_node, node) < 0.99 * cost(
            distance_matrix, current_node, best
        ):
            best = node
    return best
""",
        """
def cost(row):
    return 1.5 * row.sum()
def select_next_node(current_node, destination_node, unvisited_nodes, distance_matrix):
    if len(unvisited_nodes) > 40:
        fewer = set(sorted(unvisited_nodes)[:30])
        return select_next_node(current_node, destination_node, fewer, distance_matrix)
    return max(unvisited_nodes, key=lambda node: cost(distance_matrix[node]))
""",
    ],
    "obp": [
        """
import numpy as np
def priority(item, bins_remain_cap):
    bins_remain_cap -= int(item)
    return np.where(bins_remain_cap == 3, -np.inf, -0.5 * bins_remain_cap)
""",
        "def priority(item, bins_remain_cap):\n    return [-b for b in bins_remain_cap]\n",
    ],
    "asp": [
        "def priority(el, n, w):\n    return sum(0.7 * i * x for i, x in enumerate(el))\n",
        "def priority(el, n, w):\n    return el.count(2)\n",
    ],
    "cvrp-aco": [
        """
import numpy as np
def heuristics(distance_matrix, coordinates, demands, capacity):
    np.fill_diagonal(distance_matrix, np.inf)
    return (1 + 0.2 * demands) / distance_matrix
""",
        "def heuristics(distance_matrix, coordinates, demands, capacity):\n"
        "    return -distance_matrix\n",
    ],
}


@pytest.mark.parametrize("name", FOREIGN)
def test_any_parents_source_is_inherited_and_stays_bounded(name):
    random = Random(0)
    founders = [Program(code) for code in FOREIGN[name]]
    family, inherited = list(founders), 0
    for seed in range(80):
        operator = random.choice(["m1", "m2", "e1", "e2", "s1"])
        parents = [family[-1], *random.choices([*founders, *family[-4:]], k=2)][: ARITY[operator]]
        child = child_of(name, operator, random.sample(parents, len(parents)), seed)
        assert child.code not in [parent.code for parent in parents]
        assert child.code.count("def inherited_rule_") <= 2
        if "    score = " in child.code:  # a retuned founder may still answer -inf
            assert_answers_legally(name, child)
        inherited += "def inherited_rule_" in child.code
        family.append(child)
    assert inherited >= 40


def test_m2_moves_a_foreign_parents_floats_and_leaves_its_indices_and_exponents():
    parent = Program(FOREIGN["tsp"][0])
    for seed in range(20):
        code = child_of("tsp", "m2", [parent], seed).code
        assert "BIAS = 0.4\n" not in code or "0.99 *" not in code
        assert "** 2.0" in code and "matrix[b][0]" in code and "inherited" not in code


def test_a_parent_is_never_run(tmp_path):
    witness = tmp_path / "ran"
    touch = f"open({str(witness)!r}, 'w').close()"
    parent = Program(
        f"done = {touch}\ndef priority(el, n, w):\n    {touch}\n    return done or 0.5"
    )
    for operator, arity in ARITY.items():
        assert isinstance(child_of("asp", operator, [parent] * arity, 0), Program)
    assert not witness.exists()


@pytest.mark.parametrize("code", ["", "def broken(:", "x = 1"])
def test_a_parent_without_the_function_gives_a_new_program(code):
    assert_answers_legally("kp", child_of("kp", "e2", [Program(code)] * 2, 0))


def test_threads_get_the_same_replies_as_a_loop():
    parents = [child_of("kp", "i1", [], seed) for seed in range(2)]

    def breed(seed):
        return child_of("kp", "e2", parents, seed)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(breed, range(40))) == list(map(breed, range(40)))


SCRIPT = """
from dgs_core.generators.builtin import BuiltInGenerator
from dgs_core.records import HeuristicCall, Program, Request, TaskBrief
names = ["ash", "birch", "cedar", "elm", "fir"]
table = {name: {"size": len(name), "code": ord(name[1]) / 7} for name in names}
calls = [HeuristicCall({"left": set(names[i:]), "table": table}, names[i]) for i in range(4)]
seed = "def choose(left, table):\\n    return min(left)\\n"
generator = BuiltInGenerator(TaskBrief("trees", "", "choose", seed), calls)
parents = (Program(seed),)
for step, operator in enumerate(["i1", "m1", "e1", "e2", "s1", "m2"] * 5):
    text = generator.generate(Request("", operator, parents, step, 1.0)).text
    parents = (Program(text.split("```")[1].removeprefix("python")), *parents[:2])
    print(text)
"""


def test_replies_do_not_depend_on_the_hash_seed():
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", SCRIPT], env={**os.environ, "PYTHONHASHSEED": hash_seed}
        )
        for hash_seed in "12"
    )
    assert first == second
    assert b"table_code" in first


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ({"two words": "weights"}, "identifier"),
        ({"max": "weights"}, "reserved"),
        ({"ratio": lambda weights: weights}, "expression in a string"),
        ({"ratio": "values /"}, "not one Python expression"),
        ({"weights": "weights * 2"}, "hide an argument"),
        ({"ratio": "value / weights"}, "'value' is not an argument or an earlier feature"),
        ({"ratio": "values[1000]"}, "IndexError"),
        ({"ratio": "values / 0"}, "divide by zero"),
        ({"ratio": "values * np.inf"}, "infinite or NaN"),
        ({"ratio": "list(values)"}, "NumPy array"),
        ({"ratio": "values[:2]"}, "array of shape"),
        ({"options": "[0]"}, "holds the seed heuristic's answer"),
    ],
)
def test_a_bad_feature_is_named_with_its_fault(features, message):
    brief, calls, _ = task_of("kp")
    with pytest.raises(InputError, match=rf"FEATURES\['{next(iter(features))}'\].*{message}"):
        BuiltInGenerator(msgspec.structs.replace(brief, features=features), calls)


def test_a_task_whose_seed_is_never_called_is_sent_to_an_llm():
    with pytest.raises(InputError, match="--llm"):
        BuiltInGenerator(task_of("kp")[0], []).check()
