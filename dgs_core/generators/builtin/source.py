"""Between formulas and Python modules.

A parent in the generator's own form is read term by term. Any other is kept whole, as a helper
whose answer becomes a feature named `rule_...`.
"""

import ast
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from random import Random
from textwrap import indent

from dgs_core.generators.builtin.features import MODULES, OPTIONS, SCORE, free_names
from dgs_core.generators.builtin.formula import (
    FLOAT,
    Formula,
    Term,
    names_in,
    read_formula,
    write_formula,
)
from dgs_core.generators.builtin.survey import Survey
from dgs_core.keys import digest

LINE_LENGTH = 100
RULE = re.compile(r"rule_[0-9a-f]{4}")
_IMPORTS = "import math\nimport numpy as np"


@dataclass(frozen=True)
class Statement:
    """A top-level statement beside the heuristic. One that binds no name edits what it reads."""

    text: str
    binds: frozenset[str]
    needs: frozenset[str]
    is_import: bool

    @classmethod
    def of(cls, node: ast.stmt) -> "Statement":
        binds = set()
        pending: list[ast.AST] = [node]
        while pending:
            match inner := pending.pop():
                case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
                    binds.add(name)
                case ast.Name(name, ast.Store()):
                    binds.add(name)
                case ast.alias(name, alias):
                    binds.add(alias or name.partition(".")[0])
                case ast.comprehension():
                    pass
                case _:
                    pending += ast.iter_child_nodes(inner)
        needs = {inner.id for inner in ast.walk(node) if isinstance(inner, ast.Name)}
        is_import = isinstance(node, ast.Import | ast.ImportFrom)
        return cls(ast.unparse(node), frozenset(binds), frozenset(needs), is_import)

    @property
    def always_needed(self) -> bool:
        return "*" in self.binds or self.text.startswith("from __future__")


@dataclass(frozen=True)
class Draft:
    """A formula, and the statements that its inherited rules rest on."""

    formula: Formula
    support: tuple[Statement, ...] = ()


def find_function(module: ast.Module, name: str) -> ast.FunctionDef | None:
    functions = [n for n in module.body if isinstance(n, ast.FunctionDef) and n.name == name]
    return functions[-1] if functions else None


def body_of(function: ast.FunctionDef) -> list[ast.stmt]:
    return function.body if ast.get_docstring(function) is None else function.body[1:]


def rules_in(formula: Iterable[Term]) -> list[str]:
    return list(dict.fromkeys(n for term in formula for n in term.names if RULE.fullmatch(n)))


def _statements(nodes: Iterable[ast.stmt]) -> tuple[Statement, ...]:
    return tuple(Statement.of(node) for node in nodes)


