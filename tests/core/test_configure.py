import re
from pathlib import Path

import pytest

from dgs_core.config import Settings
from dgs_core.configure import parse_assignments, read_config, to_settings, values_of
from dgs_core.errors import InputError


def configured(*assignments):
    return to_settings({"task": "tsp"} | parse_assignments(assignments))


def test_text_becomes_each_settings_own_type():
    settings = configured(
        "beta=0",
        "Pool-Size = 30",
        "surrogate.interaction=False",
        "llm=007",
        "search.operators=M1, e2",
        "options.charge=True",
        "options.size=12",
        "options.name=Plain",
    )
    assert (settings.surrogate.beta, settings.surrogate.interaction) == (0.0, False)
    assert (settings.search.pool_size, settings.search.operators) == (30, ("m1", "e2"))
    assert settings.llm.model == "007"
    assert settings.options == {"charge": True, "size": 12, "name": "Plain"}


def test_the_default_is_dgs_plus_and_the_papers_method_keeps_its_own_settings():
    default, papers = configured(), configured("method=dgs")
    assert (default.method, default.encoder) == ("dgs-plus", "auto")
    assert default == configured("method=dgs-plus")
    assert papers == Settings("tsp", "dgs") and papers.encoder == "modernbert"


def test_the_users_setting_wins_over_the_methods():
    assert configured("method=dgs-no-beta").surrogate.beta == 0
    assert configured("method=dgs-no-beta", "beta=2").surrogate.beta == 2


@pytest.mark.parametrize(
    ("assignment", "said"),
    [
        ("bta=1", "Did you mean 'surrogate.beta'"),
        ("beta", "key=value"),
        ("beta=-1", "surrogate.beta cannot be '-1'. Expected float >= 0"),
        ("beta=nan", "surrogate.beta cannot be"),
        ("max_cost=inf", "max_cost cannot be"),
        ("max_cost=0", "max_cost cannot be"),
        ("budget=2.5", "Expected int"),
        ("budget=1,000", "budget cannot be '1,000'"),
        ("sandbox=dokcer", "Did you mean 'docker'"),
        ("method=dsg", "Unknown method 'dsg'"),
        ("search.operators=m1,m3", "Unknown operator in search.operators 'm3'"),
        ("search.operators=m1,m1", "twice"),
        ("base_url=http://127.0.0.1:1/v1", "Add --llm"),
    ],
)
def test_a_wrong_setting_is_named_with_its_fix(assignment, said):
    with pytest.raises(InputError, match=re.escape(said)):
        configured(assignment)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_config_file_reads_alike_however_it_was_saved(tmp_path, newline, encoding):
    path = tmp_path / "my réglages.toml"
    text = 'Budget = 30\ntrain = ["a.tsp"]\n\n[surrogate]\n\tbeta = 0.25\n'
    path.write_text(text, encoding, newline=newline)
    settings = to_settings({"task": "tsp"} | read_config(path))
    assert (settings.budget, settings.surrogate.beta) == (30, 0.25)
    assert settings.train == (str(tmp_path / "a.tsp"),)


@pytest.mark.parametrize(
    ("content", "said"),
    [(b"budget = \n", "line 1"), (b"[serch]\npool_size = 3", "'serch'"), (b"\xff\xfe", "UTF-8")],
)
def test_a_broken_config_file_is_named(tmp_path, content, said):
    (tmp_path / "run.toml").write_bytes(content)
    with pytest.raises(InputError, match=f"run.toml.*{said}"):
        read_config(tmp_path / "run.toml")


def test_short_names_are_unique_and_every_setting_is_documented():
    names = list(values_of(Settings("tsp", "dgs")))
    assert len({name.rpartition(".")[2] for name in names}) == len(names)
    manual = "".join(page.read_text() for page in Path(__file__).parents[2].glob("docs/*.md"))
    is_there = lambda name: f"`{name}`" in manual or f"`{name.rpartition('.')[2]}`" in manual  # noqa: E731
    assert [name for name in names if not is_there(name)] == []
