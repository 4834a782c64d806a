"""The exported winner, and what is said of its gain."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import dgs
from dgs_core.gains import Gain, doubts_about, gain_over
from dgs_core.records import Evaluation, Failure
from support.endpoint import ScriptedEndpoint
from support.runs import SANDBOX, TASK, paid

UNTIDY = """{Weighted shortest job first.}
```python
def priority( now,duration,due,weight ):
  ratio=weight/duration ; note='kept'
  return ratio-.05*due
```"""


def scored(scores, weights):
    return Evaluation(float(np.dot(scores, weights)), tuple(scores))


def test_with_equal_weights_the_interval_is_the_paired_t_interval():
    seed, winner = np.random.default_rng(0).normal(size=(2, 9))
    weights = [1 / 9] * 9
    gain = gain_over(scored(seed, weights), scored(winner, weights), weights)
    expected = stats.ttest_rel(winner, seed).confidence_interval()
    assert (gain.low, gain.high, gain.instances) == pytest.approx((*expected, 9))


def test_an_instance_with_next_to_no_weight_does_not_widen_the_interval():
    weights = [0.5, 0.5 - 1e-9, 1e-9]
    gain = gain_over(scored([0, 0, 0], weights), scored([1, 1, -500], weights), weights)
    assert (gain.low, gain.high) == pytest.approx((1, 1), abs=1e-4)


def test_one_instance_has_no_interval_and_a_failure_no_gain():
    seed, failed = Evaluation(1.0, (1.0,)), Evaluation(failure=Failure("timeout", ""))
    assert gain_over(seed, Evaluation(3.0, (3.0,)), [1.0]) == Gain(2.0, None, None, 1)
    assert gain_over(seed, failed, [1.0]) is gain_over(failed, seed, [1.0]) is None


def test_each_kind_of_doubt_names_its_sets():
    gains = {
        "clear": Gain(1, 0.5, 1.5, 9),
        "single": Gain(1, None, None, 1),
        "noisy": Gain(1, -1, 3, 9),
        "tied": Gain(0, 0, 0, 9),
        "worse": Gain(-1, -3, 1, 9),
    }
    assert doubts_about(gains, ["huge"]) == [
        "The gain does not carry over to the test set huge: the winner fails there.",
        "The gain does not carry over to the test sets tied, worse: the seed does as well or "
        "better there.",
        "The gain may not carry over to the test set noisy: its 95% interval includes zero.",
    ]


def run_on(reply, task, workspace):
    with ScriptedEndpoint(lambda *_: reply) as endpoint:
        return dgs.run(task, **paid(endpoint, budget=1, workspace=workspace))


def test_the_winner_is_formatted_stands_alone_and_scores_the_same(task_file, workspace):
    best = run_on(UNTIDY, task_file, workspace).best
    text = Path(best.path).read_text()
    assert '    ratio = weight / duration\n    note = "kept"\n' in text
    assert "# Idea: Weighted shortest job first." in text
    assert "95% interval" in text
    subprocess.run([sys.executable, "-I", best.path], check=True)
    for split, score in (("train", best.score), ("test", best.test_scores["test"])):
        assert dgs.eval(task_file, best.path, split=split, sandbox=SANDBOX)[0].score == score
    assert best.test_gains["test"].low > 0
    assert best.warning == ""


def test_a_gain_that_does_not_carry_over_is_said_in_the_summary_and_the_file(tmp_path, workspace):
    task = tmp_path / "reversed.py"
    flipped = "lambda *a: -heuristic(*a) if instance[0][0] < 0 else heuristic(*a)"
    task.write_text(
        TASK + "\nplain_instances, plain_evaluate = instances, evaluate\n"
        "def instances(split):\n"
        "    return [([1 if split == 'train' else -1], i) for i in plain_instances('train')]\n"
        f"def evaluate(heuristic, instance):\n    return plain_evaluate({flipped}, instance[1])\n"
    )
    run = run_on(UNTIDY, task, workspace)
    assert run.best.score > run.seed_score
    assert run.best.warning.startswith("The gain does not carry over to the test set: the seed")
    assert "# Warning: The gain does not carry over" in Path(run.best.path).read_text()
    assert dgs.replay(run.run_id, workspace=workspace).identical


def test_a_task_without_a_test_set_is_warned_of(tmp_path, workspace):
    task = tmp_path / "untested.py"
    task.write_text(
        TASK.replace("    rng =", "    if split == 'test':\n        return []\n    rng =")
    )
    assert run_on(UNTIDY, task, workspace).best.warning.startswith("Without a test set")
