"""Each check of `dgs doctor`, on a task that is broken in just that way."""

import gc
import sys
from pathlib import Path

import pytest

import dgs
from dgs.checkup.outlook import in_units
from dgs.checkup.scrambling import scrambled
from dgs.cli.checkup import describe
from support.cli import dgs_cli
from support.endpoint import MODEL, ScriptedEndpoint, drop, status
from support.other_tools import EOH_NEW, EOH_OLD, INITIAL, KEY, LLM4AD, OPENEVOLVE, folder_of
from support.runs import PRICES, SANDBOX
from support.task_files import JOBS, write

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="expects a confining sandbox")

INSTANCES, EVALUATE = "def instances", "def evaluate"
SEEDED = '{"train": 0, "test": 1}[split]'
CALL = "np.argmax(heuristic(now, *instance.copy()))"


@pytest.fixture
def check(tmp_path, monkeypatch):
    """Checks `JOBS` after some replacements, and with `more` added."""
    monkeypatch.chdir(tmp_path)

    def check(*changes, more="", **options):
        text = JOBS
        for old, new in changes:
            assert old in text
            text = text.replace(old, new)
        path = write(tmp_path, "jobs.py", text + more)
        return dgs.doctor(path, **{"sandbox": SANDBOX} | options)

    return check


def troubles(checkup):
    return {each.name: each.status for each in checkup.checks if each.status != "ok"}


def assert_names_the_line(message, text):
    """The message starts with the place of the line that holds `text`."""
    path, line, _ = message.split(":", 2)
    assert text in Path(path).read_text().splitlines()[int(line) - 1]


def test_a_sound_task_passes_with_its_figures_and_nothing_is_written(check, tmp_path):
    checkup = check(budget=1000)
    assert (troubles(checkup), checkup.exit_status) == ({}, 0)
    assert [each.name for each in checkup.checks] == [
        *("task", "sandbox", "seed", "test set", "repeatable", "generator", "response"),
        *("encoder", "evaluation", "run"),
    ]
    assert checkup.seed_score == dgs.eval("jobs.py", sandbox=SANDBOX)[0].score
    assert 0 < checkup.evaluation_cpu_seconds < checkup.timeout == 60
    assert checkup.run_seconds > 1000 * checkup.evaluation_seconds > 0
    assert describe(checkup).endswith("No check failed.")
    assert [path.name for path in tmp_path.iterdir()] == ["jobs.py"]


