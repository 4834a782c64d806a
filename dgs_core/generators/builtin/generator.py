"""The built-in generator behind the `Generator` protocol."""

import ast
from collections.abc import Sequence
from random import Random

from dgs_core.errors import InputError, unknown_name
from dgs_core.extraction.syntax import Rejected, parse
from dgs_core.generators.builtin.features import UnsupportedTaskError
from dgs_core.generators.builtin.formula import Formula, Term, write_formula
from dgs_core.generators.builtin.lead import find_lead
from dgs_core.generators.builtin.operators import OPERATORS, tidy
from dgs_core.generators.builtin.source import (
    Draft,
    Statement,
    Writer,
    body_of,
    clash,
    find_function,
    nudge_floats,
    rules_in,
)
from dgs_core.generators.builtin.survey import take_survey
from dgs_core.generators.builtin.terms import TermSource, log_uniform, nudge
from dgs_core.records import BUILT_IN, HeuristicCall, Program, Reply, Request, TaskBrief, Usage

MAX_RULES = 2
ATTEMPTS = 20


class BuiltInGenerator:
    """Writes heuristics by genetic programming, with no model and no network.

    A reply depends only on the brief, the calls, and the request's operator, parents and seed.
    No parent and no candidate is ever run here.

    Raises:
        InputError: An entry of the task's `FEATURES` is wrong.
    """

    def __init__(self, brief: TaskBrief, calls: Sequence[HeuristicCall]) -> None:
        self._breeder: _Breeder | str
        try:
            self._breeder = _Breeder(brief, calls)
        except UnsupportedTaskError as reason:
            self._breeder = (
                f"The built-in generator cannot write for task {brief.name!r}: {reason}. "
                "Pass --llm MODEL to have a language model write the heuristics"
                + (f", or {reason.remedy}." if reason.remedy else ".")
            )

    @property
    def features(self) -> tuple[str, ...]:
        """The names that its formulas are made of."""
        return self._ready().features

    def check(self) -> None:
        self._ready()

    def ceiling(self, request: Request) -> Usage | None:
        return None

    def generate(self, request: Request) -> Reply:
        idea, code = self._ready().breed(request.operator, request.parents, Random(request.seed))
        return Reply(f"{{{idea}}}\n```python\n{code}```\n", model=BUILT_IN, usage=Usage(0, 0, 0.0))

    def _ready(self) -> "_Breeder":
        if isinstance(self._breeder, str):
            raise InputError(self._breeder)
        return self._breeder


