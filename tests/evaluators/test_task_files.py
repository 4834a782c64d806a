import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from dgs_core.errors import InputError
from dgs_evaluators.loading import load_task
from dgs_evaluators.pictures import draw_picture
from support.task_files import JOBS, write

SEED_BODY = "    return -due\n"


def template_function(task):
    namespace = {}
    exec(task.brief.template, namespace)
    return namespace[task.brief.function_name]


def test_the_smallest_task_file_loads(tmp_path):
    task = load_task(write(tmp_path, "jobs.py", JOBS))
    assert (task.brief.name, task.brief.function_name) == ("jobs", "priority")
    assert task.brief.description.startswith("Order jobs")
    assert task.brief.template == JOBS[JOBS.index("import") : JOBS.index("\n\nHEURISTIC")]
    assert task.train.weights == (0.25,) * 4
    assert task.sources == {"jobs.py": JOBS}
    assert [(s.name, len(s)) for s in task.test_sets("full")] == [("test", 4)]
    assert list(task.sample_calls()[0].arguments) == ["now", "duration", "due", "weight"]


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        str.rstrip,
    ],
)
def test_a_task_file_as_people_save_it_gives_the_same_brief(tmp_path, resave):
    text = JOBS.replace("return -due", "return -due * len('é')")
    clean = load_task(write(tmp_path, "a/my tâche/task.py", text))
    write(tmp_path, "b/my tâche/task.py", resave(text))
    assert load_task(str(tmp_path / "b/my tâche")).brief == clean.brief


@pytest.mark.parametrize(
    ("answer", "names"), [("None", []), ("[]", []), ("{'a': [1], 'b': [2, 3]}", ["a", "b"])]
)
def test_a_task_has_named_test_sets_or_none(tmp_path, answer, names):
    text = JOBS.replace(
        "(split):\n", f"(split):\n    if split == 'test':\n        return {answer}\n"
    )
    assert [s.name for s in load_task(write(tmp_path, "t.py", text)).test_sets("default")] == names


def test_loading_does_not_touch_the_test_set(tmp_path):
    task = load_task(write(tmp_path, "t.py", JOBS.replace(', "test": 1', "")))
    task.sample_calls()
    with pytest.raises(InputError, match=r"t\.py:15: KeyError while calling instances\('test'\)"):
        task.test_sets("default")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("return -due", "return -due +", "t.py:8: SyntaxError"),
        ("import numpy as np", "import nunpy as np", "t.py:3: ModuleNotFoundError"),
        ("import numpy as np", "raise SystemExit", "t.py:3: SystemExit"),
        ("import numpy as np", "\0", "null bytes"),
        ("rng.uniform", "rng.unifrom", "t.py:16: AttributeError while calling instances('train')"),
        ("range(4)", "range(0)", "t.py:14: instances('train') is empty"),
        ("return [rng", "[rng", "t.py:14: instances('train') returned a NoneType"),
        ("return [rng", "return iter(int, 1)  # ", "more than 100,000 instances"),
        ("HEURISTIC =", "HEURISTICS =", "t.py:11: HEURISTICS is not a part of a task. Did you"),
        ("HEURISTIC = priority", "", "t.py: the task defines no HEURISTIC"),
        ("= priority", "= 'priority'", "t.py:11: HEURISTIC must be a function"),
        ("= priority", "= lambda *a: 0", "t.py:11: HEURISTIC must be a function"),
        ("def instances", "def get_instances", "t.py:14: get_instances is not a part"),
        ("instances(split)", "instances()", "t.py:14: instances has the wrong form"),
        ("def evaluate", "def evalute", "t.py:19: evalute is not a part of a task"),
        ("def evaluate", "def solve", "the task defines no score"),
        ('"""Order', '# """Order', "t.py:1: the task has no description"),
        ("= priority", "= priority\nTIME_OUT = 5", "t.py:12: TIME_OUT is not a part"),
        ("= priority", "= priority\nTIMEOUT = -1", "t.py:12: TIMEOUT must be"),
        ("= priority", "= priority\nPACKAGES = 'pandas'", "t.py:12: PACKAGES must be a list"),
        (SEED_BODY, "    return -due * SIZE\nSIZE = len(__file__)\n", "t.py:9: the seed heuristic"),
    ],
)
def test_a_broken_task_file_is_refused_at_its_line(tmp_path, old, new, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load_task(write(tmp_path, "t.py", JOBS.replace(old, new)))


def test_a_missing_task_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"task\.py does not exist"):
        load_task(str(tmp_path))


def test_an_error_in_a_sibling_names_the_sibling(tmp_path):
    write(tmp_path, "helpers.py", "x = 1\ny = 1 / 0\n")
    with pytest.raises(InputError, match=r"helpers\.py:2: ZeroDivisionError"):
        load_task(write(tmp_path, "t.py", JOBS + "import helpers\n"))


def test_what_a_task_prints_stays_off_standard_output(tmp_path, capfd):
    noise = "import os\nprint('one')\nos.write(1, b'two')\n"
    text = JOBS.replace("(split):\n", "(split):\n    print('three')\n") + noise
    load_task(write(tmp_path, "t.py", text))
    print("mine")
    printed = capfd.readouterr()
    assert printed.out == "mine\n"
    assert all(word in printed.err for word in ("one", "two", "three"))


