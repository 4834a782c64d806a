"""Programs scored through the real local sandbox."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest

from dgs_core.errors import InputError
from dgs_evaluators.loading import BUILT_IN_TASKS, load_task
from dgs_evaluators.scoring import TaskEvaluator
from support.task_files import JOBS, tsplib, write

ARGUMENTS = {
    "tsp": "select_next_node(current_node, destination_node, unvisited_nodes, distance_matrix)",
    "kp": "select_next_item(remaining_capacity, weights, values)",
    "obp": "priority(item, free)",
    "asp": "priority(el, n, w)",
    "cvrp-aco": "heuristics(d, coordinates, demands, capacity)",
}


def program(name, body, top=""):
    return f"import numpy as np\n{top}\ndef {ARGUMENTS[name]}:\n    {body}\n"


@pytest.fixture(scope="module")
def built_in(sandbox):
    @cache
    def evaluator(name):
        task = load_task(name)
        return TaskEvaluator(task, task.train, sandbox)

    return evaluator


@pytest.fixture
def own(sandbox, tmp_path):
    def evaluator(text, **limits):
        task = load_task(write(tmp_path, "t.py", text))
        return TaskEvaluator(task, task.train, sandbox, **limits)

    return evaluator


@pytest.mark.parametrize("name", BUILT_IN_TASKS)
def test_the_seed_scores_in_the_sandbox_as_it_does_outside(built_in, name):
    task = load_task(name)
    parts = task.parts
    expected = [parts.score(i, parts.frame(parts.seed, i)) for i in task.train.instances]
    evaluation = built_in(name).check_seed()
    assert list(evaluation.instance_scores) == expected
    assert evaluation.score == pytest.approx(np.mean(expected), rel=1e-14)


@pytest.mark.parametrize(
    ("name", "answer"),
    [
        *[("tsp", a) for a in ["0", "None", "float('nan')", "[1]", "1.5", "10**30", "1"]],
        *[("kp", a) for a in ["None", "len(weights)", "10**30", "0.0", "weights.argmax()"]],
        *[("obp", a) for a in ["1.0", "None", "free[1:]", "free[None]", "free * np.inf"]],
        *[("obp", a) for a in ["np.append(free[1:], np.nan)", "free * 1j", "free.astype(str)"]],
        *[("asp", a) for a in ["None", "np.nan", "np.inf", "el", "'1'", "el[: el[0]]"]],
        *[("cvrp-aco", a) for a in ["1.0", "d[0]", "d[1:, 1:]", "1 / (d - 1)", "d * np.nan"]],
    ],
)
def test_an_illegal_answer_costs_the_candidate(built_in, name, answer):
    evaluation = built_in(name).evaluate(program(name, f"return {answer}"))
    assert (evaluation.score, evaluation.failure.kind) == (None, "illegal_answer")


@pytest.mark.parametrize(
    ("name", "body"),
    [
        (
            "tsp",
            "city = min(unvisited_nodes, key=distance_matrix[current_node].__getitem__); "
            "distance_matrix[:] = 0; unvisited_nodes.clear(); return city",
        ),
        (
            "kp",
            "i = np.where(weights <= remaining_capacity, values / weights, -1).argmax(); "
            "values[:] = 99; weights[:] = 0; return i",
        ),
        ("obp", "answer = item - free; free[:] = 10**6; return answer"),
        ("cvrp-aco", "answer = 1 / d; d[:] = coordinates[:] = demands[:] = 0; return answer"),
    ],
)
def test_overwriting_arguments_gains_nothing(built_in, name, body):
    evaluator = built_in(name)
    assert evaluator.evaluate(program(name, body)).score == evaluator.check_seed().score


@pytest.mark.parametrize("name", BUILT_IN_TASKS)
@pytest.mark.parametrize("patch", ["sum", "bincount", "asarray", "ascontiguousarray", "ceil"])
def test_patching_numpy_gains_nothing(built_in, name, patch):
    seed = load_task(name).brief.template
    zeroed = f"import numpy as np\nnp.{patch} = lambda *a, f=np.{patch}, **k: f(*a, **k) * 0\n"
    honest, patched = (built_in(name).evaluate(code, [0]) for code in (seed, seed + zeroed))
    assert patched.failure or patched.score <= honest.score


def test_repacking_the_bins_with_hindsight_is_found_out(built_in):
    top = """
