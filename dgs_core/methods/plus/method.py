"""The steps of `dgs-plus`. docs/dgs-plus.md explains them."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from dgs_core.methods.editor import Editor
from dgs_core.methods.plus.guide import Guide
from dgs_core.methods.plus.pace import Pace, pace_of
from dgs_core.methods.plus.prompts import informed_prompt, repair_prompt
from dgs_core.methods.plus.race import race_against
from dgs_core.methods.plus.trial import Screen, ThriftyTrial
from dgs_core.methods.selection import arrivals
from dgs_core.operators import FREE_EDITS, REPAIR, operator_named
from dgs_core.records import Action, Candidate
from dgs_core.search.context import Context, Proposal

_REPAIRABLE = ("exception", "illegal_answer")
# Of the evaluations. Otherwise a small cap would all go on samples with no parent.
_MOST_FOR_THE_BEGINNING = 1 / 3
_FORECASTS_COMPARED = 40
_FEWEST_FORECASTS = 5


def dgs_plus(context: Context) -> Iterator[Proposal]:
    return _Search(context).run()


class _Search:
    def __init__(self, context: Context) -> None:
        self._context, self._archive = context, context.archive
        self._guide, self._editor = Guide(context), Editor(context)
        self._arrivals = arrivals(context)
        self._repairs = 0
        self._wants_samples = True

    def run(self) -> Iterator[Proposal]:
        while True:
            if (pace := pace_of(self._context)) and (proposal := self._propose(pace)):
                yield proposal
            elif self._context.window:
                # A step in flight may yet bring a parent, or give back most of its evaluation.
                self._context.barrier()
            else:
                return

    def _propose(self, pace: Pace) -> Proposal | None:
        context, search = self._context, self._context.settings.search
        pool = self._archive.pool(search.pool_size)
        if (broken := self._worth_a_repair()) and pace.samples:
            self._repairs += 1
            prompt = repair_prompt(context, broken)
            return Proposal(Action(REPAIR, (broken.id,)), prompt, trial=self._unscreened(pool))

        actions: list[Action] = []
        if pool and not (pace.samples and self._is_beginning()):
            # One draw for a whole window: edits between slow replies would only hold places.
            if context.step % context.settings.concurrency == 0:
                self._wants_samples = context.random("kind").random() < pace.chance_of_a_sample
            actions = [] if self._wants_samples and pace.samples else self._edits(pool)
            actions = actions or (self._samples(pool) if pace.samples else [])
        if not actions:
            return Proposal(Action("i1"), trial=self._unscreened(pool)) if pace.samples else None

        self._guide.update(pool)
        if search.guided:
            action = self._guide.choose(pool, actions)
        else:
            action = context.random("lot").choice(actions)
        is_edit = action.operator in FREE_EDITS
        is_expendable = is_edit or self._are_samples_cheap()
        # Against the best alone, no other line could ever advance.
        race = race_against(context, action.parents[0], trusts_ties=is_expendable)
        trial = ThriftyTrial(self._screen(pace.pass_rate if is_expendable else 1, pool), race)
        if is_edit:
            return replace(self._editor.propose(action.operator, action.parents[0]), trial=trial)
        return Proposal(action, informed_prompt(context, action), trial=trial)

    def _is_beginning(self) -> bool:
        settings = self._context.settings
        most = _MOST_FOR_THE_BEGINNING * (settings.max_evals or math.inf)
        return self._context.samples < settings.search.initial and self._archive.evaluations < most

    def _are_samples_cheap(self) -> bool:
        """An LLM's are not, unless the caps say that evaluations are dearer still."""
        settings = self._context.settings
        return not settings.llm.model or (settings.max_evals or math.inf) < settings.budget

    def _unscreened(self, pool: tuple[str, ...]) -> ThriftyTrial:
        is_cheap = self._are_samples_cheap()
        race = race_against(self._context, pool[0], trusts_ties=is_cheap) if pool else None
        return ThriftyTrial(None, race)

    def _edits(self, pool: tuple[str, ...]) -> list[Action]:
        return [
            Action(operator, (parent,))
            for operator in self._context.settings.search.edits
            for parent in pool
            if self._editor.can_apply(operator, parent)
        ]

    def _samples(self, pool: tuple[str, ...]) -> list[Action]:
        """The surrogates judge a child by its first parent, so any others are drawn by lot."""
        random, actions = self._context.random("partners"), list[Action]()
        for name in self._context.settings.search.operators:
            operator = operator_named(name)
            if operator.along_path:
                actions += (a for a in self._archive.actions(pool, [name]) if a.parents[0] in pool)
                continue
            for place, parent in enumerate(pool[: len(pool) - operator.arity + 1]):
                others = sorted(random.sample(range(place + 1, len(pool)), operator.arity - 1))
                actions.append(Action(name, (parent, *(pool[other] for other in others))))
        return actions

    def _screen(self, pass_rate: float, pool: tuple[str, ...]) -> Screen | None:
        """Only behaviour is trusted to turn a program away. Its text says too little."""
        if not self._context.task.probe_share:
            return None
        latest = (child.evaluation for child in self._archive.candidates[-_FORECASTS_COMPARED:])
        forecasts = [e.forecast for e in latest if e and e.forecast is not None]
        is_needed = pass_rate < 1 and len(forecasts) >= _FEWEST_FORECASTS
        least = float(np.quantile(forecasts, 1 - pass_rate)) if is_needed else None
        return Screen(self._guide.version, self._guide.utility, self._guide.known(pool)[0], least)

    def _worth_a_repair(self) -> Candidate | None:
        """The newest sample that ran into an error. A repair is not repaired again."""
        settings, new = self._context.settings, self._arrivals()
        if not settings.llm.model or self._repairs + 1 > settings.search.repairs * settings.budget:
            return None
        broken = (
            child
            for child in reversed(new)
            if child.sample is not None and child.program and child.action.operator != REPAIR
            if child.failure and child.failure.kind in _REPAIRABLE
        )
        return next(broken, None)
