"""Free edits as a method's steps: which are possible, and the child that each gives."""

from random import Random

from dgs_core.edits.constants import constants_of, form_of
from dgs_core.edits.splice import splice
from dgs_core.edits.sums import sums_of
from dgs_core.edits.tuner import Tuner
from dgs_core.methods.selection import arrivals
from dgs_core.operators import SPLICE, TUNE
from dgs_core.records import Action, Program
from dgs_core.search.context import Context, Proposal

_ATTEMPTS = 8
_REMARK = " Edited since; the last term added:"


class Editor:
    def __init__(self, context: Context) -> None:
        self._context, self._archive = context, context.archive
        self._function = context.task.brief.function_name
        self._arrivals = arrivals(context)
        self._tuners: dict[str, Tuner] = {}
        self._awaited: dict[int, tuple[Tuner, str]] = {}
        self._donors: list[str] = []
        self._made: set[str] = set()
        self._fruitless: set[tuple[str, str]] = set()

    def can_apply(self, operator: str, parent: str) -> bool:
        code = self._archive.programs[parent].code
        if (operator, parent) in self._fruitless:
            return False
        return bool(constants_of(code) if operator == TUNE else sums_of(code, self._function))

    def propose(self, operator: str, parent: str) -> Proposal:
        """If no new program can be made, the child is its parent again, which costs nothing."""
        self._catch_up()
        random, program = self._context.random(operator), self._archive.programs[parent]
        for _ in range(_ATTEMPTS):
            made = self._attempt(random, operator, parent, program)
            if made and made.edit and self._is_new(made.edit.code):
                self._made.add(made.edit.code)
                return made
        self._fruitless.add((operator, parent))
        return Proposal(Action(operator, (parent,)), edit=program)

    def _is_new(self, code: str) -> bool:
        return code not in self._made and code not in self._archive.first_with_code

    def _attempt(
        self, random: Random, operator: str, parent: str, program: Program
    ) -> Proposal | None:
        if operator == TUNE:
            tuner = self._tuner_for(parent, program.code)
            code = tuner.ask()
            self._awaited[self._context.step] = tuner, code
            return Proposal(Action(TUNE, (parent,)), edit=Program(code, program.idea))
        # Any sample may give a term: one that fails where it stands may help at another size.
        donor = random.choice(self._donors)
        made = splice(random, program.code, self._archive.programs[donor].code, self._function)
        action = Action(SPLICE, tuple(dict.fromkeys((parent, donor))))
        return made and Proposal(action, edit=Program(made[0], _remarked(program.idea, made[1])))

    def _tuner_for(self, parent: str, code: str) -> Tuner:
        form, score = form_of(code), self._archive.scores[parent]
        if form not in self._tuners or score > self._tuners[form].best:
            self._tuners[form] = Tuner(code, score, self._context.seed(TUNE))
        return self._tuners[form]

    def _catch_up(self) -> None:
        for child in self._arrivals():
            # Edits only repeat their parents' terms, and would crowd out the rare ones.
            if child.sample is not None and child.program and child.failure is None:
                self._donors.append(child.id)
            if child.step in self._awaited:
                tuner, code = self._awaited.pop(child.step)
                tuner.tell(code, child.best_guess, is_exact=child.score is not None)


def stated_idea(idea: str) -> str:
    """Without the remark that an edit left on it."""
    return idea.partition(_REMARK)[0]


def _remarked(idea: str, term: str) -> str:
    """The idea stays the last one that a generator stated, with a remark on this edit."""
    stated = stated_idea(idea) or "No idea was stated."
    term = term.replace("{", "(").replace("}", ")")[:120]
    term = f"-{term[2:]}" if term.startswith("- ") else term.removeprefix("+ ")
    return f"{stated}{_REMARK} {term}."
