"""The search loop: budget, window and commit order.

With a window of W, step t is decided once step t - W has committed, and sees nothing later. So the
decisions depend on the replies and scores, never on which of them came first.
"""

from functools import partial

from dgs_core.extraction import extract
from dgs_core.keys import derive_seed, digest
from dgs_core.operators import build_prompt, stand_in
from dgs_core.records import Action, Candidate, Failure, Program, Reply, Request
from dgs_core.search.context import Context, InFlight, Method, Proposal
from dgs_core.search.ledger import CapReached
from dgs_core.search.recorder import Job
from dgs_core.stages import ENCODE, EVALUATE, GENERATE
from dgs_core.store.events import Committed, Decided
from dgs_core.store.history import GIVEN, START


class SearchLoop:
    def __init__(self, method: Method, context: Context) -> None:
        self._proposals = method(context)
        self._context = context
        self._recorder = context.recorder
        self._history = context.recorder.history

    def run(self, steps: int) -> str:
        """Take up to `steps` steps in all, recorded ones included. Returns why it ended."""
        context = self._context
        try:
            try:
                ending = self._take_steps(steps)
            except CapReached as reached:
                ending = str(reached)
            context.barrier()
            return ending
        except BaseException as error:
            context.halt.set(error)
            raise context.halt.cause or error from None
        finally:
            # Replies on their way are paid for: let them reach the journal.
            context.wait_for_background()

    def _take_steps(self, steps: int) -> str:
        context = self._context
        for step in range(steps):
            context.halt.check()
            context.step = step
            settings = self._history.settings_at(step, ENCODE.name)
            while len(context.window) >= settings.concurrency:
                context.commit_oldest()
            if settings.max_evals is not None and not self._can_evaluate(settings.max_evals):
                return f"All {settings.max_evals:g} evaluations are spent."
            context.window.append(self._start(self._decide(step, next(self._proposals))))
        return f"All {steps} samples are spent."

    def _can_evaluate(self, cap: float) -> bool:
        """Each step in flight holds one evaluation, which it gives back if it has no program."""
        context = self._context
        while context.archive.evaluations + len(context.window) + 1 > cap:
            if not context.window:
                return False
            context.commit_oldest()
        return True

    def _decide(self, step: int, proposal: Proposal) -> Decided:
        def decide() -> Decided:
            if self._history.start_at(step):
                # Every method begins with samples that it merely collects, so none needs to know.
                return Decided(step, Action(START), "")
            action, brief = proposal.action, self._context.task.brief
            prompt = proposal.prompt or build_prompt(brief, action.operator, self._parents(action))
            return Decided(step, action, prompt, proposal.temperature_offset)

        return self._recorder.keep(self._history.decided.get(step), decide)

    def _parents(self, action: Action) -> tuple[Program, ...]:
        return tuple(self._context.archive.programs[parent] for parent in action.parents)

    def _start(self, decided: Decided) -> InFlight:
        step, action = decided.step, decided.action
        if step in self._history.committed:
            return InFlight(decided, partial(self._carry_out, decided, None))
        order = None
        if start := self._history.start_at(step):
            order = Job(start, lambda: Reply(start.code, GIVEN))
        elif (step, GENERATE.name, 0) not in self._history.staged:
            settings = self._history.settings_at(step, GENERATE.name)
            request = Request(
                prompt=decided.prompt,
                operator=stand_in(action.operator),
                parents=self._parents(action),
                seed=derive_seed(settings.seed, step, GENERATE.name),
                temperature=min(settings.llm.temperature + decided.temperature_offset, 2.0),
            )
            order = self._context.services.order((step, 0), request)
        return InFlight(decided, self._context.begin(partial(self._carry_out, decided, order)))

    def _carry_out(self, decided: Decided, order: Job[Reply] | None) -> Committed:
        step, action = decided.step, decided.action
        if order is None:
            reply = self._history.reply(step)
        else:
            reply = self._recorder.stage(GENERATE, step, lambda: order)
        name = "p" + digest(step, action, reply.text)[:10]
        brief = self._context.task.brief
        program = self._history.start_at(step) or extract(reply, brief, self._parents(action))
        if isinstance(program, Failure):
            return Committed(step, (Candidate(name, step, action, 0, None, None, program),))
        self._context.halt.check()
        settings = self._history.settings_at(step, EVALUATE.name)
        evaluation = self._recorder.stage(
            EVALUATE, step, lambda: self._context.services.evaluation(settings, program.code)
        )
        candidate = Candidate(name, step, action, 0, program, evaluation, evaluation.failure)
        return Committed(step, (candidate,))