class _Breeder:
    def __init__(self, brief: TaskBrief, calls: Sequence[HeuristicCall]) -> None:
        self._name = brief.function_name
        template = self._parse(brief.template)
        function = template and find_function(template, self._name)
        if not template or not function:
            raise UnsupportedTaskError("what it asks for is not a single function")
        self._seed = list(map(ast.dump, body_of(function)))
        self._survey = take_survey(brief, function, calls)
        self.features = tuple(self._survey.tables)
        self._writer = Writer(template, function, self._survey)
        self._lead = find_lead(self._survey)
        self._source = TermSource(self._survey, self._lead)
        self._starts = {ast.dump(m) for start in brief.starts if (m := self._parse(start.code))}
        self._seed_draft = self._read(template)

    def _parse(self, code: str) -> ast.Module | None:
        try:
            module = parse(code)
        except Rejected:
            return None
        return module if find_function(module, self._name) else None

    def breed(self, operator: str, parents: Sequence[Program], random: Random) -> tuple[str, str]:
        """An idea and a module."""
        if operator not in OPERATORS:
            raise unknown_name("operator", operator, OPERATORS)
        modules = [module for parent in parents if (module := self._parse(parent.code))]
        if operator == "m2" and modules and (code := self._retune_foreign(random, modules[0])):
            return "Keep the parent's logic and change its constants.", code
        drafts = [self._read_parent(random, module) for module in modules if operator != "i1"]
        formulas, support = self._pool(drafts)
        apply, arity = OPERATORS[operator]
        if len(formulas) < arity:
            apply, _ = OPERATORS["m1" if formulas else "i1"]
        is_new = not formulas
        frame = self._survey.frame
        if is_new and not self._lead.exact and (frame.has_level or random.random() < 0.5):
            formulas, support = [self._seed_draft.formula], self._seed_draft.support
        seen = [write_formula(formula) for formula in formulas]
        for _ in range(ATTEMPTS):
            formula = tidy(random, apply(random, self._source, formulas))
            if formula and write_formula(formula) not in seen:
                break
        if frame.multiplicative:
            # Weights, unlike priorities, act differently when they are sharper.
            gain = log_uniform(random, 1.0, 5.0) if is_new else nudge(random)
            if is_new or random.random() < 0.3:
                formula = tuple(term.scaled(gain) for term in formula)
        return self._idea(formula), self._writer.write(Draft(formula, support))

    def _retune_foreign(self, random: Random, module: ast.Module) -> str | None:
        if self._is_the_lead(module) or self._writer.read_own(module):
            return None
        nudges = [nudge(random) for _ in range(random.choice((1, 2, 3)))]
        return ast.unparse(module) + "\n" if nudge_floats(random, module, nudges) else None

    def _is_the_lead(self, module: ast.Module) -> bool:
        """Whether the module is the seed, and the lead does just what it does."""
        function = find_function(module, self._name)
        body = body_of(function) if function and self._lead.exact else []
        return list(map(ast.dump, body)) == self._seed

    def _read_parent(self, random: Random, module: ast.Module) -> Draft:
        """New terms are on the seed's scale. A start's is unknown, so the search tries many."""
        is_start = ast.dump(module) in self._starts
        draft, frame = self._read(module), self._survey.frame
        if is_start and frame.kind == "number" and not frame.has_level and random.random() < 0.7:
            gain = log_uniform(random, 1e-4, 1e4)
            return Draft(tuple(term.scaled(gain) for term in draft.formula), draft.support)
        return draft

    def _read(self, module: ast.Module) -> Draft:
        if own := self._writer.read_own(module):
            return own
        lead = (self._lead.term,) if self._lead.term else ()
        if self._is_the_lead(module):
            return Draft(lead)
        rule, support = self._writer.inherit(module)
        frame = self._survey.frame
        if frame.kind == "number" or frame.multiplicative:
            return Draft((Term(1.0, (rule,)),), support)
        if frame.kind == "choice":
            # A pick says nothing about the runners-up, so the lead ranks those.
            return Draft((Term(self._lead.unit, (rule,)), *lead), support)
        # Evenly spread ranks lie a quarter from their mean.
        return Draft((Term(4 * self._lead.unit, (rule,)),), support)

    def _pool(self, drafts: Sequence[Draft]) -> tuple[list[Formula], tuple[Statement, ...]]:
        """The parents' formulas, less the inherited rules that cannot share one module."""
        formulas, support = [], tuple[Statement, ...]()
        rules: set[str] = set()
        for draft in drafts:
            joined = rules.union(rules_in(draft.formula))
            if not rules or (len(joined) <= MAX_RULES and not clash(support, draft.support)):
                rules, support = joined, support + draft.support
            formulas.append(tuple(t for t in draft.formula if rules.issuperset(rules_in([t]))))
        return [formula for formula in formulas if formula], support

    def _idea(self, formula: Formula) -> str:
        phrases = list(dict.fromkeys(map(self._phrase, formula)))
        listed = f"{', '.join(phrases[:-1])} and {phrases[-1]}" if phrases[1:] else phrases[0]
        return f"Favour {listed}."

    def _phrase(self, term: Term) -> str:
        if rules_in([term]):
            return "what an inherited rule " + ("prefers" if term.weight > 0 else "avoids")
        first, *others = dict.fromkeys(n for n in term.names if n in self._survey.tables)
        factor = term.factors[0]
        rising = (term.weight > 0) != any(mark in factor for mark in ("** (-", "np.exp(-", "<"))
        if f"abs({first} " in factor or sum(f.startswith(f"({first} ") for f in term.factors) > 1:
            middling = rising == factor.startswith("(")
            level = "middling" if middling else "extreme"
        else:
            level = "high" if rising else "low"
        scaled = f" (depending on {' and '.join(others)})" if others else ""
        return f"{level} {first}{scaled}".replace("_each", "").replace("_", " ")
