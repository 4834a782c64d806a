"""The optional parts of a task file, and who is blamed for an error in it."""

import io
from concurrent.futures import ThreadPoolExecutor

import pytest
from matplotlib.image import imread

from dgs_core.errors import InputError
from dgs_core.operators import build_prompt
from dgs_evaluators.loading import load_task
from dgs_evaluators.scoring import TaskEvaluator
from support.task_files import JOBS, write


@pytest.fixture
def load(tmp_path):
    return lambda text: load_task(write(tmp_path, "t.py", text))


@pytest.fixture
def own(sandbox, load):
    def evaluator(text):
        task = load(text)
        return TaskEvaluator(task, task.train, sandbox)

    return evaluator


@pytest.mark.parametrize("name", ["MINIMISE", "MINIMIZE"])
def test_a_cost_is_negated_and_the_prompt_says_so(own, load, name):
    text = JOBS.replace("return -cost", "return cost") + f"{name} = True\n"
    assert own(text).check_seed().instance_scores == own(JOBS).check_seed().instance_scores
    assert "cost negated" in build_prompt(load(text).brief, "i1", [])
    assert "cost" not in build_prompt(load(JOBS).brief, "i1", [])


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("MINIMISE = 'yes'", "28: MINIMISE must be True or False"),
        ("minimize = True", "28: minimize is not a part of a task"),
        ("MAXIMISE = False", "28: .*Write `MINIMISE = True`"),
        ("MINIMISE = True\nMINIMIZE = False", "29: MINIMISE and MINIMIZE disagree"),
        ("STARTS = priority", "28: STARTS must be a list"),
        ("STARTS = [lambda *a: 0]", "28: STARTS holds '<lambda>'"),
        ("STARTS = ['priority']", r"28: .*priority is not a \.py file"),
        ("def f(due): return due\nSTARTS = [f]", r"28: .*Write `def f\(now, duration, due, weight"),
        ("PACKAGES = ['no-such-package']", "28: .*not installed.*pip install no-such-package"),
        ("PACKAGES = ['numpy<1']", r"28: PACKAGES needs numpy<1, but .* install 'numpy<1'"),
        ("PACKAGES = ['numpy scipy']", "28: .* neither an import name nor a pip requirement"),
        ("PACKAGES = ['scipy[nope]']", "28: scipy has no extra 'nope'"),
        ("def draw(ax, instance, solution): pass", "28: draw needs a solution"),
    ],
)
def test_a_wrong_part_is_refused_at_its_line(load, lines, message):
    with pytest.raises(InputError, match=rf"t\.py:{message}"):
        load(f"{JOBS}{lines}\n")


def test_packages_may_be_pip_requirements(load):
    packages = "['scikit-learn', 'PyYAML>=5', 'heapq', 'nothing; python_version < \"3\"']"
    assert load(f"{JOBS}PACKAGES = {packages}").brief.packages == ("sklearn", "yaml", "heapq")


STARTS = '''
SCALE = 2

def ratio(now, duration, due, weight):
    """Weight per minute.

    More words."""
    return SCALE * weight / duration + 0 * priority(now, duration, due, weight)

STARTS = [ratio, "rules/short.py"]
'''
SHORT = '''"""Shortest first."""
def negated(values):
    return -np.asarray(values)

def shortest(now, duration, due, weight):
    return negated(duration)

if __name__ == "__main__":
    print(shortest(0, 1, 2, 3))
'''


def test_starts_become_programs_that_stand_alone(own, load, tmp_path):
    write(tmp_path, "rules/short.py", SHORT)
    task, evaluator = load(JOBS + STARTS), own(JOBS + STARTS)
    assert [start.idea for start in task.brief.starts] == ["Weight per minute.", "Shortest first."]
    assert task.sources["rules/short.py"] == SHORT
    plain = [
        evaluator.evaluate(f"def priority(now, duration, due, weight): return {rule}").score
        for rule in ("weight / duration", "-duration")
    ]
    assert [evaluation.score for evaluation in evaluator.check_starts()] == plain


@pytest.mark.parametrize(
    ("task", "start", "message"),
    [
        (STARTS.replace("/ duration", "/ durtion"), SHORT, r"t\.py:35: ratio, one of .*NameError"),
        (STARTS, SHORT.replace("(values)\n", "(valus)\n"), r"short\.py:3: .*NameError"),
        (STARTS, SHORT.replace("negated(duration)", "[]"), r"short\.py:5: .*at .*t\.py:22"),
        (STARTS, SHORT.replace("weight):", "weight)"), r"short\.py:5: expected ':'"),
        (STARTS, SHORT + "def other(a, b, c, d): pass", r"short\.py:5: any of shortest, other"),
    ],
)
def test_a_start_that_fails_is_the_users_error(own, tmp_path, task, start, message):
    write(tmp_path, "rules/short.py", start)
    with pytest.raises(InputError, match=message):
        own(JOBS + task).check_starts()