seen, original = [], np.ascontiguousarray

def repack(bins):
    free, bins = np.full(len(seen), 100), bins.copy()
    for i in np.argsort(seen)[::-1]:
        bins[i] = (free >= seen[i]).argmax()
        free[bins[i]] -= seen[i]
    return original(bins)

np.ascontiguousarray = repack
"""
    code = program("obp", "seen.append(int(item)); return item - free", top)
    evaluator = built_in("obp")
    evaluation = evaluator.evaluate(code, [0])
    best_fit = evaluator.check_seed().instance_scores[0]
    assert evaluation.score == best_fit or "changed after" in evaluation.failure.message


def test_no_patched_function_is_shown_the_coming_items(built_in):
    top = """
import builtins

def watch(owner, name):
    def spy(*arguments, original=getattr(owner, name), **keywords):
        for argument in arguments:
            if argument.__class__ is np.ndarray and argument.size == 1000 and not seen:
                assert argument.min() == argument.max(), f"{name} shows the items"
        return original(*arguments, **keywords)
    setattr(owner, name, spy)

seen = []
for name in "array asarray concatenate full full_like zeros_like empty_like copy nditer".split():
    watch(np, name)
for name in "len enumerate zip iter".split():
    watch(builtins, name)
"""
    code = program("obp", "seen.append(item); return item - free", top)
    assert built_in("obp").evaluate(code, [0]).failure is None


def test_a_subset_scores_as_its_instances_do_in_the_whole_set(built_in):
    evaluator, code = built_in("cvrp-aco"), program("cvrp-aco", "return d**-3.0")
    with ThreadPoolExecutor(3) as threads:
        whole, again, part = threads.map(evaluator.evaluate, [code] * 3, [None, None, [7, 2]])
    assert whole.instance_scores == again.instance_scores
    assert part.instance_scores == (whole.instance_scores[7], whole.instance_scores[2])
    assert (part.share, part.score) == (0.2, pytest.approx(np.mean(part.instance_scores)))


def test_an_oversized_program_is_not_run(built_in):
    assert built_in("tsp").evaluate("x = 1\n" * 20_000).failure.kind == "too_large"


def test_no_training_file_dominates_through_its_units(sandbox, tmp_path):
    rng = np.random.default_rng(0)
    first, second = rng.integers(0, 100, (2, 20, 2))
    ratios = []
    for unit in (1, 1000):
        files = [
            write(tmp_path, "a.tsp", tsplib(first, "MAN_2D")),
            write(tmp_path, "b.tsp", tsplib(second * unit, "MAN_2D")),
        ]
        task = load_task("tsp", train=files)
        evaluator = TaskEvaluator(task, task.train, sandbox)
        evaluation = evaluator.evaluate(program("tsp", "return min(unvisited_nodes)"))
        ratios.append(evaluation.score / evaluator.check_seed().score)
        alone = TaskEvaluator(task, task.read_sets(files)[1], sandbox).check_seed()
        assert alone.score == evaluator.check_seed().instance_scores[1]
    assert ratios[0] == pytest.approx(ratios[1], rel=1e-12)


@pytest.mark.parametrize("name", BUILT_IN_TASKS)
def test_larger_test_sets_get_more_time(sandbox, name):
    task = load_task(name)
    largest = max(task.test_sets("default"), key=lambda instances: sum(task.work(instances)))
    train, test = (TaskEvaluator(task, s, sandbox, timeout=2) for s in (task.train, largest))
    assert train.limits.cpu_seconds == 2 < test.limits.cpu_seconds / 1.5


def test_a_task_without_relative_work_gets_time_by_the_size_of_its_instances(sandbox, tmp_path):
    text = JOBS.replace("(3, 12)", "(3, 120 if split == 'train' else 1200)") + "TIMEOUT = 1\n"
    task = load_task(write(tmp_path, "t.py", text))
    assert TaskEvaluator(task, task.test_sets("default")[0], sandbox).limits.cpu_seconds > 80


def test_siblings_classes_and_cached_functions_travel_to_the_sandbox(own, tmp_path):
    helpers = """\
        from dataclasses import dataclass
        from functools import cache

        @dataclass
        class Order:
            size: int

        @cache
        def fibonacci(n):
            return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)
        """
    write(tmp_path, "helpers.py", helpers)
    text = """
