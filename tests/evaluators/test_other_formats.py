"""Tasks written for LLM4AD, EoH and OpenEvolve, scored in the real sandbox."""

import pickle

import numpy as np
import pytest

from dgs_core.errors import InputError
from dgs_evaluators.foreign import folder as folders
from dgs_evaluators.loading import load_task, suggested_settings
from dgs_evaluators.scoring import TaskEvaluator
from support.other_tools import EOH_NEW, EOH_OLD, INITIAL, KEY, LLM4AD, OPENEVOLVE, folder_of
from support.task_files import JOBS, write

LOAD = OPENEVOLVE["evaluator.py"].partition("def evaluate")[0]


@pytest.fixture
def bench(sandbox, tmp_path):
    def make(files, changes=(), **options):
        task = load_task(folder_of(tmp_path, files, changes), options=options)
        return task, TaskEvaluator(task, task.train, sandbox)

    return make


def changed(files, name, old, new):
    assert old in files[name]
    return {name: files[name].replace(old, new)}


def best_fit(sizes):
    shelves = []
    for size in sizes:
        fitting = [room for room in shelves if room >= size]
        room = min(fitting, default=100)
        shelves = [*shelves, 100] if not fitting else shelves
        shelves[shelves.index(room)] -= size
    return len(shelves)


def test_an_llm4ad_task_runs_with_its_modules_data_and_paras(bench):
    task, evaluator = bench(LLM4AD)
    assert (task.format, task.brief.function_name) == ("llm4ad", "rate")
    assert (evaluator.limits.cpu_seconds, task.ignored) == (7, ("paras.yaml: colour",))
    assert set(task.sources) == {"evaluation.py", "template.py", "crates.py"}
    assert evaluator.check_seed().score == -30
    sizes = np.random.RandomState(5).randint(10, 60, 30)
    assert evaluator.evaluate("def rate(size, room): return -room").score == -best_fit(sizes)
    assert [call.arguments["size"] for call in task.sample_calls()] == list(sizes)
    assert evaluator.evaluate("def rate(size, room):\n  1 / 0").failure.message.endswith("(line 2)")
    misfit = evaluator.evaluate("def rate(size, room): return range(99)").failure
    assert misfit.message.endswith("(at evaluation.py:16)")


def test_an_option_beats_paras_and_a_misspelt_one_is_refused(bench):
    assert bench(LLM4AD, count=12)[1].check_seed().score == -12
    with pytest.raises(InputError, match=r"Unknown task option 'cuont'.*count, timeout_seconds"):
        bench(LLM4AD, cuont=12)


def test_a_module_of_a_neighbouring_llm4ad_task_is_found(bench, tmp_path):
    write(tmp_path, "racks/crates.py", "def draw(count): return [70, 70]")
    imported = changed(LLM4AD, "evaluation.py", "from crates", "from llm4ad.task.a.racks.crates")
    assert bench(LLM4AD, imported)[1].check_seed().score == -2


ECHO = """
from llm4ad.base import Evaluation
class Echo(Evaluation):
    def __init__(self, **flags):
        super().__init__("def f():\\n    pass", **flags)
    def evaluate_program(self, text, function):
        return function() if function else len(text)
"""


def test_llm4ads_flags_change_the_program_as_it_defines_them(bench):
    _, flagged = bench({"evaluation.py": ECHO}, use_protected_div=True, random_seed=3)
    assert flagged.evaluate("def f(): return 1 / 0").score == 1 / 1e-5
    assert (
        flagged.evaluate("def f(): return np.random.rand()").score
        == np.random.RandomState(3).rand()
    )
    assert bench({"evaluation.py": ECHO}, exec_code=False)[1].evaluate("1 / 0").score == 5


def test_an_llm4ad_task_may_use_names_of_numpy_1_but_a_program_may_not(bench):
    _, evaluator = bench({"evaluation.py": f"{ECHO}\nimport numpy\nnumpy.float_"})
    assert evaluator.evaluate("def f(): return 1").score == 1
    assert evaluator.evaluate("import numpy\ndef f(): return numpy.float_(1)").failure


def test_an_llm4ad_result_may_be_none_a_dict_or_a_vector(bench):
    _, plain = bench({"evaluation.py": ECHO})
    assert "returned None" in plain.check_seed().failure.message
    assert plain.evaluate("def f(): return {'score': 4, 'time': 9}").score == 4
    assert plain.evaluate("def f(): return float('nan')").failure.kind == "illegal_answer"
    assert "options.component" in plain.evaluate("def f(): return [1, 2]").failure.message
    _, second = bench({"evaluation.py": ECHO}, component=1)
    assert second.evaluate("def f(): return [1, 2]").score == 2
    with pytest.raises(InputError, match=r"options\.component"):
        bench({"evaluation.py": ECHO.replace("pass", "return 1, 2")})[1].check_seed()


