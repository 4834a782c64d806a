import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

import dgs
from dgs.cli import execute
from dgs.cli.commands import COMMANDS
from support.cli import dgs_cli
from support.runs import SANDBOX, TASK, quick

ROOT = Path(__file__).parents[2]
SQUARE = "TYPE: TSP\nDIMENSION: 4\nEDGE_WEIGHT_TYPE: EUC_2D\nNODE_COORD_SECTION\n1 0 0\n2 0 {0}\n3 {0} {0}\n4 {0} 0\n"  # noqa: E501


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text(TASK)
    Path("broken.py").write_text(TASK.replace("return -cost", "return -kost"))
    Path("small.tsp").write_text(SQUARE.format(10))
    Path("large é.tsp").write_text(SQUARE.format(3000))
    Path("short.tsp").write_text(SQUARE.format(10).replace("4 10 0\n", ""))
    Path("wrong.toml").write_text("bugdet = 3")
    Path("crash.py").write_text("def priority(now, duration, due, weight):\n    return 1 / 0\n")
    Path("ratio.py").write_text(
        "def priority(now, duration, due, weight):\n    return weight / duration\n"
    )


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("rn tsp", "Did you mean 'run'"),
        ("run", "required: task"),
        ("run tps", "Did you mean 'tsp'"),
        ("run tsp --bugdet 5", "Try --budget"),
        ("run tsp --bud 5", "Try --budget"),
        ("run tsp --budget 0", "budget cannot be '0'"),
        ("run tsp --budget many", "budget cannot be 'many'"),
        ("run tsp --concurrency -1", "concurrency cannot be"),
        ("run tsp --engine inlin", "Did you mean 'inline'"),
        ("run tsp --encoder ngram", "Did you mean 'ngrams'"),
        ("run tsp --set bta=1", "surrogate.beta"),
        ("run cvrp-aco --set options.waiting=true", "waiting_charge"),
        ("run tsp --config wrong.toml", r"wrong\.toml.*'budget'"),
        ("run tsp --config absent.toml", "absent.toml"),
        ("run tsp --train short.tsp", "short.tsp"),
        ("run tsp --test short.tsp", "short.tsp"),
        ("run tsp --llm gpt-4o-mini", "OPENAI_API_KEY"),
        ("run tsp --workspace mine.py", "is a file"),
        ("run absent.py", "absent.py"),
        ("run broken.py", r"broken\.py:\d+.*kost"),
        ("eval broken.py ratio.py", r"broken\.py:\d+.*kost"),
        ("eval tsp absent.py", "absent.py"),
        ("eval tsp --split valid", "Choose from: test, train"),
        ("show latest", "no runs"),
        ("rerun latest", "--from-step"),
    ],
)
def test_wrong_input_is_one_message_and_status_2_before_anything_starts(files, capsys, words, said):
    assert execute(words.split()) == 2
    out, err = capsys.readouterr()
    assert out == "" and err.count("dgs: ") == 1 and re.search(said, err)
    assert not Path("dgs-workspace").exists()


def test_with_json_even_an_error_is_one_document(files, capsys):
    assert execute(["run", "tps", "--json"]) == 2
    assert "Unknown task" in json.loads(capsys.readouterr().out)["error"]


def test_eval_scores_each_file_and_fails_if_one_is_invalid(files):
    Path("mine.py").write_text(TASK + "\nprint('chatter')\n")
    done = dgs_cli("eval", "mine.py", "ratio.py", "--sandbox", SANDBOX, "crash.py", "--json")
    good, bad = done.json
    assert (done.status, good["file"], good["valid"], good["error"]) == (1, "ratio.py", True, None)
    assert good["score"] == pytest.approx(sum(good["instance_scores"]) / 6)
    assert (bad["valid"], bad["score"], bad["error"]["kind"]) == (False, None, "exception")


def test_instance_files_are_scored_in_their_own_units(files):
    [seed] = dgs.eval("tsp", instances=["small.tsp", "large é.tsp"], sandbox=SANDBOX)
    assert seed.instance_scores == (-40, -12000)
    options = quick(train=["small.tsp", "large é.tsp"], test=["large é.tsp"], budget=7)
    run = dgs.run("tsp", **options)
    assert run.seed_score == seed.score and run.seed_test_scores == {"large é": -12000}


def test_options_win_over_the_config_file_and_set_over_both(files):
    Path("run.toml").write_text('budget = 9\nseed = 4\nmethod = "dgs-no-rank"')
    options = quick(method=None, budget=2, seed=5, set={"seed": 6})
    run = dgs.run("mine.py", config="run.toml", **options)
    assert (run.budget, run.seed, run.method) == (2, 6, "dgs-no-rank")


def test_each_command_has_help_and_a_python_function(capsys):
    for command in COMMANDS:
        assert callable(getattr(dgs, command.replace("-", "_")))
        with pytest.raises(SystemExit, match="0"):
            execute([command, "--help"])
        assert "--workspace" in capsys.readouterr().out


def imported_by(code):
    script = f"import sys\n{code}\nprint(*sys.modules, file=sys.stderr)"
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    return {name.partition(".")[0] for name in done.stderr.split()}


def test_reading_runs_loads_no_heavy_library(files):
    dgs.run("mine.py", **quick(budget=8))
    commands = "for w in 'runs', 'show latest', 'lineage latest 7': assert not execute(w.split())"
    loaded = imported_by(f"from dgs.cli import execute\n{commands}")
    assert not loaded & {"torch", "prefect", "mlflow", "transformers", "numpy", "openai", "docker"}


@pytest.mark.parametrize(
    ("package", "barred"),
    [
        ("dgs_core", "dgs dgs_evaluators dgs_mlflow prefect mlflow docker"),
        ("evaluators/dgs_evaluators", "dgs dgs_mlflow prefect mlflow torch"),
        ("mlflow/dgs_mlflow", "dgs dgs_evaluators prefect docker torch"),
    ],
)
def test_imports_point_one_way(package, barred):
    sources = "\n".join(path.read_text() for path in (ROOT / package).rglob("*.py"))
    imported = set(re.findall(r"^\s*(?:from|import) (\w+)", sources, re.MULTILINE))
    assert "dgs_core" in imported and not imported & set(barred.split())