def test_tasks_with_the_same_file_names_keep_their_own_modules(tmp_path):
    text = JOBS.replace("-due", "-due * FACTOR") + "from helpers import FACTOR\n"
    loaded, path_before = [], list(sys.path)
    for folder, factor in [("a", 2), ("b", 3), ("a", 4)]:
        write(tmp_path, f"{folder}/helpers.py", f"FACTOR = {factor}\n")
        loaded.append(load_task(write(tmp_path, f"{folder}/task.py", text)))
    assert [task.parts.seed(0, 0, 1, 0) for task in loaded] == [-2, -3, -4]
    assert [template_function(task)(0, 0, 1, 0) for task in loaded] == [-2, -3, -4]
    assert loaded[1].sources == {"task.py": text, "helpers.py": "FACTOR = 3\n"}
    assert "helpers" not in sys.modules and sys.path == path_before
    assert not list(tmp_path.rglob("__pycache__"))


def test_the_template_holds_what_the_seed_uses_and_nothing_else(tmp_path):
    text = JOBS.replace(
        SEED_BODY, "    instances = twice(due)\n    return -instances + TABLE['k']\n"
    )
    text += """
import csv, functools
from math import pi as PI, tau
TABLE = {}; UNUSED = 1
TABLE["k"] = PI

@functools.cache
def twice(x):
    return 2 * x

if __name__ == "__main__":
    TABLE["k"] = evaluate(priority, instances("train")[0])
"""
    task = load_task(write(tmp_path, "t.py", text))
    assert template_function(task)(0, 0, 1, 0) == np.pi - 2
    assert not re.search(r"csv|tau|UNUSED|def instances|evaluate|HEURISTIC", task.brief.template)


@pytest.mark.parametrize(
    ("statement", "call"),
    [
        ("from rules.slack import slack", "slack"),
        ("from rules.slack import slack as room", "room"),
        ("from rules.slack import *", "slack"),
        ("from rules import slack as module", "module.slack"),
        ("import rules.slack as module", "module.slack"),
    ],
)
def test_the_template_takes_in_helpers_from_siblings(tmp_path, statement, call):
    write(tmp_path, "rules/units.py", "HOUR = 60\n")
    write(
        tmp_path, "rules/slack.py", "from .units import HOUR\ndef slack(x):\n    return x * HOUR\n"
    )
    text = JOBS.replace("-due", f"-{call}(due)").replace("as np\n", f"as np\n{statement}\n")
    task = load_task(write(tmp_path, "t.py", text))
    assert template_function(task)(0, 0, 2, 0) == -120
    assert set(task.sources) == {"t.py", "rules/slack.py", "rules/units.py"}


def test_options_reach_derived_constants_and_the_template(tmp_path):
    header = "as np\nOPTIONS = {'count': 4, 'gain': 1.0}\nCOUNT = OPTIONS['count']\n"
    text = JOBS.replace("as np\n", header).replace("range(4)", "range(COUNT)")
    path = write(tmp_path, "t.py", text.replace("-due", "-due * OPTIONS['gain']"))
    task = load_task(path, options={"count": 2, "gain": 3})
    assert len(task.train) == 2
    assert template_function(task)(0, 0, 1, 0) == -3
    with pytest.raises(InputError, match="no OPTIONS"):
        load_task(write(tmp_path, "u.py", JOBS), options={"count": 2})


def test_sampling_stops_early_on_a_run_without_end(tmp_path):
    endless = (
        "def evaluate(heuristic, instance):\n    while True:\n        heuristic(0, *instance)\n"
    )
    assert 24 <= len(load_task(write(tmp_path, "t.py", JOBS + endless)).sample_calls()) <= 48


def test_loading_and_fingerprints_need_no_heavy_library_and_repeat_across_processes(tmp_path):
    text = JOBS.replace("return -cost", "return -cost * len(NAMES) * Job('a').size")
    text += """
from dataclasses import dataclass
NAMES = {"ash", "birch", "cedar", "elm"}

@dataclass(frozen=True)
class Job:
    name: str
    size: int = 1

def instances(split):
    return [{"jobs": {Job(name) for name in NAMES}, "names": frozenset(NAMES), "rule": lambda: 0}]
"""
    script = """
import sys
from dgs_evaluators.loading import BUILT_IN_TASKS, load_task
for name in BUILT_IN_TASKS:
    load_task(name)
assert not {"numba", "torch", "scipy", "joblib"} & sys.modules.keys()
task = load_task(sys.argv[1])
print(task.train.digest, task.file.held_data(task.parts.frame))
"""
    command = [sys.executable, "-c", script, write(tmp_path, "t.py", text)]
    printed = {subprocess.check_output(command, env={"PYTHONHASHSEED": seed}) for seed in "123"}
    assert len(printed) == 1
    assert len(printed.pop().split()) == 2


def test_the_example_in_the_manual_loads(tmp_path):
    page = (Path(__file__).parents[2] / "docs/your-task.md").read_text()
    whole, starts, checked, drawn = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    simple = load_task(write(tmp_path, "a.py", whole + starts))
    assert "def choose_lorry(parcel, loads)" in simple.brief.starts[0].code
    text = whole[: whole.index("def evaluate")] + checked + drawn
    split = load_task(write(tmp_path, "b.py", text))
    first = split.train.instances[0]
    assert draw_picture(split, first, split.parts.frame(split.parts.seed, first))[1:4] == b"PNG"
    for instance in simple.train.instances:
        solution = split.parts.frame(split.parts.seed, instance)
        expected = simple.parts.frame(simple.parts.seed, instance)
        assert split.parts.score(instance, solution) == pytest.approx(expected)