def test_a_new_eoh_task_is_minimised_and_may_ask_for_a_class(bench):
    task, evaluator = bench(EOH_NEW, hint=16)
    assert (task.brief.form, task.brief.function_name) == ("class", "Guesser")
    assert task.brief.template.startswith("import numpy as np")
    assert (evaluator.check_seed().score, evaluator.limits.cpu_seconds) == (-6, 11)
    assert task.sample_calls() == []


def test_an_old_eoh_task_gets_a_signature_and_has_no_seed(bench):
    task, evaluator = bench(EOH_OLD)
    assert "def guess(hint, round):" in task.brief.template
    assert "Returns number. 'hint' is a float. Be exact." in task.brief.template
    assert (evaluator.check_seed().score, evaluator.limits.cpu_seconds) == (None, 30)
    assert evaluator.evaluate("def guess(hint, round): return hint").score == -1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (("crates.py", "range.txt", "rnage.txt"), r"crates\.py:6: .*FileNotFoundError"),
        (("crates.py", "import numpy", "import nompy"), r"crates\.py:3: .*Install that package"),
        (("crates.py", "(count):", "(count)"), r"crates\.py:5: SyntaxError"),
        (("evaluation.py", "-np.sum", "-nq.sum"), r"evaluation\.py:17: .*NameError"),
        (("evaluation.py", "count=40, ", "count, rows, "), r"--set options\.rows=VALUE"),
        (("paras.yaml", "count: 30", "count: [30"), r"paras\.yaml:3: "),
    ],
)
def test_an_error_in_the_task_is_shown_at_its_line(bench, change, message):
    with pytest.raises(InputError, match=message):
        bench(LLM4AD, changed(LLM4AD, *change))[1].check_seed()


def test_an_undefined_name_that_a_candidate_leads_to_is_the_tasks_error(bench):
    rare = changed(LLM4AD, "evaluation.py", "return -", "return bonus if room[-1] == 100 else -")
    with pytest.raises(InputError, match=r"evaluation\.py:17: NameError"):
        bench(LLM4AD, rare)[1].evaluate("def rate(size, room): return -room")


def test_openevolves_metrics_become_one_score(bench):
    evaluator = f"{LOAD}def evaluate(path): return load(path).result"
    task, scorer = bench(OPENEVOLVE, {"evaluator.py": evaluator})

    def of(result):
        imports = "from openevolve.evaluation_result import EvaluationResult as R"
        evaluation = scorer.evaluate(f"{imports}\nresult = {result}")
        return evaluation.failure.kind if evaluation.failure else evaluation.score

    assert task.brief.description == "Make the tower tall."
    assert of("{'combined_score': 2, 'a': 9}") == 2
    assert of("{'a': 1, 'b': 2, 'ok': True, 'n': float('nan'), 'complexity': 50, 's': 'x'}") == 1.5
    assert of("{'combined_score': 0, 'error': None}") == 0
    assert of("{'combined_score': 1, 'error': 'minor'}") == 1
    assert of("{'combined_score': 0.0, 'error': 'broken'}") == of("{'error': 0.0}") == "exception"
    assert of("R({'a': 0.0}, {'error': 'broken'})") == of("1 / 0") == "exception"
    assert of("{'a': 1, 'timeout': True}") == "timeout"
    assert of("{'s': 'x'}") == of("0.5") == "illegal_answer"


CASCADE = f"""{LOAD}
def evaluate(path): return {{"a": -1}}
def evaluate_stage1(path): return {{"a": load(path).run(), "b": load(path).run()}}
def evaluate_stage2(path): return {{"b": 1.0}}
def evaluate_stage3(path): return {{"combined_score": 7}}
"""