def test_a_file_of_starts_runs_only_in_the_sandbox(load, tmp_path):
    write(tmp_path, "rules/short.py", f"{SHORT}\nopen({str(tmp_path / 'ran')!r}, 'w')")
    assert len(load(JOBS + STARTS).brief.starts) == 2
    assert not (tmp_path / "ran").exists()


RARE = '''"""A problem."""
import math
import numpy as np
class Job:
    def __init__(self, cost):
        self.cost = cost
class Depot:
    place = 0
def pick(jobs):
    return 0
HEURISTIC = pick
def instances(split):
    return [[Job(1), Job(2), Depot()]] * 2
def check(jobs, choice):
    if type(choice) is not int or choice:
        {}
    return 1
'''
FRAMES = {
    "evaluate": "def evaluate(heuristic, jobs): return check(jobs, heuristic(jobs))",
    "score": "def solve(heuristic, jobs): return heuristic(jobs)\nscore = check",
}


@pytest.mark.parametrize("frame", FRAMES)
@pytest.mark.parametrize(
    ("line", "error"),
    [
        ("return penalty", "NameError"),
        ("return jobs[choice].cots", "AttributeError"),
        ("return math.flor(2.5)", "AttributeError"),
        ("import no_such_module", "ModuleNotFoundError"),
        ("from math import flor", "ImportError"),
        ("open('rates.csv')", "FileNotFoundError"),
        ("np.loadtxt('rates.csv')", "FileNotFoundError"),
    ],
)
def test_a_slip_that_only_a_candidate_reaches_is_the_tasks(own, frame, line, error):
    evaluator = own(RARE.format(line) + FRAMES[frame])
    assert evaluator.check_seed().score == 1
    with pytest.raises(InputError, match=rf"t\.py:16: {error}.* an error in the task"):
        evaluator.evaluate("def pick(jobs): return 1")


def test_a_slip_is_found_where_the_answer_is_one_of_the_tasks_objects(own):
    evaluator = own(RARE.format("return jobs[0].cots + choice.cost") + FRAMES["evaluate"])
    with pytest.raises(InputError, match=r"t\.py:16: AttributeError"):
        evaluator.evaluate("def pick(jobs): return jobs[1]")


@pytest.mark.parametrize("frame", FRAMES)
@pytest.mark.parametrize(
    ("line", "answer"),
    [
        ("return choice.argmax()", "None"),
        ("return choice.weight", "3"),
        ("return jobs[choice].cost", "2"),
        ("return jobs[choice].cost", "7"),
        ("return getattr(jobs[0], choice)", "'cots'"),
        ("return eval(choice)", "'penalty'"),
        ("open(f'{choice}.csv')", "3"),
        ("raise NameError('no such job', name='job')", "1"),
        ("raise FileNotFoundError(2, 'rejected', 'rates.csv')", "1"),
        ("return cost if choice else (cost := 1)", "1"),
    ],
)
def test_what_an_answer_may_have_provoked_costs_the_candidate_and_shows_the_line(
    own, frame, line, answer
):
    evaluator = own(RARE.format(line) + FRAMES[frame])
    failure = evaluator.evaluate(f"def pick(jobs): return {answer}").failure
    assert failure.message.endswith("(at t.py:16)")


@pytest.mark.parametrize(
    "body",
    [
        "raise NameError(\"name 'jobs' is not defined\", name='jobs')",
        "return jobs[0]",
        "return type('Job', (), {})()",
        "del type(jobs[0]).__init__.__globals__['math']; return np.ones(1)",
        "type(jobs[0]).__init__.__globals__['math'] = np.fft; return np.ones(1)",
    ],
)
def test_a_candidate_cannot_pass_its_failure_off_as_the_tasks(own, body):
    evaluator = own(RARE.format("return math.floor(choice.argmax())") + FRAMES["evaluate"])
    assert evaluator.evaluate(f"import numpy as np\ndef pick(jobs):\n    {body}").failure


@pytest.mark.parametrize("name", ["tsp", "kp", "obp", "cvrp-aco"])
def test_a_solution_always_gives_the_same_small_picture(sandbox, name):
    task = load_task(name)
    evaluator = TaskEvaluator(task, task.train, sandbox)
    with ThreadPoolExecutor(2) as threads:
        first, second = threads.map(evaluator.picture, [task.brief.template] * 2)
    assert first == second
    assert len(first) < 100_000
    red, _, blue, _ = imread(io.BytesIO(first)).T
    assert (red != blue).mean() > 0.002  # something is drawn in colour
    assert evaluator.picture(f"def {task.brief.function_name}(*a, **k): pass") is None


def test_a_task_without_draw_has_no_picture(own, load):
    assert own(JOBS).picture(load(JOBS).brief.template) is None


def test_an_error_in_draw_is_shown_at_its_line(own):
    text = f"{RARE.format('pass')}{FRAMES['score']}\ndef draw(ax, jobs, choice):\n    ax.polt()"
    with pytest.raises(InputError, match=r"t\.py:21: AttributeError while drawing"):
        own(text).picture("def pick(jobs): return 0")