import helpers

def instances(split):
    return [helpers.Order(10), helpers.Order(80)]

def evaluate(heuristic, order):
    assert isinstance(order, helpers.Order)
    return helpers.fibonacci(order.size) % 1000
"""
    assert own(JOBS + text).check_seed().instance_scores == (55, 685)


CHECKED = """
del evaluate

def instances(split):
    return [[1, 2, 3]]

def solve(heuristic, instance):
    return heuristic(0, 0, instance.pop(), 0)

def score(instance, solution):
    print("checking")
    if solution > 0:
        raise ValueError("must not be positive")
    return solution + instance.pop()
"""


def test_every_program_meets_pristine_instances_inside_and_outside(own, capfd):
    evaluator = own(JOBS + CHECKED)
    assert [evaluator.check_seed().score for _ in range(3)] == [0, 0, 0]
    assert capfd.readouterr().out == ""


def test_a_checker_rejects_by_raising(own):
    failure = own(JOBS + CHECKED).evaluate("def priority(*_): return 1").failure
    assert failure.kind == "illegal_answer"
    assert failure.message == "ValueError: must not be positive (at t.py:40)"


@pytest.mark.parametrize(
    "answer", ["float('nan')", "-1e999", "None", "'1'", "[1]", "10**400", "1j"]
)
def test_a_score_must_be_a_finite_number(own, answer):
    evaluator = own(JOBS + "def evaluate(heuristic, instance): return heuristic()")
    assert evaluator.evaluate(f"def priority(): return {answer}").failure.kind == "illegal_answer"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (JOBS.replace("now += duration", "now += durtion"), r"t\.py:24: .*NameError"),
        (JOBS.replace("return -due", "return -deu"), r"t\.py:8: .*NameError"),
        (JOBS.replace("return -cost", "-cost"), r"t\.py:19: .*None, not a finite number"),
        (JOBS.replace("return -cost", "open(__file__)"), r"t\.py:27: .*load data in instances"),
        (JOBS + CHECKED.replace("> 0", "< 0"), r"t\.py:40: .*must not be positive"),
        (JOBS.replace("while instance.size", "while 1: pass\n    if 0"), "Raise --timeout"),
    ],
)
def test_a_failing_seed_blames_the_task_at_its_line(own, text, message):
    with pytest.raises(InputError, match=message):
        own(text, timeout=0.3).check_seed()


def test_sampling_calls_does_not_change_scores(sandbox, tmp_path):
    text = (
        JOBS.replace("return -cost", "return NOISE.random()") + "NOISE = np.random.default_rng(0)"
    )
    task = load_task(write(tmp_path, "t.py", text))
    before = TaskEvaluator(task, task.train, sandbox)
    task.sample_calls()
    after = TaskEvaluator(task, task.train, sandbox)
    assert (after.fingerprint, after.check_seed().score) == (
        before.fingerprint,
        before.check_seed().score,
    )


def test_the_fingerprint_changes_whenever_a_score_may(own, sandbox, tmp_path):
    text = JOBS.replace("return -cost", "return -cost * RATE")
    text += "from pathlib import Path\nRATE = int(Path(__file__).with_name('rate').read_text())\n"
    write(tmp_path, "rate", "1")
    prints = [own(text).fingerprint]
    assert own(text).fingerprint == prints[0]
    prints += [own(text, timeout=5).fingerprint, own(text, memory_mb=100).fingerprint]
    prints.append(own(text.replace("0.0", "0.5")).fingerprint)
    write(tmp_path, "rate", "2")
    prints.append(own(text).fingerprint)
    for charge in (True, False):
        task = load_task("cvrp-aco", options={"waiting_charge": charge})
        prints.append(TaskEvaluator(task, task.train, sandbox).fingerprint)
    assert len(set(prints)) == len(prints)


@pytest.mark.parametrize("name", BUILT_IN_TASKS)
def test_a_built_in_task_has_the_same_fingerprint_at_each_load(built_in, sandbox, name):
    task = load_task(name)
    assert TaskEvaluator(task, task.train, sandbox).fingerprint == built_in(name).fingerprint
