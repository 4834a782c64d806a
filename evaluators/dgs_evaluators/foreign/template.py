"""Makes another tool's template stand alone, as every program here must."""

import ast
import builtins

from dgs_core.extraction.syntax import parse_module


def standing_alone(template: str, *, binds_numpy: bool) -> str:
    """With what that tool supplies unasked: EoH binds `np`, and LLM4AD evaluates no annotation."""
    module = parse_module(template)
    unbound = {name for s in module.statements for name in s.reads} - module.bound
    unbound -= set(dir(builtins))
    nodes = [node for statement in module.statements for node in ast.walk(statement.node)]
    if "*" in module.bound or any(getattr(node, "module", "") == "__future__" for node in nodes):
        return template
    imports = []
    if "np" in unbound or (binds_numpy and "np" not in module.bound):
        imports.append("import numpy as np")
    hints = [getattr(node, part, None) for node in nodes for part in ("annotation", "returns")]
    hinted = {getattr(node, "id", "") for hint in hints if hint for node in ast.walk(hint)}
    if hinted & (unbound - {"np"}):
        imports.insert(0, "from __future__ import annotations")
    return "\n".join([*imports, "", "", template]) if imports else template


def is_placeholder(template: str) -> bool:
    """Whether some function of it does nothing, or only says that it is yet to be written."""
    for node in ast.walk(ast.parse(template)):
        if isinstance(node, ast.FunctionDef):
            match [
                part
                for part in node.body
                if not isinstance(getattr(part, "value", 0), ast.Constant)
            ]:
                case [] | [ast.Pass()] | [ast.Raise()] | [ast.Return(value=None)]:
                    return True
    return False


def is_class(template: str, name: str) -> bool:
    body = ast.parse(template).body
    return any(isinstance(node, ast.ClassDef) and node.name == name for node in body)
