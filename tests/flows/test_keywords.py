"""A mistyped name is told as it was typed, wherever it is given."""

import inspect

import pytest

import dgs
from dgs_core.configure import parse_assignments, to_settings

FUNCTIONS = [name for name in dgs.__all__ if name.islower() and name != "task"]


@pytest.mark.parametrize("value", [5, None])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_mistyped_keyword_is_named(name, value, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    function = getattr(dgs, name)
    needed = {
        each.name: "x"
        for each in inspect.signature(function).parameters.values()
        if each.default is each.empty and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    }
    with pytest.raises((TypeError, dgs.InputError), match="budgte"):
        function(**needed, budgte=value)


def test_the_unknown_item_of_a_list_is_named_alone():
    with pytest.raises(dgs.InputError, match=r"edits 'splise'\. Did you mean 'splice'"):
        to_settings({"task": "tsp"} | parse_assignments(["search.edits=tune,splise"]))
