"""Which numbers move, and the search among them."""

import math
import re
from random import Random

import pytest

from dgs_core.edits.constants import constants_of, form_of, rescaled
from dgs_core.edits.tuner import Tuner
from support.written_programs import WRITTEN, solve


@pytest.mark.parametrize("program", WRITTEN, ids=str)
def test_the_settings_of_a_program_move_and_its_structure_does_not(program):
    assert form_of(program.code) == program.form


@pytest.mark.parametrize("program", WRITTEN, ids=str)
def test_tuned_children_are_valid_and_differ_only_in_their_settings(program):
    tuner, random = Tuner(program.code, 0.0, seed=1), Random(0)
    children = {rescaled(program.code, [f] * len(constants_of(program.code))) for f in (0.4, 2.5)}
    for _ in range(12):
        children.add(child := tuner.ask())
        tuner.tell(child, random.random(), is_exact=True)
    assert len(children) > 10
    pattern = r"[\d.e+-]+".join(map(re.escape, re.split("<<.+?>>", program.marked)))
    for child in children:
        solve(program.task, child)
        assert re.fullmatch(pattern, child)


@pytest.mark.parametrize(
    ("code", "tripled"),
    [
        ("k = 3\ny = x[:k]", "k = 9\ny = x[:k]"),
        ("w = 2\ny = w * x", "w = 6.0\ny = w * x"),
        ("p = 2\ny = x ** p", "p = 6\ny = x ** p"),
        ("def f(k): return x[:k]\ny = f(k=4)", "def f(k): return x[:k]\ny = f(k=12)"),
        ("é = 'ü' * n; y = 0.5 * x", "é = 'ü' * n; y = 1.5 * x"),
        ("y = 2if x else 0", "y = 6if x else 0"),
    ],
)
def test_a_count_stays_whole_and_a_weight_need_not(code, tripled):
    assert rescaled(code, [3]) == tripled


@pytest.mark.parametrize(
    "code",
    [
        "k = 2\nj = k + 1\ny = x[j]",
        "def at(i): return 3 * i\ny = x[at(j)]",
        "def f(d, i): return d[i]\ny = f(x, 2)",
        "y = [x[i] for i in range(int(n / 3))]",
        "y = [0] * (2 * n)",
        "a, b = sorted(x)[:2]",
        "n = len(x)\nif n > 4: y = x[4]",
        "y = (x - m) ** 2.0 + np.power(x, 3.0)",
        "y = rng.choice(x, p=[0.3, 0.7])",
        "y = round(x, 3) if x == 0.5 else True * x",
        "print(f'{0.5 * x:.2f}', 2.5)",
        "match x:\n    case 2.5: pass",
        "y = 1e999 * x + 2j * x",
    ],
)
def test_numbers_that_a_program_rests_on_stay(code):
    assert constants_of(code) == ()


@pytest.mark.parametrize(
    "code",
    [
        'W = {"a": 2, "b": 7}\ny = W["a"] * u - W.get("b") * v',
        "W = dict(a=2, b=7)\ny = sum(W[k] * f[k] for k in W)",
        "W = {3: 2, 4: 7}\nfor k, w in W.items(): y += w * f[k]",
        "W = [2, -7]\ny = W[0] * u + v / W[1]",
        "W = (2, 7)\na, b = W\ny = a * u - b * v",
        "y = np.dot(np.array([2, 7]), f)",
        "y = np.array([2, 7]) @ f\nz = nodes[np.argmax(y)]",
        "w = np.array([2, 7], dtype=float)\ny = (w / w.sum()).dot(f)",
        "y = np.average(f, weights=[2, 7])",
        "y = sum(w * f for w, f in zip((2, 7), feats))",
        "for i, w in enumerate([2, 7]): y *= w",
        "def g(f, w=(2, 7)): return w[0] * f\ny = d[min(nodes, key=lambda n: g(n))]",
        "self.w = [2, 7]\ny = [self.w[i] * f[i] for i in range(len(self.w))]",
    ],
)
def test_whole_weights_in_a_container_move(code):
    assert [(c.value, c.is_count) for c in constants_of(code)] == [(2, False), (7, False)]


@pytest.mark.parametrize(
    "code",
    [
        "W = [2, 7]",
        "W = [2, 7]\ny = W[0] * x[W[1]]",
        "W = [2, 7]\ny = W[0] * x + g(W)",
        "W = [2, 7]\nj = W[0] * i + k\ny = x[j]",
        "W = dict(a=2)\ny = range(W['a'] * n)",
        "W = [2, 7]\ny = W * n",
        "y = x[np.array([2, 7]) @ cell]",
        "y = np.zeros(np.array([2, 7]) * n)",
        "y = np.array([2, 7], dtype=int) * f",
        "y = np.zeros((2, 7)) @ f + x[[2, 7]] * u",
        "for dx, dy in [(0, 1), (2, 3)]: y += dx * dy",
        "for step in (2, 7): y += x[i + step * k]",
        "for step in (2, 7): y += i + step * k in seen",
        "for step in (2, 7): js.append(step * k)\nfor j in js: y += x[j]",
        "for i, w in zip((2, 7), ws): y += w * x[i]",
        "y = u * (x in (2, 7)) + v * (x in {2, 7})",
        "W = {2: u, 7: v}\ny = W[k] * x",
    ],
)
def test_containers_of_indices_steps_shapes_and_keys_stay(code):
    assert constants_of(code) == ()


def test_only_numbers_inside_evolve_blocks_move():
    code = "é = 0.1\n# EVOLVE-BLOCK-START\n0.2 * é\n# EVOLVE-BLOCK-END\n0.3 * é\n"
    assert [constant.value for constant in constants_of(code * 2)] == [0.2, 0.2]


def test_a_marker_without_its_partner_is_a_comment():
    assert len(constants_of("a = 0.1\n# EVOLVE-BLOCK-START\nb = 0.2\n")) == 2


def test_the_tuner_closes_in_on_the_best_constants_despite_failures():
    def score(code):
        a, b = (constant.value for constant in constants_of(code))
        return None if a < 0.4 else -math.hypot(math.log(a / 2), math.log(b / 0.1))

    start = "y = 0.5 * u + 0.5 * v"
    tuner = Tuner(start, score(start), seed=0)
    for _ in range(150):
        tuner.tell(child := tuner.ask(), score(child), is_exact=True)
    assert score(start) < -2 and tuner.best > -0.1


def test_an_estimate_never_becomes_the_tuners_best():
    tuner = Tuner("y = 0.5 * x", 0.0, seed=0)
    tuner.tell(tuner.ask(), 5.0, is_exact=False)
    assert tuner.best == 0.0
