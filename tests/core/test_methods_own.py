"""A user's own method and operators. The examples are those of docs/methods.md."""

import re
from pathlib import Path

import pytest

import dgs
from dgs_core.errors import InputError
from dgs_core.methods import canonical_name, method_named
from dgs_core.operators import OPERATORS, register_operator, stand_in
from support.endpoint import ScriptedEndpoint
from support.runs import course, paid, quick, reply
from support.worlds import World

DOCS = Path(__file__).parents[2] / "docs" / "methods.md"
IMPORTS = "from dgs_core.records import Action\nfrom dgs_core.search.context import Proposal\n"


@pytest.fixture(autouse=True)
def _forget_operators():
    before = set(OPERATORS)
    yield
    for name in set(OPERATORS) - before:
        del OPERATORS[name]


def example(folder, name):
    path = folder / name
    path.write_text(re.search(rf"```python\n# {name}\n(.*?)```", DOCS.read_text("utf-8"), re.S)[1])
    return path


def test_a_method_from_a_file_runs_resumes_and_replays_while_the_file_stays(task_file, tmp_path):
    path = example(tmp_path, "mine.py")
    run = dgs.run(task_file, **quick(method=f"{path}:top_three", budget=4, workspace=tmp_path))
    dgs.resume(run.run_id, budget=6, workspace=tmp_path)
    assert [step[1].operator for step in course(tmp_path, run.run_id)] == ["i1"] + ["m1"] * 5
    assert dgs.replay(run.run_id, workspace=tmp_path).identical

    path.write_text(path.read_text().replace("m1", "m2"))
    with pytest.raises(dgs.RunFailed, match=r"step 1: it chose .*m2.*Restore the file"):
        dgs.resume(run.run_id, budget=7, workspace=tmp_path)
    path.unlink()
    for again in (dgs.resume, dgs.replay):
        with pytest.raises(InputError, match=r"mine\.py does not exist"):
            again(run.run_id, workspace=tmp_path)


def test_a_file_gives_dgs_an_operator(task_file, tmp_path):
    method, operators = f"{example(tmp_path, 'simpler.py')}:dgs", {"operators": ["simplify"]}
    with ScriptedEndpoint(lambda index, _: reply(index)) as endpoint:
        options = paid(endpoint, method=method, budget=8, set=operators, workspace=tmp_path)
        run = dgs.run(task_file, **options)
    _, action, prompt, *_ = course(tmp_path, run.run_id)[-1]
    assert action.operator == "simplify" and "\n\nRemove the parts of this heuristic" in prompt
    assert stand_in("simplify") == "m2"
    del OPERATORS["simplify"]
    assert dgs.replay(run.run_id, workspace=tmp_path).identical


def test_what_else_a_process_has_registered_does_not_change_a_run():
    def results():
        world = World("dgs", 8, operators=["m1", "blend"], initial=4, warmup=2, full_steps=2)
        return [bytes(staged.result) for staged in world.history.staged.values()]

    register_operator("unused", "Do nothing.")
    register_operator("blend", "Blend all three.", parents=3)
    with_another = results()
    del OPERATORS["unused"]
    assert results() == with_another
    assert (stand_in("blend"), stand_in("e1")) == ("e2", "e1")


def test_dgs_refuses_more_operators_than_it_has_embeddings_for():
    names = [f"own{number}" for number in range(11)]
    for name in names:
        register_operator(name, "Change it.")
    with pytest.raises(InputError, match="10 operators of your own"):
        World("dgs", 1, operators=names)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("m1", {}, "is taken"),
        ("My op", {}, "lower-case"),
        ("op", {"instruction": " "}, "needs an instruction"),
        ("op", {"parents": 0}, "1 to 3"),
        ("op", {"like": "m3"}, "Choose from: e1, e2"),
    ],
)
def test_a_wrong_operator_is_refused(name, options, message):
    with pytest.raises(InputError, match=message):
        register_operator(name, **{"instruction": "Change it."} | options)


def test_built_in_only_runs_no_file(tmp_path):
    path, mark = tmp_path / "theirs.py", tmp_path / "ran"
    path.write_text(f"open({str(mark)!r}, 'w').close()\ndef method(context): ...")
    with pytest.raises(InputError, match="outside the sandbox"):
        method_named(f"{path}:method", built_in_only=True)
    assert not mark.exists()
    assert method_named("eoh", built_in_only=True).__name__ == "eoh"
    method_named(f"{path}:method")
    assert mark.exists()


def test_a_name_keeps_its_files_case_and_gets_its_folder(tmp_path):
    assert canonical_name(" EoH ", tmp_path) == "eoh"
    assert canonical_name("A b/../Mine.py:Run", tmp_path) == f"{tmp_path.resolve() / 'Mine.py'}:Run"


@pytest.mark.parametrize("name", ["mine.py", "mine.py:", "package.module:function"])
def test_a_name_of_another_form_is_refused(name):
    with pytest.raises(InputError, match=r"path/to/file\.py:function"):
        method_named(name)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def mine(:", r"SyntaxError.*line 3"),
        ("import absent_module", r"line 3: ModuleNotFoundError"),
        ("def mina(context): ...", "Did you mean 'mina'"),
        ("def mine(context): return []", "must be a generator"),
        ("def mine(context): yield Proposal(Action('i1'))", "ended at step 1"),
        ("def mine(context): yield Action('i1')", "step 0: it yielded a"),
        ("def mine(context): yield Proposal(Action('m1', 'seed'))", "tuple of ids"),
        ("def mine(context): yield Proposal(Action('m1', ('p1',)))", "parent 'p1' is not"),
        ("def mine(context): yield Proposal(Action('e2', ('seed',)))", "takes 2 parents"),
        ("def mine(context): yield Proposal(Action('m9'))", "needs register_operator"),
    ],
)
def test_a_mistake_in_a_method_is_named(source, message, tmp_path):
    path = tmp_path / "mine.py"
    path.write_text(IMPORTS + source)
    with pytest.raises(InputError, match=message):
        World(f"{path}:mine", 2)
