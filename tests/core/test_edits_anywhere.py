"""No Python makes an edit raise, linger, or yield what does not compile."""

import inspect
import os
import subprocess
import sys
import time
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dgs_core.edits.constants import constants_of, rescaled
from dgs_core.edits.splice import splice
from dgs_core.edits.tuner import Tuner
from dgs_core.extraction import MAX_NESTING, MAX_PROGRAM_CHARS
from support.written_programs import POOL

pytestmark = pytest.mark.filterwarnings("error")

PLAIN = "def f(x):\n    return 2 * abs(x) - 0.5 * x\n"
ATOMS = ["x", "a", "b", "K", "g(x)", "2", "0.5", "1_0", "0x1f", "1e-9", "3j", "'#é'", "True"]
SHAPES = ["{} + {}", "{} - {}", "0.3 * {} * {}", "({} +  # é\n {})", "({}) ** -({})", "x[{}:{}]"]
SHAPES += [
    "({} if x else {})",
    "(lambda a: {})({})",
    "[{} for a in ({})]",
    "min({}, key=lambda b: {})",
]
SHAPES += ["np.where(x, {}, {})", "({} < {})", "({} - ({}))", "f(*({}), k={})"]
LINES = ["a = {}", "b: int = {}", "a += {}", "b -= {}", "return {}", "a = 1; b = {}", "x[a] = {}"]
LINES += ["if x: a = {}", "for b in x:\n\t\ta += {}", "a, b = {}, 2", "a = \\\n {}", "(a := {})"]
LINES += ["def g(a):\n\t\treturn {}", "class C:\n\t\ta = {}", "del a; {}", "yield {}"]
LINES += ["try: pass\n\texcept E as a:\n\t\tb = {}", "with x as b:\n\t\treturn {}  # end"]


def filled(templates, *parts):
    return st.builds(str.format, st.sampled_from(templates), *parts)


expressions = st.recursive(st.sampled_from(ATOMS), lambda e: filled(SHAPES, e, e), max_leaves=8)
programs = st.builds(
    lambda head, lines: f"{head}\ndef f(x):\n\t" + "\n\t".join(lines),
    st.sampled_from(["", "K = 3", "def g(x): return 0.5 * x", "@cache", "import a.b, np"]),
    st.lists(filled(LINES, expressions), min_size=1, max_size=5),
)


def edits_of(host, donor):
    made = [splice(Random(0), host, donor, "f"), splice(Random(0), donor, host, "f")]
    made = [each[0] for each in made if each]
    return [*made, rescaled(host, [1.7] * len(constants_of(host)))]


@pytest.mark.filterwarnings("ignore::SyntaxWarning")
@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(programs, programs)
def test_every_child_of_any_two_programs_compiles(host, donor):
    for child in edits_of(host, donor) + edits_of(host, PLAIN):
        compile(child, "child", "exec")


def chain(length):
    steps = "".join(f"    v{n + 1} = v{n} * 0.5\n" for n in range(length))
    return f"def f(v0):\n{steps}    return v0 + {' + '.join([f'2 * v{length}'] * 30)}\n"


@pytest.mark.parametrize(
    "code",
    [
        chain(4000),
        chain(4000).partition("    return")[0].replace("* 0.5", "/ 0.5")
        + "    return v0 + 2 * v4000\n",
        "def f(x):\n    s = 0\n" + "    s += 0.5 * x\n" * 5500 + "    return s\n",
        "def f(x):\n    return " + " + ".join(["0.5 * x"] * (MAX_NESTING - 5)),
        "def f(x):\n    return x + 2 * " + "abs(" * 190 + "0.5" + ")" * 190,
        "def f(x):\n    return x + 2 * " + "abs(" * 54 + "0.5" + ")" * 54,
        PLAIN + "#" * (MAX_PROGRAM_CHARS - len(PLAIN)),
        "def f(x):\n    return x + 2 * g(0x" + "f" * 5000 + ", '\\d')",
    ],
    ids=["chain", "unused", "steps", "sum", "deep", "less deep", "full", "huge number"],
)
def test_programs_at_the_limits_are_edited_quickly(code):
    start = time.process_time()
    assert all(len(child) < 1.1 * MAX_PROGRAM_CHARS for child in edits_of(code, PLAIN))
    assert Tuner(code, 0.0, seed=0).ask() != code
    assert time.process_time() - start < 5


def all_edits(order):
    made = {}
    for programs in list(POOL.values())[::order]:
        for host in programs[::order]:
            tuned = Tuner(host.code, 0.0, seed=0).ask()
            spliced = [splice(Random(1), host.code, d.code, host.function) for d in programs]
            made[str(host)] = tuned, spliced
    return ascii(sorted(made.items()))


def test_edits_need_only_their_parents_code_and_no_earlier_call_or_hash_seed_matters():
    """The other process never loads a task, so it cannot know of a task's features."""
    pool = {task: [(str(p), p.code, p.function) for p in each] for task, each in POOL.items()}
    script = f"""
import sys
from random import Random
from dgs_core.edits.splice import splice
from dgs_core.edits.tuner import Tuner
class Program(str):
    def __new__(cls, name, code, function):
        self = super().__new__(cls, name)
        self.code, self.function = code, function
        return self
POOL = {{task: [Program(*p) for p in each] for task, each in {pool!a}.items()}}
{inspect.getsource(all_edits)}
print(all_edits(-1))
assert "dgs_evaluators" not in sys.modules
"""
    environment = os.environ | {"PYTHONHASHSEED": "123"}
    other = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert all_edits(1) == all_edits(1) == other.strip()