class Writer:
    """Writes and reads the programs of one task."""

    def __init__(self, template: ast.Module, function: ast.FunctionDef, survey: Survey) -> None:
        self._name = function.name
        self._survey = survey
        beside = [node for node in template.body if node is not function]
        self._template_support = _statements([*ast.parse(_IMPORTS).body, *beside])
        bare = ast.FunctionDef(function.name, function.args, [ast.Pass()], [], function.returns)
        self._header = ast.unparse(ast.fix_missing_locations(bare)).rpartition("\n")[0]
        if len(self._header) > LINE_LENGTH:
            listed = ast.unparse(function.args)
            self._header = self._header.replace(f"({listed})", f"(\n    {listed}\n)", 1)
        self._header_needs = {n.id for n in ast.walk(bare) if isinstance(n, ast.Name)}
        signature = function.args
        passed = [survey.arguments[a.arg] for a in [*signature.posonlyargs, *signature.args]]
        passed += [f"{a.arg}={survey.arguments[a.arg]}" for a in signature.kwonlyargs]
        self._arguments = ", ".join(passed)
        self._known = {*survey.tables, *MODULES, "abs"}
        self._lines = {
            name: [ast.unparse(ast.parse(f"{name} = {feature.expression}"))]
            if name != feature.expression
            else []
            for name, feature in survey.features.items()
        }
        if survey.frame.no_pick:
            self._lines[OPTIONS] += [f"if len(options) == 0:\n    return {survey.frame.no_pick}"]
        self._skeleton = {_skeleton(line) for lines in self._lines.values() for line in lines}
        self._ending = ast.unparse(ast.parse("\n".join(survey.frame.ending))).splitlines()

    def write(self, draft: Draft) -> str:
        rules = rules_in(draft.formula)
        needed = {OPTIONS, "np", *(name for term in draft.formula for name in term.names)}
        needed.update(names_in(self._arguments) if rules else ())
        for feature in reversed(self._survey.features.values()):
            if feature.name in needed:
                needed |= feature.needs
        body = [line for name, lines in self._lines.items() if name in needed for line in lines]
        # Inherited rules come last, as they may overwrite their arguments.
        body += [line for rule in rules for line in self._rule_lines(rule)]
        pieces = write_formula(draft.formula)
        line = f"{SCORE} = {' '.join(pieces)}"
        fits = len(line) + 4 <= LINE_LENGTH
        body += [line] if fits else [f"{SCORE} = (", *(f"    {piece}" for piece in pieces), ")"]
        function = self._header + "\n" + indent("\n".join([*body, *self._ending]), "    ")
        roots = {*needed.intersection(MODULES), *self._header_needs, *map(_helper_of, rules)}
        kept = _reachable([*self._template_support, *draft.support], roots)
        imports = sorted(
            (statement for statement in kept if statement.is_import),
            key=lambda statement: "__future__" not in statement.text,
        )
        blocks = [statement.text for statement in kept if not statement.is_import]
        return "\n\n\n".join(["\n".join(s.text for s in imports), *blocks, function]) + "\n"

    def _rule_lines(self, rule: str) -> list[str]:
        """Lines that turn a helper's answer into a finite feature."""
        call = f"{_helper_of(rule)}({self._arguments})"
        frame = self._survey.frame
        if frame.kind == "choice":
            marks = f"np.array([each {frame.equals} {rule} for each in options])"
            return [f"{rule} = {call}", f"{rule} = {marks}"]
        if frame.kind == "order":
            places = f"np.array([{rule}.index(each) for each in options])"
            return [f"{rule} = list({call})", f"{rule} = -{places} / len(options)"]
        if frame.kind == "number":
            return [f"{rule} = min(max(-1e+30, {frame.reading.format(call)}), 1e+30)"]
        values = f"np.asarray({call}, float){'[options]' if OPTIONS in self._lines else ''}"
        if frame.multiplicative:
            return [f"{rule} = np.log(np.fmin(np.fmax({values}, 1e-30), 1e+30))"]
        # Ranks, because the scale of a rule that is never run here is unknown.
        ranks = f"np.searchsorted(np.sort({rule}, axis=None), {rule}) / {rule}.size"
        return [f"{rule} = {values}", f"{rule} = {ranks}"]

    def read_own(self, module: ast.Module) -> Draft | None:
        """The draft that the module was written from, allowing for edits to its formula."""
        function = find_function(module, self._name)
        if function is None:
            return None
        body = body_of(function)
        end = len(body) - len(self._ending)
        match body[end - 1 : end]:
            case [ast.Assign([ast.Name("score")], expression)]:
                formula = tuple(filter(self._is_usable, read_formula(expression)))
            case _:
                return None
        rules = rules_in(formula)
        allowed = self._skeleton | {_skeleton(x) for rule in rules for x in self._rule_lines(rule)}
        lines = [_skeleton(ast.unparse(statement)) for statement in body]
        if (
            not formula
            or lines[end:] != list(map(_skeleton, self._ending))
            or not allowed.issuperset(lines[: end - 1])
            or not self._known.union(rules).issuperset(free_names(expression))
        ):
            return None
        beside = [node for node in module.body if node is not function] if rules else []
        return Draft(formula, _statements(beside))

    def _is_usable(self, term: Term) -> bool:
        named = any(name in self._survey.tables or RULE.fullmatch(name) for name in term.names)
        return named and 0 < abs(term.weight) < math.inf

    def inherit(self, module: ast.Module) -> tuple[str, tuple[Statement, ...]]:
        """Turn a whole module into a helper. Returns the feature's name, and edits `module`."""
        rule = f"rule_{digest(ast.dump(module))[:4]}"
        for node in ast.walk(module):
            if isinstance(node, ast.Name) and node.id == self._name:
                node.id = _helper_of(rule)
            elif isinstance(node, ast.FunctionDef) and node.name == self._name:
                node.name = _helper_of(rule)
        return rule, _statements(module.body)


def _skeleton(line: str) -> str:
    """A line without its floats, which a tuner may have moved."""
    return FLOAT.sub("#", line)


def _helper_of(rule: str) -> str:
    return f"inherited_{rule}"


def _reachable(statements: Sequence[Statement], roots: set[str]) -> list[Statement]:
    """The statements that the roots rest on, once each and in order."""
    statements = list(dict.fromkeys(statements))
    kept = {statement for statement in statements if statement.always_needed}
    needed = set(roots)
    while more := {
        statement
        for statement in statements
        if statement not in kept and (statement.binds or statement.needs - {*MODULES}) & needed
    }:
        kept |= more
        needed.update(*(statement.needs for statement in more))
    return [statement for statement in statements if statement in kept]


def clash(first: Sequence[Statement], second: Sequence[Statement]) -> bool:
    """Whether two parents give one name different meanings."""
    return any(
        a.binds & b.binds for a in first if a not in second for b in second if b not in first
    )


def nudge_floats(random: Random, module: ast.Module, by: Iterable[float]) -> bool:
    """Scale some of a module's float constants in place. False if it has none.

    Whole numbers may be indices or counts, exponents may need to stay whole, and tiny numbers are
    tolerances: those stay.
    """
    nodes = list(ast.walk(module))
    powers = [n.right for n in nodes if isinstance(n, ast.BinOp) and isinstance(n.op, ast.Pow)]
    fixed = {inner for power in powers for inner in ast.walk(power)}
    floats = [
        (node, node.value)
        for node in nodes
        if isinstance(node, ast.Constant) and isinstance(node.value, float)
        if 1e-4 < node.value < 1e6 and node not in fixed
    ]
    for multiplier in by if floats else ():
        node, value = random.choice(floats)
        node.value = float(f"{value * multiplier:.3g}")
    return bool(floats)
