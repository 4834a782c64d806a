"""Several models with weights."""

from collections import Counter

import pytest

import dgs
from dgs_core.configure import named, to_settings
from dgs_core.generators.mixture import model_weights
from support.endpoint import ScriptedEndpoint, status
from support.runs import PRICES, history, quick, reply


@pytest.mark.parametrize(
    ("text", "weights"),
    [
        ("qwen2.5-coder:14b", {"qwen2.5-coder:14b": 1}),
        ("a,org/b:7", {"a": 1, "org/b:7": 1}),
        (" a = 80 , b=2e1, ", {"a": 80, "b": 20}),
        ("a=1,b=0", {"a": 1}),
    ],
)
def test_models_are_read_as_people_type_them(text, weights):
    assert model_weights(text) == weights


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a=0,8,b=0,2", "a weight without a model"),
        ("=1", "a weight without a model"),
        ("a=80%,b=20%", "the weight '80%'"),
        ("a=-1,b=2", "the weight '-1'"),
        ("a=nan", "the weight 'nan'"),
        ("a=1,a=2", "names a twice"),
        ("a,b=0.2", "only some"),
        ("a=0", "no model"),
        (",", "no model"),
        ("a,built-in", "built-in generator"),
        (",".join(f"m{n}" for n in range(33)), "more than 32"),
    ],
)
def test_a_doubtful_list_is_refused_with_its_cause(text, cause):
    with pytest.raises(dgs.InputError, match=cause):
        to_settings({"task": "tsp", "llm.model": text})


def test_a_settings_file_may_give_a_table_or_a_list():
    assert named({"llm": {"model": {"a": 3, "b": 1}}}) == {"llm.model": "a=3,b=1"}
    assert named({"llm": {"model": ["a", "b"]}}) == {"llm.model": "a,b"}


def test_each_model_gets_its_share_and_keeps_its_sample_through_a_retry(task_file, workspace):
    def script(index, body):
        return status(429, headers={"Retry-After": "0"}) if index in (3, 9) else reply(index)

    with ScriptedEndpoint(script) as endpoint:
        options = quick(method="iid", budget=80, set=PRICES, workspace=workspace)
        run = dgs.run(task_file, llm={"small": 3, "large": 1}, base_url=endpoint.url, **options)
    asked = [body["model"] for body in endpoint.requests]
    assert (asked[3], asked[9]) == (asked[4], asked[10])
    del asked[9], asked[3]
    stored = history(workspace, run.run_id)
    assert [stored.reply(step).model for step in range(80)] == asked
    assert 10 <= Counter(asked)["large"] <= 30
    assert run.generator == "small=3,large=1"
    assert run.best.generator == asked[run.best.step]


def test_a_cost_cap_needs_the_price_of_every_model(task_file, workspace):
    with ScriptedEndpoint(lambda index, _: reply(index)) as endpoint:
        options = quick(base_url=endpoint.url, max_cost=1, workspace=workspace)
        with pytest.raises(dgs.InputError, match="the price of home-made"):
            dgs.run(task_file, llm=["gpt-4o-mini", "home-made"], **options)
    assert endpoint.requests == []
