"""Task files in the minimal form, whose `evaluate` takes no precautions."""

import random
from contextlib import ExitStack, closing
from textwrap import dedent

import pytest

from dgs_core.errors import InputError
from dgs_evaluators.loading import load_task
from dgs_evaluators.sandboxes import open_sandbox
from dgs_evaluators.scoring import TaskEvaluator
from support.runs import SANDBOX
from support.task_files import write


def task_text(instance, evaluate, seed="return 0", top=""):
    return (
        f'"""A problem."""\nimport random\nimport numpy as np\n{dedent(top)}\n'
        f"def pick(data):\n    {seed}\nHEURISTIC = pick\n"
        f"def instances(split):\n    return [{instance} for i in range(3)]\n"
        f"def evaluate(heuristic, data):\n    {evaluate}\n"
    )


def program(body):
    return f"import random\nimport numpy as np\ndef pick(data):\n    {body}\n"


@pytest.fixture
def own(sandbox, tmp_path):
    with ExitStack() as stack:

        def evaluator(*parts, **named):
            task = load_task(write(tmp_path, "t.py", task_text(*parts, **named)))
            chosen = sandbox
            if packages := task.brief.packages:
                chosen = stack.enter_context(closing(open_sandbox(SANDBOX, packages=packages)))
            return TaskEvaluator(task, task.train, chosen)

        yield evaluator


JOB = """
    from dataclasses import dataclass
    @dataclass
    class Job:
        cost: float
"""


@pytest.mark.parametrize(
    ("instance", "cost", "edit"),
    [
        ("np.full(4, 5.0)", "data[0]", "data /= 5"),
        ("np.full((400, 400), 5.0)", "data[0, 0]", "np.fill_diagonal(data, 0)"),
        ("[5, 1]", "data[0]", "data.sort()"),
        ("[[5], [1]]", "data[0][0]", "data[0][0] = 0"),
        ("{'w': np.full(4, 5.0)}", "data['w'][0]", "data['w'] *= 0"),
        ("(1, [5])", "data[1][0]", "data[1][0] = 0"),
        ("set(range(5))", "len(data)", "data.pop()"),
        ("[Job(5)]", "data[0].cost", "data[0].cost -= 4"),
    ],
)
@pytest.mark.parametrize("call", ["heuristic(data)", "heuristic(data=data)"])
def test_editing_an_argument_does_not_change_the_score(own, instance, cost, edit, call):
    evaluator = own(instance, f"{call}; return -{cost}", top=JOB)
    assert evaluator.evaluate(program(f"{edit}; return 0")).score == -5


@pytest.mark.parametrize("instance", ["[Job(5), Job(5)]", "[{'a': np.ones(2)}, {'a': np.ones(2)}]"])
def test_a_picked_object_is_the_tasks_own(own, instance):
    single = own(instance, "return heuristic(data) is data[1]", top=JOB)
    assert single.evaluate(program("return data[1]")).score == 1
    ordered = own(instance, "return heuristic(data)[0] is data[1]", top=JOB)
    assert ordered.evaluate(program("data.reverse(); return data")).score == 1


def test_an_edited_argument_can_be_the_answer(own):
    evaluator = own("[[1], [2]]", "return sum(map(sum, heuristic(data)))", seed="return data")
    assert evaluator.evaluate(program("data[0].append(4); return data")).score == 7


@pytest.mark.parametrize(
    ("seed", "top"),
    [
        ("return data.pop()", ""),
        ("drop(data)", "drop = list.pop"),
        ("return drop(data)", "drop = list.pop\nSHARED_ARGUMENTS = ['data']"),
    ],
)
def test_an_argument_that_is_meant_to_be_edited_is_not_copied(own, seed, top):
    assert own("[1, 2, 3]", "heuristic(data); return len(data)", seed, top).check_seed().score == 2


def test_a_misspelt_shared_argument_is_refused(own):
    with pytest.raises(InputError, match=r"t\.py:4: pick has no parameter 'date'"):
        own("i", "return 0", top="SHARED_ARGUMENTS = ['date']")