FAULTS = {
    "syntax": ([("return -due", "return -due +")], "", "task", "-due +", "SyntaxError"),
    "seed": ([("return -due", "return -due[99]")], "", "seed", "due[99]", "IndexError"),
    "not finite": ([("return -cost", "return -cost * np.nan")], "", "seed", EVALUATE, "finite"),
    "test split": ([('"test": 1', '"tset": 1')], "", "test set", "tset", "KeyError"),
    "unseeded instances": ([(SEEDED, "")], "", "repeatable", INSTANCES, "train instances differ"),
    "unseeded test instances": (
        [('"test": 1', '"test": None')],
        "",
        "repeatable",
        INSTANCES,
        "test instances differ",
    ),
    "seeded by hash": ([(SEEDED, "abs(hash(split))")], "", "repeatable", INSTANCES, "hash()"),
    "unseeded global": (
        [("return -cost", "return -cost * RATE")],
        "RATE = np.random.default_rng().random()\n",
        "repeatable",
        EVALUATE,
        "loaded again",
    ),
    "clock": (
        [("return -cost", "return -cost - time.time() % 1")],
        "import time\n",
        "repeatable",
        EVALUATE,
        "clocks",
    ),
    "seed called instead": (
        [("heuristic(now", "priority(now")],
        "",
        "response",
        EVALUATE,
        "never called",
    ),
    "answer unused": ([(CALL, f"0 * {CALL}")], "", "response", EVALUATE, "nothing to go by"),
    "start": (
        [],
        "def mine(now, duration, due, weight):\n    return due[99]\nSTARTS = [mine]\n",
        "starts",
        "due[99]",
        "IndexError",
    ),
    "draw": (
        [(EVALUATE, "def solve")],
        "def score(instance, cost):\n    return cost\ndef draw(ax, instance, cost):\n"
        "    ax.plto(cost)\n",
        "draw",
        "plto",
        "AttributeError",
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_fails_its_own_check_and_names_the_users_line(fault, check):
    changes, more, name, line, words = FAULTS[fault]
    checkup = check(*changes, more=more)
    assert [each.name for each in checkup.checks if each.status == "failed"] == [name]
    assert checkup.exit_status == 2 and words in checkup[name].message
    assert_names_the_line(checkup[name].message, line)


def test_a_bad_feature_fails_but_a_task_for_an_llm_only_warns(check):
    checkup = check(more="FEATURES = {'slack': 'due - nwo'}\n")
    assert troubles(checkup) == {"generator": "failed"} and "nwo" in checkup["generator"].message
    checkup = check(
        ("return -due", "return {'job': int(np.argmin(due))}"),
        (CALL, "heuristic(now, *instance.copy())['job'] % instance.shape[1]"),
    )
    assert (troubles(checkup), checkup.exit_status) == ({"generator": "warning"}, 0)
    assert "--llm" in checkup["generator"].message


WARNINGS = {
    "no test set": (
        [("    rng =", "    if split == 'test':\n        return None\n    rng =")],
        "test set",
        "There is none",
    ),
    "test is train": ([(SEEDED, "0")], "test set", "4 of 4 test instances are training"),
    "cost not negated": ([("return -cost", "return cost")], "response", "MINIMISE"),
}


@pytest.mark.parametrize("doubt", WARNINGS)
def test_a_doubtful_task_gets_a_warning_and_status_0(doubt, check):
    changes, name, words = WARNINGS[doubt]
    checkup = check(*changes)
    assert (troubles(checkup), checkup.exit_status) == ({name: "warning"}, 0)
    assert words in checkup[name].message


def test_where_only_the_seeds_answers_are_legal_nothing_is_claimed(check):
    checkup = check(("        now +=", "        assert due == instance[1].min()\n        now +="))
    assert troubles(checkup)["response"] == "warning" and checkup.ok
    assert "not known" in checkup["response"].message
    assert troubles(checkup)["generator"] == "warning"
    assert "`options` in FEATURES" in checkup["generator"].message


def test_a_slow_task_is_warned_of_its_timeout_and_of_a_long_run(check):
    busy = (
        "until = time.process_time() + 0.06\n    while time.process_time() < until:\n        pass"
    )
    checkup = check(
        ("now = cost = 0.0", f"now = cost = 0.0\n    {busy}"),
        ("range(4)", "range(1)"),
        more="import time\n",
        timeout=0.25,
        budget=100_000,
        encoder="nobody/nothing",
    )
    assert troubles(checkup).items() >= {("evaluation", "warning"), ("run", "warning")}
    assert checkup.evaluation_cpu_seconds >= 0.06
    assert "will download nobody/nothing" in checkup["encoder"].message


def test_a_task_whose_picks_must_fit_responds_too():
    assert troubles(dgs.doctor("kp", sandbox=SANDBOX, test_sets="none")) == {"test set": "warning"}


WHOLE_FILE = INITIAL.replace("def height(x):", "SLOPE = 0.5\ndef height(x):").replace(
    "/ 10", "* SLOPE"
)
WHOLE_FILE = WHOLE_FILE.replace("# EVOLVE-BLOCK-END", "def unused():\n    pass\n# EVOLVE-BLOCK-END")


@pytest.mark.parametrize(
    ("files", "passed", "doubted"),
    [
        (LLM4AD, {"seed", "repeatable", "generator", "response", "run"}, {"settings"}),
        (EOH_NEW, {"seed", "repeatable", "run"}, {"generator", "response"}),
        (EOH_OLD, {"task"}, {"seed", "generator"}),
        (OPENEVOLVE, {"seed", "repeatable", "response"}, {"settings", "generator"}),
        (OPENEVOLVE | {"initial_program.py": WHOLE_FILE}, {"response"}, {"generator"}),
    ],
    ids=["llm4ad", "a class", "no seed", "openevolve", "a whole file"],
)
def test_another_tools_task_is_checked_as_far_as_it_can_be(files, passed, doubted, tmp_path):
    checkup = dgs.doctor(folder_of(tmp_path, files), sandbox=SANDBOX)
    assert checkup.ok and KEY not in describe(checkup)
    assert {checkup[name].status for name in passed} == {"ok"}
    assert {checkup[name].status for name in doubted} == {"warning"}
    assert "--test" not in checkup["test set"].message


def test_the_forecast_follows_another_tools_config(tmp_path):
    checkup = dgs.doctor(folder_of(tmp_path, OPENEVOLVE), sandbox=SANDBOX)
    assert checkup.timeout == 9 and "for 12 samples" in checkup["run"].message
    assert "checkpoint_interval" in checkup["settings"].message


def test_the_forecast_asks_for_no_completion_and_shows_no_secret(check):
    with ScriptedEndpoint(lambda index, body: "unused") as endpoint:
        url = endpoint.url.replace("//", "//me:hunter2secret@")
        checkup = check(llm=MODEL, base_url=url, budget=100, max_cost=0.1, set=PRICES)
    assert not endpoint.requests and len(endpoint.calls) == 1
    assert troubles(checkup) == {"spend": "warning"}
    replies = 100 * 600
    assert checkup.cost_usd == pytest.approx((checkup.tokens - replies + 4 * replies) / 1e6)
    assert f"after about {int(10 / checkup.cost_usd)} samples" in checkup["spend"].message
    assert "hunter2secret" not in repr(checkup)


@pytest.mark.parametrize(("models", "words"), [(status(401), "rejected the key"), (drop(), "")])
def test_an_endpoint_that_is_of_no_use_fails_with_status_1(models, words):
    with ScriptedEndpoint(lambda index, body: "unused", models=models) as endpoint:
        checkup = dgs.doctor(llm=MODEL, base_url=endpoint.url, sandbox=SANDBOX)
    assert troubles(checkup) == {"endpoint": "failed", "spend": "warning"}
    assert checkup.exit_status == 1 and words in checkup["endpoint"].message
    assert checkup.cost_usd is None and "price is unknown" in checkup["spend"].message


def test_without_a_task_each_sandbox_is_tried(tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/no.sock")
    checkup = dgs.doctor()
    assert (troubles(checkup), checkup.sandbox) == ({"docker": "warning"}, "local")
    checkup = dgs.doctor(sandbox="docker")
    assert (troubles(checkup), checkup.exit_status) == ({"sandbox": "failed"}, 1)
    checkup = dgs.doctor(sandbox="none", encoder="ngram")
    assert troubles(checkup) == {"sandbox": "warning", "encoder": "failed"}
    gc.collect()  # Docker's client leaves a socket open, which would be laid at a later test's door


def first_come(sizes):
    return 0


def never_asks(heuristic, sizes):
    return sizes[0]


def test_a_fault_in_a_task_of_live_objects_names_the_line_that_the_user_wrote(workspace):
    parts = {"heuristic": first_come, "evaluate": never_asks, "train": [[1, 2], [4, 3]]}
    task = dgs.task(description="Pick a size.", workspace=workspace, **parts)
    message = dgs.doctor(task, sandbox=SANDBOX)["response"].message
    assert "never called" in message and str(workspace) not in message
    assert "test_doctor.py" in message and str(never_asks.__code__.co_firstlineno) in message


def test_the_command_prints_a_failure_as_plain_text_with_status_2(tmp_path):
    path = write(tmp_path, "jobs.py", JOBS + "raise ValueError('\\x1b[2J')\n")
    finished = dgs_cli("doctor", path)
    assert finished.status == 2 and finished.out.startswith("failed  task")
    assert f"{path}:{JOBS.count(chr(10)) + 1}:" in finished.out and "\x1b" not in finished.out


@pytest.mark.parametrize(
    ("answer", "arguments", "is_legal"),
    [
        (True, (), lambda new: isinstance(new, bool)),
        (2.5, (), lambda new: isinstance(new, float)),
        (1, (["a", "b", "c"],), lambda new: new in range(3)),
        (17, ({5, 17, 40}, list(range(50))), lambda new: new in (5, 17, 40)),
        ("b", ({"a": 1, "b": 2, "c": 3},), lambda new: new in "abc"),
        ([2, 0, 1], (), lambda new: sorted(new) == [0, 1, 2]),
        ([0.5, 2.0, -float("inf")], (), lambda new: min(new[:2]) >= 0.5 > new[2]),
        ({"rate": 1.0}, (), lambda new: list(new) == ["rate"]),
        ((0, 1.5), ([7.0, 8.0],), lambda new: new[0] in (0, 1) and len(new) == 2),
    ],
)
def test_scrambled_answers_differ_but_keep_their_kind(answer, arguments, is_legal):
    ways = ["reverse", *["shuffle"] * 20]
    answers = [scrambled(lambda *_: answer, way)(*arguments) for way in ways]
    assert all(map(is_legal, answers)) and any(new != answer for new in answers)


def test_a_time_is_given_to_two_digits_in_a_fitting_unit():
    times = [0.0123, 1.5, 61.4, 500, 9000, 10**6]
    assert [*map(in_units, times)] == ["12 ms", "1.5 s", "61 s", "8.3 min", "2.5 hours", "12 days"]
