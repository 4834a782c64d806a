"""Runs an EoH problem: a subclass of `BaseProblem` (0.2), or a class with `prompts` (0.1)."""

import ast
import textwrap
from collections.abc import Callable, Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from dgs_evaluators.foreign.inside import common
from dgs_evaluators.foreign.inside.stand_ins import PACKAGE, BaseProblem

_OLD_TIMEOUT = 30


def set_up(request: Mapping[str, Any]) -> common.Adapted:
    options, module = dict(request["options"]), import_module(f"{PACKAGE}.prob")
    kind = common.chosen_class(
        common.classes_of(module, _is_new_problem) or common.classes_of(module, _is_old_problem),
        "subclass of eoh.BaseProblem, nor a class with `prompts` and `evaluate`",
        options.pop(common.CLASS_OPTION, None),
    )
    problem, _ = common.constructed(kind, options, {})

    def score(code: str, _: Path, begin_stage: Callable[[], None]) -> object:
        cost: Any = common.not_none(problem.evaluate(code))
        return np.ravel(cost)[0] if np.size(cost) == 1 else cost

    return common.Adapted(
        (_facts if isinstance(problem, BaseProblem) else _old_facts)(problem), score
    )


def evaluate_with_template(problem: Any, code: str) -> object:
    template = common.template_of(problem.template_program)[1]
    imports = [node for node in template.body if isinstance(node, ast.Import | ast.ImportFrom)]
    given: dict[str, Any] = {"np": np}
    exec("\n".join(map(ast.unparse, imports)), given)
    name = common.entry_point(template, prefer_class=True)
    return problem.evaluate_program(code, common.loaded(ast.parse(code), name, given))


def _is_new_problem(kind: type) -> bool:
    return issubclass(kind, BaseProblem) and kind is not BaseProblem


def _is_old_problem(kind: type) -> bool:
    codes = (getattr(vars(base).get("__init__"), "__code__", None) for base in kind.__mro__)
    has_prompts = hasattr(kind, "prompts") or any(c and "prompts" in c.co_names for c in codes)
    return has_prompts and hasattr(kind, "evaluate")


def _facts(problem: Any) -> dict[str, Any]:
    template, tree = common.template_of(problem.template_program)
    return {
        "template": template,
        "function_name": common.entry_point(tree, prefer_class=True),
        "description": str(problem.task_description),
        "timeout": problem.timeout,
    }


def _old_facts(problem: Any) -> dict[str, Any]:
    """There is no template, so one is made from the names and the prose."""
    prompts = problem.prompts
    name, outputs = str(prompts.get_func_name()).strip(), ", ".join(prompts.get_func_outputs())
    prose = f"Returns {outputs}. {prompts.get_inout_inf()} {prompts.get_other_inf()}"
    lines = textwrap.wrap(prose.replace("\\", "\\\\").replace('"', "'"), 92)
    body = textwrap.indent('"""' + "\n".join(lines) + '\n"""\nraise NotImplementedError\n', "    ")
    header = f"def {name}({', '.join(prompts.get_func_inputs())}):"
    return {
        "template": common.template_of(f"{header}\n{body}")[0],
        "function_name": name,
        "description": str(prompts.get_task()),
        "timeout": _OLD_TIMEOUT,
    }
