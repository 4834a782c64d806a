"""Runs a subclass of LLM4AD's `Evaluation`."""

import ast
import sys
from collections.abc import Callable, Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from dgs_evaluators.foreign.inside import common
from dgs_evaluators.foreign.inside.stand_ins import PACKAGE, PROGRAM_FILE, Evaluation

COMPONENT_OPTION = "component"
# LLM4AD requires NumPy 1, so its tasks and their libraries use names that have since changed.
_RENAMED = {
    "float_": "float64",
    "complex_": "complex128",
    "bool8": "bool_",
    "string_": "bytes_",
    "unicode_": "str_",
    "Inf": "inf",
    "Infinity": "inf",
    "NaN": "nan",
    "product": "prod",
    "alltrue": "all",
    "sometrue": "any",
    "round_": "round",
    "trapz": "trapezoid",
}


def set_up(request: Mapping[str, Any]) -> common.Adapted:
    _restore_old_numpy_names()
    options, paras = dict(request["options"]), dict(request["settings"])
    component = options.pop(COMPONENT_OPTION, None)
    kind = common.chosen_class(
        common.classes_of(
            import_module(f"{PACKAGE}.evaluation"),
            lambda kind: issubclass(kind, Evaluation) and hasattr(kind, "evaluate_program"),
        ),
        "subclass of llm4ad.base.Evaluation with evaluate_program",
        options.pop(common.CLASS_OPTION, None),
        paras.pop("name", None),
    )
    task, unused = common.constructed(kind, options, paras)
    template, tree = common.template_of(task.template_program)
    name = common.entry_point(tree, prefer_class=False)

    def score(code: str, _: Path, begin_stage: Callable[[], None]) -> object:
        tree = ast.parse(code)
        if task.use_numba_accelerate or task.use_protected_div or task.random_seed is not None:
            tree = _modified(tree, name, task)
            code = ast.unparse(tree)
        function = common.loaded(tree, name) if task.exec_code else None
        return _objective(task.evaluate_program(code, function), component)

    facts = {
        "template": template,
        "function_name": name,
        "description": str(task.task_description),
        "timeout": task.timeout_seconds,
        "packages": ["numba"] if task.use_numba_accelerate else [],
        "ignored": [f"paras.yaml: {name}" for name in unused],
    }
    return common.Adapted(facts, score)


def _restore_old_numpy_names() -> None:
    """Not for the program, which must also run outside the sandbox."""
    current = vars(np)["__getattr__"]

    def attribute(name: str) -> Any:
        if name in _RENAMED and sys._getframe(1).f_code.co_filename != PROGRAM_FILE:
            return getattr(np, _RENAMED[name])
        return current(name)

    vars(np)["__getattr__"] = attribute


def _modified(tree: ast.Module, name: str, task: Any) -> ast.Module:
    """With the changes that the task's flags ask for. Lines keep their numbers."""
    imports = []
    if task.use_protected_div:
        for node in list(ast.walk(tree)):
            if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div):
                delta = ast.Constant(float(task.protected_div_delta))
                node.right = ast.BinOp(node.right, ast.Add(), delta)
    for node in tree.body:
        if isinstance(node, ast.FunctionDef) and node.name == name:
            if task.random_seed is not None:
                imports.append("import numpy as np")
                node.body.insert(0, ast.parse(f"np.random.seed({task.random_seed})").body[0])
            if task.use_numba_accelerate:
                imports.append("import numba")
                node.decorator_list = [ast.parse("numba.jit(nopython=True)", mode="eval").body]
    futures = [i for i, node in enumerate(tree.body) if getattr(node, "module", "") == "__future__"]
    start = max(futures, default=-1) + 1
    tree.body[start:start] = ast.parse("\n".join(imports)).body
    return ast.fix_missing_locations(tree)


def _objective(result: Any, component: Any) -> object:
    if isinstance(result, Mapping):
        result = result[component] if component in result else result.get("score", result)
    common.not_none(result)
    if isinstance(result, Mapping):
        choices = ", ".join(map(str, result))
    elif np.size(result) == 1:
        return np.ravel(result)[0]
    elif type(component) is int and np.ndim(result) == 1 and 0 <= component < len(result):
        return common.not_none(result[component])
    else:
        choices = f"0 to {np.size(result) - 1}"
    raise common.refusal(
        f"The evaluator returned several objectives. Name the one to maximise ({choices}) with "
        f"--set options.{COMPONENT_OPTION}=..."
    )