@pytest.mark.parametrize(
    ("config", "scores"),
    [
        (None, [0.25, 7, 7]),
        ("evaluator: {cascade_thresholds: [0.5, 0.8]}", [0.25, 0.75, 7]),
        ("evaluator: {cascade_thresholds: [0.1]}", [0.625, 0.75, 0.875]),
        ("evaluator: {cascade_evaluation: false}", [-1, -1, -1]),
    ],
)
def test_a_cascade_goes_on_while_the_score_reaches_its_thresholds(bench, config, scores):
    _, evaluator = bench(OPENEVOLVE, {"evaluator.py": CASCADE, "config.yaml": config})
    assert [evaluator.evaluate(f"def run(): return {x}").score for x in (0.25, 0.5, 0.75)] == scores


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"initial_program.py": None, "initial_program.rs": "fn main() {}"}, "only Python"),
        ({"config.yaml": "language: rust"}, "only Python"),
        ({"config.yaml": "evaluator: {timeout: soon}"}, r"config\.yaml: .*evaluator\.timeout"),
        ({"config.yaml": f"llm:\n  api_key: '{KEY}"}, r"config\.yaml:2: [^']*$"),
        ({"config.yaml": "max_code_length: 20"}, "longer than max_code_length"),
        ({"initial_program.py": INITIAL.replace("-END", "")}, r"program\.py: Line 3: .*-END"),
        ({"evaluator.py": "x = 1"}, "defines no evaluate"),
    ],
)
def test_an_openevolve_folder_that_cannot_run_is_refused(bench, changes, message):
    with pytest.raises(InputError, match=message):
        bench(OPENEVOLVE, changes)


def test_a_config_becomes_suggested_settings(tmp_path, monkeypatch):
    path = folder_of(tmp_path, OPENEVOLVE, {"evaluator.py": "raise SystemExit"})
    found = suggested_settings(path)
    assert found.values == {"budget": 12, "seed": 42, "timeout": 9}
    assert found.llm == {"llm.model": "small=0.8,large=0.2", "llm.temperature": 0.6}
    assert (found.api_key, found.ignored) == (
        KEY,
        ["checkpoint_interval", "prompt.num_top_programs"],
    )
    assert KEY not in repr(found)
    monkeypatch.setenv("TOWER_KEY", "from-outside")
    models = "[{name: a, top_p: 1}, {name: b, api_base: 'http://127.0.0.1:1'}]"
    other = write(
        tmp_path, "shelves/b.yaml", f"llm: {{api_key: '${{TOWER_KEY}}', models: {models}}}"
    )
    found = suggested_settings(other)
    assert (found.llm, found.api_key) == ({"llm.model": "a"}, "from-outside")
    assert found.ignored == ["llm.models.top_p", "llm.models: b (it has another api_base)"]
    assert suggested_settings("tsp") == suggested_settings(str(tmp_path / "no")) == type(found)()


def test_secrets_and_workspaces_stay_out_of_the_sandbox_and_the_sources(tmp_path):
    hidden = [".env", ".git/config", "deploy.pem", "out/runs/a/journal.jsonl", "out/blobs/b"]
    changes = dict.fromkeys(hidden, "private text") | {
        "launch.py": "import openevolve\nkey = 'private text'",
        "other.yaml": "llm:\n  api_key: private",
        "evaluator.py": OPENEVOLVE["evaluator.py"] + "API_KEY = 'private text'",
        "notes.txt": f"Use {KEY}.",
    }
    path = folder_of(tmp_path, OPENEVOLVE, changes)
    (tmp_path / "shelves/link.txt").symlink_to(write(tmp_path, "outside.txt", "private text"))
    task = load_task(path)
    files = pickle.loads(task.workload(()).payload)[1]
    everything = repr((files, task.sources, task.brief, task.train.instances))
    assert "private" not in everything
    assert KEY not in everything
    assert b"max_iterations: 12" in files["config.yaml"]
    assert [note.split()[0] for note in task.ignored] == ["deploy.pem", "link.txt"]


def test_a_folder_past_the_limit_is_refused_unread(tmp_path):
    path = folder_of(tmp_path, OPENEVOLVE)
    with (tmp_path / "shelves" / "big.bin").open("wb") as file:
        file.truncate(folders.MAX_BYTES + 1)
    with pytest.raises(InputError, match="more than 200 MB"):
        load_task(path)


def test_a_change_of_data_is_noticed_and_a_stray_file_only_by_the_cache(bench):
    (task, evaluator), (stray, again) = bench(LLM4AD), bench(LLM4AD, {"log.txt": "step 1"})
    assert task.train.digest == stray.train.digest
    assert evaluator.fingerprint != again.fingerprint
    assert bench(LLM4AD, {"data/range.txt": "10 61"})[0].train.digest != task.train.digest


def test_a_task_is_known_by_its_folder_or_any_main_file_but_a_native_one_stays_native(tmp_path):
    path = folder_of(tmp_path, EOH_NEW)
    assert load_task(f"{path}/runEoH.py").source == f"{path}/prob.py"
    assert load_task(write(tmp_path, "shelves/prob.py", f"{JOBS}# not for eoh")).format == "dgs"