def test_an_empty_dict_serves_as_memory_between_calls(own):
    evaluator = own("{}", "heuristic(data); return heuristic(data)")
    assert evaluator.evaluate(program("data[len(data)] = 1; return len(data)")).score == 2


@pytest.mark.parametrize("module", ["random", "np.random"])
def test_a_program_neither_moves_nor_foretells_the_tasks_random_numbers(own, module):
    noisy = own("i", f"return sum(heuristic(data) + {module}.random() for _ in range(5))")
    expected = noisy.check_seed().score
    for body in (f"{module}.seed(42); return 0", f"{module}.random(); return 0"):
        assert noisy.evaluate(program(body)).score == expected
    assert noisy.evaluate(f"{program('return 0')}{module}.seed(42)").score == expected
    guess = own("i", f"return heuristic(data) == {module}.random()")
    assert guess.evaluate(program(f"return {module}.random()")).score == 0


@pytest.mark.parametrize(
    "top",
    [
        "draw = np.random.default_rng(3).random",
        "draw = np.random.RandomState(3).standard_normal",
        "draw = random.Random(3).random",
        "from random import random as draw",
        "from numpy.random import rand as draw",
    ],
)
def test_a_tasks_global_generator_does_not_tie_instances_together(own, top):
    whole = own("i", "return draw()", top=top).check_seed()
    alone = own("i", "return draw()", top=top).evaluate(program("return 0"), [2])
    assert alone.score == whole.instance_scores[2]


def test_seeding_reaches_a_function_imported_from_random(own):
    evaluator = own("7", "random.seed(data); return gauss(0, 1)", top="from random import gauss")
    assert evaluator.check_seed().score == random.Random(7).gauss(0, 1)


def test_a_class_with_a_cached_property_travels(own):
    top = """
        from functools import cached_property
        class Shop:
            @cached_property
            def size(self):
                return 4
    """
    assert own("Shop()", "return data.size", top=top).check_seed().score == 4


def test_packages_that_the_instances_need_are_found(own):
    instance = "pd.DataFrame({'name': ['a', 'b'], 'cost': [2.0, 3.0]})"
    evaluator = own(instance, "heuristic(data); return -data.cost.sum()", top="import pandas as pd")
    assert evaluator.evaluate(program("data['cost'] = 0; return 0")).score == -5


def test_a_package_that_only_makes_the_instances_is_left_out(tmp_path):
    text = task_text("pd.Series([1.0]).to_numpy()", "return 0", top="import pandas as pd")
    assert load_task(write(tmp_path, "t.py", text)).brief.packages == ()


@pytest.mark.parametrize(
    ("instance", "answer"),
    [("Kind.URGENT", "data == Kind.URGENT"), ("Job(1)", "isinstance(data, Job)")],
)
def test_the_templates_classes_are_the_tasks_own(own, instance, answer):
    top = f"{JOB}\n    from enum import Enum\n    class Kind(Enum):\n        URGENT = 1"
    assert own(instance, "return heuristic(data)", f"return {answer}", top).check_seed().score == 1


def test_a_programs_different_class_of_the_same_name_stays_its_own(own):
    evaluator = own("Job(1)", "return heuristic(data)", "return isinstance(data, Job)", JOB)
    assert evaluator.evaluate(f"class Job:\n    size = 3\n{program('return Job.size')}").score == 3


def test_an_object_that_keeps_count_of_its_use_is_not_copied(own):
    top = f"{JOB}\n        def probe(self):\n            self.cost += 1"
    evaluator = own("Job(0)", "heuristic(data); return -data.cost", top=top)
    assert evaluator.evaluate(program("data.probe(); data.probe(); return 0")).score == -2


def test_a_global_that_cannot_travel_is_refused_with_the_remedy(own):
    with pytest.raises(InputError, match="make that object inside a function"):
        own("i", "return LOCK.locked()", top="import threading\nLOCK = threading.Lock()")
